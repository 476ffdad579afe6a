//! Debezium's change events (CDC).
//!
//! An event's *envelope* holds the operation `op`, and the table's row `before` and `after` it. A spout's row is what
//! the change left, or what it deleted.

use super::{
    fault::Fault,
    json::{parse_tree, read_tree},
    raw::{Allowance, Raw},
    row::{Row, Slot},
    wanted::Wanted,
    wire::decimal_from_bytes,
};
use crate::{
    base::excerpt,
    data::{Type, Value},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiter::{Jiter, Peek};

/// What Debezium sends in place of a large value that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// The one item of such a `uuid[]`, which is made from those bytes.
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// Such an `hstore`, where that is sent as JSON.
const UNAVAILABLE_HSTORE: &str = r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;

/// How Kafka Connect writes a column's values.
#[derive(Clone, Copy)]
enum LogicalType {
    /// The unscaled value of a decimal, as base64.
    Decimal {
        scale: i64,
    },
    /// A date, as days since 1970.
    Days,
    /// A time with no zone, as milliseconds since 1970.
    LocalMillis,
    LocalMicros,
    LocalNanos,
    /// The value is what it seems to be.
    Plain,
}

/// The schema that Kafka Connect wrapped the last JSON record in, if it did. Most records repeat the last one's.
#[derive(Default)]
pub(super) struct ConnectSchema {
    text: Option<Vec<u8>>,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    logical_type: LogicalType,
}

impl ConnectSchema {
    /// Reads the envelope of a JSON record, which is either bare or the `payload` beside a `schema`. Afterwards this is
    /// that record's schema.
    pub fn read_json<'a>(&mut self, payload: &'a [u8]) -> Result<Raw<'a>, Fault> {
        let mut json = Jiter::new(payload);
        let allowance = Allowance::new();
        let mut members = Vec::new();
        let mut schema = None;
        let mut next_key = json.next_object()?.map(str::to_owned);
        while let Some(key) = next_key {
            let peek = json.peek()?;
            if key == "schema" && peek == Peek::Object {
                let start = json.current_index();
                json.known_skip(peek)?;
                schema = Some(json.slice_to_current(start));
            } else {
                members.push((key.into(), read_tree(&mut json, peek, &allowance, 0)?));
            }
            next_key = json.next_key()?.map(str::to_owned);
        }
        json.finish()?;
        if self.text.as_deref() != schema {
            *self = match schema {
                Some(text) => Self { columns: columns_of(&parse_tree(text)?), text: Some(text.to_vec()) },
                None => Self::default(),
            };
        }
        match members.iter().position(|(key, _)| key == "payload") {
            Some(position) => {
                let (_, envelope) = members.swap_remove(position);
                Ok(envelope)
            }
            None => Ok(Raw::Map(members)),
        }
    }

    fn logical_type(&self, name: &str) -> Option<LogicalType> {
        self.columns.iter().find(|column| column.name == name).map(|column| column.logical_type)
    }
}

/// The table's columns, from the schema of an envelope or of a key.
fn columns_of(schema: &Raw<'_>) -> Vec<Column> {
    let after = fields_of(schema).find(|(name, field)| *name == "after" && field.member("fields").is_some());
    let columns = fields_of(after.map_or(schema, |(_, after)| after));
    columns.map(|(name, field)| Column { name: name.to_owned(), logical_type: declared_type(field) }).collect()
}

/// The name and the schema of each field of a struct's schema.
fn fields_of<'a, 'r>(schema: &'a Raw<'r>) -> impl Iterator<Item = (&'a str, &'a Raw<'r>)> {
    let fields = schema.member("fields").map(Raw::items).unwrap_or_default();
    fields.iter().filter_map(|field| Some((field.member("field")?.text()?, field)))
}

/// The logical type that a column's schema names, as in `io.debezium.time.MicroTimestamp`.
fn declared_type(schema: &Raw<'_>) -> LogicalType {
    let full_name = schema.member("name").and_then(Raw::text);
    match full_name.and_then(|name| name.rsplit('.').next()) {
        Some("Decimal") if let Some(scale) = declared_scale(schema) => LogicalType::Decimal { scale },
        Some("Date") => LogicalType::Days,
        Some("Timestamp") => LogicalType::LocalMillis,
        Some("MicroTimestamp") => LogicalType::LocalMicros,
        Some("NanoTimestamp") => LogicalType::LocalNanos,
        _ => LogicalType::Plain,
    }
}

fn declared_scale(schema: &Raw<'_>) -> Option<i64> {
    schema.member("parameters")?.member("scale")?.text()?.parse().ok()
}

/// With no schema, the field's declared type is all that says how a column is written.
fn guessed_type(value: &Raw<'_>, slot: &Slot) -> Result<LogicalType, String> {
    match (&slot.ty, value.text()) {
        (Type::Date, _) => Ok(LogicalType::Days),
        (Type::Decimal(_, scale), Some(text)) if STANDARD.decode(text).is_ok() => {
            if text.bytes().all(|byte| byte.is_ascii_digit()) {
                let cure = "Declare it as `int` or `string` if it is digits, or have Kafka Connect send its schemas";
                return Err(format!("{} may be digits or base64. {cure}", excerpt(text)));
            }
            Ok(LogicalType::Decimal { scale: (*scale).into() })
        }
        _ => Ok(LogicalType::Plain),
    }
}

