//! The local store, as the engine sees it: sorted keys, atomic writes and snapshots.

use super::key::Key;
use crate::{base::Result, data::Arena};
use async_trait::async_trait;
use std::sync::Arc;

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

/// A store as it was at one moment. Every read of one snapshot sees the same entries.
#[async_trait]
pub(crate) trait Snapshot: Send + Sync {
    /// One result for each key, in the order of the keys.
    async fn get_many(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>>;

    /// Up to `limit` entries whose keys start with `prefix` and are greater than `after`, in order.
    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>>;
}

/// Puts and deletes that a store applies atomically, in order. Of two for one key, the later wins.
#[derive(Clone, Debug, Default)]
pub(crate) struct WriteBatch {
    keys: Arena,
    /// One entry for each key, which is absent for a delete.
    values: Arena,
}

impl WriteBatch {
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
        (0..self.keys.len()).map(|index| (self.keys.bytes(index), self.values.get(index)))
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.values.memory()
    }
}
