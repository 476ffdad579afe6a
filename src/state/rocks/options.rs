//! How RocksDB is tuned, and the memory that it may use.

use super::compaction;
use rocksdb::{BlockBasedOptions, Cache, DBCompressionType, DBRecoveryMode, LruCacheOptions, Options};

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

/// All the settings of one store.
pub(super) struct Settings {
    pub database: Options,
    /// For the table file of one batch.
    pub batch_file: Options,
    /// A write of so many bytes becomes a table file.
    pub file_bytes: usize,
}

impl Settings {
    pub fn new(memory: &StoreMemory) -> Self {
        let database = database_options(memory);
        // A batch's file lasts only until the next compaction.
        let mut batch_file = database.clone();
        batch_file.set_compression_type(DBCompressionType::None);
        Self { database, batch_file, file_bytes: (memory.write_buffer_bytes / 4).max(1 << 20) }
    }
}

fn database_options(memory: &StoreMemory) -> Options {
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
    // What the write buffers hold is mostly in the cell cache too, so nearly every look into them finds nothing.
    options.set_memtable_prefix_bloom_ratio(0.05);
    options.set_memtable_whole_key_filtering(true);
    compaction::configure(&mut options);
    // Small files keep each index and filter small enough to stay in the cache.
    options.set_target_file_size_base(16 << 20);
    options.set_compression_type(DBCompressionType::Lz4);
    // A crash may cut a log short. Damage anywhere else must not pass for an earlier state. RocksDB accepts a cut in
    // any of its logs, not only the newest, which `NumberedStore` finds out.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(1 << 20);
    options
}
