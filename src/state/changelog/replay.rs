//! Applies the records of a changelog to a store, and notices if a block is missing.

use super::block;
use crate::{
    base::{Result, planted},
    state::{
        cell::{Cell, Versioned},
        extent::Extent,
        journal,
        key::StateId,
        store::{Store, WriteBatch},
    },
};

/// Blocks may unpack to far more than they take, so their cells are written each time that they reach this size.
const WRITE_BYTES: usize = 4 << 20;

/// One reading of a changelog, in the order of its offsets. Its store must have no batch in doubt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Replay {
    /// The store has the blocks before this one, or does not need them.
    next_block: u64,
    /// A store that has the blocks of a batch needs no cell record after it: those are only tombstones.
    takes_cell_records: bool,
}

impl Replay {
    /// For a store that stands at a batch with this extent. Format 1 has none.
    pub fn after(extent: Option<&Extent>) -> Self {
        match extent {
            Some(extent) => Self { next_block: extent.next_block, takes_cell_records: false },
            None => Self { next_block: 0, takes_cell_records: true },
        }
    }

    /// For an empty store, which is to reach a batch with this extent.
    pub fn from_base(extent: Option<&Extent>) -> Self {
        match extent {
            Some(extent) => Self { next_block: extent.base.block, takes_cell_records: extent.has_cell_records },
            None => Self::after(None),
        }
    }

    /// Passes over the blocks that no state of a batch with this extent needs.
    pub fn skip_unneeded(&mut self, extent: Option<&Extent>) {
        self.next_block = self.next_block.max(extent.map_or(0, |extent| extent.needed_block));
    }

    /// The first block of a batch with this extent that the replay has not met, if there is one.
    pub fn missing_block(&self, extent: Option<&Extent>) -> Option<u64> {
        (self.next_block < extent?.next_block).then_some(self.next_block)
    }

    /// Applies the next records. Once a block is missing, all later ones are left out. Gives how many cells it wrote.
    pub async fn apply(&mut self, store: &dyn Store, records: &WriteBatch) -> Result<u64> {
        let mut write = WriteBatch::default();
        let mut cells = 0;
        for index in 0..records.len() {
            self.unpack(records.keys.bytes(index), records.values.get(index), &mut write)?;
            let is_last = index + 1 == records.len();
            if write.memory() >= WRITE_BYTES || (is_last && write.len() > 0) {
                cells += write.len() as u64;
                journal::replay(store, std::mem::take(&mut write)).await?;
            }
        }
        Ok(cells)
    }

    fn unpack(&mut self, key: &[u8], payload: Option<&[u8]>, write: &mut WriteBatch) -> Result<()> {
        let mut add = |key: &[u8], current: Option<Versioned<'_>>| match current {
            Some(current) => write.put(key, |out| Cell::from(current).encode(out)),
            None => write.delete(key),
        };
        if let Some(number) = block::number(key)
            && let Some(block) = payload
            && (number == self.next_block || (number > self.next_block && planted!(NoGapCheck)))
        {
            block::decode(block, add)?;
            self.next_block = number + 1;
        } else if self.takes_cell_records && !StateId::JOURNAL.owns(key) {
            add(key, payload.map(Versioned::decode).transpose()?);
        }
        Ok(())
    }
}
