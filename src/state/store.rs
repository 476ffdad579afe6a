//! The local store, as the engine sees it: sorted keys, atomic writes and snapshots.

use super::{changes::ChangedCells, key::Key};
use crate::{base::Result, data::Arena};
use async_trait::async_trait;
use std::{collections::BTreeMap, sync::Arc};

/// A shard's local store: a map from keys to bytes, in key order.
///
/// An implementer need know nothing of cells or batches, which the [journal](super::journal) lays over it. It must
/// keep calls that block off tokio's workers, and report bytes that it can't read as
/// [`ErrorKind::Damaged`](crate::ErrorKind::Damaged). A caller may assume that a snapshot shows every write that has
/// returned, and must not assume that a write which failed had no effect.
#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// The store as it is now. Later writes don't show in it.
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>>;

    /// Applies all of the batch or none. With `sync`, the batch and all before it are on disk when this returns.
    ///
    /// A power cut may lose any of the writes since the last synced one, and not only the newest.
    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()>;

    /// Empties the store, even a damaged one.
    async fn clear(&self) -> Result<()>;

    /// Closes the store now. RocksDB aborts the process if another thread closes it while the process exits.
    async fn close(&self) {}

    /// About how many bytes the store takes.
    fn size(&self) -> u64;
}

/// A key and its stored bytes.
pub(crate) type Entry = (Key, Vec<u8>);

/// A read ends with the value that takes it past this size, so that large values are held only a few at a time.
pub(crate) const PAGE_BYTES: usize = 1 << 20;

/// A store as it was at one moment. Every read of one snapshot sees the same entries.
///
/// A read gives a *page*: less than was asked for, if that has [`PAGE_BYTES`] already. [`get_all`](super::get_all) and
/// [`Pages`](super::Pages) ask for the rest.
#[async_trait]
pub(crate) trait Snapshot: Send + Sync {
    /// The values of the first keys, at least one. A key that has none gives an absent entry. Sorted keys are fastest.
    async fn get_many(&self, keys: &[&[u8]]) -> Result<Arena>;

    /// Up to `limit` entries whose keys start with `prefix` and are greater than `after`, in order. The page is empty
    /// only if there are none.
    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>>;
}

/// Whether a scan that gave this page may have left entries out.
pub(crate) fn is_full_page(page: &[Entry], limit: usize) -> bool {
    page.len() >= limit || page.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() >= PAGE_BYTES
}

/// Puts and deletes that a store applies atomically, in order. Of two for one key, the later wins.
#[derive(Clone, Debug, Default)]
pub(crate) struct WriteBatch {
    pub keys: Arena,
    /// One entry for each key, which is absent for a delete.
    pub values: Arena,
    /// A batch's cells, which follow the other entries and sort after them too.
    pub(super) cells: Arc<ChangedCells>,
}

impl WriteBatch {
    /// The write of a batch's cells, which are not copied. Only entries of the journal may be added.
    pub fn of_cells(cells: Arc<ChangedCells>) -> Self {
        Self { cells, ..Self::default() }
    }

    /// Sets a key to the bytes that `write_value` appends.
    pub fn put(&mut self, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) {
        self.keys.push(Some(key));
        self.values.push_with(write_value);
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.keys.push(Some(key));
        self.values.push(None);
    }

    /// Each key with its new value, or with `None` for a delete.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.entries().chain(self.stored_cells())
    }

    /// As [`Self::iter`], but in key order and each key once.
    pub(super) fn sorted(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut entries = BTreeMap::new();
        entries.extend(self.entries());
        entries.into_iter().chain(self.stored_cells())
    }

    fn entries(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (0..self.keys.len()).map(|index| (self.keys.bytes(index), self.values.get(index)))
    }

    fn stored_cells(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.cells.iter().map(|change| (change.key, change.cell.value.and(Some(change.encoded))))
    }

    pub fn len(&self) -> usize {
        self.keys.len() + self.cells.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.values.memory() + self.cell_bytes()
    }

    /// The memory of the batch's cells, which unlike the other entries are sorted already.
    pub(super) fn cell_bytes(&self) -> usize {
        self.cells.memory()
    }
}
