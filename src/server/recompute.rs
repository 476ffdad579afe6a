//! Runs `tine diff` and `tine recompute` on real parts.

use super::{daemon::Daemon, reshard::TRANSACTION_BYTES};
use crate::{
    base::{Error, Result, Shard},
    cluster::Spare,
    engine::{Engine, Goal},
    replay::{Bounds, Edit, Recompute, Request, Switchover, Workspace, has_results_of, why_not_running},
    state::{Checkpoint, DataFolder},
};
use std::{path::Path, sync::Arc};

/// The folder, inside the topology's own, in which a recompute keeps its replays until the switch.
const FOLDER: &str = "recompute";

/// A job's topology before an edit and after it.
pub(crate) struct Edited {
    old: Daemon,
    pub new: Daemon,
    request: Request,
    workspace: Workspace,
}

impl Edited {
    /// `states` are to be made again whether the edit touches them or not. `workspace` is that of `new`.
    pub fn new(
        mut old: Daemon,
        mut new: Daemon,
        states: Vec<String>,
        from: Bounds,
        mut workspace: Workspace,
    ) -> Result<Self> {
        if old.plan.name != new.plan.name {
            return Err(Error::invalid(format!(
                "the topologies are called `{}` and `{}`, so they are two jobs. Give both the name of the one that has run",
                old.plan.name, new.plan.name
            )));
        }
        if old.plan.shards() != new.plan.shards() || old.plan.ledger != new.plan.ledger {
            return Err(Error::invalid(
                "a recompute keeps the job's `shards` and `ledger`. Give both topologies the same",
            )
            .advise("`tine reshard` changes the number of shards, before or afterwards"));
        }
        old.goal = Goal::Drain;
        new.goal = Goal::Drain;
        workspace.environment.own_outputs.extend(old.environment(Shard::ONLY).own_outputs);
        let request = Request { old: old.plan.clone(), new: new.plan.clone(), states, from };
        Ok(Self { old, new, request, workspace })
    }

    /// Says what the edit would change.
    pub async fn diff(&self) -> Result<Vec<String>> {
        self.preview(self.running(&self.first_checkpoint().await?)?, &self.workspace.folder).await
    }

    /// As [`Self::diff`], and keeps the replays for [`Self::switch`].
    pub async fn prepare(&self) -> Result<Vec<String>> {
        let running = self.running(&self.first_checkpoint().await?)?;
        self.preview(running, &self.lock_replays()?.path).await
    }

    /// Makes the stopped job the new one, and corrects its sinks. Gives `None` if an earlier call has done all of the switch.
    pub async fn switch(&self) -> Result<Option<Vec<String>>> {
        let first = self.first_checkpoint().await?;
        first.manifest.identity.check_settings(Some(&self.new.settings.deployment), None)?;
        let running = self.running(&first)?;
        let is_switched = self.is_switched(&first)?;
        let folder = running.lock_stopped()?;
        let replays = self.lock_replays()?;
        let engines = running.assemble(&folder, Spare::Fails, None).await?;
        let switching = async {
            let lines = self.switch_over(running, &engines, &replays.path, is_switched).await?;
            self.send_corrections(&engines).await.map(|()| lines)
        };
        let outcome = switching.await;
        futures::future::join_all(engines.iter().map(|engine| engine.ownership.release())).await;
        Daemon::close(&engines).await;
        let lines = outcome?;
        std::fs::remove_dir_all(&replays.path).map_err(|cause| Error::io("remove", &replays.path, cause))?;
        Ok(lines)
    }

    async fn first_checkpoint(&self) -> Result<Checkpoint> {
        Ok(self.old.job()?.checkpoints().await?.remove(0))
    }

    /// The job may have gone on with the new topology already, and without its history.
    fn running(&self, first: &Checkpoint) -> Result<&Daemon> {
        let fits_only_new =
            why_not_running(&self.old.plan, first)?.is_some() && why_not_running(&self.new.plan, first)?.is_none();
        let has_only_new_results = has_results_of(&self.new.plan, first)? && !has_results_of(&self.old.plan, first)?;
        Ok(if fits_only_new || has_only_new_results || self.is_switched(first)? { &self.new } else { &self.old })
    }

    /// Whether a recompute has switched the job to the new topology, which has not run since.
    fn is_switched(&self, first: &Checkpoint) -> Result<bool> {
        Ok(first.history.switched_to == Some(self.new.plan.signature()?))
    }

    async fn preview(&self, running: &Daemon, replays: &Path) -> Result<Vec<String>> {
        self.with_recompute(running, replays, async |recompute| recompute.preview(&running.job()?).await).await
    }

    /// `engines` are those of `running`. Gives `None` if the job `is_switched`, and nothing more is to be made again.
    async fn switch_over(
        &self,
        running: &Daemon,
        engines: &[Arc<Engine>],
        replays: &Path,
        is_switched: bool,
    ) -> Result<Option<Vec<String>>> {
        // The shards are taken first, so that a running job is refused at once and not after the long part.
        futures::future::try_join_all(engines.iter().map(|engine| engine.ownership.acquire())).await?;
        let switch = async |recompute: &Recompute| {
            if is_switched && recompute.is_empty() {
                return Ok(None);
            }
            self.drain(running, engines).await?;
            Switchover { recompute, drained: engines, transaction_bytes: TRANSACTION_BYTES }.run().await.map(Some)
        };
        self.with_recompute(running, replays, switch).await
    }

    async fn send_corrections(&self, ended: &[Arc<Engine>]) -> Result<()> {
        let advice = "The job is the new one, and sends the rest of its corrections when it next runs";
        self.drain(&self.new, &self.new.take_over(ended)?).await.map_err(|error| error.advise(advice))
    }

    async fn drain(&self, daemon: &Daemon, engines: &[Arc<Engine>]) -> Result<()> {
        daemon.drive(engines, self.workspace.stop.cancelled()).await?;
        self.workspace.check_stop()
    }

    /// Does the long part of the recompute in the folder `replays`, and then `work`.
    async fn with_recompute<T>(
        &self,
        running: &Daemon,
        replays: &Path,
        work: impl AsyncFnOnce(&Recompute) -> Result<T>,
    ) -> Result<T> {
        let edit = Edit::new(self.request.clone(), running.plan.clone(), running.job()?.position().await?)?;
        let first = Shard { index: 0, count: self.new.plan.shards() };
        let inspector = self.new.inspector(first, self.new.plan.sink_topics.clone())?;
        let (description, _) = inspector.ledger_and_head().await?.ok_or_else(|| inspector.never_ran())?;
        let workspace = &self.workspace;
        let stores =
            [workspace.open_store_at(replays.join("new")).await?, workspace.open_store_at(replays.join("old")).await?];
        let working = async {
            let recompute = Recompute::new(edit, description.limits, stores.clone(), workspace).await?;
            recompute.prepare().await?;
            work(&recompute).await
        };
        let outcome = working.await;
        futures::future::join_all(stores.iter().map(|store| store.close())).await;
        outcome
    }

    fn lock_replays(&self) -> Result<DataFolder> {
        let folder = DataFolder::try_lock(&self.new.settings.data_dir.join(&self.new.plan.name), FOLDER)?;
        folder.ok_or_else(|| {
            Error::failed("another recompute of this job is running on this data folder. Wait for it, or stop it")
        })
    }
}
