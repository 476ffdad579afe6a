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

    /// How many rows a stored value stands for. Only a view has other numbers than 1.
    fn copies(&mut self, _stored: &[u8]) -> Result<u64> {
        Ok(1)
    }

    /// Gives the number of copies, and decodes the value unless that is 0.
    fn decode_copies(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<u64> {
        let copies = self.copies(stored)?;
        if copies > 0 {
            self.decode(stored, row)?;
        }
        Ok(copies)
    }
}

/// Makes a decoder for cells of the shape that the manifest has.
pub(crate) type MakeDecoder = Arc<dyn Fn(&StateShape) -> Result<Box<dyn ValueDecoder>> + Send + Sync>;

/// The rows of one state, opened for one batch or query.
pub(crate) struct RowReader {
    pub cells: ValueCells,
    pub key: Fields,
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

    /// See [`ValueDecoder::copies`]. A value of no copies can't be read.
    pub fn copies(&mut self, stored: &[u8]) -> Result<u64> {
        self.decoder.as_mut().map_or(Ok(1), |decoder| decoder.copies(stored))
    }

    /// See [`ValueDecoder::decode_copies`].
    pub fn read_copies(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<u64> {
        self.decoder.as_mut().map_or(Ok(1), |decoder| decoder.decode_copies(stored, row))
    }

    /// As [`Self::read`], for a value that a scan of this snapshot has met. Also gives how many copies of the row there
    /// are. `None` if the value has no row, as a piece of another has not.
    pub async fn read_scanned(
        &mut self,
        snapshot: &dyn Snapshot,
        cell: &[u8],
        stored: &[u8],
    ) -> Result<Option<(Vec<Value<'static>>, u64)>> {
        if is_piece(stored) {
            return Ok(None);
        }
        let whole = read_spilled(snapshot, cell, stored).await?;
        let stored = whole.as_deref().unwrap_or(stored);
        match self.copies(stored)? {
            0 => Ok(None),
            copies => Ok(Some((self.read(cell, stored)?, copies))),
        }
    }

    /// Appends the fields of a stored value to `row`.
    pub fn read_value(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        match &mut self.decoder {
            Some(decoder) => decoder.decode(stored, row),
            None => Ok(()),
        }
    }
}
