//! Runs a plan exactly once: cuts batches, processes them, commits them, and recovers from whatever goes wrong.
//!
//! It knows the world only through traits (spouts, targets, the store, the ledger, ownership and the clock), so that
//! tests can put a fault in each.

mod admission;
mod committer;
mod coordinator;
mod cutter;
mod decide;
mod drpc;
mod inspect;
mod metrics;
mod monitor;
mod outbox;
mod pipeline;
mod process;
mod recovery;
mod reset;
mod restore;
mod sizing;
mod stamping;
mod survey;
mod sweep;
mod view;
mod watermarks;

pub(crate) use drpc::{MAX_ARGS_BYTES, Queries, Unanswered};
pub(crate) use inspect::Inspector;
pub(crate) use monitor::{Monitor, Phase};
pub use reset::Reset;
pub(crate) use survey::survey;
pub(crate) use view::{Committed, Query};

use crate::{data::Result, ledger::Ledger, plan::Plan, spout::Environment, state::Store};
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
    pub clock: Arc<dyn Clock>,
    pub monitor: Arc<Monitor>,
    pub environment: Environment,
    pub deployment: String,
    pub folder: PathBuf,
    /// Also ends once the spouts have caught up.
    pub until_idle: bool,
    /// Asks it to end after the batch in hand.
    pub stop: CancellationToken,
    /// The calls that batches have made into users' stores.
    pub calls: TaskTracker,
}

/// The time of day. Waiting goes through tokio, whose time tests can control as well.
pub(crate) trait Clock: Send + Sync {
    fn now_ms(&self) -> i64;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }
}

/// Who should run the shard. Safety does not rest on it, only on fencing: it keeps daemons from fencing each other.
#[async_trait]
pub(crate) trait Ownership: Send + Sync {
    /// Returns when this daemon has just been confirmed as the owner.
    async fn acquire(&self) -> Result<()>;

    /// Returns when it no longer is.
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
