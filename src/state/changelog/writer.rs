//! Makes each batch's records for the changelog: its changes, its part of a copy, and tombstones for old blocks.

use super::block::{self, BlockBuilder};
use crate::{
    base::{Result, Txid, planted},
    state::{
        cell::{Cell, Versioned},
        changes::ChangedCells,
        cursor::Pages,
        extent::{Boundary, Extent, StoreCopy},
        key::{Key, StateId},
        store::{Snapshot, WriteBatch},
    },
};

/// A copy is not worth its cost until so much of a changelog is stale.
pub(crate) const USUAL_STALE_BYTES: usize = 8 << 20;
/// The least stale bytes that are worth a copy fill so many blocks, which sets the size of a block.
const BLOCKS_WORTH_A_COPY: usize = 32;

/// About what the ledger spends on a record besides its payload. The blocks of small batches are mostly that.
const RECORD_BYTES: u64 = 64;
/// A batch deletes up to so many old blocks, and two more for each that it writes, so that deleting keeps up.
const MIN_TOMBSTONES: u64 = 1024;
/// A copy reads so many cells at a time.
const PAGE_LEN: usize = 4096;
/// A checkpoint has only the start of a longer key. After a failure, the copy then repeats a few cells.
const MAX_RECORDED_KEY: usize = 256;

/// Writes the records of one batch after another, from one recovery to the next.
pub(crate) struct ChangelogWriter {
    min_stale_bytes: usize,
    /// The most bytes that a batch holds for a copy.
    max_copy_bytes: usize,
    /// The whole of [`StoreCopy::after`], once a batch has moved that.
    copied_until: Option<Key>,
}

impl ChangelogWriter {
    pub fn new(min_stale_bytes: usize, max_copy_bytes: usize) -> Self {
        Self { min_stale_bytes, max_copy_bytes, copied_until: None }
    }

    fn block_bytes(&self) -> usize {
        self.min_stale_bytes / BLOCKS_WORTH_A_COPY
    }

    /// The records of nothing but some changes. With no extent they are cell records, as format 1 has them.
    pub fn changes(&self, extent: Option<&mut Extent>, txid: Txid, cells: &ChangedCells) -> WriteBatch {
        let Some(extent) = extent else { return cell_records(cells) };
        let mut packer = Packer::new(extent, txid, self.block_bytes());
        packer.add_changes(cells);
        packer.finish()
    }

    /// All the records of batch `txid`, which follow the ledger's offset `offset`. `before` has the batch before.
    pub async fn batch(
        &mut self,
        extent: &mut Extent,
        txid: Txid,
        offset: i64,
        cells: &ChangedCells,
        before: &dyn Snapshot,
    ) -> Result<WriteBatch> {
        let is_stale = extent.stale_bytes >= (extent.bytes / 4 * 3).max(self.min_stale_bytes as u64);
        if extent.copy.is_none() && (is_stale || extent.is_copy_due || extent.has_cell_records) {
            let after = StateId::before_cells().to_vec();
            extent.copy = Some(StoreCopy { start: Boundary { block: extent.next_block, offset }, txid, after });
            extent.bytes = 0;
            extent.stale_bytes = 0;
            extent.is_copy_due = false;
        }
        let first_own_block = extent.next_block;
        let mut packer = Packer::new(extent, txid, self.block_bytes());
        // The copy has the values of the batch before, so it comes first. At twice the pace of the changes, it ends.
        let has_ended = self.copy_on(&mut packer, before, (2 * cells.memory()).max(self.block_bytes())).await?;
        packer.add_changes(cells);
        packer.delete_old_blocks(MIN_TOMBSTONES + 2 * (packer.extent.next_block - first_own_block));
        let records = packer.finish();
        if has_ended && let Some(copy) = extent.copy.take() {
            extent.base = copy.start;
            extent.needed_block = extent.needed_block.max(copy.start.block);
            extent.has_cell_records = false;
            self.copied_until = None;
        }
        Ok(records)
    }

