//! Runs a backup, a restore, and a check of the stores against the ledger, under a daemon's settings.

use super::daemon::Daemon;
use crate::{
    admin::{Content, Restore, Verdict, back_up},
    base::{Result, Shard},
};
use std::path::Path;

impl Daemon {
    /// Writes a backup, and disturbs no running daemon. `scratch` is an empty folder, for rebuilds.
    pub(crate) async fn backup(&self, path: &Path, scratch: &Path) -> Result<Content> {
        back_up(&self.plan, |shard| self.inspector(shard, Vec::new()), path, scratch).await
    }

    /// Fills the data folder from a backup. Each shard's store appears whole or not at all.
    pub(crate) async fn restore(&self, path: &Path) -> Result<Content> {
        let restore = Restore::open(&self.plan, path)?;
        let folder = self.lock_stopped()?;
        restore.run(&self.settings.data_dir, &folder, self.cluster.memory.store).await
    }

    /// Compares each shard's store with the ledger. Gives `None` for a shard that has no store on this machine.
    /// `scratch` is an empty folder, for rebuilds.
    pub(crate) async fn verify(&self, scratch: &Path) -> Result<Vec<Option<Verdict>>> {
        let mut verdicts = Vec::new();
        for shard in Shard::all(self.plan.shards()) {
            let inspector = self.inspector(shard, Vec::new())?;
            verdicts.push(inspector.verify(&scratch.join(shard.index.to_string())).await?);
        }
        if verdicts.iter().all(Option::is_none) {
            return Err(self.inspector(Shard::ONLY, Vec::new())?.never_ran());
        }
        Ok(verdicts)
    }
}
