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
    /// The blocks after a missing one are applied all the same.
    passes_gaps: bool,
}

impl Replay {
    /// For records that are all cells, as in a backup or a ledger of format 1.
    pub const OF_CELL_RECORDS: Self = Self { next_block: 0, takes_cell_records: true, passes_gaps: false };

    /// For a store that stands at a batch with this extent. Format 1 has none.
    pub fn after(extent: Option<&Extent>) -> Self {
        let Some(extent) = extent else { return Self::OF_CELL_RECORDS };
        Self { next_block: extent.next_block, takes_cell_records: false, passes_gaps: false }
    }

    /// For an empty store, which is to reach a batch with this extent.
    pub fn from_base(extent: Option<&Extent>) -> Self {
        let Some(extent) = extent else { return Self::OF_CELL_RECORDS };
        Self { next_block: extent.base.block, takes_cell_records: extent.has_cell_records, passes_gaps: false }
    }

    /// Whether it reads records of format 1, of which it can't tell if one is missing.
    pub fn takes_cell_records(self) -> bool {
        self.takes_cell_records
    }

    /// For blocks that no state needs, of which any that are left are worth having.
    pub fn passing_gaps(self) -> Self {
        Self { passes_gaps: true, ..self }
    }

    /// Passes over the blocks that no state of a batch with this extent needs.
    pub fn skip_unneeded(&mut self, extent: Option<&Extent>) {
        self.next_block = self.next_block.max(extent.map_or(0, |extent| extent.needed_block));
    }

    /// The first block of a batch with this extent that the replay has not met, if there is one.
    pub fn missing_block(&self, extent: Option<&Extent>) -> Option<u64> {
        (self.next_block < extent?.next_block).then_some(self.next_block)
    }

    /// Applies the next records. Gives how many cells it wrote.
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
        let passes_gaps = self.passes_gaps || planted!(NoGapCheck);
        let mut add = |key: &[u8], current: Option<Versioned<'_>>| match current {
            Some(current) => write.put(key, |out| Cell::from(current).encode(out)),
            None => write.delete(key),
        };
        if let Some(number) = block::number(key)
            && let Some(block) = payload
            && (number == self.next_block || (number > self.next_block && passes_gaps))
        {
            block::decode(block, add)?;
            self.next_block = number + 1;
        } else if self.takes_cell_records && !StateId::JOURNAL.owns(key) {
            add(key, payload.map(Versioned::decode).transpose()?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Txid,
        state::{OverlayStore, changelog::block::BlockBuilder},
    };

    #[tokio::test]
    async fn a_replay_ends_at_a_gap_unless_no_state_needs_the_blocks() {
        let mut builder = BlockBuilder::new(Txid(1));
        builder.push(&StateId::OUTBOX.key(b"rows"), Some(Versioned { txid: Txid(1), value: b"waiting" }));
        let mut records = WriteBatch::default();
        records.put(&block::key(1), |out| out.extend_from_slice(&builder.bytes));
        let store = OverlayStore::default();
        let mut replay = Replay::from_base(Some(&Extent::new(false)));
        assert_eq!(replay.apply(&store, &records).await.unwrap(), 0);
        assert_eq!(replay.passing_gaps().apply(&store, &records).await.unwrap(), 1);
    }
}
