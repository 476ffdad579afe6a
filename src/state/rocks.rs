//! The store, on RocksDB.
//!
//! Every call that may wait for the disk runs off tokio's workers.

use super::{
    key::{Key, sort_prefix},
    migrate,
    store::{Entry, Snapshot, Store, WriteBatch},
};
use crate::base::{Error, ErrorKind, Result, blocking};
use async_trait::async_trait;
use parking_lot::Mutex;
use rocksdb::{BlockBasedOptions, Cache, DB, DBCompressionType, LruCacheOptions, Options, WriteOptions};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

/// How often to try to open a store whose files a running daemon keeps changing.
const MAX_READ_ONLY_TRIES: usize = 20;
/// A read of up to this many keys is first tried from memory, on the caller's thread.
const MAX_INLINE_KEYS: usize = 8;
/// How many keys go to RocksDB in one call.
const MULTI_GET_KEYS: usize = 256;

type BorrowedSnapshot<'a> = rocksdb::Snapshot<'a>;

self_cell::self_cell! {
    /// A snapshot that keeps its database open.
    struct OwnedSnapshot {
        owner: Arc<DB>,
        #[covariant]
        dependent: BorrowedSnapshot,
    }
}

/// One shard's RocksDB. Clones share the database.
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
        let path = folder.join("rocksdb");
        let options = options(&memory.into());
        let db = match open(&options, &path) {
            Ok(db) => Ok(db),
            Err(error) if error.kind() == ErrorKind::Damaged => Err(error),
            Err(error) => return Err(error),
        };
        Ok(Self(Arc::new(Inner { path, options, db: Mutex::new(db) })))
    }

    /// Opens a store as it is at this moment, whether or not a daemon has it open. `None` if there is none.
    pub fn open_read_only(folder: &Path, memory: usize) -> Result<Option<Self>> {
        let path = folder.join("rocksdb");
        let options = options(&memory.into());
        if !migrate::is_current(folder)? || !path.join("CURRENT").exists() {
            return Ok(None);
        }
        // A running daemon may flush or compact while this opens, and delete a file that it was about to read.
        let mut tries = 0;
        let db = loop {
            let before = file_names(&path);
            let opened = DB::open_for_read_only(&options, &path, false);
            tries += 1;
            if file_names(&path) == before || tries == MAX_READ_ONLY_TRIES {
                break opened.map(Arc::new).map_err(|cause| classify(&path, cause));
            }
        };
        Ok(Some(Self(Arc::new(Inner { path, options, db: Mutex::new(db) }))))
    }

    fn db(&self) -> Result<Arc<DB>> {
        self.0.db.lock().clone()
    }
}

impl Inner {
    /// Closes the database, so that later calls fail with `reason`. Queries that are still reading finish first, if
    /// they do so within `patience`.
    fn close(&self, reason: &str, patience: Duration) {
        let old = std::mem::replace(&mut *self.db.lock(), Err(Error::unavailable(reason)));
        let Ok(db) = old else { return };
        let began = Instant::now();
        while Arc::strong_count(&db) > 1 && began.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Replaces the database with an empty one.
    fn clear(&self) -> Result<()> {
        self.close("the store is being rebuilt", Duration::MAX);
        // Renaming is atomic, so a crash can't leave half a store that looks whole.
        let trash = self.path.with_extension("old");
        // Only such a crash leaves any trash, and the rename fails if it is still there.
        std::fs::remove_dir_all(&trash).ok();
        let cant_remove = |cause| Error::io("remove", &self.path, cause);
        std::fs::rename(&self.path, &trash).map_err(cant_remove)?;
        std::fs::remove_dir_all(&trash).map_err(cant_remove)?;
        let db = open(&self.options, &self.path)?;
        *self.db.lock() = Ok(db);
        Ok(())
    }
}

/// The names in a folder, as far as they can be read.
fn file_names(path: &Path) -> BTreeSet<OsString> {
    let Ok(entries) = std::fs::read_dir(path) else { return BTreeSet::new() };
    entries.filter_map(Result::ok).map(|entry| entry.file_name()).collect()
}

/// A cache that a daemon's stores share, and the size of each one's write buffers.
#[derive(Clone)]
pub(crate) struct StoreMemory {
    cache: Cache,
    write_buffer_bytes: usize,
}

impl StoreMemory {
    pub fn new(bytes: usize, stores: u32) -> Self {
        // Busy keys fill the write buffers whatever the size of the state, while only a large state fills the cache.
        let buffers = (bytes / 8).min(64 << 20);
        // In the usual 64 parts, one file's filter would fill a part, and be read from disk again and again.
        let mut cache = LruCacheOptions::default();
        cache.set_capacity(bytes - 2 * buffers);
        cache.set_num_shard_bits(1);
        let write_buffer_bytes = (buffers / stores as usize).max(64 << 10);
        Self { cache: Cache::new_lru_cache_opts(&cache), write_buffer_bytes }
    }
}

impl From<usize> for StoreMemory {
    fn from(bytes: usize) -> Self {
        Self::new(bytes, 1)
    }
}

fn options(memory: &StoreMemory) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&memory.cache);
    table.set_bloom_filter(10.0, false);
    table.set_cache_index_and_filter_blocks(true);
    table.set_pin_l0_filter_and_index_blocks_in_cache(true);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_write_buffer_size(memory.write_buffer_bytes);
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
    DB::open(options, path).map(Arc::new).map_err(|cause| classify(path, cause))
}

