//! Reads of committed state, on one shard or across all.
//!
//! - [`view`] lists the rows of one state.
//! - [`drpc`] runs a topology's query stream for one request, and [`select`] runs a `SELECT`.
//! - [`queries`] holds both to a daemon's limits, and [`plans`] saves it from planning a lookup twice.
//! - [`scatter`] makes the states of all shards look like one, so that the others need no second form.
//!
//! Every read goes through a [`Committed`] snapshot. So it sees one whole batch of each shard, never sees a batch that
//! may yet be undone, and shares no lock with the commit.

mod drpc;
mod plans;
mod queries;
mod scatter;
mod select;
mod view;

pub(crate) use super::committed::{BatchesRead, Committed, Published};
pub(crate) use queries::{ARGS_LIMIT, Answer, MAX_ARGS_BYTES, Queries, Unanswered};
pub(crate) use scatter::{Read, Scattered, ShardView, ShardViews};
pub(crate) use select::BoundSelect;
pub(crate) use view::{Bookmark, Query};
