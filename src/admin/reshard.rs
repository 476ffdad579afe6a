//! The steps of a reshard, which gives a stopped job another number of shards.
//!
//! 1. The caller runs an engine for each old shard with [`Goal::DrainToReshard`](crate::engine::Goal::DrainToReshard), until the exchange
//!    is empty and the outbox applied. That fences the old owners, and marks each checkpoint so that no daemon starts.
//! 2. [`Reshard::run`] grows the ledger, fences, and checks that each shard still stands where its drain left it.
//! 3. The [`Resharder`] copies the cells from the old shards' stores to the new shards' partitions of the ledger, and
//!    switches over in one transaction.
//!
//! A reshard that is cut short at any step starts again from the first. One to the old number of shards copies nothing
//! and only clears the marks, which is how a reshard is given up.

use super::resharder::Resharder;
use crate::{
    base::{Error, ErrorKind, MAX_SHARDS, Result},
    engine::{Backlog, Engine, Work},
    ledger::{Description, End, Head, Ledger},
    logical::LedgerKind,
    plan::Plan,
    state::{Snapshot, journal::Stored, scan_all},
};
use std::{sync::Arc, time::Duration};

/// How often a call to partitions that may be new is tried again, and after how long.
const RETRIES: usize = 10;
const RETRY_PAUSE: Duration = Duration::from_millis(300);

/// What is left of a reshard once its drain has ended.
pub(crate) struct Reshard<'a> {
    pub plan: &'a Plan,
    /// The engine of each old shard, in order. All have drained and stopped, and their stores are still open.
    pub drained: &'a [Arc<Engine>],
    /// The first shard's partition of a ledger that was made for the new number of shards.
    pub ledger: &'a dyn Ledger,
    /// The new number of shards.
    pub to: u32,
    /// Copied cells are committed each time that they have reached this size.
    pub transaction_bytes: usize,
    pub backlog: &'a Backlog,
}

impl Reshard<'_> {
    /// Refuses a number of shards that the job can't have, before anything is changed.
    pub fn check_target(plan: &Plan, shards: usize) -> Result<u32> {
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(Error::invalid(format!("a topology has 1 to {MAX_SHARDS} shards, not {shards}")));
        }
        if plan.ledger != LedgerKind::Kafka {
            return Err(Error::invalid("shards need the Kafka ledger, and this job has the local one"));
        }
        plan.with_shards(shards as u32)?;
        Ok(shards as u32)
    }

    /// Moves the cells, and makes the new shards the job. Gives how many cells it copied.
    pub async fn run(&self) -> Result<u64> {
        let from = self.drained.len() as u32;
        let now_ms = self.drained[0].clock.now_ms();
        let description = with_retries(async || self.grow_ledger().await).await?;
        self.ledger.fence(&description).await?;
        let mut heads = Vec::new();
        for shard in 0..from.max(self.to) {
            heads.push(with_retries(async || self.ledger.partition(shard)?.head(End::True).await).await?);
        }
        for (engine, head) in self.drained.iter().zip(&heads) {
            if !is_still_drained(engine, head.as_ref()).await? {
                return Err(Error::failed("a shard did not stay where its drain had left it"));
            }
        }
        let mut resharder =
            Resharder::new(self.plan, self.ledger, &heads, from, self.to, self.transaction_bytes, now_ms)?;
        if from != self.to {
            self.copy_cells(&mut resharder).await?;
        }
        self.backlog.clear();
        resharder.finish(&description, now_ms).await
    }

    async fn grow_ledger(&self) -> Result<Description> {
        self.ledger.grow().await?;
        self.ledger.open(true).await?.ok_or_else(|| Error::unavailable("the ledger topic is not there"))
    }

    /// Copies each old shard's cells. It counts them first, so that the backlog can show how many are left.
    async fn copy_cells(&self, resharder: &mut Resharder<'_>) -> Result<()> {
        let mut snapshots = Vec::new();
        let mut left = 0;
        for engine in self.drained {
            let snapshot = engine.store.snapshot().await?;
            left += count_entries(&*snapshot).await?;
            snapshots.push(snapshot);
        }
        for (shard, snapshot) in (0..).zip(snapshots) {
            let report = |entries| {
                left = left.saturating_sub(entries);
                self.backlog.set(Work::Resharding, left);
            };
            resharder.copy(shard, &*snapshot, report).await?;
        }
        Ok(())
    }
}

/// Whether a shard's store holds exactly the ledger's last batch, and no row waits for the shard in the exchange.
async fn is_still_drained(engine: &Engine, head: Option<&Head>) -> Result<bool> {
    let Stored::Settled(last) = Stored::read(&*engine.store).await? else { return Ok(false) };
    let Some(head) = head else { return Ok(false) };
    Ok(last.is_same_batch(&head.checkpoint) && !engine.has_unread_rows(&head.checkpoint).await?)
}

async fn count_entries(snapshot: &dyn Snapshot) -> Result<u64> {
    let mut entries = 0;
    let count = |_key: &_, _stored: &_| {
        entries += 1;
        Ok(())
    };
    scan_all(snapshot, &[], 1024, count).await?;
    Ok(entries)
}

/// Tries a call again while Kafka is unavailable, since new partitions take a moment to answer.
async fn with_retries<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..RETRIES {
        match call().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
    call().await
}
