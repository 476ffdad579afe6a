//! What an operator does to a job from outside its batches: inspect, verify, back up, restore, reset and reshard it.
//!
//! Invariants:
//! - A command that only reads fences no one and writes to none of the job's files, so it is safe beside a daemon.
//! - A command that changes a shard does so in one commit or one rename, so a crash leaves all of it or none.
//! - No command takes a ledger's txid back.

mod backup;
mod copier;
mod inspect;
mod join;
mod reset;
mod reshard;
mod resharder;
mod survey;
mod verify;

pub(crate) use backup::{Content, Restore, back_up};
pub(crate) use copier::{Copier, Stamping};
pub(crate) use inspect::Inspector;
pub(crate) use join::join_checkpoints;
pub use reset::Reset;
pub(crate) use reshard::Reshard;
pub(crate) use survey::survey;
pub(crate) use verify::Verdict;
