//! Rows as bytes that sort, which is how views' operators net, order and store them.

use crate::{
    base::Result,
    data::{Column, Field, Fields, Value},
    state::{
        Reader,
        key::{self, Direction},
    },
};

/// As a key's fields sort, and so as those are encoded.
const AS_KEY: Direction = Direction { descending: false, nulls_first: true };

/// Encodes rows whose first columns are a key. No encoded row is the start of another.
#[derive(Clone)]
pub(super) struct RowCoding {
    pub fields: Fields,
    pub key_len: usize,
    /// One for each field.
    directions: Vec<Direction>,
}

/// Fields that hold these columns, which may have one twice.
pub(super) fn unnamed(columns: &[Field]) -> Fields {
    Fields::unnamed(columns.iter().map(|column| column.ty.clone()))
}

impl RowCoding {
    pub fn new(columns: &[Field], key_len: usize) -> Self {
        Self { fields: unnamed(columns), key_len, directions: vec![AS_KEY; columns.len()] }
    }

    /// Has the columns after the key sort in these directions, and the rest as `ORDER BY` does by default.
    pub fn ordered(mut self, directions: impl IntoIterator<Item = Direction>) -> Self {
        let mut directions = directions.into_iter();
        for direction in &mut self.directions[self.key_len..] {
            *direction = directions.next().unwrap_or_default();
        }
        self
    }

    /// Appends a row. Gives how many of its bytes are the key.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>, columns: &[Column<'_>], row: usize) -> usize {
        let start = out.len();
        key::encode_row(out, &columns[..self.key_len], row);
        let key_bytes = out.len() - start;
        for (column, &direction) in columns.iter().zip(&self.directions).skip(self.key_len) {
            key::encode_as_postgres(out, &column.get(row), direction);
        }
        key_bytes
    }

    /// The bytes that rows start with, after their key, if that is followed by this value.
    pub fn encode_first(&self, value: &Value<'_>) -> Vec<u8> {
        let mut bytes = Vec::new();
        key::encode_as_postgres(&mut bytes, value, self.directions[self.key_len]);
        bytes
    }

    /// Replaces `row` by the values of an encoded key, and of the rest of its row.
    pub fn decode<'a>(&self, key: &'a [u8], rest: &'a [u8], row: &mut Vec<Value<'a>>) -> Result<()> {
        row.clear();
        let mut reader = Reader(key);
        for field in &self.fields[..self.key_len] {
            row.push(key::decode_borrowed(&mut reader, &field.ty)?);
        }
        for value in self.read(&mut Reader(rest), self.key_len) {
            row.push(value?);
        }
        Ok(())
    }

    /// Reads values that follow the key, from the column `first` on.
    #[inline]
    pub fn read<'a>(&self, reader: &mut Reader<'a>, first: usize) -> impl Iterator<Item = Result<Value<'a>>> {
        let columns = self.fields[first..].iter().zip(&self.directions[first..]);
        columns.map(|(field, &direction)| key::decode_ordered(reader, &field.ty, direction))
    }

    /// As [`Self::decode`], for bytes that do not last until the next row.
    pub fn values<'a>(&self, key: &'a [u8], rest: &'a [u8]) -> Result<Vec<Value<'a>>> {
        let mut row = Vec::with_capacity(self.fields.len());
        self.decode(key, rest, &mut row)?;
        Ok(row)
    }

    /// Appends to `row` the next so many values of those that follow the key. `row` has all that come before them.
    pub fn decode_next(&self, reader: &mut Reader<'_>, columns: usize, row: &mut Vec<Value<'static>>) -> Result<()> {
        for value in self.read(reader, row.len()).take(columns) {
            row.push(value?.into_owned());
        }
        Ok(())
    }

    /// The value of a column of timestamps that are never null.
    pub fn time_at(&self, column: usize, key: &[u8], rest: &[u8]) -> Result<i64> {
        let (mut reader, first) = if column < self.key_len { (Reader(key), 0) } else { (Reader(rest), self.key_len) };
        let mut value = Value::Null;
        for (field, &direction) in self.fields[first..=column].iter().zip(&self.directions[first..]) {
            value = key::decode_ordered(&mut reader, &field.ty, direction)?;
        }
        if let Value::Timestamp(time) = value { Ok(time) } else { Err(Reader::damaged()) }
    }

    /// The bytes of the first `columns` values that follow the key.
    pub fn start_of<'a>(&self, rest: &'a [u8], columns: usize) -> Result<&'a [u8]> {
        let mut reader = Reader(rest);
        for value in self.read(&mut reader, self.key_len).take(columns) {
            value?;
        }
        Ok(&rest[..rest.len() - reader.0.len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{ChunkBuilder, Type};

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let fields = Fields::unnamed([Type::Bool, Type::String, Type::Bool, Type::Date]);
        let coding = RowCoding::new(&fields, 1).ordered([Direction { descending: true, nulls_first: true }]);
        let values = [Value::Null, "a".into(), Value::Null, Value::Date(1)];
        let mut rows = ChunkBuilder::new(&fields, 1);
        rows.push(&values).unwrap();
        let mut bytes = Vec::new();
        assert_eq!(coding.encode(&mut bytes, &rows.finish().unwrap().views(&fields), 0), 1);
        assert_eq!(bytes, b"\0\x01\x9E\xFF\xFF\x02\x01\x80\0\0\x01");
        let mut row = Vec::new();
        coding.decode(&bytes[..1], &bytes[1..], &mut row).unwrap();
        assert_eq!(row, values);
    }
}
