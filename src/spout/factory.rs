//! A spout as a topology describes it.

use super::open::OpenSpout;
use crate::{
    base::{Result, Shard},
    external::Transactionality,
    kafka::Cluster,
    state::Position,
};
use async_trait::async_trait;
use std::collections::{BTreeMap, BTreeSet};

/// By topic, an offset for each partition.
pub(crate) type Offsets = BTreeMap<String, Vec<i64>>;

/// Asks Kafka where each of a spout's partitions ends. It blocks.
pub(crate) type EndsReader = Box<dyn FnMut() -> Result<Offsets> + Send>;

/// A spout as a topology describes it. The engine opens it anew for each recovery.
#[async_trait]
pub(crate) trait SpoutFactory: Send + Sync {
    fn kind(&self) -> SpoutKind;

    /// Fails if what it reads is not there.
    async fn open(&self, name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>>;

    fn first_topic(&self) -> Option<&str> {
        None
    }

    /// For its lag. Only a Kafka spout has one.
    fn ends_reader(&self, _environment: &Environment) -> Result<Option<EndsReader>> {
        Ok(None)
    }

    /// Where a position of its own stands in each Kafka partition.
    fn offsets(&self, _position: &Position) -> Option<Offsets> {
        None
    }

    /// The topics or the pattern that it is set to read. Other kinds of spout name none.
    fn inputs(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// What [`Self::inputs`] was when the spout reached a position, for a checkpoint that does not say.
    fn likely_inputs(&self, _position: &Position) -> BTreeSet<String> {
        self.inputs()
    }

    /// One position for all that the shards have read, from each one's own in order.
    fn join(&self, positions: Vec<Position>) -> Result<Position> {
        Ok(positions.into_iter().next().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SpoutKind {
    pub replays: Transactionality,
    /// It is opaque, and becomes transactional where a state needs that.
    pub can_be_transactional: bool,
    /// It ends, and its batches are cut by size alone.
    pub is_finite: bool,
    /// Each shard reads some of its partitions. Any other spout runs on the first shard alone.
    pub uses_kafka: bool,
}

impl Default for SpoutKind {
    fn default() -> Self {
        Self { replays: Transactionality::Opaque, can_be_transactional: false, is_finite: false, uses_kafka: false }
    }
}

#[derive(Clone)]
pub(crate) struct Environment {
    pub cluster: Cluster,
    pub shard: Shard,
    /// The consumer group that shows lag.
    pub group: String,
    /// The share of memory for one spout's fetched records.
    pub fetch_memory: usize,

    /// The topics and outbox targets that the job writes. No pattern or glob takes them in.
    pub own_outputs: Vec<String>,
}
