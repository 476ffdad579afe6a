//! A shard's lag: the ends of its Kafka partitions, less its committed position in them.
//!
//! The ends come from a task of their own, not from the batches. So the lag stays true while batches fail or wait.

use crate::{base::Shard, spout::Offsets};
use std::collections::BTreeMap;

pub(super) struct Lag {
    shard: Shard,
    /// By spout, the ends of its partitions.
    pub ends: BTreeMap<String, Offsets>,
    /// By spout, its committed offsets. There are none unless this daemon owns the shard.
    pub committed: BTreeMap<String, Offsets>,
}

impl Lag {
    pub fn new(shard: Shard) -> Self {
        Self { shard, ends: BTreeMap::new(), committed: BTreeMap::new() }
    }

    /// A spout's lag, or `None` if it is not known. A partition that the spout has yet to find counts whole.
    pub fn of(&self, spout: &str) -> Option<u64> {
        let committed = self.committed.get(spout)?;
        let mut lag = 0;
        for (topic, ends) in self.ends.get(spout)? {
            let offsets = committed.get(topic).map_or(&[][..], Vec::as_slice);
            for (partition, end) in (0..).zip(ends) {
                if !self.shard.reads(partition) {
                    continue;
                }
                let next = offsets.get(partition as usize).unwrap_or(&0);
                // A commit may be newer than the ends.
                lag += (end - next).max(0).cast_unsigned();
            }
        }
        Some(lag)
    }
}
