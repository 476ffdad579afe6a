//! A spout as a topology describes it, and what a daemon gives it to open it with.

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

/// A spout as a topology describes it. It lives as long as the plan, and all shards share it.
///
/// The engine promises:
/// - It opens the spout anew for each recovery. A blocking call of the spout before may still be running then.
/// - It opens a spout that does not use Kafka on the first shard alone.
/// - A position that it passes in was stored under this spout's name, perhaps before the topology was edited.
///
/// The engine may assume:
/// - [`kind`](Self::kind) always gives the same answer, since the plan's guarantee rests on it.
/// - Opening takes no record away and disturbs no other daemon, so a spout can be opened only to check it.
/// - Only `open` and an [`EndsReader`] wait for a server or a disk. Planning and `tine test` can call the rest.
#[async_trait]
pub(crate) trait SpoutFactory: Send + Sync {
    fn kind(&self) -> SpoutKind;

    /// Fails if what the spout reads is not there. `name` is the spout's, for messages.
    async fn open(&self, name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>>;

    /// The first topic that the spout names, from which a test's records seem to come.
    fn first_topic(&self) -> Option<&str> {
        None
    }

    /// What the spout's lag is measured with. Only a Kafka spout has one.
    fn ends_reader(&self, _environment: &Environment) -> Result<Option<EndsReader>> {
        Ok(None)
    }

    /// Where one of the spout's positions stands in each Kafka partition.
    fn offsets(&self, _position: &Position) -> Option<Offsets> {
        None
    }

    /// The topics or the pattern that a Kafka spout is set to read. Other kinds of spout name none.
    fn inputs(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// The glob of the files that a file spout is set to read.
    fn glob(&self) -> Option<&str> {
        None
    }

    /// What decides the spout's rows from a first start on, beside [`Self::inputs`] and its format's definition.
    fn fingerprint(&self) -> String {
        String::new()
    }

    /// What [`Self::inputs`] was when the spout reached a position, for a checkpoint that does not say.
    fn likely_inputs(&self, _position: &Position) -> BTreeSet<String> {
        self.inputs()
    }

    /// Whether a finite spout at a position has read all of each file that it has begun.
    fn has_ended(&self, _position: &Position) -> bool {
        true
    }

    /// For a reshard: one position for all that the shards have read, from each shard's own in order.
    fn join(&self, positions: Vec<Position>) -> Result<Position> {
        Ok(positions.into_iter().next().unwrap_or_default())
    }
}

/// What the planner and the engine need to know of a spout without opening it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpoutKind {
    /// What the spout promises of a batch that is tried again.
    pub replays: Transactionality,
    /// The spout is opaque, and becomes transactional where a state needs that.
    pub can_be_transactional: bool,
    /// The spout comes to an end, and its batches are cut by size alone.
    pub is_finite: bool,
    /// Each shard reads some of the spout's partitions. Any other spout runs on the first shard alone.
    pub uses_kafka: bool,
}

impl SpoutKind {
    /// The exchange, which a shard reads as one more spout.
    pub const EXCHANGE: Self =
        Self { replays: Transactionality::Opaque, can_be_transactional: false, is_finite: false, uses_kafka: true };
}

impl Default for SpoutKind {
    fn default() -> Self {
        Self { replays: Transactionality::Opaque, can_be_transactional: false, is_finite: false, uses_kafka: false }
    }
}

/// What a shard's engine gives each spout that it opens.
#[derive(Clone)]
pub(crate) struct Environment {
    pub cluster: Cluster,
    pub shard: Shard,
    /// The consumer group whose offsets show the job's lag to Kafka's tools.
    pub group: String,
    /// The share of memory for one spout's fetched records.
    pub fetch_memory: usize,
    /// The topics and outbox targets that the job writes. No pattern or glob takes them in.
    pub own_outputs: Vec<String>,
}
