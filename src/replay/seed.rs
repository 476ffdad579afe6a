//! *Seeds* a replay with tables that the job has, so that it needs none of their earlier records.
//!
//! The replay then stands where the job does in those spouts. Its views fill themselves, as new views of any job do.

use super::{job::AtRest, scratch::Scratch};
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
    /// Whether it has yet to get some of its seeds. They all get their positions together, after their last cell.
    pub async fn lacks_seeds(&self, job: &Checkpoint) -> Result<bool> {
        let positions = self.last_of(&self.purpose(job)?).await?.map(|last| last.positions).unwrap_or_default();
        Ok(self.seeds.iter().any(|table| !positions.contains_key(table)))
    }

    /// Begins afresh, with just the seeds.
    pub async fn seed(&self, job: &AtRest) -> Result<()> {
        self.store.clear().await?;
        let identity = Identity { shards: 1, deployment: self.purpose(&job.joined)?, ledger: LedgerId::Local };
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
