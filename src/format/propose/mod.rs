//! Proposes a spout for a sample of records, for `tine init`.

mod fields;

pub(crate) use fields::{Proposal, Proposed, propose, words};
