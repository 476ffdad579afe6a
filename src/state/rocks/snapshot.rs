//! Reads one moment of the database.

use super::{database::Database, fault::classify, readers::on_reader};
use crate::{
    base::Result,
    data::Arena,
    state::{
        key::Key,
        store::{Entry, PAGE_BYTES, Snapshot},
    },
};
use async_trait::async_trait;
use rocksdb::{DEFAULT_COLUMN_FAMILY_NAME, PerfStatsLevel, ReadOptions};
use std::sync::Arc;

/// A read of up to this many keys is first tried from memory, on the caller's thread.
const MAX_INLINE_KEYS: usize = 8;
/// RocksDB looks up so many keys together. More in one call would only hold more values at once.
const MULTI_GET_KEYS: usize = 32;

type BorrowedSnapshot<'a> = rocksdb::Snapshot<'a>;

self_cell::self_cell! {
    /// A snapshot that keeps its database open.
    struct OwnedSnapshot {
        owner: Arc<Database>,
        #[covariant]
        dependent: BorrowedSnapshot,
    }
}

pub(super) struct RocksSnapshot(Arc<OwnedSnapshot>);

impl RocksSnapshot {
    pub fn new(db: Arc<Database>) -> Self {
        Self(Arc::new(OwnedSnapshot::new(db, |db| db.rocks.snapshot())))
    }
}

#[async_trait]
impl Snapshot for RocksSnapshot {
    async fn get_many(&self, keys: &[&[u8]]) -> Result<Arena> {
        // A few keys that are in memory need no other thread, which is most of a small query's time.
        if keys.len() <= MAX_INLINE_KEYS
            && let Some(values) = self.0.get_from_memory(keys)
        {
            return Ok(values);
        }
        let keys: Arena = keys.iter().collect();
        let owned = self.0.clone();
        on_reader(move || owned.get_many(&keys)).await
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let start = match after {
            // This is the least key that is greater than `after`.
            Some(after) => [after, &[0]].concat(),
            None => prefix.to_vec(),
        };
        let prefix = prefix.to_vec();
        let owned = self.0.clone();
        on_reader(move || owned.scan(prefix, &start, limit)).await
    }
}

impl OwnedSnapshot {
    /// Reads the keys without blocking. Gives `None` if any of them would need the disk, or fails.
    fn get_from_memory(&self, keys: &[&[u8]]) -> Option<Arena> {
        let mut values = Arena::default();
        for key in keys {
            let mut options = ReadOptions::default();
            options.set_read_tier(rocksdb::ReadTier::BlockCache);
            values.push(self.borrow_dependent().get_pinned_opt(key, options).ok()?.as_deref());
        }
        Some(values)
    }

    fn get_many(&self, keys: &Arena) -> Result<Arena> {
        rocksdb::perf::set_perf_stats(PerfStatsLevel::Disable);
        let Database { rocks: db, pace } = &**self.borrow_owner();
        let family = db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).expect("a store is opened with its column family");
        let mut options = ReadOptions::default();
        options.set_snapshot(self.borrow_dependent());
        let keys: Vec<&[u8]> = keys.iter().collect();
        let mut values = Arena::with_capacity(keys.len(), 0);
        for keys in keys.chunks(MULTI_GET_KEYS) {
            for value in db.batched_multi_get_cf_opt(family, keys, keys.is_sorted(), &options) {
                values.push(value.map_err(|cause| classify(db.path(), cause))?.as_deref());
            }
            if values.byte_len() >= PAGE_BYTES {
                break;
            }
        }
        pace.note_reads(values.len());
        Ok(values)
    }

    /// A page of up to `limit` entries under `prefix`, from the key `start` on.
    fn scan(&self, prefix: Vec<u8>, start: &[u8], limit: usize) -> Result<Vec<Entry>> {
        rocksdb::perf::set_perf_stats(PerfStatsLevel::Disable);
        let mut options = ReadOptions::default();
        options.set_iterate_range(rocksdb::PrefixRange(prefix));
        let mut cursor = self.borrow_dependent().raw_iterator_opt(options);
        cursor.seek(start);
        let mut entries = Vec::new();
        let mut bytes = 0;
        while entries.len() < limit && bytes < PAGE_BYTES {
            let Some((key, value)) = cursor.item() else { break };
            bytes += key.len() + value.len();
            entries.push((Key::from_slice(key), value.to_vec()));
            cursor.next();
        }
        let database = self.borrow_owner();
        cursor.status().map_err(|cause| classify(database.rocks.path(), cause))?;
        database.pace.note_reads(entries.len());
        Ok(entries)
    }
}
