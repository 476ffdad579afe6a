//! Heads of any size. A key's head lists what a step holds for it: a join's rows, open sessions, or a history's times.
//!
//! Nothing leaves a head until the watermark moves, so in a backfill it can outgrow its cell. It then spills: its
//! bytes go to numbered pieces under its own key, and its cell holds only how many there are.

use super::context::Batch;
use crate::{
    base::Result,
    state::{Key, Loaded, MAX_ROW_BYTES, Reader, Update, put_unsigned},
};
use foldhash::HashMap;

/// The start of a spilled head's cell. Every other head starts with a number, and no number is this long. So a
/// version of Tine that knows no pieces fails on the cell, and does not misread it.
const SPILLED: [u8; 19] = [0xFF; 19];
/// A piece fits in a cell beside the longest key.
const PIECE_BYTES: usize = 48 << 10;

/// The heads of some keys, to be read, changed and stored.
pub(crate) struct Heads {
    cells: Loaded,
    /// The whole bytes of the heads that were stored in pieces, by index.
    spilled: HashMap<usize, Vec<u8>>,
    /// The pieces to write or delete.
    changes: Vec<(Key, Update)>,
}

impl Heads {
    pub async fn load(keys: Vec<Key>, batch: &Batch) -> Result<Self> {
        let cells = batch.cells.load(keys).await?;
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

    /// A head's bytes. They must be read before the head is set.
    pub fn value(&self, index: usize) -> Option<&[u8]> {
        self.spilled.get(&index).map(Vec::as_slice).or_else(|| self.cells.value(index))
    }

    /// Replaces a head, or deletes it. Each head is set at most once.
    pub fn set(&mut self, index: usize, head: Option<&[u8]>) -> Result<()> {
        let key = self.cells.key(index);
        let before = self.spilled.remove(&index).unwrap_or_default();
        let mut old_pieces = before.chunks(PIECE_BYTES).enumerate();
        let update = match head {
            None => Update::Delete,
            Some(head) if head.len() <= PIECE_BYTES || key.len() + head.len() <= MAX_ROW_BYTES => {
                Update::put(key, head)?
            }
            Some(head) => {
                for (number, piece) in head.chunks(PIECE_BYTES).enumerate() {
                    if old_pieces.next() != Some((number, piece)) {
                        let key = piece_key(key, number);
                        let update = Update::put(&key, piece)?;
                        self.changes.push((key, update));
                    }
                }
                Update::put(key, &spilled_cell(head.len().div_ceil(PIECE_BYTES)))?
            }
        };
        for (number, _) in old_pieces {
            self.changes.push((piece_key(key, number), Update::Delete));
        }
        self.cells.set(index, update);
        Ok(())
    }

    /// Makes the heads that were set part of the batch.
    pub async fn store(self, batch: &Batch) -> Result<()> {
        batch.cells.store(self.cells)?;
        if self.changes.is_empty() {
            return Ok(());
        }
        let (keys, updates): (Vec<Key>, Vec<Update>) = self.changes.into_iter().unzip();
        let mut pieces = batch.cells.load(keys).await?;
        for (index, update) in updates.into_iter().enumerate() {
            pieces.set(index, update);
        }
        batch.cells.store(pieces)
    }
}

/// The number follows the key's fields, so a piece is on the same shard as its head.
fn piece_key(head: &[u8], number: usize) -> Key {
    let mut key = Key::from_slice(head);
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
    fn a_spilled_head_does_not_start_with_a_number() {
        assert!(Reader(&spilled_cell(1)).unsigned::<u128>().is_err());
    }
}
