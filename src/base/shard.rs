//! The unit of ownership.

pub(crate) const MAX_SHARDS: usize = 256;

/// A *shard* is the part of a job that one daemon owns at a time: its own txids, store and partition of the ledger.
///
/// Each key of a state, and each partition of a Kafka input, belongs to exactly one shard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shard {
    /// The shard's number, from 0.
    pub index: u32,
    /// How many shards the job has.
    pub count: u32,
}

impl Shard {
    /// The shard of a job that has no other.
    pub const ONLY: Self = Self { index: 0, count: 1 };

    pub fn all(count: u32) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| Self { index, count })
    }

    pub fn has_peers(self) -> bool {
        self.count > 1
    }

    /// Whether this shard reads that partition of an input topic.
    pub fn reads(self, kafka_partition: i32) -> bool {
        kafka_partition.unsigned_abs() % self.count == self.index
    }

    /// This shard's partition of the ledger topic and of the exchange topic.
    pub fn partition(self) -> i32 {
        self.index.cast_signed()
    }
}
