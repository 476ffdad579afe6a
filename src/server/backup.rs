//! The care of a job's stores: a backup, a restore, and a check against the ledger.

use super::daemon::Daemon;
use crate::{
    admin::Verdict,
    base::{Error, ErrorKind, Result, Shard, Txid, excerpt},
    sink::Job,
    state::{Backup, Checkpoint, DataFolder, LedgerId, RocksStore, Store, sync_folder, write_backup},
    topology::LedgerKind,
};
use std::{fs, path::Path};

/// What a backup holds.
pub(crate) struct Content {
    /// By shard.
    pub txids: Vec<Txid>,
    pub cells: u64,
}

impl Daemon {
    /// It disturbs no running daemon. `scratch` is an empty folder, for rebuilds.
    pub(crate) async fn backup(&self, path: &Path, scratch: &Path) -> Result<Content> {
        let mut shards = Vec::new();
        for shard in Shard::all(self.plan.shards()) {
            let (checkpoint, snapshot) =
                self.inspector(shard, Vec::new())?.stored(&scratch.join(shard.index.to_string())).await?;
            checkpoint.manifest.identity.check_settings(None, Some(shard.count))?;
            shards.push((checkpoint, snapshot));
        }
        let cells = write_backup(path, &self.plan.name, &shards).await?;
        Ok(Content { txids: shards.iter().map(|(checkpoint, _)| checkpoint.txid).collect(), cells })
    }

    /// Each shard's store appears whole or not at all.
    pub(crate) async fn restore(&self, path: &Path) -> Result<Content> {
        let mut backup = Backup::open(path)?;
        self.check_fit(&backup).map_err(|error| error.within(path.display()))?;
        let (folder, checkpoints) = (self.lock_stopped()?, backup.checkpoints.clone());
        let places: Vec<_> = (0..self.plan.shards())
            .map(|shard| DataFolder::store_path(&self.settings.data_dir, &self.plan.name, shard))
            .collect();
        if let Some(taken) = places.iter().find(|place| place.exists()) {
            return Err(Error::failed(format!(
                "there is a store in {} already. Move {} away, or give another --data-dir. Nothing was changed",
                taken.display(),
                folder.path.display()
            )));
        }

        // One of a restore that was killed goes too.
        let (drafts, mut cells) = (folder.path.join("restoring"), 0);
        fs::remove_dir_all(&drafts).ok();
        let loading = async {
            for (shard, checkpoint) in checkpoints.iter().enumerate() {
                let store = RocksStore::open(&drafts.join(shard.to_string()), self.cluster.memory.store)?;
                let loaded = backup.load(&store, checkpoint).await;
                store.close().await;
                cells += loaded?;
            }
            backup.finish()?;
            self.check_sinks(&checkpoints[0], &folder).await?;
            let place = |(shard, place): (usize, _)| fs::rename(drafts.join(shard.to_string()), place);
            let placed = places.iter().enumerate().try_for_each(place).and_then(|()| sync_folder(&places[0]));
            placed.map_err(|cause| Error::io("write to", &folder.path, cause))
        };
        let outcome = loading.await;
        fs::remove_dir_all(&drafts).ok();
        outcome.map(|()| Content { txids: checkpoints.iter().map(|checkpoint| checkpoint.txid).collect(), cells })
    }

    fn check_fit(&self, backup: &Backup) -> Result<()> {
        let (name, shards, is_local) =
            (&self.plan.name, self.plan.shards() as usize, self.plan.ledger == LedgerKind::Local);
        let misfit = match backup.checkpoints.first().map(|first| first.manifest.identity.ledger == LedgerId::Local) {
            _ if backup.topology != *name => {
                format!("is of {}, and this topology is `{name}`", excerpt(&backup.topology))
            }
            _ if backup.checkpoints.len() != shards => {
                format!("has `shards: {}`, and this topology has {shards}", backup.checkpoints.len())
            }
            Some(true) if !is_local => "has `ledger: local`, and this topology has not".to_owned(),
            Some(false) if is_local => "has `ledger: kafka`, and this topology has not".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("the backup {misfit}. Give the topology that it was taken of")))
    }

    /// No ledger brings a local job past its backup, so it would write again what its sinks have taken since.
    async fn check_sinks(&self, checkpoint: &Checkpoint, folder: &DataFolder) -> Result<()> {
        let job = Job {
            lineage: checkpoint.manifest.lineage,
            shard: 0,
            is_alone: true,
            folder: folder.path.clone(),
            receipt: None,
        };
        for target in self.plan.targets.values().filter(|_| self.plan.ledger == LedgerKind::Local) {
            match target.prepare(&job, checkpoint.txid).await {
                // A start checks it again.
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    tracing::warn!("Can't check {}: {error}", target.name())
                }
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    /// `None` for a shard that has no store on this machine. `scratch` is an empty folder, for rebuilds.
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
