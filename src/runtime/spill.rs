//! Values of any size. A join's index of rows, a key's open sessions and a history's times are each one value.
//!
//! Nothing leaves such a value until the watermark moves, so in a backfill it can outgrow its cell. It then **spills**:
//! its bytes go to numbered pieces under its own key, and its cell holds only how many there are.

use super::{batch::Batch, state::ValueCells};
use crate::{
    aggregate::Groups,
    base::{Result, put_unsigned},
    state::{Key, Loaded, MAX_ROW_BYTES, Reader},
};
use foldhash::HashMap;

/// The start of a spilled value's cell. Every other value starts with a number, and no number is this long. So a
/// version of Tine that knows no pieces fails on the cell, and does not misread it.
const SPILLED: [u8; 19] = [0xFF; 19];
/// A piece fits in a cell beside the longest key.
const PIECE_BYTES: usize = 48 << 10;

/// The values of some keys, to be read, changed and stored.
pub(crate) struct SpillingValues {
    cells: Loaded,
    /// The whole bytes of the values that were stored in pieces, by index.
    spilled: HashMap<usize, Vec<u8>>,
    /// The pieces to write or delete.
    changes: Vec<(Key, Option<Vec<u8>>)>,
}

impl SpillingValues {
    /// Reads the value of each key, in order.
    pub async fn load(values: ValueCells, keys: &Groups, batch: &Batch) -> Result<Self> {
        let cells = values.load(keys, &batch.cells).await?;
        let mut spilled = HashMap::default();
        for index in 0..cells.len() {
            let Some(count) = cells.value(index).and_then(|value| value.strip_prefix(&SPILLED)) else { continue };
            let count: u32 = Reader(count).unsigned()?;
            let keys = (0..count as usize).map(|number| piece_key(cells.key(index), number)).collect();
            let pieces = batch.cells.load(keys).await?;
            let mut whole = Vec::new();
            for number in 0..pieces.len() {
                whole.extend_from_slice(pieces.value(number).ok_or_else(Reader::damaged)?);
            }
            spilled.insert(index, whole);
        }
        Ok(Self { cells, spilled, changes: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// A value's bytes. They must be read before the value is set.
    pub fn value(&self, index: usize) -> Option<&[u8]> {
        self.spilled.get(&index).map(Vec::as_slice).or_else(|| self.cells.value(index))
    }

    /// Replaces a value, or deletes it. Each value is set at most once.
    pub fn set(&mut self, index: usize, value: Option<&[u8]>) -> Result<()> {
        let key = Key::from_slice(self.cells.key(index));
        let before = self.spilled.remove(&index).unwrap_or_default();
        let mut old_pieces = before.chunks(PIECE_BYTES).enumerate();
        match value {
            None => self.cells.delete(index),
            Some(value) if value.len() <= PIECE_BYTES || key.len() + value.len() <= MAX_ROW_BYTES => {
                self.cells.put(index, value)?;
            }
            Some(value) => {
                for (number, piece) in value.chunks(PIECE_BYTES).enumerate() {
                    let old_piece = old_pieces.next();
                    if old_piece != Some((number, piece)) {
                        self.changes.push((piece_key(&key, number), Some(piece.to_vec())));
                    }
                }
                self.cells.put(index, &spilled_cell(value.len().div_ceil(PIECE_BYTES)))?;
            }
        }
        for (number, _) in old_pieces {
            self.changes.push((piece_key(&key, number), None));
        }
        Ok(())
    }

    /// Makes the values that were set part of the batch.
    pub async fn store(self, batch: &Batch) -> Result<()> {
        batch.cells.store(self.cells)?;
        let mut pieces = batch.cells.load(self.changes.iter().map(|(key, _)| key).collect()).await?;
        for (index, (_, piece)) in self.changes.iter().enumerate() {
            match piece {
                Some(piece) => pieces.put(index, piece)?,
                None => pieces.delete(index),
            }
        }
        batch.cells.store(pieces)
    }
}

/// The number follows the key's fields, so a piece is on the same shard as its value.
fn piece_key(cell: &[u8], number: usize) -> Key {
    let mut key = Key::from_slice(cell);
    key.extend_from_slice(&(number as u32).to_be_bytes());
    key
}

fn spilled_cell(pieces: usize) -> Vec<u8> {
    let mut cell = SPILLED.to_vec();
    put_unsigned(&mut cell, pieces as u64);
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&piece_key(b"head", 258)[..], b"head\0\0\x01\x02");
        assert_eq!(spilled_cell(20), [&[0xFF; 19][..], &[20]].concat());
    }

    #[test]
    fn a_spilled_value_does_not_start_with_a_number() {
        assert!(Reader(&spilled_cell(1)).unsigned::<u128>().is_err());
    }
}
