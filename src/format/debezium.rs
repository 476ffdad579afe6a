//! Debezium's change events (CDC).
//!
//! An event's *envelope* holds the operation `op`, and the table's row `before` and `after` it. A spout's row is what
//! the change left, or what it deleted.

use super::{
    connect::{ConnectType, Described},
    fault::Fault,
    mongodb,
    raw::Raw,
    row::Row,
    wanted::Wanted,
};
use crate::{base::excerpt, data::Value};

/// What Debezium sends in place of a large value that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
/// The one item of such a `uuid[]`, which is made from those bytes.
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// Such an `hstore`, where that is sent as JSON.
const UNAVAILABLE_HSTORE: &str = r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;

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

/// A change event of one row.
pub(super) struct Event<'a> {
    envelope: Raw<'a>,
    ty: &'a ConnectType,
    pub is_delete: bool,
    /// Its rows are MongoDB's documents.
    is_of_documents: bool,
}

impl<'a> Event<'a> {
    pub fn new(Described { value: mut envelope, ty }: Described<'a>) -> Result<Self, Fault> {
        let is_delete = match envelope.member("op").and_then(Raw::text) {
            Some("c" | "r" | "u") => false,
            Some("d") => true,
            other => return Err(no_change_of_a_row(other).into()),
        };
        let connector = envelope.member("source").and_then(|source| source.member("connector")?.text());
        let mut is_of_documents = connector == Some("mongodb");
        for part in ["before", "after"] {
            if let Some(row) = envelope.member_mut(part)
                && let Some(text) = row.text()
            {
                *row =
                    mongodb::read_document(text).map_err(|fault| fault.reworded(|why| format!("`{part}` is {why}")))?;
                is_of_documents = true;
            }
        }
        Ok(Self { envelope, ty, is_delete, is_of_documents })
    }

    pub fn is_of_documents(&self) -> bool {
        self.is_of_documents
    }

    /// The row as the change left it, or as it was before a delete. Of a deleted document, only the key may tell.
    pub fn row(&self) -> Result<Option<(&Raw<'a>, &ConnectType)>, String> {
        let part = if self.is_delete { "before" } else { "after" };
        match self.envelope.member(part) {
            Some(row @ Raw::Map(_)) => Ok(Some((row, self.type_of(part)))),
            _ if self.is_of_documents && self.is_delete => Ok(None),
            _ if self.is_of_documents => {
                Err("it has no document under `after`. Give the connector `capture.mode=change_streams_update_full`"
                    .into())
            }
            _ => Err(format!("it has no row under `{part}`")),
        }
    }

    fn type_of(&self, part: &str) -> &ConnectType {
        match (part, self.ty.column(part)) {
            ("before" | "after", _) if self.is_of_documents => &ConnectType::Plain,
            // Both rows are of one table.
            ("before", ConnectType::Unknown) => self.ty.column("after"),
            ("before" | "after", of_row) => of_row,
            _ => &ConnectType::Plain,
        }
    }

    /// Fails if an update changes one of these columns. Debezium sends a change of its own key as a delete and an insert.
    pub fn check_key_is_kept(&self, primary_key: &Wanted) -> Result<(), Fault> {
        let Some((before, after)) = self.envelope.member("before").zip(self.envelope.member("after")) else {
            return Ok(());
        };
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

    /// Sets the fields that are wanted of the envelope itself, such as `$op` and `$before.NAME`.
    pub fn read_envelope(&self, wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
        for (name, value) in self.envelope.members() {
            let Some(child) = wanted.child(name) else { continue };
            let is_table_row = matches!(&**name, "before" | "after");
            if is_table_row && child.fields.is_empty() {
                read_columns(value, self.type_of(name), child, row, None)?;
            } else {
                self.type_of(name).pick(child, value, row)?;
            }
        }
        Ok(())
    }
}

fn no_change_of_a_row(op: Option<&str>) -> String {
    match op {
        Some("t") => {
            "the table was truncated, which is no change of one row. docs/cdc.md says how to empty Tine's".to_owned()
        }
        Some(other) => format!("its `op` is {}, which changes no row", excerpt(other)),
        None => "it has no `op`, so it is not Debezium's envelope. Remove `envelope`, or for a flattened event write \
                 `envelope: connect`"
            .to_owned(),
    }
}

/// Sets the fields that are wanted of a table's row. With `unchanged`, those that it leaves out are noted there.
///
/// Gives how many of the wanted columns the row has.
pub(super) fn read_columns(
    table_row: &Raw<'_>,
    ty: &ConnectType,
    wanted: &Wanted,
    row: &mut Row<'_>,
    mut unchanged: Option<&mut Vec<usize>>,
) -> Result<usize, Fault> {
    let mut found = 0;
    for (name, value) in table_row.members() {
        let Some(child) = wanted.child(name) else { continue };
        found += 1;
        if is_unavailable(value) {
            let Some(unchanged) = &mut unchanged else {
                let cause = "the change leaves this large value out. Set the table's REPLICA IDENTITY to FULL, or give \
                             the spout a `primary_key`";
                return Err(Fault::from(cause.to_owned()).blaming(child.first_field()));
            };
            unchanged.extend(child.all_fields());
            continue;
        }
        ty.column(name).pick(child, value, row)?;
    }
    Ok(found)
}
