//! Brings a shard from whatever its store holds to the last batch that the ledger has committed.
//!
//! There is one path, for start-up, a failed batch, a commit of unknown outcome and a takeover.
//!
//! # Terms
//!
//! - The **truth** is the ledger's last checkpoint, read after fencing. A batch has committed if and only if it is that
//!   checkpoint's batch or led up to it.
//! - To **fence** is to make every earlier owner unable to commit. That also settles the last one's open transaction.
//! - A batch is **in doubt** if the store has it and does not know whether it committed. A store has at most one, with
//!   the list of its keys and each cell's previous value, so that it can be **undone**.
//! - To **roll forward** is to replay the ledger's changelog from where the store stands. To **rebuild** is to empty
//!   the store and replay the changelog from its base.
//!
//! # The steps, as [`recover()`] takes them
//!
//! 1. **Wait** for the tasks of dropped batches, and for their calls into users' stores.
//! 2. **Admit** ([`admission`]). Check the deployment, the ledger's identity and the topology's edits.
//! 3. **Acquire** the shard. While another daemon owns it, keep the store close to the ledger ([`standby`]).
//! 4. **Fence**, and read the truth. Admit the plan again, since the last owner may have committed meanwhile.
//! 5. **Restore** the store to the truth ([`restore`]). Whether to keep it, undo its last batch, roll it forward or
//!    rebuild it is a pure function of the two ([`decide`]).
//! 6. **Resume** the spouts and the exchange at the truth's positions, and commit what this start has added to it,
//!    such as an edited manifest or the move to a newer format.
//! 7. **Publish**: apply the outbox, and show the state to queries.
//!
//! # Invariants
//!
//! - A refusal disturbs no one: the plan is admitted before the daemon joins the owners or fences.
//! - A failed commit never proves an abort. Only the truth says what has committed.
//! - Safety rests on fencing alone. Ownership only keeps daemons from fencing each other in turn.
//! - A replay's checkpoint is written last, and only if compaction can't have hidden a change from the replay.
//! - Recovery may be cut short at any point, and the next one starts from whatever it left.

mod admission;
mod decide;
mod edits;
mod history;
mod inputs;
mod recover;
mod restore;
mod resume;
mod standby;
mod untyped_avg;
mod views;

pub(crate) use admission::{admit_edits, identity, open_ledger, open_spout, stable_head};
pub(crate) use decide::Decision;
pub(crate) use edits::{describe_kept, drain_first};
pub(crate) use history::redefined_states;
pub(crate) use inputs::input_warnings;
pub(super) use recover::{Admission, NextBatch, Recovered, StoreHealth, recover};
pub(crate) use restore::{Restored, Restorer};
pub(super) use resume::OpenExchange;
pub(crate) use untyped_avg::{confirm_means, confirm_means_in, has_unknown_means};
