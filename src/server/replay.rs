//! Gives a replay real parts: the job's ledger and daemons, and stores on this machine.

use super::{daemon::Daemon, pause::Pauser, remote::Remote};
use crate::{
    base::{Result, Shard},
    engine::SystemClock,
    replay::{Audit, Bounds, Job, Question, Workspace, audit, explain},
    state::StoreMemory,
};
use std::{path::Path, sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// How long a daemon may take to answer a request for a pause.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);

impl Daemon {
    /// Compares the job's states with a replay of its input, whether or not daemons run it.
    pub(crate) async fn audit(&self, from: Bounds, workspace: &Workspace) -> Result<Audit> {
        let store = workspace.open_store("replay").await?;
        let outcome = audit(&self.job()?, from, store.clone(), workspace).await;
        store.close().await;
        outcome
    }

    /// Hands `each` the rows behind a value, and gives what a reader should know besides.
    pub(crate) async fn explain(
        &self,
        question: Question,
        workspace: &Workspace,
        each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Vec<String>> {
        let stores = [workspace.open_store("replay").await?, workspace.open_store("fold").await?];
        let outcome = explain(&self.job()?, question, stores.clone(), workspace, each).await;
        futures::future::join_all(stores.iter().map(|store| store.close())).await;
        outcome
    }

    /// `folder` is for scratch stores.
    pub(crate) fn workspace(&self, folder: &Path, stop: CancellationToken) -> Workspace {
        Workspace {
            environment: self.environment(Shard::ONLY),
            clock: Arc::new(SystemClock),
            backlog: self.backlog.clone(),
            stop,
            folder: folder.to_owned(),
            store_memory: StoreMemory::new(self.cluster.memory.store, 1),
        }
    }

    pub(super) fn job(&self) -> Result<Job> {
        let inspectors =
            Shard::all(self.plan.shards()).map(|shard| self.inspector(shard, Vec::new())).collect::<Result<_>>()?;
        let pauser = Pauser { remote: Remote::new(&self.settings, PAUSE_TIMEOUT)?, topology: self.plan.name.clone() };
        Ok(Job { plan: self.plan.clone(), inspectors, daemons: Box::new(pauser) })
    }
}
