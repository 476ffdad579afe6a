//! What an operator does to a job from outside its batches: inspect, verify, reset and reshard it.

mod inspect;
mod reset;
mod resharder;
mod survey;
mod verify;

pub(crate) use inspect::Inspector;
pub use reset::Reset;
pub(crate) use resharder::Resharder;
pub(crate) use survey::survey;
pub(crate) use verify::Verdict;
