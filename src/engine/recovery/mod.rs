//! Brings a shard from whatever its store holds to the last batch that the ledger has committed.

mod admission;
mod decide;
mod edits;
pub(crate) mod inputs;
mod means;
mod recover;
mod restore;
mod standby;

pub(crate) use admission::{admit, drain_first, identity, open_ledger, open_spout, stable_head};
pub(crate) use decide::Decision;
pub(crate) use edits::describe_kept;
pub(crate) use inputs::input_warnings;
pub(crate) use means::{confirm_means, confirm_means_in, has_unknown_means};
pub(super) use recover::Recovered;
pub(crate) use restore::{Restored, Restorer};
