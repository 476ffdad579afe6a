//! What stands in for the world: spouts that a case feeds, a ledger in memory, sinks that take anything, and a clock.
//!
//! What the fakes hold outlives the engine, as a broker's data would, so a case can crash the job and start it again.

use super::records::Record;
use crate::{
    base::{Error, Result, Txid},
    engine::WallClock,
    ledger::{Changes, Description, End, Head, Ledger, Transaction},
    sink::{Job, Prepared, Target},
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, Supply},
    state::{Checkpoint, LedgerId, Position, Receipt},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

/// All that a case has sent to one spout. Records are only appended, so a record's index is its position.
#[derive(Default)]
pub(super) struct Feed {
    pub records: Vec<Record>,
    pub has_ended: bool,
}

/// Takes the place of a topology's spout, and reads a feed.
#[derive(Clone)]
pub(super) struct FakeSpout {
    pub feed: Arc<Mutex<Feed>>,
    /// The kind of the real spout, so that the job has the same guarantees.
    pub kind: SpoutKind,
    /// The index of the next record to read.
    pub next: usize,
}

impl FakeSpout {
    /// Reads up to `max_records` of the records that have not been read yet.
    fn take(&mut self, max_records: usize) -> Result<Cut> {
        let feed = self.feed.lock();
        let mut runs = Vec::new();
        for record in feed.records[self.next..].iter().take(max_records) {
            record.add_to(&mut runs, self.next);
            self.next += 1;
        }
        let supply = if self.next < feed.records.len() {
            Supply::Plenty
        } else if feed.has_ended {
            Supply::Ended
        } else {
            Supply::CaughtUp
        };
        Ok(Cut::new(runs.into_iter().map(Part::Records).collect(), Position::new(&self.next)?, supply))
    }
}

#[async_trait]
impl SpoutFactory for FakeSpout {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _name: &str, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl OpenSpout for FakeSpout {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.next = match position {
            Some(position) => position.read()?,
            None => 0,
        };
        Position::new(&self.next)
    }

    /// All spouts wait alike before they look, so that what is sent together is in one batch.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        tokio::time::sleep(request.wait).await;
        self.take(request.max_records)
    }

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        self.take(batch.records)
    }

    async fn ack(&mut self, _txid: Txid, _position: Position) -> Result<()> {
        Ok(())
    }
}

/// A ledger that keeps only its last checkpoint. It needs no changelog, since the store outlives every crash.
#[derive(Default)]
pub(super) struct MemoryLedger {
    pub last: Mutex<Option<Checkpoint>>,
    /// While this is set, a batch gets as far as its commit and no further.
    pub holds_commits: AtomicBool,
}

#[async_trait]
impl Ledger for MemoryLedger {
    async fn open(&self, _create: bool) -> Result<Option<Description>> {
        Ok(Some(Description::new(LedgerId::Local, Duration::MAX)))
    }

    async fn fence(&self, _description: &Description) -> Result<()> {
        Ok(())
    }

    async fn head(&self, _end: End) -> Result<Option<Head>> {
        Ok(self.last.lock().clone().map(|checkpoint| Head { checkpoint, offset: 0 }))
    }

    async fn changes(&self, _offsets: Range<i64>) -> Result<Changes> {
        Err(Error::failed("a test's ledger has no changelog"))
    }

    async fn prepare(&self, _transaction: Arc<Transaction>) -> Result<()> {
        Ok(())
    }

    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64> {
        if self.holds_commits.load(Relaxed) {
            std::future::pending::<()>().await;
        }
        self.record(checkpoint).await
    }

    async fn record(&self, checkpoint: Checkpoint) -> Result<i64> {
        *self.last.lock() = Some(checkpoint);
        Ok(0)
    }
}

/// Takes the place of the target of this name, and drops what it is given.
pub(super) struct NullTarget {
    pub name: String,
}

#[async_trait]
impl Target for NullTarget {
    fn name(&self) -> &str {
        &self.name
    }

    async fn prepare(&self, _job: &Job, _committed: Txid) -> Result<Prepared> {
        Ok(Prepared::default())
    }

    async fn apply(&self, _job: &Job, _txid: Txid, _content: Arc<[u8]>) -> Result<Option<Receipt>> {
        Ok(None)
    }
}

/// A wall clock that moves only when a case advances it.
pub(super) struct ManualClock {
    now_ms: AtomicI64,
}

impl ManualClock {
    pub fn new(now_ms: i64) -> Self {
        Self { now_ms: AtomicI64::new(now_ms) }
    }

    pub fn advance(&self, by_ms: i64) {
        self.now_ms.fetch_add(by_ms, Relaxed);
    }
}

impl WallClock for ManualClock {
    fn now_ms(&self) -> i64 {
        self.now_ms.load(Relaxed)
    }
}
