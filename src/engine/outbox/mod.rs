//! Makes sinks outside Kafka exactly-once: files, stdout and Postgres, which can't take part in a Kafka transaction.
//!
//! # Terms
//!
//! - A **target** is the file or table that such a sink writes. It records the txid of the last batch that it took,
//!   together with that batch's rows.
//! - A **receipt** is what a target is known to have taken. The checkpoint holds it.
//!
//! # The steps of batch T's output
//!
//! 1. **Stage.** The output becomes cells of T ([`cells`]), and so commits or is undone with the rest of T's state.
//! 2. **Apply.** Once T has committed, each target is handed its output ([`queue`]). While a target is away or slow,
//!    later batches commit and their output queues up, until the outbox is full.
//! 3. **Delete.** The first batch after the target has taken T deletes those cells, and commits the target's receipt.
//!
//! Recovery applies whatever the committed cells still hold, since a crash may have come at any point after step 1.
//!
//! # Invariants
//!
//! - A target is handed only committed batches, in order of txid.
//! - Output leaves the outbox only after its target has taken it, so none is lost.
//! - A batch may be handed over twice. A target takes it only if its recorded txid is lower, so none is repeated.
//! - A target that later has less than its receipt has lost rows, and stops the job.

mod cells;
mod queue;
mod shard;

pub(super) use shard::{Outbox, POLL};
