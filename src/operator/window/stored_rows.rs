//! Buckets that hold rows, for aggregates whose totals can't be merged.
//!
//! A bucket's own cell has the number of its full **pieces**, and then its last rows. A full piece is an entry of a
//! sorted map, and never changes. So a batch that adds a row writes little again.

use crate::{
    base::{Result, put_unsigned},
    data::{ChunkBuilder, Column},
    operator::aggregate::{Accumulators, AggregateInput},
    state::{Reader, key},
};

/// The last rows of a bucket become a piece once they take so many bytes.
const PIECE_BYTES: usize = 1024;

/// The value of a bucket's own cell.
#[derive(Clone, Default)]
pub(super) struct RowBucket {
    pub pieces: u32,
    pub last_rows: Vec<u8>,
}

impl RowBucket {
    /// Gives the number of full pieces and the last rows, without a copy.
    pub fn split(value: &[u8]) -> Result<(u32, &[u8])> {
        let mut reader = Reader(value);
        Ok((reader.unsigned()?, reader.0))
    }

    pub fn decode(value: &[u8]) -> Result<Self> {
        let (pieces, last_rows) = Self::split(value)?;
        Ok(Self { pieces, last_rows: last_rows.to_vec() })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_unsigned(out, self.pieces);
        out.extend_from_slice(&self.last_rows);
    }

    /// Adds a prepared row. If that fills a piece, gives the piece's number and bytes.
    pub fn push(&mut self, columns: &[Column<'_>], row: usize) -> Option<(u32, Vec<u8>)> {
        // A row may have no column at all, so a byte marks each.
        self.last_rows.push(0);
        key::encode_row(&mut self.last_rows, columns, row);
        if self.last_rows.len() < PIECE_BYTES {
            return None;
        }
        self.pieces += 1;
        Some((self.pieces - 1, std::mem::take(&mut self.last_rows)))
    }
}

/// Folds stored rows into the only group of some accumulators.
pub(super) fn fold_stored_rows(accumulators: &mut Accumulators, stored: &[u8]) -> Result<()> {
    let fields = accumulators.aggregation.prepared.clone();
    let mut reader = Reader(stored);
    let mut rows = ChunkBuilder::new(&fields, 0);
    let mut row = Vec::new();
    while !reader.is_empty() {
        reader.byte()?;
        row.clear();
        for field in fields.iter() {
            row.push(key::decode(&mut reader, &field.ty)?);
        }
        rows.push(&row)?;
    }
    let rows = rows.finish()?;
    accumulators.fold(AggregateInput::Rows, &rows, &vec![0; rows.len()])
}
