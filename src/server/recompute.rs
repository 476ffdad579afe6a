//! Runs `tine diff` and `tine recompute` on real parts.

use super::{daemon::Daemon, reshard::TRANSACTION_BYTES};
use crate::{
    base::{Error, Result, Shard},
    cluster::Spare,
    engine::{Engine, Goal},
    replay::{Bounds, Edit, Recompute, Switchover, Workspace, why_not_running},
    state::{Checkpoint, DataFolder, Store},
};
use std::{path::Path, sync::Arc};
use tokio_util::sync::CancellationToken;

/// The folder, inside the topology's own, in which a recompute keeps its replays until the switch.
const FOLDER: &str = "recompute";

/// A job, and the topology that it is meant to have.
pub(crate) struct Edited {
    old: Daemon,
    pub new: Daemon,
    /// The states to make again whether the edit touches them or not.
    states: Vec<String>,
    from: Bounds,
    stop: CancellationToken,
}

impl Edited {
    pub fn new(
        mut old: Daemon,
        mut new: Daemon,
        states: Vec<String>,
        from: Bounds,
        stop: CancellationToken,
    ) -> Result<Self> {
        let [before, after] = [&old.plan, &new.plan];
        if before.name != after.name {
            return Err(Error::invalid(format!(
                "the topologies are called `{}` and `{}`, so they are two jobs. Give both the name of the one that has run",
                before.name, after.name
            )));
        }
        if before.shards() != after.shards() || before.ledger != after.ledger {
            return Err(Error::invalid(
                "a recompute keeps the job's `shards` and `ledger`. Give both topologies the same",
            )
            .advise("`tine reshard` changes the number of shards, before or afterwards"));
        }
        old.goal = Goal::Drain;
        new.goal = Goal::Drain;
        Ok(Self { old, new, states, from, stop })
    }

    /// Says what the edit would change. `scratch` is an empty folder.
    pub async fn diff(&self, scratch: &Path) -> Result<Vec<String>> {
        self.with_recompute(scratch, async |recompute| recompute.preview(&self.old.job()?).await).await
    }

    /// As [`Self::diff`], and keeps the replays for [`Self::switch`].
    pub async fn prepare(&self) -> Result<Vec<String>> {
        self.old.job()?.checkpoints().await?;
        let folder = self.lock_replays()?;
        self.diff(&folder.path).await
    }

    /// Makes the stopped job the new one, and corrects its sinks. Gives `None` if an earlier call has switched it over.
    pub async fn switch(&self) -> Result<Option<Vec<String>>> {
        let first = self.old.job()?.checkpoints().await?.remove(0);
        first.manifest.identity.check_settings(Some(&self.new.settings.deployment), None)?;
        let folder = self.old.lock_stopped()?;
        let replays = self.lock_replays()?;
        let engines = self.old.assemble(&folder, Spare::Fails, None).await?;
        let outcome = self.switch_and_correct(&first, &engines, &replays.path).await;
        futures::future::join_all(engines.iter().map(|engine| engine.ownership.release())).await;
        Daemon::close(&engines).await;
        let lines = outcome?;
        std::fs::remove_dir_all(&replays.path).map_err(|cause| Error::io("remove", &replays.path, cause))?;
        Ok(lines)
    }

    async fn switch_and_correct(
        &self,
        first: &Checkpoint,
        engines: &[Arc<Engine>],
        replays: &Path,
    ) -> Result<Option<Vec<String>>> {
        let mut lines = None;
        if !self.has_switched(first)? {
            // The shards are taken first, so that a running job is refused at once and not after the long part.
            futures::future::try_join_all(engines.iter().map(|engine| engine.ownership.acquire())).await?;
            let switch = async |recompute: &Recompute| {
                self.drain(&self.old, engines).await?;
                let switchover = Switchover { recompute, drained: engines, transaction_bytes: TRANSACTION_BYTES };
                switchover
                    .run()
                    .await
                    .map_err(|error| error.advise("The job is wholly old or wholly new. Run this again"))
            };
            lines = Some(self.with_recompute(replays, switch).await?);
        }
        let successors = self.new.take_over(engines)?;
        let advice = "The job is the new one, and sends the rest of its corrections when it next runs";
        self.drain(&self.new, &successors).await.map_err(|error| error.advise(advice))?;
        Ok(lines)
    }

    /// Whether the job has the new topology's meaning and not the old one's, and has had it for all its input.
    fn has_switched(&self, first: &Checkpoint) -> Result<bool> {
        if why_not_running(&self.old.plan, first)?.is_none() || why_not_running(&self.new.plan, first)?.is_some() {
            return Ok(false);
        }
        let is_partial =
            |name: &&String| first.history.results.get(*name).is_some_and(|provenance| !provenance.is_whole);
        match self.new.plan.states.iter().map(|state| &state.name).find(is_partial) {
            Some(state) if first.switch.is_none() => Err(Error::invalid(format!(
                "the job has the new topology already, and its state `{state}` is not made of all its input. To make that \
                 again, leave out --old and pass `--state {state}`"
            ))),
            _ => Ok(true),
        }
    }

    async fn drain(&self, daemon: &Daemon, engines: &[Arc<Engine>]) -> Result<()> {
        daemon.drive(engines, self.stop.cancelled()).await?;
        self.workspace(Path::new("")).check_stop()
    }

    /// Does the long part of the recompute in a folder, and then `work`.
    async fn with_recompute<T>(&self, folder: &Path, work: impl AsyncFnOnce(&Recompute) -> Result<T>) -> Result<T> {
        let position = self.old.job()?.position().await?;
        let first = Shard { index: 0, count: self.new.plan.shards() };
        let inspector = self.new.inspector(first, self.new.plan.sink_topics.clone())?;
        let (description, _) = inspector.ledger_and_head().await?.ok_or_else(|| inspector.never_ran())?;
        let edit =
            Edit::new(self.old.plan.clone(), self.new.plan.clone(), &position, &self.states, description.limits)?;
        let workspace = self.workspace(folder);
        let stores = [workspace.open_store("new").await?, workspace.open_store("old").await?];
        let outcome = async {
            let recompute = Recompute::new(edit, self.from.clone(), stores.clone(), &workspace)?;
            recompute.prepare(&position).await?;
            work(&recompute).await
        };
        let outcome = outcome.await;
        futures::future::join_all(stores.iter().map(|store| Store::close(&**store))).await;
        outcome
    }

    fn workspace(&self, folder: &Path) -> Workspace {
        let mut workspace = self.new.workspace(folder, self.stop.clone());
        workspace.environment.own_outputs.extend(self.old.environment(Shard::ONLY).own_outputs);
        workspace
    }

    fn lock_replays(&self) -> Result<DataFolder> {
        let folder = DataFolder::try_lock(&self.new.settings.data_dir.join(&self.new.plan.name), FOLDER)?;
        folder.ok_or_else(|| {
            Error::failed("another recompute of this job is running on this data folder. Wait for it, or stop it")
        })
    }
}