fn is_unavailable(value: &Raw<'_>) -> bool {
    match value {
        Raw::List(items) if let [only] = &items[..] => is_unavailable(only) || only.text() == Some(UNAVAILABLE_UUID),
        // An array of numbers has one for each of the placeholder's bytes.
        Raw::List(items) => items.iter().map(number).eq(UNAVAILABLE.bytes().map(|byte| Some(f64::from(byte)))),
        Raw::Map(members) => matches!(&members[..], [(key, _)] if key == UNAVAILABLE),
        Raw::Value(Value::Bytes(bytes)) => **bytes == *UNAVAILABLE.as_bytes(),
        _ => matches!(value.text(), Some(UNAVAILABLE | UNAVAILABLE_BASE64 | UNAVAILABLE_HSTORE)),
    }
}

fn number(value: &Raw<'_>) -> Option<f64> {
    match value {
        Raw::Value(Value::Int(number)) => Some(*number as f64),
        Raw::Value(Value::Float(number)) => Some(*number),
        Raw::Value(Value::Json(digits)) => digits.parse().ok(),
        _ => None,
    }
}

/// What a column's value stands for, or `None` if it stands for itself.
fn decode(value: &Raw<'_>, logical_type: LogicalType) -> Result<Option<Raw<'static>>, String> {
    Ok(match (logical_type, value.text(), value.int()) {
        (LogicalType::Decimal { scale }, Some(text), _) => {
            let bytes = STANDARD.decode(text).map_err(|_| format!("{} is not base64", excerpt(text)))?;
            Some(Raw::Value(Value::Decimal(decimal_from_bytes(&bytes, scale)?)))
        }
        (LogicalType::Days, _, Some(days)) => {
            let days = days.try_into().map_err(|_| "its date is out of range")?;
            Some(Raw::Value(Value::Date(days)))
        }
        (LogicalType::LocalMillis, _, Some(millis)) => Some(Raw::LocalTime(millis.saturating_mul(1000))),
        (LogicalType::LocalMicros, _, Some(micros)) => Some(Raw::LocalTime(micros)),
        (LogicalType::LocalNanos, _, Some(nanos)) => Some(Raw::LocalTime(nanos.div_euclid(1000))),
        _ => None,
    })
}

/// The table's row that an envelope is about: as the change left it, or as it was before a delete.
pub(super) fn changed_row<'a, 'r>(envelope: &'a Raw<'r>) -> Result<&'a Raw<'r>, String> {
    let part = match envelope.member("op").and_then(Raw::text) {
        Some("c" | "r" | "u") => "after",
        Some("d") => "before",
        Some("t") => {
            return Err("the table was truncated, which is no change of one row. Reset what is made of it".to_owned());
        }
        Some(other) => return Err(format!("its `op` is {}, which changes no row", excerpt(other))),
        None => return Err("it has no `op`, so it is not Debezium's envelope. Remove `envelope`".to_owned()),
    };
    match envelope.member(part) {
        Some(row @ Raw::Map(_)) => Ok(row),
        _ => Err(format!("it has no row under `{part}`")),
    }
}

pub(super) fn is_delete(envelope: &Raw<'_>) -> bool {
    envelope.member("op").and_then(Raw::text) == Some("d")
}

/// Fails if an update changes one of these columns. Debezium sends a change of its own key as a delete and an insert.
pub(super) fn check_key_is_kept(envelope: &Raw<'_>, primary_key: &Wanted) -> Result<(), Fault> {
    let Some((before, after)) = envelope.member("before").zip(envelope.member("after")) else { return Ok(()) };
    for (name, old) in before.members() {
        if let Some(field) = primary_key.child(name).and_then(Wanted::only_field)
            && after.member(name).is_some_and(|new| new != old && !old.is_null())
        {
            let cause = "an update changes it, so the row of its old value would stay. Make the source's own key the `primary_key`";
            return Err(Fault::in_field(field, cause.to_owned()));
        }
    }
    Ok(())
}

/// Sets the fields that are wanted of a table's row. With `unchanged`, those that it leaves out are noted there.
pub(super) fn read_columns(
    table_row: &Raw<'_>,
    schema: &ConnectSchema,
    wanted: &Wanted,
    row: &mut Row<'_>,
    mut unchanged: Option<&mut Vec<usize>>,
) -> Result<(), Fault> {
    for (name, value) in table_row.members() {
        let Some(child) = wanted.child(name) else { continue };
        if is_unavailable(value) {
            let Some(unchanged) = &mut unchanged else {
                let cause = "the change leaves this large value out. Set the table's REPLICA IDENTITY to FULL, or give \
                             the spout a `primary_key`";
                return Err(Fault::from(cause.to_owned()).blaming(child.first_field()));
            };
            unchanged.extend(child.all_fields());
            continue;
        }
        let field = child.fields.first().copied();
        let blame = |cause: String| Fault::from(cause).blaming(field);
        let logical_type = match (schema.logical_type(name), field) {
            (Some(declared), _) => declared,
            (None, Some(field)) => guessed_type(value, &row.slots[field]).map_err(blame)?,
            (None, None) => LogicalType::Plain,
        };
        let decoded = decode(value, logical_type).map_err(blame)?;
        row.pick(child, decoded.as_ref().unwrap_or(value))?;
    }
    Ok(())
}

/// Sets the fields that are wanted of the envelope itself, such as `$op` and `$before.NAME`.
pub(super) fn read_envelope(
    envelope: &Raw<'_>,
    schema: &ConnectSchema,
    wanted: &Wanted,
    row: &mut Row<'_>,
) -> Result<(), Fault> {
    for (name, value) in envelope.members() {
        let Some(child) = wanted.child(name) else { continue };
        let is_table_row = matches!(&**name, "before" | "after");
        if is_table_row && child.fields.is_empty() {
            read_columns(value, schema, child, row, None)?;
        } else {
            row.pick(child, value)?;
        }
    }
    Ok(())
}
