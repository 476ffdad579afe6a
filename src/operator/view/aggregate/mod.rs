//! `GROUP BY` and `DISTINCT`.
//!
//! `combine` folds a partition's rows into partial results, and `groups` adds those to the stored groups and emits how their
//! rows change. A call keeps either `totals`, which a deleted row is subtracted from, or a bag of its values: see `plan`.

mod combine;
mod groups;
mod moments;
mod plan;
mod totals;

pub(super) use combine::Combine;
pub(super) use groups::Groups;
pub(super) use plan::{AggregatePlan, partial_fields};
