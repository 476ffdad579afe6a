//! Sources that hand out batches.

mod ahead;
mod event_time;
mod file;
mod fixed;
mod idle;
mod kafka;
mod kinds;
mod lines;
mod offloaded;
mod reset_target;
mod users;

use crate::{
    base::{Result, Shard, Txid},
    data::{Chunk, Origin},
    external::Transactionality,
    format::{Decoded, Records},
    kafka::Cluster,
    state::Position,
};
pub use event_time::EventTime;
pub(crate) use event_time::SpoutTime;
pub(crate) use file::FileSpout;
pub use fixed::{FeederSpout, FixedBatchSpout};
pub(crate) use idle::Idle;
pub(crate) use kafka::KafkaFactory;
pub use kafka::{KafkaSpout, Start};
pub use kinds::{BatchSpout, OpaquePartitionedSpout, PartitionedSpout, RichSpout};
pub(crate) use kinds::{Batched, Partitioned, Rich};
pub(crate) use reset_target::{Moved, ResetTarget};
pub(crate) use users::UsersSpout;
pub use users::{BatchRequest, Spout};

use async_trait::async_trait;
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use tokio_util::sync::CancellationToken;

/// A lag of this many records is a backlog, for which a batch may take overtime.
pub(crate) const BACKLOG: u64 = 10_000;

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

#[async_trait]
pub(crate) trait OpenSpout: Send {
    /// Called before any cut, with the committed position or `None` at the very first start. Gives where the spout now stands.
    async fn seek(&mut self, position: Option<Position>) -> Result<Position>;

    /// Reads on from where the spout stands.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut>;

    /// Reads exactly up to a position that an earlier [`Cut`] gave.
    async fn replay(&mut self, batch: Replay) -> Result<Cut>;

    /// All up to this position has committed.
    async fn ack(&mut self, txid: Txid, position: Position) -> Result<()>;

    /// Fails if records after the position that it was sought to are gone.
    async fn verify(&mut self) -> Result<()> {
        Ok(())
    }

    /// Where a reset would put it, from its stored position.
    async fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        to.without_offsets(position)
    }
}

#[derive(Clone)]
pub(crate) struct CutRequest {
    pub txid: Txid,
    /// The batch's time will be no earlier.
    pub time_ms: i64,
    /// These are far ahead in event time. A spout that can leaves them out.
    pub paused: Vec<Origin>,
    pub max_records: usize,
    /// Of the records as they are read.
    pub max_bytes: usize,
    /// Of the records as they are held.
    pub max_memory: usize,
    /// How long to wait for a batch that is not full.
    pub wait: Duration,
    /// How much longer a spout with a backlog may take to fill it.
    pub overtime: Duration,
    /// Asks for the batch now: another spout's part is full, or the daemon is ending.
    pub hurry: CancellationToken,
}

/// A spout's part of a batch that is recorded.
pub(crate) struct Replay {
    pub until: Position,
    pub records: usize,
    pub time_ms: i64,
}

/// One spout's part of a batch.
pub(crate) struct Cut {
    /// In the same order whenever the same records are read.
    pub parts: Vec<Part>,
    pub position: Position,
    pub supply: Supply,
    /// Each Kafka partition, and each file that had not ended before this cut. Other spouts list none, and count as one.
    pub origins: Vec<(Origin, Supply)>,
    /// What is yet to be read of files, as they are on disk.
    pub bytes_left: u64,
}

/// The makings of one chunk.
pub(crate) enum Part {
    /// For the spout's format to decode.
    Records(Records),
    /// Records that the format has decoded already.
    Decoded(Decoded),
    Rows(Chunk),
}

impl Part {
    pub fn len(&self) -> usize {
        match self {
            Self::Records(records) => records.len(),
            Self::Decoded(Decoded { chunk, tombstones, rejected, .. }) => {
                chunk.len() + *tombstones as usize + rejected.len()
            }
            Self::Rows(chunk) => chunk.len(),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Records(records) => records.memory(),
            Self::Decoded(decoded) => decoded.memory(),
            Self::Rows(chunk) => chunk.memory(),
        }
    }
}

/// What the spout has left after a cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Supply {
    /// The batch is full.
    Plenty,
    Some,
    CaughtUp,
    Ended,
}

impl Cut {
    pub fn new(parts: Vec<Part>, position: Position, supply: Supply) -> Self {
        Self { parts, position, supply, origins: Vec::new(), bytes_left: 0 }
    }

    pub fn count(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }
}
