//! Proposes a spout for a sample of records, for `tine init`.

mod fields;
mod sample;

pub(crate) use fields::{Proposal, Proposed, words};
pub(crate) use sample::SampledSpout;
