//! The key that each row of a stream looks up in a state.

use crate::{
    aggregate::Groups,
    base::Result,
    data::{Chunk, Column, Field, Fields, Type, Value},
    format::Scalar,
    state::key,
};

/// The group of a row whose text can't be read as a key. No state has that key.
pub(crate) const NO_KEY: u32 = u32::MAX;

#[derive(Clone)]
pub(crate) struct LookupKey {
    /// The stream's fields that give the key, and their columns. One field may stand for several of the key's.
    pub given: Vec<Field>,
    pub columns: Vec<usize>,
    /// The state's key, which they match by position.
    pub wanted: Fields,
}

impl LookupKey {
    /// Gives the group of each row's key, or [`NO_KEY`].
    pub fn assign(&self, chunk: &Chunk, keys: &mut Groups) -> Result<Vec<u32>> {
        let view = |(&column, field): (&usize, &Field)| Column::new(&chunk.columns[column], &field.ty);
        let columns: Vec<Column<'_>> = self.columns.iter().zip(&self.given).map(view).collect();
        let parsers = self.parsers()?;
        let mut groups = Vec::with_capacity(chunk.len());
        if parsers.iter().all(Option::is_none) {
            keys.assign(&columns, chunk.len(), &mut groups);
            return Ok(groups);
        }
        let mut encoded = Vec::new();
        for row in 0..chunk.len() {
            encoded.clear();
            let is_key = encode_parsed(&mut encoded, &columns, &parsers, row);
            groups.push(if is_key { keys.intern(&encoded) } else { NO_KEY });
        }
        Ok(groups)
    }

    /// For each field that is given as text and wanted as another type, what reads it. A query's `args` is such text.
    fn parsers(&self) -> Result<Vec<Option<Scalar>>> {
        let mut parsers = Vec::new();
        for (given, wanted) in self.given.iter().zip(self.wanted.iter()) {
            let needs_parsing = given.ty == Type::String && wanted.ty != Type::String;
            parsers.push(if needs_parsing { Some(Scalar::of(&wanted.ty)?) } else { None });
        }
        Ok(parsers)
    }
}

/// Gives false if a text of the row is no value of its type.
fn encode_parsed(out: &mut Vec<u8>, columns: &[Column<'_>], parsers: &[Option<Scalar>], row: usize) -> bool {
    for (column, parser) in columns.iter().zip(parsers) {
        match (column.get(row), parser) {
            (Value::String(text), Some(parser)) => match parser.read(&text) {
                Ok(value) => key::encode(out, &value),
                Err(_) => return false,
            },
            (value, _) => key::encode(out, &value),
        }
    }
    true
}
