//! Sources that hand out batches.

mod file;
mod kafka;
mod lines;
mod partitions;

pub(crate) use file::FileSpout;
pub use kafka::{KafkaSpout, Start};

use crate::{
    data::{Result, blocking},
    format::{Decoder, Records},
    kafka::{Cluster, GroupOffset},
    state::Position,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// A spout as a topology describes it. The engine opens it anew for each recovery.
#[async_trait]
pub(crate) trait SpoutFactory: Send + Sync {
    fn kind(&self) -> SpoutKind;

    /// Fails if what it reads is not there.
    async fn open(&self, decoder: &Decoder, environment: &Environment) -> Result<Box<dyn Spout>>;
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpoutKind {
    /// Every attempt of a batch reads the same records. Otherwise the spout is opaque.
    pub is_transactional: bool,
    /// It ends, and its batches are cut by size alone.
    pub is_finite: bool,
    pub uses_kafka: bool,
}

#[derive(Clone)]
pub(crate) struct Environment {
    pub cluster: Cluster,
    /// The consumer group that shows lag.
    pub group: String,
    /// The share of memory for one spout's fetched records.
    pub fetch_memory: usize,
    /// Whether the ledger commits the group's offsets. If not, the spout does.
    pub ledger_shows_progress: bool,
}

#[async_trait]
pub(crate) trait Spout: Send {
    /// Called first, with the committed position or `None` at the very first start. Gives where the spout now stands.
    async fn seek(&mut self, position: Option<Position>) -> Result<Position>;

    /// Reads on from where the spout stands.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut>;

    /// Reads exactly up to a position that an earlier [`Cut`] gave.
    async fn replay(&mut self, until: Position) -> Result<Cut>;

    /// All up to this position has committed.
    async fn ack(&mut self, position: Position) -> Result<()>;
}

#[derive(Clone)]
pub(crate) struct CutRequest {
    pub max_records: usize,
    pub max_bytes: usize,
    /// How long to wait for a batch that is not full.
    pub wait: Duration,
    /// How much longer a spout with a backlog may take to fill it.
    pub overtime: Duration,
    /// Asks for the batch now: another spout's part is full, or the daemon is ending.
    pub hurry: CancellationToken,
}

/// One spout's part of a batch.
pub(crate) struct Cut {
    /// In the same order whenever the same records are read.
    pub records: Vec<Records>,
    pub position: Position,
    pub group_offsets: Vec<GroupOffset>,
    pub supply: Supply,
    /// Records that are yet to be read, if the spout can tell.
    pub lag: Option<u64>,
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
    pub fn count(&self) -> usize {
        self.records.iter().map(Records::len).sum()
    }
}

/// A [`Spout`] whose calls block.
trait BlockingSpout: Send + 'static {
    fn seek(&mut self, position: Option<Position>) -> Result<Position>;
    fn cut(&mut self, request: &CutRequest) -> Result<Cut>;
    fn replay(&mut self, until: &Position) -> Result<Cut>;
    fn ack(&mut self, position: &Position) -> Result<()>;
}

/// Keeps a blocking spout off tokio's workers.
struct Offloaded<S>(Arc<Mutex<S>>);

impl<S: BlockingSpout> Offloaded<S> {
    async fn open(open: impl FnOnce() -> Result<S> + Send + 'static) -> Result<Box<dyn Spout>> {
        Ok(Box::new(Self(Arc::new(Mutex::new(blocking(open).await?)))))
    }

    async fn call<T: Send + 'static>(&self, call: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        let spout = self.0.clone();
        blocking(move || call(&mut spout.lock())).await
    }
}

#[async_trait]
impl<S: BlockingSpout> Spout for Offloaded<S> {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.call(|spout| spout.seek(position)).await
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        self.call(move |spout| spout.cut(&request)).await
    }

    async fn replay(&mut self, until: Position) -> Result<Cut> {
        self.call(move |spout| spout.replay(&until)).await
    }

    async fn ack(&mut self, position: Position) -> Result<()> {
        self.call(move |spout| spout.ack(&position)).await
    }
}
