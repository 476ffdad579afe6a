//! One shard's partition of the ledger and of the exchange, behind blocking calls.
//!
//! `head.rs`, `topics.rs` and `transactions.rs` each add the methods for their own job.

use super::{patch::PatchBase, scan::Scan};
use crate::{
    base::{Result, Shard},
    kafka::{Admin, FetchLimits, GroupOffset, Reader, Writer},
};
use parking_lot::Mutex;
use rdkafka::Offset;
use std::{
    ops::Range,
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

pub(super) struct Partition {
    pub admin: Arc<Admin>,
    pub shard: Shard,
    /// The topology's name, which is also the group that shows lag.
    pub name: String,
    /// The name of the ledger topic.
    pub topic: Arc<str>,
    /// The name of the exchange topic.
    pub exchange: Arc<str>,
    /// The topics that the job's transactions write to as well.
    pub sink_topics: Vec<Arc<str>>,
    /// The transactional producer. There is none before a fence, or after a write has failed.
    pub writer: Mutex<Option<Writer>>,
    /// The partition is known to reach this offset. If it ends earlier, it was made again or cut back.
    pub known_end: AtomicI64,
    /// The base that the present producer's patches refer to.
    pub base: Mutex<Option<PatchBase>>,
}

impl Partition {
    /// Another shard's partition of the same topics.
    pub fn for_shard(&self, index: u32) -> Self {
        Self {
            admin: self.admin.clone(),
            shard: Shard { index, count: self.shard.count },
            name: self.name.clone(),
            topic: self.topic.clone(),
            exchange: self.exchange.clone(),
            sink_topics: self.sink_topics.clone(),
            writer: Mutex::default(),
            known_end: AtomicI64::new(0),
            base: Mutex::default(),
        }
    }

    /// A reader that is assigned to nothing yet.
    pub fn reader(&self) -> Result<Reader> {
        let cluster = &self.admin.cluster;
        Reader::new(cluster, &self.name, FetchLimits::large(cluster.memory.fetch), Duration::from_millis(10))
    }

    /// A reader of this shard's partition of `topic`. A broker holds its empty fetches for `idle_wait`.
    pub fn reader_from(&self, topic: &Arc<str>, offset: i64, idle_wait: Duration) -> Result<Reader> {
        let cluster = &self.admin.cluster;
        let reader = Reader::new(cluster, &self.name, FetchLimits::large(cluster.memory.fetch), idle_wait)?;
        reader.assign(&[GroupOffset { topic: topic.clone(), partition: self.shard.partition(), offset }])?;
        Ok(reader)
    }

    /// A scan of the ledger. It starts later than asked if the partition has lost its first records.
    pub fn scan(&self, offsets: Range<i64>) -> Result<Scan> {
        let partition = self.shard.partition();
        let reader = self.reader()?;
        let first = reader.offsets(&self.topic, &[partition], Offset::Beginning)?[0].unwrap_or(0);
        let offset = offsets.start.max(first);
        reader.assign(&[GroupOffset { topic: self.topic.clone(), partition, offset }])?;
        // A transaction that a dead owner left open holds the reader up until it times out.
        let patience = self.admin.cluster.transaction_timeout + Duration::from_secs(15);
        Ok(Scan { reader, topic: self.topic.clone(), partition, offsets: offset..offsets.end, patience })
    }

    /// The offset after the ledger's last record, committed or not.
    pub fn true_end(&self) -> Result<i64> {
        self.admin.true_end(&self.topic, self.shard.partition())
    }

    /// The cure for a ledger that can't be mended.
    pub fn start_afresh(&self) -> String {
        let topics = if self.shard.has_peers() {
            format!("topics `{}` and `{}`", self.topic, self.exchange)
        } else {
            format!("topic `{}`", self.topic)
        };
        format!(
            "To start afresh, with empty state, delete the {topics} and each daemon's data folder. The job then reads \
             its input, and writes its output, from the start"
        )
    }
}
