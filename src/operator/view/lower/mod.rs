//! Makes steps of a view's plan, and declares their states.
//!
//! An operator's state is named after its view and its role, as in `revenue/join 2`. The view's own keyspace records the
//! plan's fingerprint, so a start refuses to read any of them by another plan.

mod ending;
mod inputs;
mod operators;
mod query;
mod relations;
mod steps;

pub(super) use ending::{Tracing, WORKING_STATE, lower_traced, lower_view};
pub(crate) use query::lower_query;
