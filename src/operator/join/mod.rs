//! Operations that bring the rows of several streams together.

mod per_batch;
mod within;

pub(crate) use per_batch::{Join, JoinInput, JoinPlan};
pub(crate) use within::{JoinWithin, WithinPlan};