    /// Takes the copy through about so many more bytes of the store, if one is under way. Gives whether that ends it.
    async fn copy_on(&mut self, packer: &mut Packer<'_>, before: &dyn Snapshot, mut bytes_left: usize) -> Result<bool> {
        let Some(mut copy) = packer.extent.copy.clone() else { return Ok(false) };
        let mut pages = Pages::new(before, &[], PAGE_LEN);
        pages.after = Some(self.copied_until.take().unwrap_or_else(|| copy.after[..].into()));
        while let Some(page) = pages.next().await? {
            for (key, stored) in page {
                if let Some(current) = Cell::decode(&stored)?.current() {
                    packer.add_copy(&key, current, copy.txid);
                }
                bytes_left = bytes_left.saturating_sub(key.len() + stored.len());
                if bytes_left == 0 || packer.records.memory() >= self.max_copy_bytes {
                    copy.after = key[..key.len().min(MAX_RECORDED_KEY)].to_vec();
                    packer.extent.copy = Some(copy);
                    self.copied_until = Some(key);
                    let has_ended = planted!(CopyEndsEarly);
                    return Ok(has_ended);
                }
            }
        }
        Ok(true)
    }
}

fn cell_records(cells: &ChangedCells) -> WriteBatch {
    let mut records = WriteBatch::default();
    for change in cells.iter() {
        match change.cell.current() {
            Some(current) => records.put(change.key, |out| current.encode(out)),
            None => records.delete(change.key),
        }
    }
    records
}

/// About what a cell takes in the changelog.
#[inline]
fn logged_bytes(key: &[u8], current: Option<Versioned<'_>>) -> u64 {
    (key.len() + current.map_or(0, |current| current.value.len())) as u64
}

/// Packs one transaction's cells into blocks, and keeps the extent up to date.
struct Packer<'a> {
    extent: &'a mut Extent,
    records: WriteBatch,
    block: BlockBuilder,
    block_bytes: u64,
}

impl<'a> Packer<'a> {
    fn new(extent: &'a mut Extent, txid: Txid, block_bytes: usize) -> Self {
        Self { extent, records: WriteBatch::default(), block: BlockBuilder::new(txid), block_bytes: block_bytes as u64 }
    }

    fn delete_old_blocks(&mut self, most: u64) {
        let end = self.extent.base.block.min(self.extent.first_block + most);
        for number in self.extent.first_block..end {
            self.records.delete(&block::key(number));
        }
        self.extent.first_block = end;
    }

    /// Adds a cell of the store, unless the blocks since the start of the copy, with the batch `since`, have it.
    fn add_copy(&mut self, key: &[u8], current: Versioned<'_>, since: Txid) {
        if self.extent.has_cell_records {
            self.records.delete(key);
        } else if current.txid >= since {
            return;
        }
        self.add(key, Some(current));
        self.extent.copied_cells += 1;
    }

    fn add_changes(&mut self, cells: &ChangedCells) {
        for change in cells.iter() {
            let current = change.cell.current();
            if change.cell.previous.is_some() {
                self.extent.stale_bytes += logged_bytes(change.key, change.cell.previous);
            }
            if current.is_none() {
                self.extent.stale_bytes += logged_bytes(change.key, None);
                // The copy will not meet this key.
                if self.extent.has_cell_records {
                    self.records.delete(change.key);
                }
            }
            self.add(change.key, current);
        }
    }

    #[inline]
    fn add(&mut self, key: &[u8], current: Option<Versioned<'_>>) {
        let bytes = logged_bytes(key, current);
        // A large cell gets a block of its own, and so fits in a record.
        if self.block.unpacked_bytes as u64 + bytes > self.block_bytes {
            self.end_block();
        }
        self.block.push(key, current);
        self.extent.bytes += bytes;
    }

    fn end_block(&mut self) {
        if self.block.bytes.is_empty() {
            return;
        }
        self.records.put(&block::key(self.extent.next_block), |out| out.extend_from_slice(&self.block.bytes));
        self.block.clear();
        self.extent.next_block += 1;
        self.extent.bytes += RECORD_BYTES;
        self.extent.stale_bytes += RECORD_BYTES;
    }

    fn finish(mut self) -> WriteBatch {
        self.end_block();
        self.records
    }
}
