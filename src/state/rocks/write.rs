//! The two ways in which a write enters RocksDB.

use super::{database::Database, options::Settings};
use crate::state::store::WriteBatch;
use rocksdb::{DB, Error, IngestExternalFileOptions, PerfStatsLevel, SstFileWriter, WriteOptions};

/// Where a table file is written, in the database's folder.
const DRAFT: &str = "batch.draft";

pub(super) fn write(database: &Database, settings: &Settings, batch: WriteBatch, sync: bool) -> Result<(), Error> {
    let db = &database.rocks;
    rocksdb::perf::set_perf_stats(PerfStatsLevel::Disable);
    database.pace.note_write(db, &batch.cells)?;
    if batch.cell_bytes() >= settings.file_bytes { ingest(db, settings, &batch) } else { log(db, batch, sync) }
}

/// Writes through the log and the write buffer.
fn log(db: &DB, batch: WriteBatch, sync: bool) -> Result<(), Error> {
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
    db.write_opt(native, &options)
}

/// Writes a table file, and adds it to the database. That spares each cell the log, the write buffer and a flush.
///
/// Such a write is always synced. So are all before it: they share the journal's keys with it, so RocksDB flushes them.
fn ingest(db: &DB, settings: &Settings, batch: &WriteBatch) -> Result<(), Error> {
    let path = db.path().join(DRAFT);
    // A crash may have left the draft as a second name of a file that the database has taken.
    std::fs::remove_file(&path).ok();
    let mut file = SstFileWriter::create(&settings.batch_file);
    file.open(&path)?;
    for (key, value) in batch.sorted() {
        match value {
            Some(value) => file.put(key, value)?,
            None => file.delete(key)?,
        }
    }
    file.finish()?;
    let mut options = IngestExternalFileOptions::default();
    options.set_move_files(true);
    db.ingest_external_file_opts(&options, vec![path])
}
