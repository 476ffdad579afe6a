//! The local store, as the engine sees it: sorted keys, atomic writes and snapshots.

use super::key::Key;
use crate::{base::Result, data::Arena};
use async_trait::async_trait;
use std::sync::Arc;

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// The store as it is now. Later writes don't show in it.
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>>;

    /// Applies all of the batch or none. A power cut may lose any of the writes since the last synced one, not only the newest.
    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()>;

    /// Empties the store, even a damaged one.
    async fn clear(&self) -> Result<()>;

    /// Ends its work now. RocksDB aborts the process if another thread closes it while the process exits.
    async fn close(&self) {}

    /// About how many bytes the store takes.
    fn size(&self) -> u64;
}

pub(crate) type Entry = (Key, Vec<u8>);

#[async_trait]
pub(crate) trait Snapshot: Send + Sync {
    async fn get_many(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>>;

    /// Up to `limit` entries whose keys start with `prefix` and are greater than `after`, in order.
    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>>;
}

/// Puts and deletes, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct WriteBatch {
    keys: Arena,
    values: Arena,
}

impl WriteBatch {
    pub fn put(&mut self, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) {
        self.keys.push(Some(key));
        self.values.push_with(write_value);
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.keys.push(Some(key));
        self.values.push(None);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        (0..self.keys.len()).map(|index| (self.keys.bytes(index), self.values.get(index)))
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.values.memory()
    }
}
