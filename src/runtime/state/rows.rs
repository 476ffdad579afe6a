//! Reads a state's cells as rows, for whatever did not write them: lookups, scans, final rows and `tine state`.

use super::collection::ValueCells;
use crate::{
    base::Result,
    data::{Fields, Value},
    runtime::spill::{is_piece, read_spilled},
    state::{Snapshot, StateShape, key},
};
use std::sync::Arc;

/// Turns a stored value into the fields that follow the key's.
pub(crate) trait ValueDecoder: Send {
    /// Appends one value for each field to `row`.
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()>;
}

/// Makes a decoder for cells of the shape that the manifest has.
pub(crate) type MakeDecoder = Arc<dyn Fn(&StateShape) -> Result<Box<dyn ValueDecoder>> + Send + Sync>;

/// The rows of one state, opened for one batch or query.
pub(crate) struct RowReader {
    pub cells: ValueCells,
    pub(super) key: Fields,
    /// `None` if the rows have only the key's fields.
    pub(super) decoder: Option<Box<dyn ValueDecoder>>,
}

impl RowReader {
    /// The row of a cell: the key's fields, then the value's.
    pub fn read(&mut self, cell: &[u8], stored: &[u8]) -> Result<Vec<Value<'static>>> {
        let mut row = Vec::new();
        key::decode_row(self.cells.key_of(cell), &self.key, &mut row)?;
        self.read_value(stored, &mut row)?;
        Ok(row)
    }

    /// As [`Self::read`], for a value that a scan of this snapshot has met. `None` if that is only a piece of another.
    pub async fn read_scanned(
        &mut self,
        snapshot: &dyn Snapshot,
        cell: &[u8],
        stored: &[u8],
    ) -> Result<Option<Vec<Value<'static>>>> {
        if is_piece(stored) {
            return Ok(None);
        }
        let whole = read_spilled(snapshot, cell, stored).await?;
        self.read(cell, whole.as_deref().unwrap_or(stored)).map(Some)
    }

    /// Appends the fields of a stored value to `row`.
    pub fn read_value(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        match &mut self.decoder {
            Some(decoder) => decoder.decode(stored, row),
            None => Ok(()),
        }
    }
}
