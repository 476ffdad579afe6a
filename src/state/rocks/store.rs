//! Opens, writes and clears one shard's database.

use super::{
    database::Database,
    fault::classify,
    options::{Settings, StoreMemory},
    snapshot::RocksSnapshot,
    write::write,
};
use crate::{
    base::{Error, ErrorKind, Result, blocking},
    state::{
        migrate,
        store::{Snapshot, Store, WriteBatch},
    },
};
use async_trait::async_trait;
use parking_lot::Mutex;
use rocksdb::{DB, DEFAULT_COLUMN_FAMILY_NAME};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

/// How often to try to open a store whose files a running daemon keeps changing.
const MAX_READ_ONLY_TRIES: usize = 20;

/// One shard's RocksDB. Clones share the database.
#[derive(Clone)]
pub(crate) struct RocksStore(Arc<Inner>);

struct Inner {
    path: PathBuf,
    settings: Settings,
    /// A store that is too damaged to open keeps its error here, until recovery clears it.
    db: Mutex<Result<Arc<Database>>>,
}

impl RocksStore {
    /// Opens a shard's store, creating or upgrading it first.
    pub fn open(folder: &Path, memory: impl Into<StoreMemory>) -> Result<Self> {
        migrate::upgrade(folder)?;
        let path = folder.join("rocksdb");
        let settings = Settings::new(&memory.into());
        let db = match open(&settings, &path) {
            Ok(db) => Ok(db),
            Err(error) if error.kind() == ErrorKind::Damaged => Err(error),
            Err(error) => return Err(error),
        };
        Ok(Self(Arc::new(Inner { path, settings, db: Mutex::new(db) })))
    }

    /// Opens a store as it is at this moment, whether or not a daemon has it open. `None` if there is none.
    pub fn open_read_only(folder: &Path, memory: usize) -> Result<Option<Self>> {
        let path = folder.join("rocksdb");
        let settings = Settings::new(&memory.into());
        if !migrate::exists(folder)? || !path.join("CURRENT").exists() {
            return Ok(None);
        }
        // A running daemon may flush or compact while this opens, and delete a file that it was about to read.
        let mut tries = 0;
        let db = loop {
            let before = file_names(&path);
            let opened =
                DB::open_cf_with_opts_for_read_only(&settings.database, &path, column_families(&settings), false);
            tries += 1;
            if file_names(&path) == before || tries == MAX_READ_ONLY_TRIES {
                break opened.map(Database::new).map_err(|cause| classify(&path, cause));
            }
        };
        Ok(Some(Self(Arc::new(Inner { path, settings, db: Mutex::new(db) }))))
    }

    fn db(&self) -> Result<Arc<Database>> {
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

    /// Writes the write buffer out, which takes far less than the next opening would to read the log.
    fn flush(&self) {
        let db = self.db.lock().clone();
        if let Ok(db) = db {
            // After a failure the log still has every write.
            db.rocks.flush().ok();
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
        let db = open(&self.settings, &self.path)?;
        *self.db.lock() = Ok(db);
        Ok(())
    }
}

/// The names in a folder, as far as they can be read.
fn file_names(path: &Path) -> BTreeSet<OsString> {
    let Ok(entries) = std::fs::read_dir(path) else { return BTreeSet::new() };
    entries.filter_map(Result::ok).map(|entry| entry.file_name()).collect()
}

/// The store's one column family. Only one that is named when the database opens can be read in batches.
fn column_families(settings: &Settings) -> [(&'static str, rocksdb::Options); 1] {
    [(DEFAULT_COLUMN_FAMILY_NAME, settings.database.clone())]
}

fn open(settings: &Settings, path: &Path) -> Result<Arc<Database>> {
    let opened = DB::open_cf_with_opts(&settings.database, path, column_families(settings));
    opened.map(Database::new).map_err(|cause| classify(path, cause))
}

#[async_trait]
impl Store for RocksStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        // RocksDB holds no lock across the disk that this needs, so it is worth no other thread.
        Ok(Arc::new(RocksSnapshot::new(self.db()?)))
    }

    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let db = self.db()?;
        let inner = self.0.clone();
        blocking(move || write(&db, &inner.settings, batch, sync).map_err(|cause| classify(&inner.path, cause))).await
    }

    async fn clear(&self) -> Result<()> {
        let inner = self.0.clone();
        blocking(move || inner.clear()).await
    }

    async fn close(&self) {
        let inner = self.0.clone();
        let close = move || {
            inner.flush();
            inner.close("the daemon has ended", Duration::from_secs(1));
        };
        tokio::task::spawn_blocking(close).await.ok();
    }

    fn size(&self) -> u64 {
        let Ok(db) = self.db() else { return 0 };
        let properties = ["rocksdb.total-sst-files-size", "rocksdb.cur-size-all-mem-tables"];
        properties.iter().filter_map(|&name| db.rocks.property_int_value(name).ok().flatten()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Txid,
        state::{
            Cell, CellList, ChangedCells, Checkpoint, Cursor, Identity, LedgerId, Manifest, NumberedStore, StateId,
            Versioned,
            journal::{self, BatchWriter, Stored},
        },
    };

    /// Batch 1 is small and goes through the log. Batch 2 is a table file, which deletes a key of the first.
    #[tokio::test]
    async fn a_batch_that_is_a_table_file_outlasts_a_restart_and_is_undone() {
        let folder = tempfile::tempdir().unwrap();
        let open = || NumberedStore::new(Arc::new(RocksStore::open(folder.path(), 1 << 20).unwrap()));
        let key = |number: u32| StateId::FIRST_USER.key(&number.to_be_bytes());
        let identity = Identity { shards: 1, deployment: String::new(), ledger: LedgerId::Local };
        let first = Checkpoint::first(Manifest::new(identity), 0);
        let checkpoint = |txid| Checkpoint { txid: Txid(txid), ..first.clone() };
        let old = Versioned { txid: Txid(1), value: b"old" };
        let mut small = CellList::default();
        small.push(&key(0), old.into());
        let mut large = CellList::default();
        large.push(&key(0), Cell { txid: Txid(2), value: None, previous: Some(old) });
        for number in 1..=50_000 {
            large.push(&key(number), Versioned { txid: Txid(2), value: b"new" }.into());
        }
        let values = async |store: &NumberedStore| {
            let snapshot = store.snapshot().await.unwrap();
            let mut cursor = Cursor::new(&*snapshot);
            let mut values = Vec::new();
            while let Some(cell) = cursor.next().await.unwrap() {
                values.push(cell.value.to_vec());
            }
            values
        };

        let store = open();
        let mut writer = BatchWriter::default();
        for (txid, cells) in [(1, small), (2, large)] {
            let write =
                writer.batch(Arc::new(ChangedCells::new(vec![cells])), &checkpoint(txid), &checkpoint(txid - 1));
            store.write(write, false).await.unwrap();
        }
        let tables = file_names(&folder.path().join("rocksdb"));
        assert!(tables.iter().any(|name| name.to_string_lossy().ends_with(".sst")), "{tables:?}");
        drop(store);

        let store = open();
        assert_eq!(Stored::read(&store).await.unwrap().last(), Some(&checkpoint(2)));
        assert_eq!(values(&store).await, [b"new"; 50_000]);
        assert_eq!(journal::undo(&store, &checkpoint(1)).await.unwrap(), 50_001);
        assert_eq!(values(&store).await, [b"old"]);
    }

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
