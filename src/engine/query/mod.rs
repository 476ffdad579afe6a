//! Reads of committed state, on one shard or across all.

mod drpc;
mod scatter;
mod view;

pub(crate) use drpc::{ARGS_LIMIT, MAX_ARGS_BYTES, Published, Queries, Unanswered};
pub(crate) use scatter::{Read, Scattered, ShardView, ShardViews};
pub(crate) use view::{Committed, Query};
