//! Runs a reshard on real parts: drains the old shards in a daemon, and hands them to [`Reshard`].

use super::daemon::Daemon;
use crate::{
    admin::Reshard,
    base::{Result, Shard},
    cluster::Spare,
    engine::{Engine, Goal},
    ledger::KafkaLedger,
};
use std::sync::Arc;

/// How many bytes of cells one transaction copies.
pub(super) const TRANSACTION_BYTES: usize = 8 << 20;

impl Daemon {
    /// Gives a stopped job so many shards, whatever its topology says. It keeps state and positions, and no txid goes
    /// back.
    ///
    /// First it runs the job with no input, until the exchange is drained and the outbox applied. If it is cut short,
    /// the job can't start until it has been called again. Gives how many shards there were, and how many cells it
    /// copied.
    pub async fn reshard(&self, shards: usize) -> Result<(usize, u64)> {
        let to = Reshard::check_target(&self.plan, shards)?;
        let inspector = self.inspector(Shard::ONLY, Vec::new())?;
        let head = inspector.head().await?.ok_or_else(|| inspector.never_ran())?;
        let stored = &head.checkpoint.manifest.identity;
        stored.check_settings(Some(&self.settings.deployment), None)?;

        if stored.shards == 1 && to > 1 {
            self.plan.with_shards(to)?.warnings.check_new_job()?;
        }

        let old_plan = self.plan.with_shards(stored.shards)?;
        let mut old = Self::with_backlog(old_plan, self.settings.clone(), self.backlog.clone())?;
        old.goal = Goal::DrainToReshard;
        let folder = old.lock_stopped()?;
        let engines = old.assemble(&folder, Spare::Fails, None).await?;
        let outcome = self.drain_and_move(&old, &engines, to).await;
        Self::close(&engines).await;
        Ok((engines.len(), outcome?))
    }

    /// `old` is a daemon with the job's present number of shards, and `engines` are its own.
    async fn drain_and_move(&self, old: &Self, engines: &[Arc<Engine>], to: u32) -> Result<u64> {
        old.drive(engines, std::future::pending()).await?;
        self.move_cells(engines, to).await.map_err(|error| error.advise("Nothing is lost. Run the reshard again"))
    }

    async fn move_cells(&self, drained: &[Arc<Engine>], to: u32) -> Result<u64> {
        let ledger = KafkaLedger::new(&self.cluster, &self.plan.name, Shard { index: 0, count: to }, Vec::new())?;
        let reshard = Reshard {
            plan: &self.plan,
            drained,
            ledger: &ledger,
            to,
            transaction_bytes: TRANSACTION_BYTES,
            backlog: &self.backlog,
        };
        reshard.run().await
    }
}
