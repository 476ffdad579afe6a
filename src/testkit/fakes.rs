//! What stands in for the world: spouts that a case feeds, a ledger in memory, sinks that take anything, and a clock.

use super::records::Record;
use crate::{
    base::{Error, Result, Txid},
    engine::WallClock,
    format::Extras,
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

#[derive(Default)]
pub(super) struct Fed {
    pub records: Vec<Record>,
    pub has_ended: bool,
}

#[derive(Clone)]
pub(super) struct FedSpout {
    pub fed: Arc<Mutex<Fed>>,
    pub kind: SpoutKind,
    pub extras: Extras,
    pub next: usize,
}

impl FedSpout {
    fn take(&mut self, most: usize) -> Result<Cut> {
        let (fed, mut runs) = (self.fed.lock(), Vec::new());
        for record in fed.records[self.next..].iter().take(most) {
            record.add_to(&mut runs, self.next, &self.extras);
            self.next += 1;
        }
        let supply = match (self.next < fed.records.len(), fed.has_ended) {
            (true, _) => Supply::Plenty,
            (_, true) => Supply::Ended,
            _ => Supply::CaughtUp,
        };
        Ok(Cut::new(runs.into_iter().map(Part::Records).collect(), Position::new(&self.next)?, supply))
    }
}

#[async_trait]
impl SpoutFactory for FedSpout {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _name: &str, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl OpenSpout for FedSpout {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.next = position.map_or(Ok(0), |position| position.read())?;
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

/// It has no changelog, since the store outlives every crash.
#[derive(Default)]
pub(super) struct MemoryLedger {
    pub last: Mutex<Option<Checkpoint>>,
    /// While it is set, a batch gets as far as its commit and no further.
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

/// Takes the place of the target of this name.
pub(super) struct Discard(pub String);

#[async_trait]
impl Target for Discard {
    fn name(&self) -> &str {
        &self.0
    }

    async fn prepare(&self, _job: &Job, _committed: Txid) -> Result<Prepared> {
        Ok(Prepared::default())
    }

    async fn apply(&self, _job: &Job, _txid: Txid, _content: Arc<[u8]>) -> Result<Option<Receipt>> {
        Ok(None)
    }
}

pub(super) struct StillClock(pub AtomicI64);

impl WallClock for StillClock {
    fn now_ms(&self) -> i64 {
        self.0.load(Relaxed)
    }
}
