//! The store, on RocksDB.

use super::{
    key::{Key, sort_prefix},
    migrate,
    store::{Entry, Snapshot, Store, WriteBatch},
};
use crate::base::{Error, Result, blocking};
use async_trait::async_trait;
use parking_lot::Mutex;
use rocksdb::{BlockBasedOptions, Cache, DB, DBCompressionType, ErrorKind, LruCacheOptions, Options, WriteOptions};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

type BorrowedSnapshot<'a> = rocksdb::Snapshot<'a>;

self_cell::self_cell! {
    struct OwnedSnapshot {
        owner: Arc<DB>,
        #[covariant]
        dependent: BorrowedSnapshot,
    }
}

#[derive(Clone)]
pub(crate) struct RocksStore(Arc<Inner>);

struct Inner {
    path: PathBuf,
    options: Options,
    /// A store that is too damaged to open keeps its error here, until recovery clears it.
    db: Mutex<Result<Arc<DB>>>,
}

impl RocksStore {
    /// Opens a shard's store, creating or upgrading it first.
    pub fn open(folder: &Path, memory: impl Into<StoreMemory>) -> Result<Self> {
        migrate::upgrade(folder)?;
        let (path, options) = (folder.join("rocksdb"), options(&memory.into()));
        let db = match open(&options, &path) {
            Err(error) if error.kind() != crate::base::ErrorKind::Damaged => return Err(error),
            opened => Mutex::new(opened),
        };
        Ok(Self(Arc::new(Inner { path, options, db })))
    }

    /// Opens a store as it is at this moment, whether or not a daemon has it open. `None` if there is none.
    pub fn open_read_only(folder: &Path, memory: usize) -> Result<Option<Self>> {
        let (path, options) = (folder.join("rocksdb"), options(&memory.into()));
        if !migrate::is_current(folder)? || !path.join("CURRENT").exists() {
            return Ok(None);
        }
        // A running daemon may flush or compact while this opens, and delete a file that it was about to read.
        let mut tries = 0;
        let db = loop {
            let before = file_names(&path);
            let opened = DB::open_for_read_only(&options, &path, false);
            tries += 1;
            if file_names(&path) == before || tries == 20 {
                break opened.map(Arc::new).map_err(|cause| classify(&path, &cause));
            }
        };
        Ok(Some(Self(Arc::new(Inner { path, options, db: Mutex::new(db) }))))
    }

    fn db(&self) -> Result<Arc<DB>> {
        self.0.db.lock().clone()
    }
}

impl Inner {
    /// Queries that are still reading finish first, if they do so within `patience`.
    fn close(&self, reason: &str, patience: Duration) {
        let (old, began) = (std::mem::replace(&mut *self.db.lock(), Err(Error::unavailable(reason))), Instant::now());
        while old.as_ref().is_ok_and(|db| Arc::strong_count(db) > 1) && began.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn file_names(path: &Path) -> std::collections::BTreeSet<std::ffi::OsString> {
    std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

/// A cache that a daemon's stores share, and the size of each one's write buffers.
#[derive(Clone)]
pub(crate) struct StoreMemory {
    cache: Cache,
    buffer: usize,
}

impl StoreMemory {
    pub fn new(bytes: usize, stores: u32) -> Self {
        // Busy keys fill the write buffers whatever the size of the state, while only a large state fills the cache.
        let buffers = (bytes / 8).min(64 << 20);
        // In the usual 64 parts, one file's filter would fill a part, and be read from disk again and again.
        let mut cache = LruCacheOptions::default();
        cache.set_capacity(bytes - 2 * buffers);
        cache.set_num_shard_bits(1);
        Self { cache: Cache::new_lru_cache_opts(&cache), buffer: (buffers / stores as usize).max(64 << 10) }
    }
}

impl From<usize> for StoreMemory {
    fn from(bytes: usize) -> Self {
        Self::new(bytes, 1)
    }
}

fn options(StoreMemory { cache, buffer }: &StoreMemory) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_bloom_filter(10.0, false);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(*buffer);
    options.set_max_write_buffer_number(2);
    // What the write buffers hold is in the cell cache too, so nearly every look into them finds nothing.
    options.set_memtable_prefix_bloom_ratio(0.05);
    options.set_memtable_whole_key_filtering(true);
    // Small files keep each index and filter small enough to stay in the cache.
    options.set_target_file_size_base(16 << 20);
    options.set_compression_type(DBCompressionType::Lz4);
    // A crash may cut a log short. Damage anywhere else must not pass for an earlier state. RocksDB accepts a cut in
    // any of its logs, not only the newest, which `NumberedStore` finds out.
    options.set_wal_recovery_mode(rocksdb::DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(1 << 20);
    options
}

fn open(options: &Options, path: &Path) -> Result<Arc<DB>> {
    DB::open(options, path).map(Arc::new).map_err(|cause| classify(path, &cause))
}

fn classify(path: &Path, cause: &rocksdb::Error) -> Error {
    let text = cause.as_ref();
    if text.contains("No space left") || text.contains("Disk quota exceeded") {
        Error::disk_full(path)
    } else if cause.kind() == ErrorKind::Corruption || text.contains("No such file") {
        Error::damaged(format!("the store in {} is damaged ({text})", path.display()))
    } else {
        Error::failed(format!("can't use the store in {}: {text}", path.display()))
    }
}

#[async_trait]
impl Store for RocksStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        let db = self.db()?;
        blocking(|| Ok(Arc::new(RocksSnapshot(Arc::new(OwnedSnapshot::new(db, |db| db.snapshot())))) as _)).await
    }

    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let db = self.db()?;
        blocking(move || {
            rocksdb::perf::set_perf_stats(rocksdb::PerfStatsLevel::Disable);
            let mut native = rocksdb::WriteBatch::with_capacity_bytes(batch.memory());
            for (key, value) in batch.iter() {
                match value {
                    Some(value) => native.put(key, value),
                    None => native.delete(key),
                }
            }
            drop(batch);
            let mut options = WriteOptions::default();
            options.set_sync(sync);
            db.write_opt(native, &options).map_err(|cause| classify(db.path(), &cause))
        })
        .await
    }

