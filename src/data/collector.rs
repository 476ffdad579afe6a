//! Where a user's function puts its rows.

use super::{chunk::Chunk, column_builder::ColumnBuilder, convert::Row, fields::Fields, value::Value};
use crate::base::{Error, ErrorKind, Result};

/// The most rows between two takes. A function that loops for ever meets this before it meets the machine's memory.
const MAX_ROWS: usize = 10_000_000;

/// Takes the rows that a function, aggregator or spout emits.
pub struct Collector {
    pub(crate) fields: Fields,
    columns: Vec<ColumnBuilder>,
    /// For each row, what `parent` was when it was emitted.
    parents: Vec<u32>,
    /// The index of the input row or group that the user's code is working on. Its caller sets this before each call.
    pub(crate) parent: u32,
    /// Why the first bad row did not fit. `emit` returns nothing, so the error waits here, and later rows are ignored.
    mistake: Option<Error>,
}

impl Collector {
    pub(crate) fn new(fields: &Fields) -> Self {
        let columns = fields.iter().map(|field| ColumnBuilder::new(&field.ty, 0)).collect();
        Self { fields: fields.clone(), columns, parents: Vec::new(), parent: 0, mistake: None }
    }

    /// Emits one row, such as `[word]` or `(name, 3)`.
    ///
    /// The row must have a value for each declared field, of that field's type or null. If not, the batch fails.
    pub fn emit<'a>(&mut self, row: impl Row<'a>) {
        if self.mistake.is_some() {
            return;
        }
        if let Err(error) = self.push(row.values()) {
            self.mistake = Some(error.with_kind(ErrorKind::Step));
        }
    }

    fn push<'a>(&mut self, values: impl ExactSizeIterator<Item = Value<'a>>) -> Result<()> {
        if values.len() != self.fields.len() {
            return Err(Error::failed(format!("it emitted {} values for the fields [{}]", values.len(), self.fields)));
        }
        if self.parents.len() >= MAX_ROWS {
            return Err(Error::failed(format!("it emitted more than {MAX_ROWS} rows at once")));
        }
        for ((value, field), column) in values.zip(self.fields.iter()).zip(&mut self.columns) {
            let value = value.conform(&field.ty).map_err(|error| error.within(format!("field `{}`", field.name)))?;
            column.push(&value)?;
        }
        self.parents.push(self.parent);
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.parents.len()
    }

    /// Fails if a row did not fit its fields.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.mistake {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Takes back all but the first `rows` rows.
    pub(crate) fn truncate(&mut self, rows: usize) {
        self.parents.truncate(rows);
        for column in &mut self.columns {
            column.truncate(rows);
        }
    }

    /// Takes out the rows so far, and the parent of each. Fails if a row did not fit its fields.
    pub(crate) fn take(&mut self) -> Result<(Chunk, Vec<u32>)> {
        let fresh = Self { parent: self.parent, ..Self::new(&self.fields) };
        let taken = std::mem::replace(self, fresh);
        taken.check()?;
        let columns = taken.columns.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?;
        Ok((Chunk::new(columns, taken.parents.len()), taken.parents))
    }
}
