//! The SQL of views, from text to a tree of relational operators that can be kept up as rows change.
//!
//! ```text
//! text ─► parse ─► bind ─► decorrelate ─► push down, order joins ─► prune ─► close ─► plan
//! ```
//!
//! A query has the same passes. In the place of the last, `query_plan` finds what it must read of each state.
//!
//! Every pass works on a [`Relation`]. Each column has a name of its own throughout one plan, so a pass can move an
//! expression without renumbering anything. Expressions stay syntax, and [`crate::expr`] gives them their meaning.
//!
//! # Invariants
//!
//! - A plan follows from the query and the types of its inputs alone, and never from statistics or from aliases.
//! - Users' states are laid out by the plan. So a pass must never come to plan a released query otherwise, which golden
//!   fingerprints check.

mod bind;
mod calls;
mod closing;
mod decorrelate;
mod explain;
mod fingerprint;
mod joins;
mod key_ranges;
mod keys;
mod over;
mod parameters;
mod parse;
mod plan;
mod planner;
mod prune;
mod pushdown;
mod query_plan;
mod relation;
mod scalar;
mod sessions;
mod time_bound;
mod time_range;
mod trace;

pub(crate) use calls::{AggregateFunction, Call, Ranking};
pub(crate) use closing::{CloseAfter, LateRule};
pub(crate) use over::{Extent, Frame, FrameBound, OverFunction, SessionBound};
pub(crate) use parameters::Parameter;
#[cfg(feature = "cli")]
pub(crate) use parse::is_ended;
pub(crate) use parse::{InputName, Purpose, ViewSql};
pub(crate) use plan::ViewPlan;
pub(crate) use planner::Input;
pub(crate) use query_plan::{QueryPlan, Scan, Table};
pub(crate) use relation::{Aggregate, Closing, Join, JoinKind, Over, Relation, TimeRange, Top};
pub(crate) use scalar::Scalar;
pub(crate) use trace::TracePlan;

#[cfg(test)]
mod tests;
