//! JSON.

mod flat;
mod propose;
mod read;

pub(super) use flat::ShortCut;
pub(crate) use propose::{Proposal, Proposed, propose, words};
pub(super) use read::{Row, Wanted, read_list};
