//! The store, on RocksDB.
//!
//! - Every call that may wait for the disk runs off tokio's workers.
//! - A write is atomic either way that it goes in: through the log and the write buffer, or as a table file of its own.

mod compaction;
mod database;
mod fault;
mod options;
mod readers;
mod snapshot;
mod store;
mod write;

pub(crate) use options::StoreMemory;
pub(crate) use readers::read_apart_from_batches;
pub(crate) use store::RocksStore;
