//! The running aggregates of each key, within one partition of one batch.

use super::{
    accumulators::{Accumulators, AggregateInput},
    aggregation::Aggregation,
};
use crate::{
    aggregate::Groups,
    base::{Error, HeldMemory, Result},
    data::Chunk,
    runtime::{Batch, GroupStamps},
};
use std::sync::Arc;

pub(super) struct GroupTotals {
    input: AggregateInput,
    pub keys: Groups,
    pub accumulators: Accumulators,
    pub stamps: GroupStamps,
    held: HeldMemory,
}

impl GroupTotals {
    pub fn new(aggregation: &Arc<Aggregation>, input: AggregateInput, batch: &Batch) -> Self {
        Self {
            input,
            keys: Groups::default(),
            accumulators: Accumulators::new(aggregation),
            stamps: GroupStamps::default(),
            held: HeldMemory::new(&batch.memory),
        }
    }

    pub fn add(&mut self, chunk: &Chunk) -> Result<()> {
        let groups = self.input.assign(&self.accumulators.aggregation, chunk, &mut self.keys);
        self.stamps.add(chunk, &groups);
        self.accumulators.resize(self.keys.len());
        self.accumulators.fold(self.input, chunk, &groups).map_err(|error| self.locate(error))?;
        self.held.set(self.keys.memory() + self.accumulators.memory())
    }

    /// Names the key in an error, if it is of an overflow.
    pub fn locate(&mut self, error: Error) -> Error {
        self.accumulators.locate(error, |group| self.keys.key(group))
    }
}
