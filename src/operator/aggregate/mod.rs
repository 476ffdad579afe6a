//! Aggregates, within a batch and across batches.

mod aggregation;
mod combine;
mod describe;
pub(crate) mod elements;
mod per_batch;
mod persist;
mod totals;

pub(crate) use aggregation::{Aggregation, Argument, Member, Prepare};
pub(crate) use combine::Combine;
pub(crate) use describe::describe_row;
pub(crate) use per_batch::{EmitsZero, PerBatch};
pub(crate) use persist::Persist;
pub(crate) use totals::{Feed, SavedPart, Totals};
