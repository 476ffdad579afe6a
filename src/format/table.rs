//! The records of a table: what each does to its key's row, and how a delete is read.
//!
//! A delete needs only the primary key. So its other fields are never read, and can't make it a bad record.

use super::{
    connect::Described, debezium, fault::Fault, input::TableFields, mongodb, raw::Raw, row::Row, sources::Sources,
    wanted::Wanted,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Fields, Value},
};
use arrow::array::{Array, AsArray};

/// What a record does to its key's row. A table's decoder says so in a column after the fields.
#[derive(Debug, PartialEq)]
pub(crate) enum RecordChange {
    /// It replaces the row.
    Whole,
    Delete,
    /// It replaces the row, but for the fields of these names.
    Partial(Vec<String>),
}

impl RecordChange {
    pub fn of(chunk: &Chunk, column: usize, row: usize) -> Result<Self> {
        let changes = chunk.columns[column].as_binary::<i32>();
        if changes.is_null(row) {
            return Ok(Self::Whole);
        }
        match changes.value(row) {
            [] => Ok(Self::Delete),
            names => serde_json::from_slice(names)
                .map(Self::Partial)
                .map_err(|cause| Error::damaged("a table's record can't be read").caused_by(cause)),
        }
    }

    /// The exchange holds these bytes, so their form must not change.
    pub(super) fn push_to(&self, column: &mut ColumnBuilder) -> Result<()> {
        column.push(&match self {
            Self::Whole => Value::Null,
            Self::Delete => Value::Bytes([].as_slice().into()),
            Self::Partial(names) => Value::Bytes(serde_json::json!(names).to_string().into_bytes().into()),
        })
    }
}

/// Where a record has its primary key.
#[derive(Debug)]
pub(super) struct PrimaryKey {
    /// The key's fields, in its own order.
    pub fields: Vec<usize>,
    pub version: Option<usize>,
    /// Those of the key's fields that come from the payload or the table's row, from the envelope, and from `$key`.
    pub in_row: Wanted,
    pub in_envelope: Wanted,
    pub in_key: Wanted,
    /// Those that a record with a payload has there. A tombstone has them in its key.
    of_payload: Vec<usize>,
    /// The same, in a tombstone's key that is an object.
    in_tombstone: Wanted,
}

impl PrimaryKey {
    pub fn new(table: &TableFields, all: &Fields, sources: &Sources) -> Result<Self> {
        let (_, fields) = all.select(&table.primary_key)?;
        let version = table.version.as_ref().map(|name| all.index_of(name)).transpose()?;
        let in_key = sources.key.only(&fields);
        let is_beside_payload = |field: usize| {
            in_key.has(field) || sources.outside.iter().any(|outside| outside.field == field && outside.is_metadata())
        };
        let of_payload: Vec<usize> = fields.iter().copied().filter(|&field| !is_beside_payload(field)).collect();
        let in_row = sources.wanted.only(&fields);
        let mut in_tombstone = in_row.clone();
        for &field in of_payload.iter().filter(|&&field| !in_row.has(field)) {
            in_tombstone.add_member(&all[field].name, field);
        }
        let in_envelope = sources.envelope.only(&fields);
        Ok(Self { in_row, in_envelope, in_key, of_payload, in_tombstone, fields, version })
    }

    /// Whether a tombstone needs its key for more than the fields that name `$key`.
    pub fn is_in_payload(&self) -> bool {
        !self.of_payload.is_empty()
    }

    /// Sets the fields that a tombstone has in its key: by name, by position, or as the whole of it.
    pub fn read_from_key(&self, Described { value: key, ty }: &Described<'_>, row: &mut Row<'_>) -> Result<(), Fault> {
        match (key, &self.of_payload[..]) {
            (_, []) => Ok(()),
            _ if self.in_tombstone.child(mongodb::ID).is_some()
                && let Some(document) = mongodb::document_of_key(key)? =>
            {
                row.pick(&self.in_tombstone, &document)
            }
            (Raw::Map(_), _) => debezium::read_columns(key, ty, &self.in_tombstone, row, None).map(drop),
            (Raw::List(values), fields) if values.len() == fields.len() => {
                fields.iter().zip(values).try_for_each(|(&field, value)| row.put(field, value))
            }
            (_, &[field]) => ty.put(field, key, row),
            _ => Err("its key is one value, and the primary key has several".to_owned().into()),
        }
    }

    /// Ends a row whose fields are read. `unchanged` has those that the record leaves out.
    pub fn finish(&self, row: &mut Row<'_>, is_delete: bool, unchanged: &[usize]) -> Result<(), Fault> {
        row.finish_where(|field| !is_delete && !unchanged.contains(&field))?;
        let is_null = |field: &usize| row.columns[*field].ends_with_null();
        if let Some(field) = self.fields.iter().copied().find(is_null) {
            return Err(Fault::in_field(field, "it is part of the primary key, but null or missing".to_owned()));
        }
        match self.version.filter(is_null) {
            Some(field) if !is_delete => {
                Err(Fault::in_field(field, "it is the version, but null or missing".to_owned()))
            }
            _ => Ok(()),
        }
    }
}
