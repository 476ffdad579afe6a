//! The first half of an aggregate: folds a partition's rows into one partial result a key, before the repartition.

use super::{
    aggregation::Aggregation,
    totals::{Feed, SavedPart, Totals},
};
use crate::{
    aggregate::Groups,
    base::Result,
    data::{Chunk, ColumnBuilder, Fields, Type, Value},
    runtime::{GroupStamps, HeldMemory, Operator, Output},
    state::{Reader, put_bytes},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::{borrow::Cow, sync::Arc};

pub(crate) struct Combine {
    totals: Totals,
    groups: Groups,
    stamps: GroupStamps,
    held: HeldMemory,
}

impl Combine {
    pub fn new(totals: Totals) -> Self {
        Self { totals, groups: Groups::default(), stamps: GroupStamps::default(), held: HeldMemory::default() }
    }

    /// The encoded key, and its saved accumulators.
    pub fn fields() -> Fields {
        Fields::unnamed([Type::Bytes, Type::Bytes])
    }

    /// Fits partial results from before an edit, which have these parts. A member that has none starts empty.
    pub fn refit(aggregation: &Arc<Aggregation>, parts: &[SavedPart], mut chunk: Chunk) -> Result<Chunk> {
        let mut totals = Totals::new(aggregation);
        totals.resize(1);
        let mut nothing = Vec::new();
        totals.save(0, &mut nothing);
        let empty: Vec<_> = Reader(&nothing).parts()?.into_iter().map(Cow::Borrowed).collect();
        let mut column = ColumnBuilder::new(&Type::Bytes, chunk.len());
        let mut saved = Vec::new();
        for old in chunk.columns[1].as_binary::<i32>() {
            let mut members = empty.clone();
            for (part, bytes) in parts.iter().zip(Reader(old.unwrap_or_default()).parts()?) {
                match part {
                    SavedPart::Live(member) => members[*member] = bytes.into(),
                    SavedPart::Widened(member, from) => {
                        members[*member] = aggregation.widen(*member, bytes, from)?.into()
                    }
                    SavedPart::Removed => {}
                }
            }
            saved.clear();
            for bytes in &members {
                put_bytes(&mut saved, bytes);
            }
            column.push(&Value::Bytes(saved[..].into()))?;
        }
        chunk.columns[1] = column.finish()?;
        Ok(chunk)
    }
}

#[async_trait]
impl Operator for Combine {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let assigned = self.totals.assign(Feed::Rows, &chunk, &mut self.groups);
        self.stamps.add(&chunk, &assigned);
        self.totals.resize(self.groups.len());
        self.totals
            .fold(Feed::Rows, &chunk, &assigned)
            .map_err(|error| self.totals.locate(error, |group| self.groups.key(group)))?;
        self.held.set(self.groups.memory() + self.totals.memory(), out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (mut rows, mut saved) = (out.rows(Self::fields()), Vec::new());
        for group in 0..self.groups.len() {
            saved.clear();
            self.totals.save(group, &mut saved);
            let row = [Value::Bytes(self.groups.key(group).into()), Value::Bytes(saved[..].into())];
            rows.push(&row, self.stamps.get(group), out)?;
        }
        rows.flush(out)
    }
}
