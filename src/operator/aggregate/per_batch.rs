//! `aggregate` and `partition_aggregate`: aggregates within one batch.

use super::totals::{Feed, Totals};
use crate::{
    aggregate::Groups,
    base::Result,
    data::Chunk,
    runtime::{GroupStamps, HeldMemory, Operator, Output},
    state::key,
};
use async_trait::async_trait;

/// Which partitions answer when they have no rows. With a key, none does.
#[derive(Clone, Copy)]
pub(crate) enum EmitsZero {
    Each,
    First,
}

pub(crate) struct PerBatch {
    feed: Feed,
    emits_zero: EmitsZero,
    totals: Totals,
    groups: Groups,
    stamps: GroupStamps,
    held: HeldMemory,
}

impl PerBatch {
    pub fn new(feed: Feed, emits_zero: EmitsZero, totals: Totals) -> Self {
        Self {
            feed,
            emits_zero,
            totals,
            groups: Groups::default(),
            stamps: GroupStamps::default(),
            held: HeldMemory::default(),
        }
    }
}

#[async_trait]
impl Operator for PerBatch {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let assigned = self.totals.assign(self.feed, &chunk, &mut self.groups);
        self.stamps.add(&chunk, &assigned);
        self.totals.resize(self.groups.len());
        self.totals
            .fold(self.feed, &chunk, &assigned)
            .map_err(|error| self.totals.locate(error, |group| self.groups.key(group)))?;
        self.held.set(self.groups.memory() + self.totals.memory(), out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let aggregation = self.totals.aggregation.clone();
        let answers = matches!(self.emits_zero, EmitsZero::Each) || out.task.partition == 0;
        // A batch that only fires timers is not one that the user's data made.
        if aggregation.key.is_empty() && answers && out.task.has_input {
            self.groups.intern(&[]);
            self.totals.resize(1);
        }
        let (mut rows, mut row) = (out.rows(aggregation.fields.clone()), Vec::new());
        for group in 0..self.groups.len() {
            row.clear();
            key::decode_row(self.groups.key(group), &aggregation.key, &mut row)?;
            let answered = self.totals.rows(group, &mut row, |row| rows.push(row, self.stamps.get(group), out));
            answered.map_err(|error| self.totals.locate(error, |group| self.groups.key(group)))?;
        }
        rows.flush(out)
    }
}
