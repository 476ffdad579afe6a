//! Changes the number of shards of a job that is stopped.

use super::daemon::Daemon;
use crate::{
    admin::Resharder,
    base::{Error, ErrorKind, MAX_SHARDS, Result, Shard},
    cluster::Spare,
    engine::{Engine, Goal, SystemClock, WallClock, Work},
    ledger::{End, Head, KafkaLedger, Ledger},
    state::{journal::Stored, scan_all},
    topology::LedgerKind,
};
use std::{sync::Arc, time::Duration};

impl Daemon {
    /// Gives a stopped job so many shards, whatever its topology says. It keeps state and positions, and no txid goes back.
    ///
    /// First it runs the job with no input, until the exchange is drained and the outbox applied. If it is cut short, the
    /// job can't start until it has been called again. Gives how many shards there were, and how many cells it copied.
    pub async fn reshard(&self, shards: usize) -> Result<(usize, u64)> {
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(Error::invalid(format!("a topology has 1 to {MAX_SHARDS} shards, not {shards}")));
        }
        if self.plan.ledger != LedgerKind::Kafka {
            return Err(Error::invalid("shards need the Kafka ledger, and this job has the local one"));
        }
        let to = shards as u32;
        self.plan.with_shards(to)?;
        let inspector = self.inspector(Shard::ONLY, Vec::new())?;
        let stored = inspector.head().await?.ok_or_else(|| inspector.never_ran())?.checkpoint.manifest.identity.clone();
        stored.check_settings(Some(&self.settings.deployment), None)?;

        let mut old =
            Self::with_backlog(self.plan.with_shards(stored.shards)?, self.settings.clone(), self.backlog.clone())?;
        old.goal = Goal::Drain;
        let folder = old.lock_stopped()?;
        let engines = old.assemble(&folder, Spare::Fails, None).await?;
        let outcome = async {
            old.drive(&engines, std::future::pending()).await?;
            self.move_cells(&engines, to).await.map_err(|error| error.advise("Nothing is lost. Run the reshard again"))
        };
        let outcome = outcome.await;
        Self::close(&engines).await;
        outcome.map(|cells| (engines.len(), cells))
    }

    async fn move_cells(&self, old: &[Arc<Engine>], to: u32) -> Result<u64> {
        let (from, now_ms) = (old.len() as u32, SystemClock.now_ms());
        let ledger = KafkaLedger::new(&self.cluster, &self.plan.name, Shard { index: 0, count: to }, Vec::new())?;
        let description = patiently(async || {
            ledger.grow().await?;
            ledger.open(true).await?.ok_or_else(|| Error::unavailable("the ledger topic is not there"))
        })
        .await?;
        ledger.fence(&description).await?;
        let mut heads = Vec::new();
        for shard in 0..from.max(to) {
            heads.push(patiently(async || ledger.for_shard(shard).head(End::True).await).await?);
        }
        for (engine, head) in old.iter().zip(&heads) {
            let is_drained = match (Stored::read(&*engine.store).await?, head) {
                (Stored::Settled(last), Some(Head { checkpoint, .. })) => {
                    last.is_same_batch(checkpoint) && !engine.has_unread_rows(checkpoint).await?
                }
                _ => false,
            };
            if !is_drained {
                return Err(Error::failed("a shard did not stay where its drain had left it"));
            }
        }
        let mut resharder = Resharder::new(&self.plan, &ledger, &heads, (from, to), now_ms)?;
        let (mut snapshots, mut left) = (Vec::new(), 0_u64);
        for engine in old.iter().filter(|_| from != to) {
            let snapshot = engine.store.snapshot().await?;
            let count = |_: &_, _: &_| {
                left += 1;
                Ok(())
            };
            scan_all(&*snapshot, &[], 1024, count).await?;
            snapshots.push(snapshot);
        }
        for (shard, snapshot) in (0..).zip(snapshots) {
            let report = |entries| {
                left = left.saturating_sub(entries);
                self.backlog.set(Work::Resharding, left);
            };
            resharder.copy(shard, &*snapshot, report).await?;
        }
        self.backlog.clear();
        resharder.finish(from, &description, now_ms).await
    }
}

/// New partitions take a moment to answer.
async fn patiently<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..10 {
        match call().await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tokio::time::sleep(Duration::from_millis(300)).await
            }
            outcome => return outcome,
        }
    }
    call().await
}
