//! The stored form of a table's row: one part for each field beside the key's, encoded as a key's field is.

use crate::{
    aggregate::Keeps,
    base::{Error, Result},
    data::{Chunk, Column, Field, Fields, Value},
    runtime::{StoredPart, ValueDecoder},
    state::{AggregateShape, Reader, StateShape, key, put_bytes, stored_form},
};
use arrow::array::{Array, AsArray};

/// The call that format 1 records for each such field. It must never be reworded.
pub(super) const LAST_VALUE: &str = "the last value";

/// The columns that a table's steps get: the key's, then the values', then maybe one that says whether the row deletes.
#[derive(Clone)]
pub(crate) struct TableColumns {
    pub key: Fields,
    /// The key's fields, then the values'.
    pub fields: Fields,
    pub has_deletes: bool,
}

impl TableColumns {
    pub fn values(&self) -> &[Field] {
        &self.fields[self.key.len()..]
    }

    pub fn is_delete(&self, chunk: &Chunk, row: usize) -> bool {
        self.has_deletes && is_true(chunk, self.fields.len(), row)
    }

    /// What the manifest records of the parts.
    pub fn parts(&self) -> Vec<AggregateShape> {
        let part = |field: &Field| AggregateShape {
            field: field.name.clone(),
            call: LAST_VALUE.to_owned(),
            ty: field.ty.to_string(),
            input: Some(stored_form(&field.ty)),
            compared: Vec::new(),
            uncast: None,
        };
        self.values().iter().map(part).collect()
    }
}

pub(crate) fn is_true(chunk: &Chunk, column: usize, row: usize) -> bool {
    let flags = chunk.columns[column].as_boolean();
    flags.is_valid(row) && flags.value(row)
}

/// Writes and reads the rows of a table whose cells have a given shape.
pub(crate) struct RowCodec {
    columns: TableColumns,
    parts: Vec<StoredPart>,
    scratch: Vec<u8>,
}

impl RowCodec {
    pub fn new(columns: &TableColumns, shape: &StateShape) -> Result<Self> {
        let names: Vec<&str> = columns.values().iter().map(|field| field.name.as_str()).collect();
        Ok(Self { columns: columns.clone(), parts: StoredPart::all(shape, &names)?, scratch: Vec::new() })
    }

    /// Appends the stored form of one row. `columns` has the key's too. A part that an edit has retired is left empty.
    pub fn encode(&mut self, columns: &[Column<'_>], row: usize, out: &mut Vec<u8>) {
        let values = &columns[self.columns.key.len()..];
        self.encode_with(|field| values[field].get(row), out);
    }

    /// As [`Self::encode`]. `value_of` gives the value of a field, by its index among those that follow the key's.
    pub fn encode_with<'a>(&mut self, value_of: impl Fn(usize) -> Value<'a>, out: &mut Vec<u8>) {
        for part in &self.parts {
            self.scratch.clear();
            if let StoredPart::Live(field) = part {
                key::encode(&mut self.scratch, &value_of(*field));
            }
            put_bytes(out, &self.scratch);
        }
    }

    /// The whole row of an encoded key and its stored value.
    pub fn read(&mut self, key: &[u8], stored: &[u8]) -> Result<Vec<Value<'static>>> {
        let mut row = Vec::with_capacity(self.columns.fields.len());
        key::decode_row(key, &self.columns.key, &mut row)?;
        self.decode(stored, &mut row)?;
        Ok(row)
    }
}

impl ValueDecoder for RowCodec {
    /// A row from before a field was added lacks that field's part, and so has a null there.
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        let fields = self.columns.values();
        let first = row.len();
        row.resize(first + fields.len(), Value::Null);
        let mut reader = Reader(stored);
        for part in &self.parts {
            if reader.is_empty() {
                break;
            }
            let bytes = reader.bytes()?;
            match *part {
                StoredPart::Live(field) => row[first + field] = decode_field(bytes, &fields[field])?,
                StoredPart::Widened(field, ref from) if !bytes.is_empty() => {
                    let widened = Keeps::Value.widen(bytes, from, &fields[field].ty);
                    let widened = widened.map_err(|error| blame_field(&fields[field], error))?;
                    row[first + field] = decode_field(&widened, &fields[field])?;
                }
                StoredPart::Widened(..) | StoredPart::Removed => {}
            }
        }
        Ok(())
    }
}

fn decode_field(bytes: &[u8], field: &Field) -> Result<Value<'static>> {
    key::decode(&mut Reader(bytes), &field.ty).map_err(|error| blame_field(field, error))
}

fn blame_field(field: &Field, error: Error) -> Error {
    error.within(format!("field `{}`", field.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{ChunkBuilder, Type};

    const GOLDEN: &[u8] = b"\x09\x01\x80\0\0\0\0\0\0\x07\x01\0";

    fn table() -> (TableColumns, RowCodec) {
        let fields = Fields::declared([("id", Type::Bool), ("n", Type::Int), ("note", Type::String)]).unwrap();
        let columns = TableColumns { key: Fields::new([fields[0].clone()]).unwrap(), fields, has_deletes: false };
        let shape = StateShape { kind: String::new(), key: Vec::new(), aggregates: columns.parts() };
        let codec = RowCodec::new(&columns, &shape).unwrap();
        (columns, codec)
    }

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let (columns, mut codec) = table();
        let mut rows = ChunkBuilder::new(&columns.fields, 1);
        rows.push(&[true.into(), Value::Int(7), Value::Null]).unwrap();
        let mut stored = Vec::new();
        codec.encode(&rows.finish().unwrap().views(&columns.fields), 0, &mut stored);
        assert_eq!(stored, GOLDEN);
        for stored in [GOLDEN, &GOLDEN[..10]] {
            let mut row = Vec::new();
            codec.decode(stored, &mut row).unwrap();
            assert_eq!(row, [Value::Int(7), Value::Null]);
        }
    }

    #[test]
    fn fuzz_table_rows() {
        let (_, mut codec) = table();
        crate::base::fuzz(&[GOLDEN], |stored| codec.decode(stored, &mut Vec::new()).is_ok());
    }
}
