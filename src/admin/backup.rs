//! Takes a backup of a job's committed state, and restores one into a data folder.
//!
//! A backup only reads, so it can be taken while the job runs. A restore loads every shard's store in a staging folder,
//! and moves them into place only once the whole file has proved sound. It never replaces a store.

use super::inspect::Inspector;
use crate::{
    base::{Error, ErrorKind, Result, Shard, Txid, excerpt},
    logical::LedgerKind,
    plan::Plan,
    sink::Job,
    state::{Backup, Checkpoint, DataFolder, LedgerId, RocksStore, Store, sync_folder, write_backup},
};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// What a backup holds.
pub(crate) struct Content {
    /// Each shard's last batch.
    pub txids: Vec<Txid>,
    pub cells: u64,
}

/// Writes each shard's last committed batch to the file `path`. `scratch` is an empty folder, for rebuilds.
pub(crate) async fn back_up(
    plan: &Plan,
    inspector: impl Fn(Shard) -> Result<Inspector>,
    path: &Path,
    scratch: &Path,
) -> Result<Content> {
    let mut shards = Vec::new();
    for shard in Shard::all(plan.shards()) {
        let (checkpoint, snapshot) = inspector(shard)?.stored(&scratch.join(shard.index.to_string())).await?;
        checkpoint.manifest.identity.check_settings(None, Some(shard.count))?;
        shards.push((checkpoint, snapshot));
    }
    let cells = write_backup(path, &plan.name, &shards).await?;
    Ok(Content { txids: shards.iter().map(|(checkpoint, _)| checkpoint.txid).collect(), cells })
}

/// A backup that is open and fits the topology, ready to be restored.
pub(crate) struct Restore<'a> {
    plan: &'a Plan,
    backup: Backup,
}

impl<'a> Restore<'a> {
    /// Refuses a backup that was taken of another topology. It changes nothing.
    pub fn open(plan: &'a Plan, path: &Path) -> Result<Self> {
        let backup = Backup::open(path)?;
        if let Some(misfit) = misfit(plan, &backup) {
            let error = Error::invalid(format!("the backup {misfit}. Give the topology that it was taken of"));
            return Err(error.within(path.display()));
        }
        Ok(Self { plan, backup })
    }

    /// Makes each shard's store under `data_dir`, whole or not at all. `folder` is the job's locked folder there.
    pub async fn run(self, data_dir: &Path, folder: &DataFolder, store_memory: usize) -> Result<Content> {
        let places: Vec<PathBuf> =
            (0..self.plan.shards()).map(|shard| DataFolder::store_path(data_dir, &self.plan.name, shard)).collect();
        if let Some(taken) = places.iter().find(|place| place.exists()) {
            return Err(Error::failed(format!(
                "there is a store in {} already. Move {} away, or give another --data-dir. Nothing was changed",
                taken.display(),
                folder.path.display()
            )));
        }

        let staging = folder.path.join("restoring");
        // A restore that was killed may have left its staging folder behind.
        fs::remove_dir_all(&staging).ok();
        let outcome = self.load_and_place(folder, &staging, &places, store_memory).await;
        fs::remove_dir_all(&staging).ok();
        outcome
    }

    async fn load_and_place(
        mut self,
        folder: &DataFolder,
        staging: &Path,
        places: &[PathBuf],
        store_memory: usize,
    ) -> Result<Content> {
        let checkpoints = self.backup.checkpoints.clone();
        let mut cells = 0;
        for (shard, checkpoint) in checkpoints.iter().enumerate() {
            let store = RocksStore::open(&staging.join(shard.to_string()), store_memory)?;
            let loaded = self.backup.load(&store, checkpoint).await;
            store.close().await;
            cells += loaded?;
        }
        self.backup.finish()?;
        if self.plan.ledger == LedgerKind::Local {
            check_sinks(self.plan, &checkpoints[0], folder).await?;
        }
        move_into_place(staging, places).map_err(|cause| Error::io("write to", &folder.path, cause))?;
        Ok(Content { txids: checkpoints.iter().map(|checkpoint| checkpoint.txid).collect(), cells })
    }
}

/// How a backup differs from what the plan would write, in words. `None` if it fits.
fn misfit(plan: &Plan, backup: &Backup) -> Option<String> {
    if backup.topology != plan.name {
        return Some(format!("is of {}, and this topology is `{}`", excerpt(&backup.topology), plan.name));
    }
    if backup.checkpoints.len() != plan.shards() as usize {
        return Some(format!("has `shards: {}`, and this topology has {}", backup.checkpoints.len(), plan.shards()));
    }
    let is_local = plan.ledger == LedgerKind::Local;
    match backup.checkpoints.first()?.manifest.identity.ledger {
        LedgerId::Local if !is_local => Some("has `ledger: local`, and this topology has not".to_owned()),
        LedgerId::Kafka { .. } if is_local => Some("has `ledger: kafka`, and this topology has not".to_owned()),
        LedgerId::Local | LedgerId::Kafka { .. } => None,
    }
}

/// Refuses a backup that is older than what a sink has taken.
///
/// No ledger brings a local job past its backup, so it would write again what its sinks have taken since.
async fn check_sinks(plan: &Plan, checkpoint: &Checkpoint, folder: &DataFolder) -> Result<()> {
    let job = Job {
        lineage: checkpoint.manifest.lineage,
        shard: 0,
        is_alone: true,
        folder: folder.path.clone(),
        receipt: None,
    };
    for target in plan.targets.values() {
        match target.prepare(&job, checkpoint.txid).await {
            Ok(_) => {}
            // A start checks the target again.
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tracing::warn!("Can't check {}: {error}", target.name())
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Renames each shard's staged store to its place, and makes the renames durable.
fn move_into_place(staging: &Path, places: &[PathBuf]) -> io::Result<()> {
    for (shard, place) in places.iter().enumerate() {
        fs::rename(staging.join(shard.to_string()), place)?;
    }
    sync_folder(&places[0])
}
