//! Debezium's change events: a row is what a change left, or what it deleted.

use super::{
    fault::Fault,
    raw::{Allowance, Raw, unscaled},
    row::{Row, Slot},
    wanted::Wanted,
};
use crate::{
    base::excerpt,
    data::{Type, Value},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiter::{Jiter, Peek};

/// What Debezium sends for a large value that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

/// How Kafka Connect's schema says that a column is written.
#[derive(Clone, Copy)]
enum Coding {
    Decimal(i64),
    Days,
    /// A local time, in so many nanoseconds.
    Ticks(i64),
    Plain,
}

/// The schema that the last record was wrapped with, and its columns.
#[derive(Default)]
pub(super) struct ConnectSchema {
    text: Vec<u8>,
    columns: Vec<(String, Coding)>,
}

impl ConnectSchema {
    /// The envelope of a JSON record, with or without Kafka Connect's schema around it.
    pub fn unwrap<'a>(&mut self, payload: &'a [u8]) -> Result<Raw<'a>, Fault> {
        let (mut json, allowance, mut members, mut schema) =
            (Jiter::new(payload), Allowance::new(), Vec::new(), &[][..]);
        let mut next = json.next_object()?.map(str::to_owned);
        while let Some(key) = next {
            let (peek, start) = (json.peek()?, json.current_index());
            if key == "schema" && peek == Peek::Object {
                json.known_skip(peek)?;
                schema = json.slice_to_current(start);
            } else {
                members.push((key.into(), Raw::json(&mut json, peek, &allowance, 0)?));
            }
            next = json.next_key()?.map(str::to_owned);
        }
        json.finish()?;
        if self.text != schema {
            *self = Self {
                columns: if schema.is_empty() { Vec::new() } else { columns(&Raw::from_json(schema)?) },
                text: schema.to_vec(),
            };
        }
        let wrapped = members.iter().position(|(key, _)| key == "payload");
        Ok(wrapped.map(|index| members.swap_remove(index).1).unwrap_or(Raw::Map(members)))
    }
}

fn columns(schema: &Raw<'_>) -> Vec<(String, Coding)> {
    fn fields<'a, 'r>(raw: &'a Raw<'r>) -> impl Iterator<Item = (&'a str, &'a Raw<'r>)> {
        let all = if let Some(Raw::List(fields)) = raw.member("fields") { &fields[..] } else { &[] };
        all.iter().filter_map(|field| Some((field.member("field")?.text()?, field)))
    }
    let coding =
        |field: &Raw<'_>| match field.member("name").and_then(Raw::text).and_then(|name| name.rsplit('.').next()) {
            Some("Decimal") => {
                let scale =
                    field.member("parameters").and_then(|parameters| parameters.member("scale")?.text()?.parse().ok());
                scale.map_or(Coding::Plain, Coding::Decimal)
            }
            Some("Date") => Coding::Days,
            Some("Timestamp") => Coding::Ticks(1_000_000),
            Some("MicroTimestamp") => Coding::Ticks(1000),
            Some("NanoTimestamp") => Coding::Ticks(1),
            _ => Coding::Plain,
        };
    let row = fields(schema).filter(|(name, _)| *name == "after").flat_map(|(_, after)| fields(after));
    row.map(|(name, field)| (name.to_owned(), coding(field))).collect()
}

/// With no schema, the field's declared type is all that says how a column is written.
fn guess(value: &Raw<'_>, slot: &Slot) -> Result<Coding, String> {
    Ok(match (&slot.ty, value.text()) {
        (Type::Date, _) => Coding::Days,
        (Type::Decimal(_, scale), Some(text)) if STANDARD.decode(text).is_ok() => {
            if text.bytes().all(|byte| byte.is_ascii_digit()) {
                let cure = "Declare it as `int` or `string` if it is digits, or have Kafka Connect send its schemas";
                return Err(format!("{} may be digits or base64. {cure}", excerpt(text)));
            }
            Coding::Decimal((*scale).into())
        }
        _ => Coding::Plain,
    })
}

fn is_left_out(value: &Raw<'_>) -> bool {
    match value {
        Raw::List(items) => matches!(&items[..], [only] if is_left_out(only)),
        Raw::Value(Value::Bytes(bytes)) => **bytes == *UNAVAILABLE.as_bytes(),
        _ => matches!(value.text(), Some(UNAVAILABLE | UNAVAILABLE_BASE64)),
    }
}

fn decode(value: &Raw<'_>, coding: Coding) -> Result<Option<Raw<'static>>, String> {
    if is_left_out(value) {
        return Err("the change leaves this large value out. Set the table's REPLICA IDENTITY to FULL".to_owned());
    }
    Ok(match (coding, value.text(), value.int()) {
        (Coding::Decimal(scale), Some(text), _) => {
            let bytes = STANDARD.decode(text).map_err(|_| format!("{} is not base64", excerpt(text)))?;
            Some(Raw::Value(Value::Decimal(unscaled(&bytes, scale)?)))
        }
        (Coding::Days, _, Some(days)) => {
            Some(Raw::Value(Value::Date(days.try_into().map_err(|_| "its date is out of range")?)))
        }
        (Coding::Ticks(1), _, Some(nanos)) => Some(Raw::LocalTime(nanos.div_euclid(1000))),
        (Coding::Ticks(nanos), _, Some(ticks)) => Some(Raw::LocalTime(ticks.saturating_mul(nanos / 1000))),
        _ => None,
    })
}

/// The part of an envelope that is its row.
pub(super) fn row_of<'a, 'r>(envelope: &'a Raw<'r>) -> Result<&'a Raw<'r>, String> {
    let part = match envelope.member("op").and_then(Raw::text) {
        Some("c" | "r" | "u") => "after",
        Some("d") => "before",
        Some("t") => {
            return Err("the table was truncated, which is no change of one row. Reset what is made of it".to_owned());
        }
        Some(other) => return Err(format!("its `op` is {}, which changes no row", excerpt(other))),
        None => return Err("it has no `op`, so it is not Debezium's envelope. Remove `envelope`".to_owned()),
    };
    envelope
        .member(part)
        .filter(|row| matches!(row, Raw::Map(_)))
        .ok_or_else(|| format!("it has no row under `{part}`"))
}

/// `wanted` is of the row, and `outer` of the envelope.
pub(super) fn read(
    envelope: &Raw<'_>,
    wrapper: &ConnectSchema,
    wanted: &Wanted,
    outer: &Wanted,
    row: &mut Row<'_>,
) -> Result<(), Fault> {
    let read_row = |values: &Raw<'_>, wanted: &Wanted, row: &mut Row<'_>| {
        for (name, value, child) in
            values.members().iter().filter_map(|(name, value)| Some((name, value, wanted.child(name)?)))
        {
            let field = child.fields.first().copied();
            let known = wrapper.columns.iter().find(|(column, _)| column == name).map(|(_, coding)| Ok(*coding));
            let coding = known.or(field.map(|field| guess(value, &row.slots[field]))).unwrap_or(Ok(Coding::Plain));
            let decoded =
                coding.and_then(|coding| decode(value, coding)).map_err(|cause| Fault::from(cause).of(field))?;
            row.pick(child, decoded.as_ref().unwrap_or(value))?;
        }
        Ok::<_, Fault>(())
    };
    read_row(row_of(envelope)?, wanted, row)?;
    envelope.members().iter().try_for_each(|(name, value)| match outer.child(name) {
        Some(child) if matches!(&**name, "before" | "after") && child.fields.is_empty() => read_row(value, child, row),
        child => child.map_or(Ok(()), |child| row.pick(child, value)),
    })
}
