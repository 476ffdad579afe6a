//! An open RocksDB, which a store shares with its snapshots.

use super::compaction::CompactionPace;
use rocksdb::DB;
use std::sync::Arc;

pub(super) struct Database {
    pub rocks: DB,
    pub pace: CompactionPace,
}

impl Database {
    pub fn new(rocks: DB) -> Arc<Self> {
        Arc::new(Self { rocks, pace: CompactionPace::default() })
    }
}
