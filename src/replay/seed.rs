//! *Seeds* a replay with tables that the job has, so that it needs none of their earlier records.
//!
//! The replay then stands where the job does in those spouts. Its views fill themselves, as new views of any job do.

use super::{
    differences::{Comparison, Differences},
    job::AtRest,
    scratch::{Replayed, Scratch},
};
use crate::{
    admin::{Copier, Stamping},
    base::{Error, Result},
    ledger::LocalLedger,
    state::{Checkpoint, Identity, LedgerId, Manifest, users_name},
};
use std::sync::Arc;

/// Copied cells are written each time that they have reached this size.
const WRITE_BYTES: usize = 4 << 20;

impl Scratch {
    /// Whether it can't go on with the seeds that it has. They all get their positions together, after their last cell.
    pub async fn needs_seeding(&self, job: &Checkpoint) -> Result<bool> {
        let last = self.last_of(&self.purpose(job)?).await?;
        for table in self.plan.spouts.iter().filter(|spout| self.seeds.contains(&*spout.name)) {
            let has_position = last.as_ref().is_some_and(|last| last.positions.contains_key(&*table.name));
            if !has_position || self.input.lacks_records(&self.plan, table, last.as_ref(), job, &self.workspace).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// As [`Self::run_to`], and leaves each seed with just the rows that the job has.
    pub async fn catch_up(&self, job: &AtRest) -> Result<Replayed> {
        if !self.needs_seeding(&job.joined).await? {
            let replayed = self.run_to(&job.joined).await?;
            if self.has_seeds_of(job, &replayed).await? {
                return Ok(replayed);
            }
        }
        self.seed(job).await?;
        self.run_to(&job.joined).await
    }

    /// The job's table may have been reset since it was taken.
    async fn has_seeds_of(&self, job: &AtRest, replayed: &Replayed) -> Result<bool> {
        for table in &self.seeds {
            let kept = job.states.shown(table)?;
            let taken = replayed.states.shown(table)?;
            if Differences::between(&kept, &taken, &mut Comparison::default(), &self.workspace).await?.count() > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Begins afresh, with just the seeds.
    async fn seed(&self, job: &AtRest) -> Result<()> {
        let purpose = self.purpose(&job.joined)?;
        if self.last_of(&purpose).await?.is_some() {
            tracing::warn!(
                "A table must be taken from the job again, so what was prepared is void, and the replay begins afresh"
            );
        }
        self.store.clear().await?;
        let identity = Identity { shards: 1, deployment: purpose, ledger: LedgerId::Local };
        let mut first = Checkpoint::first(Manifest::new(identity), self.workspace.clock.now_ms());
        first.upgrade();
        let ledger = LocalLedger(self.store.clone());
        let mut copier = Copier::new(&self.plan, &ledger, vec![first], 1, WRITE_BYTES);

        let manifests = Vec::from_iter(job.shards.iter().map(|shard| &*shard.manifest));
        let mut keyspaces = Manifest::covering(&manifests).ok_or_else(unequal_shards)?.states;
        keyspaces.retain(|name, _| self.seeds.contains(users_name(name)));
        for (name, keyspace) in &mut keyspaces {
            keyspace.id = copier.new_id(name);
        }
        for (checkpoint, cells) in job.shards.iter().zip(&job.states.shards) {
            copier.copy(checkpoint, &*cells.snapshot, Stamping::Copying, drop).await?;
            self.workspace.check_stop()?;
        }

        copier.keep_new_ids();
        let seeded = &mut copier.checkpoints[0];
        Arc::make_mut(&mut seeded.manifest).states = keyspaces;
        seeded.positions = job.joined.positions.clone();
        seeded.positions.retain(|spout, _| self.seeds.contains(spout));
        copier.finish().await.map(drop)
    }
}

fn unequal_shards() -> Error {
    Error::invalid("the job's shards have last run different topologies").advise("Let all of them run with one first")
}
