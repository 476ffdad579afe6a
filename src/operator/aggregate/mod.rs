//! Aggregates, within a batch and across batches.
//!
//! An aggregate is lowered to up to three steps:
//!
//! 1. **Prepare** works out the key and the arguments of each row.
//! 2. **Combine** folds a partition's rows into one **partial result** for each key, where the aggregates allow that.
//! 3. After a repartition by key, the last step folds those together, and onto the key's stored value if there is one.
//!
//! The first two run ahead of the batch before, and leave little to send to other shards.

mod accumulators;
mod agg;
mod aggregation;
mod combine;
mod doubts;
mod elements;
mod exchanged;
mod group_by;
mod groups;
mod per_batch;
mod persist;
mod prepare;

pub(crate) use accumulators::{Accumulators, AggregateInput};
pub use agg::Agg;
pub(crate) use agg::GroupedAggs;
pub(crate) use aggregation::Aggregation;
pub(crate) use combine::{cheapest_input, gather};
pub(crate) use elements::{DistinctElements, ElementsOwner};
pub(crate) use exchanged::StatePartials;
pub(crate) use prepare::Prepare;