/// Turns RocksDB's error into Tine's, whose kind says whether a rebuild would help.
fn classify(path: &Path, cause: rocksdb::Error) -> Error {
    let error = match Fault::of(&cause) {
        Fault::DiskFull => Error::disk_full(path),
        Fault::Damaged => Error::damaged(format!("the store in {} is damaged ({cause})", path.display())),
        Fault::Other => Error::failed(format!("can't use the store in {}: {cause}", path.display())),
    };
    error.caused_by(cause)
}

/// The failures of RocksDB that have different remedies.
enum Fault {
    DiskFull,
    /// A file is corrupt or missing.
    Damaged,
    Other,
}

impl Fault {
    /// RocksDB's C API reports a failure only as text, with no `errno`. This is the one place that reads that text.
    fn of(cause: &rocksdb::Error) -> Self {
        let text: &str = cause.as_ref();
        if text.contains("No space left") || text.contains("Disk quota exceeded") {
            Self::DiskFull
        } else if cause.kind() == rocksdb::ErrorKind::Corruption || text.contains("No such file") {
            Self::Damaged
        } else {
            Self::Other
        }
    }
}

#[async_trait]
impl Store for RocksStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        let db = self.db()?;
        let owned = blocking(|| Ok(OwnedSnapshot::new(db, |db| db.snapshot()))).await?;
        Ok(Arc::new(RocksSnapshot(Arc::new(owned))))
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
            // RocksDB is about to copy the batch once more, and two copies at a time are enough.
            drop(batch);
            let mut options = WriteOptions::default();
            options.set_sync(sync);
            db.write_opt(native, &options).map_err(|cause| classify(db.path(), cause))
        })
        .await
    }

    async fn clear(&self) -> Result<()> {
        let inner = self.0.clone();
        blocking(move || inner.clear()).await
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
        if keys.len() <= MAX_INLINE_KEYS
            && let Some(values) = self.0.get_from_memory(&keys)
        {
            return Ok(values);
        }
        let owned = self.0.clone();
        blocking(move || owned.get_many(&keys)).await
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let start = match after {
            // This is the least key that is greater than `after`.
            Some(after) => [after, &[0]].concat(),
            None => prefix.to_vec(),
        };
        let prefix = prefix.to_vec();
        let owned = self.0.clone();
        blocking(move || owned.scan(prefix, &start, limit)).await
    }
}

impl OwnedSnapshot {
    /// Reads the keys without blocking. Gives `None` if any of them would need the disk, or fails.
    fn get_from_memory(&self, keys: &[Key]) -> Option<Vec<Option<Vec<u8>>>> {
        let mut values = Vec::with_capacity(keys.len());
        for key in keys {
            let mut options = rocksdb::ReadOptions::default();
            options.set_read_tier(rocksdb::ReadTier::BlockCache);
            values.push(self.borrow_dependent().get_opt(key, options).ok()?);
        }
        Some(values)
    }

    fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        rocksdb::perf::set_perf_stats(rocksdb::PerfStatsLevel::Disable);
        // In key order, each block is read once.
        let mut order: Vec<usize> = (0..keys.len()).collect();
        order.sort_by_cached_key(|&index| sort_prefix(&keys[index]));
        let mut values = vec![None; keys.len()];
        for indices in order.chunks(MULTI_GET_KEYS) {
            let found = self.borrow_dependent().multi_get(indices.iter().map(|&index| &keys[index]));
            for (&index, value) in indices.iter().zip(found) {
                values[index] = value.map_err(|cause| classify(self.borrow_owner().path(), cause))?;
            }
        }
        Ok(values)
    }

    /// Up to `limit` entries under `prefix`, from the key `start` on.
    fn scan(&self, prefix: Vec<u8>, start: &[u8], limit: usize) -> Result<Vec<Entry>> {
        let mut options = rocksdb::ReadOptions::default();
        options.set_iterate_range(rocksdb::PrefixRange(prefix));
        let mut cursor = self.borrow_dependent().raw_iterator_opt(options);
        cursor.seek(start);
        let mut entries = Vec::new();
        while entries.len() < limit {
            let Some((key, value)) = cursor.item() else { break };
            entries.push((Key::from_slice(key), value.to_vec()));
            cursor.next();
        }
        cursor.status().map_err(|cause| classify(self.borrow_owner().path(), cause))?;
        Ok(entries)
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
