//! Runs a replay in an engine of its own. It can go on from where it ended, in this process or a later one.

use super::{input::Input, table::States, workspace::Workspace};
use crate::{
    base::{Error, Result},
    engine::{Committed, Engine, Goal, Monitor, SoleOwner},
    ledger::LocalLedger,
    plan::Plan,
    runtime::SpoutNode,
    state::{Checkpoint, Manifest, Store, journal::Stored},
};
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub(super) struct Scratch {
    /// From [`Plan::for_replay`].
    pub plan: Arc<Plan>,
    pub input: Input,
    /// It has counted all that this process has replayed.
    pub monitor: Arc<Monitor>,
    /// The tables that it [takes from the job](super::seed).
    pub seeds: BTreeSet<String>,
    pub store: Arc<dyn Store>,
    pub workspace: Workspace,
}

/// What a replay has come to.
pub(super) struct Replayed {
    pub checkpoint: Checkpoint,
    pub states: States,
}

impl Scratch {
    pub fn new(plan: Plan, input: Input, store: Arc<dyn Store>, workspace: &Workspace) -> Result<Self> {
        let monitor = Monitor::all(&plan, &workspace.backlog)?.remove(0);
        Ok(Self { plan: Arc::new(plan), input, monitor, seeds: BTreeSet::new(), store, workspace: workspace.clone() })
    }

    /// Reads on to where the job stands. `job` is the checkpoint of all its shards together.
    pub async fn run_to(&self, job: &Checkpoint) -> Result<Replayed> {
        let purpose = self.purpose(job)?;
        let last = self.last_of(&purpose).await?;
        let spouts = self.input.spouts(&self.plan, last.as_ref(), job, &self.workspace).await?;
        let plan = Arc::new(self.plan.recast(spouts, self.plan.options.clone())?);
        for spout in plan.spouts.iter().filter(|spout| plan.replays_spout(&spout.name)) {
            let ends = job.positions.get(&*spout.name).and_then(|position| spout.factory.offsets(position));
            self.monitor.saw_ends(&spout.name, ends.as_ref());
        }
        let engine = Engine {
            plan: plan.clone(),
            store: self.store.clone(),
            ledger: Arc::new(LocalLedger(self.store.clone())),
            ownership: Arc::new(SoleOwner),
            clock: self.workspace.clock.clone(),
            monitor: self.monitor.clone(),
            environment: self.workspace.environment.clone(),
            deployment: purpose.clone(),
            folder: self.workspace.folder.clone(),
            goal: Goal::CatchUp,
            address: None,
            stop: self.workspace.stop.child_token(),
            calls: TaskTracker::new(),
        };
        // An engine's future is large, and each caller's would hold a copy of it.
        let outcome = Box::pin(engine.run()).instrument(tracing::error_span!("replay")).await;
        self.monitor.withdraw();
        self.workspace.backlog.clear();
        outcome.map_err(|error| error.within("in the replay"))?;
        self.workspace.check_stop()?;
        let checkpoint =
            self.last_of(&purpose).await?.ok_or_else(|| Error::failed("the replay has left no checkpoint"))?;
        let cells = Committed::new(&checkpoint, self.store.snapshot().await?);
        Ok(Replayed { checkpoint, states: States { plan, shards: vec![cells] } })
    }

    /// Whether `--from` says where a spout begins, so that some of its records may be left out.
    pub fn is_bounded(&self, spout: &SpoutNode) -> bool {
        !self.seeds.contains(&*spout.name)
            && self.input.from.beginning_of(spout, self.plan.is_table(&spout.name)).is_some()
    }

    /// Whether any spout of a state [is bounded](Self::is_bounded).
    pub fn reads_a_part_for(&self, state: &str) -> Result<bool> {
        Ok(self.plan.spouts_upstream([self.plan.writer(state)?]).iter().any(|spout| self.is_bounded(spout)))
    }

    /// A hash of all that must be the same for a replay to go on from an earlier one. The store has it as its deployment.
    pub fn purpose(&self, job: &Checkpoint) -> Result<String> {
        let meanings =
            BTreeMap::from_iter(self.plan.results()?.into_iter().map(|(name, (_, meaning))| (name, meaning)));
        let shapes = self.plan.manifest_from(&Manifest::of_scratch(&BTreeMap::new())?)?.states;
        let spouts = Vec::from_iter(self.plan.spouts.iter().map(|spout| (&*spout.name, spout.factory.fingerprint())));
        let from = format!("{:?}", self.input.from);
        let parts = json!([
            program_version(),
            job.manifest.lineage,
            job.history.spouts,
            meanings,
            shapes,
            spouts,
            from,
            self.seeds
        ]);
        Ok(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(parts.to_string().as_bytes())))
    }

    /// The store's last checkpoint. A store that has served another purpose is emptied.
    pub async fn last_of(&self, purpose: &str) -> Result<Option<Checkpoint>> {
        match Stored::read(&*self.store).await?.last() {
            Some(last) if last.manifest.identity.deployment != purpose => {
                tracing::warn!(
                    "What was prepared is for another edit, program or input of the job, so the replay begins afresh"
                );
                self.store.clear().await?;
                Ok(None)
            }
            last => Ok(last.cloned()),
        }
    }
}

/// Changes with the running program, whose own functions are no part of any meaning.
fn program_version() -> String {
    let program = std::env::current_exe().and_then(std::fs::metadata);
    format!("{:?}", program.and_then(|program| Ok((program.len(), program.modified()?))).ok())
}
