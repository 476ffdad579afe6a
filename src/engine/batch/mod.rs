//! The life of a batch, which is the unit of work and of commit. Its **txid** numbers it.
//!
//! Two halves run side by side. The [`Batcher`] cuts batches and starts processing them, a few ahead of the last
//! commit. The [`Committer`] takes them in order of txid, and finishes each before it looks at the next. The two share
//! a [`Pipeline`]. A batch that is cut and not committed is **pending**.
//!
//! # The steps of batch T
//!
//! 1. **Cut** ([`batcher`], [`intake`]). The spouts and the exchange read until the batch is full or its interval is
//!    over. The rows get their event times, and the [`watermarks`] move.
//! 2. **Process** ([`process`], [`run`]). The stages run in order. Changed cells and output stay in the batch's memory.
//! 3. **Write** ([`committer`]). One atomic write puts the changed cells in the store, with the list of their keys and
//!    the checkpoints of T and T − 1. T is now **in doubt**: the store has it, and the ledger may never have it.
//! 4. **Commit.** One transaction of the ledger holds the output, the exchange messages, the changed cells and the
//!    checkpoint. They are sent during step 3, and committed after it. This is the only commit point. Under the local
//!    ledger, step 3 is synced and is the commit.
//! 5. **Publish.** Queries move to a snapshot of T, the outbox is applied, and the spouts are acknowledged.
//!
//! A transactional spout must give the same records whenever T is tried. So its part of T is **recorded** in the ledger
//! before T is written or touches a user's store, and after a failure T is **replayed** from that record.
//!
//! # Invariants
//!
//! - Txids are consecutive, and batches commit in that order.
//! - T is written only after T − 1 is published. So the store has at most one batch in doubt, which can be undone.
//! - T reads cells only after T − 1 is written, and touches a user's store only after T − 1 is committed.
//! - Apart from users' stores, nothing outside sees T before it commits: no query, target, count or acknowledgement.
//! - Only the committer writes, and it is never cancelled. So no write can land after recovery has read the store.
//! - A spout's watermark never goes back.
//!
//! Nothing here handles a failure. Any error ends both halves and drops every pending batch, and
//! [`recovery`](super::recovery) then finds out from the ledger what has committed.

mod batcher;
mod checks;
mod committer;
mod corrections;
mod failures;
mod intake;
mod outcome;
mod peers;
mod pipeline;
mod process;
mod purge;
mod run;
mod sizing;
mod spout_clock;
mod spouts;
mod stamping;
mod stepper;
mod trial;
mod watermarks;

pub(super) use batcher::Batcher;
pub(super) use checks::Checker;
pub(super) use committer::{Committer, Failure};
pub(super) use peers::Peers;
pub(super) use pipeline::Pipeline;
pub(super) use run::Run;
pub(super) use sizing::Sizer;
pub(crate) use stepper::Stepper;
pub(super) use watermarks::Watermarker;