    async fn clear(&self) -> Result<()> {
        let inner = self.0.clone();
        blocking(move || {
            inner.close("the store is being rebuilt", Duration::MAX);
            // Renaming is atomic, so a crash can't leave half a store that looks whole.
            let trash = inner.path.with_extension("old");
            std::fs::remove_dir_all(&trash).ok();
            std::fs::rename(&inner.path, &trash)
                .and_then(|()| std::fs::remove_dir_all(&trash))
                .map_err(|cause| Error::io("remove", &inner.path, cause))?;
            *inner.db.lock() = Ok(open(&inner.options, &inner.path)?);
            Ok(())
        })
        .await
    }

    async fn close(&self) {
        let inner = self.0.clone();
        tokio::task::spawn_blocking(move || inner.close("the daemon has ended", Duration::from_secs(1))).await.ok();
    }

    fn size(&self) -> u64 {
        let Ok(db) = self.db() else { return 0 };
        let properties = ["rocksdb.total-sst-files-size", "rocksdb.cur-size-all-mem-tables"];
        properties.iter().filter_map(|&name| db.property_int_value(name).ok().flatten()).sum()
    }
}

struct RocksSnapshot(Arc<OwnedSnapshot>);

#[async_trait]
impl Snapshot for RocksSnapshot {
    async fn get_many(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        // A few keys that are in memory need no other thread, which is most of a small query's time.
        if keys.len() <= 8 {
            let from_memory = |key| {
                let mut options = rocksdb::ReadOptions::default();
                options.set_read_tier(rocksdb::ReadTier::BlockCache);
                self.0.borrow_dependent().get_opt(key, options)
            };
            if let Ok(values) = keys.iter().map(from_memory).collect() {
                return Ok(values);
            }
        }
        let owned = self.0.clone();
        blocking(move || {
            rocksdb::perf::set_perf_stats(rocksdb::PerfStatsLevel::Disable);
            // In key order, each block is read once.
            let mut order: Vec<usize> = (0..keys.len()).collect();
            order.sort_by_cached_key(|&index| sort_prefix(&keys[index]));
            let mut values = vec![None; keys.len()];
            for indices in order.chunks(256) {
                let found = owned.borrow_dependent().multi_get(indices.iter().map(|&index| &keys[index]));
                for (&index, value) in indices.iter().zip(found) {
                    values[index] = value.map_err(|cause| classify(owned.borrow_owner().path(), &cause))?;
                }
            }
            Ok(values)
        })
        .await
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let (owned, prefix) = (self.0.clone(), prefix.to_vec());
        let start = after.map_or_else(|| prefix.clone(), |after| [after, &[0]].concat());
        blocking(move || {
            let mut options = rocksdb::ReadOptions::default();
            options.set_iterate_range(rocksdb::PrefixRange(prefix));
            let (mut cursor, mut entries) = (owned.borrow_dependent().raw_iterator_opt(options), Vec::new());
            cursor.seek(start);
            while let Some((key, value)) = cursor.item().filter(|_| entries.len() < limit) {
                entries.push((Key::from_slice(key), value.to_vec()));
                cursor.next();
            }
            cursor.status().map_err(|cause| classify(owned.borrow_owner().path(), &cause))?;
            Ok(entries)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn closing_waits_for_a_query_on_another_thread() {
        let folder = tempfile::tempdir().unwrap();
        let store = RocksStore::open(folder.path(), 1 << 20).unwrap();
        let snapshot = store.snapshot().await.unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(30));
            drop(snapshot);
        });
        store.close().await;
        assert!(RocksStore::open(folder.path(), 1 << 20).is_ok(), "its files are still locked");
    }
}
