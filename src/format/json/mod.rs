//! JSON.

mod flat;
mod get;
mod propose;
mod read;
mod tree;
mod write;

pub(super) use flat::FastPath;
pub(crate) use get::json_get;
pub(crate) use propose::{Proposal, Proposed, propose, words};
pub(super) use read::read_list;
pub(crate) use write::JsonEncoder;
