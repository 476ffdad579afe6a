//! Runs a plan exactly once: cuts batches, processes them, commits them, and recovers from whatever goes wrong.
//!
//! It knows the world only through traits (spouts, targets, the store, the ledger, ownership and the clock), so that
//! tests can put a fault in each.

mod batch;
mod coordinator;
mod exchange;
mod monitor;
mod outbox;
mod query;
mod recovery;

#[cfg(test)]
pub(crate) use monitor::catalogue;
pub(crate) use monitor::{Backlog, Estimate, Monitor, Phase, Status, Work};
pub(crate) use query::{
    ARGS_LIMIT, Committed, MAX_ARGS_BYTES, Published, Queries, Query, Read, Scattered, ShardView, ShardViews,
    Unanswered,
};
pub(crate) use recovery::{
    Decision, Restored, Restorer, admit, confirm_means, confirm_means_in, describe_kept, drain_first,
    has_unknown_means, identity, input_warnings, open_ledger, open_spout, stable_head,
};

use crate::{base::Result, ledger::Ledger, plan::Plan, spout::Environment, state::Store};
use async_trait::async_trait;
use std::{
    path::PathBuf,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// One shard's engine, and all that it is given.
pub(crate) struct Engine {
    pub plan: Arc<Plan>,
    pub store: Arc<dyn Store>,
    pub ledger: Arc<dyn Ledger>,
    pub ownership: Arc<dyn Ownership>,
    pub clock: Arc<dyn WallClock>,
    pub monitor: Arc<Monitor>,
    pub environment: Environment,
    pub deployment: String,
    pub folder: PathBuf,
    pub goal: Goal,
    /// Where other daemons can ask for its committed state.
    pub address: Option<String>,
    /// Asks it to end after the batch in hand.
    pub stop: CancellationToken,
    /// The calls that batches have made into users' stores.
    pub calls: TaskTracker,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    Run,
    /// Ends once the spouts have caught up. One of several shards only says so, since the others may yet need it.
    CatchUp,
    /// The same with no new input, for a reshard.
    Drain,
}

impl Engine {
    /// With its part of the memory, as one of the shards that the daemon runs.
    fn share(&self) -> Environment {
        let (mut environment, shards) = (self.environment.clone(), self.ownership.held());
        environment.cluster.memory = environment.cluster.memory.split(shards);
        environment.fetch_memory /= shards;
        environment
    }
}

/// The time of day. Waiting goes through tokio, whose time tests can control as well.
pub(crate) trait WallClock: Send + Sync {
    fn now_ms(&self) -> i64;
}

pub(crate) struct SystemClock;

impl WallClock for SystemClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }
}

/// Who should run the shard. Safety does not rest on it, only on fencing: it keeps daemons from fencing each other.
#[async_trait]
pub(crate) trait Ownership: Send + Sync {
    /// Returns when this daemon has just been confirmed as the owner.
    async fn acquire(&self) -> Result<()>;

    /// Returns when `acquire` is waiting for another owner to go, and the store should follow the ledger meanwhile.
    async fn standing_by(&self) {
        std::future::pending().await
    }

    /// How many shards the daemon had at the last `acquire`.
    fn held(&self) -> usize {
        1
    }

    /// Returns when it no longer is the owner, or has more shards than that and must divide its memory anew.
    async fn lost(&self);

    /// Lets another daemon take over at once.
    async fn release(&self) {}
}

/// Where no other daemon can want the shard.
pub(crate) struct SoleOwner;

#[async_trait]
impl Ownership for SoleOwner {
    async fn acquire(&self) -> Result<()> {
        Ok(())
    }

    async fn lost(&self) {
        std::future::pending().await
    }
}

#[cfg(test)]
mod tests;
