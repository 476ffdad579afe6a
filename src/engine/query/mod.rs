//! Reads of committed state, on one shard or across all.
//!
//! - [`view`] lists the rows of one state.
//! - [`drpc`] runs a topology's query stream for one request.
//! - [`scatter`] makes the states of all shards look like one, so that the other two need no second form.
//!
//! Every read goes through a [`Committed`] snapshot. So it sees one whole batch of each shard, never sees a batch that
//! may yet be undone, and shares no lock with the commit.

mod drpc;
mod scatter;
mod view;

pub(crate) use super::committed::{Committed, Published};
pub(crate) use drpc::{ARGS_LIMIT, MAX_ARGS_BYTES, Queries, Unanswered};
pub(crate) use scatter::{Read, Scattered, ShardView, ShardViews};
pub(crate) use view::Query;
