//! What an operator does to a job from outside its batches: inspect, verify, reset and reshard it.

mod inspect;
mod reset;
mod reshard;
mod survey;
mod verify;

pub(crate) use inspect::Inspector;
pub use reset::Reset;
pub(crate) use reshard::Resharder;
pub(crate) use survey::survey;
pub(crate) use verify::Verdict;
