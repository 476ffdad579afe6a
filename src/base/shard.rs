//! The unit of ownership.

pub(crate) const MAX_SHARDS: usize = 256;

/// One of a topology's shards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shard {
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const ONLY: Self = Self { index: 0, count: 1 };

    pub fn all(count: u32) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| Self { index, count })
    }

    pub fn has_peers(self) -> bool {
        self.count > 1
    }

    pub fn reads(self, kafka_partition: i32) -> bool {
        kafka_partition.unsigned_abs() % self.count == self.index
    }

    /// Its partition of the ledger and of the exchange.
    pub fn partition(self) -> i32 {
        self.index.cast_signed()
    }
}
