//! Joins: each side keeps a bag of its rows under each key.
//!
//! A batch first applies the right side's changes, against the left's old rows, and then the left's, against the right's new
//! rows. Either half reads the other side's bags a chunk at a time and emits as it goes, so one changed row may join any
//! number.
//!
//! An outer, semi, anti or mark join also has **lone rows**: those of one side by themselves, which depend on whether they have
//! any match. With no further condition a row's matches are all of the other bag. With one, each row stores its count.
//!
//! Where the condition says how far apart the times of two rows may be, only that part of the other bag is read.

mod expiry;
mod operator;
mod plan;
mod slice;

pub(super) use operator::Join;
pub(super) use plan::JoinPlan;
