//! What one shard's engine is given: its plan, its edges to the world, and its goal.

use super::{clock::WallClock, monitor::Monitor, ownership::Ownership};
use crate::{ledger::Ledger, plan::Plan, spout::Environment, state::Store};
use std::{path::PathBuf, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// One shard's engine. It holds only what outlasts every recovery, and [`Engine::run`] starts it.
#[derive(Clone)]
pub(crate) struct Engine {
    pub plan: Arc<Plan>,
    pub store: Arc<dyn Store>,
    pub ledger: Arc<dyn Ledger>,
    pub ownership: Arc<dyn Ownership>,
    pub clock: Arc<dyn WallClock>,
    pub monitor: Arc<Monitor>,
    /// It has the whole daemon's memory. [`Engine::share`] gives this shard's part.
    pub environment: Environment,
    pub deployment: String,
    pub folder: PathBuf,
    pub goal: Goal,
    /// Where other daemons can ask for this shard's committed state.
    pub address: Option<String>,
    /// Asks the engine to end after the batch in hand.
    pub stop: CancellationToken,
    /// Tracks the batches' tasks and their calls into users' stores, so that recovery can wait for them.
    pub calls: TaskTracker,
}

/// For how long an engine runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    /// The engine runs until it is stopped, or all its input has ended.
    Run,
    /// The engine ends once its spouts have caught up. One of several shards only reports that it has, since the others
    /// may yet need it.
    CatchUp,
    /// As `CatchUp`, but the engine reads no new input, and keeps its shard when it ends. A recompute's switch starts and
    /// ends with this.
    Drain,
    /// As `Drain`, but the engine lets go of its shard, and marks it so that no daemon runs it before a reshard has ended.
    DrainToReshard,
}

impl Goal {
    pub fn is_drain(self) -> bool {
        matches!(self, Self::Drain | Self::DrainToReshard)
    }

    /// Whether batches delete dropped cells. The job is down during a recompute's drains, and can as well do that once it runs.
    pub fn purges(self) -> bool {
        self != Self::Drain
    }
}

impl Engine {
    /// The environment with this shard's part of the memory, which a daemon divides among the shards that it runs.
    pub(super) fn share(&self) -> Environment {
        let shards = self.ownership.held();
        let mut environment = self.environment.clone();
        environment.cluster.memory = environment.cluster.memory.split(shards);
        environment.fetch_memory /= shards;
        environment
    }
}
