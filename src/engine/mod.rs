//! Runs a plan exactly once: cuts batches, processes them, commits them, and recovers from whatever goes wrong.
//!
//! An [`Engine`] runs one shard. Its [`coordinator`] is a loop of two steps: recover, and then run batches until
//! something fails. Read the rest in this order:
//!
//! - [`batch`]: how a batch is cut, processed, written, committed and published.
//! - [`recovery`]: how a shard gets back to its last committed batch.
//! - [`outbox`]: how sinks outside Kafka get each batch once.
//! - [`exchange`]: how rows and watermarks get from one shard to another.
//! - [`query`] and [`monitor`]: what others can read of a running engine.
//!
//! The engine knows the world only through traits (spouts, targets, the store, the ledger, [`Ownership`] and the
//! [`WallClock`]), so that tests can put a fault in each.

mod batch;
mod clock;
mod clock_skew;
mod committed;
mod context;
mod coordinator;
mod exchange;
mod monitor;
mod outbox;
mod ownership;
mod query;
mod recovery;
mod rest;

pub(crate) use batch::Stepper;
pub(crate) use clock::{SystemClock, WallClock};
pub(crate) use context::{Engine, Goal};
#[cfg(test)]
pub(crate) use monitor::catalogue;
pub(crate) use monitor::{Backlog, Estimate, Monitor, Phase, Recent, Sample, Status, Work};
pub(crate) use ownership::{Ownership, SoleOwner};
pub(crate) use query::{
    ARGS_LIMIT, Answer, BatchesRead, Bookmark, BoundSelect, Committed, MAX_ARGS_BYTES, Published, Queries, Query, Read,
    Scattered, ShardView, ShardViews, Unanswered,
};
pub(crate) use recovery::{
    Decision, Restored, Restorer, admit_edits, confirm_means, confirm_means_in, describe_kept, drain_first,
    has_unknown_means, identity, input_warnings, open_ledger, open_spout, redefined_states, stable_head,
};
pub(crate) use rest::{Unread, are_timers_due, unread};

#[cfg(test)]
mod tests;
