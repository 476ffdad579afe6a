//! `GROUP BY` and `DISTINCT`.
//!
//! `combine` folds a partition's rows into partial results, `slice` adds those to the stored groups, and `groups` emits how their
//! rows change. A call keeps either `totals`, which a deleted row is subtracted from, or a bag of its values: see `plan`.
//! `shown` lets a view that is no more than its groups do without a second copy of them.

mod combine;
mod groups;
mod moments;
mod plan;
mod shown;
mod slice;
mod totals;

pub(super) use combine::Combine;
pub(super) use groups::Groups;
pub(super) use plan::{AggregatePlan, partial_fields};
pub(super) use shown::ShownGroups;
pub(super) use totals::{Answer, Totals, new_totals};
