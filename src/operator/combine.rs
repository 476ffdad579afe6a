//! The first half of an aggregate: folds a partition's rows into one partial result a key, before the repartition.

use super::{Aggregation, Feed, GroupStamps, Held, Operator, Output, Totals};
use crate::{
    aggregate::Groups,
    data::{Chunk, ColumnBuilder, Fields, Result, Type, Value},
    state::{Reader, put_bytes},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::sync::Arc;

pub(crate) struct Combine {
    totals: Totals,
    groups: Groups,
    stamps: GroupStamps,
    held: Held,
}

impl Combine {
    pub fn new(totals: Totals) -> Self {
        Self { totals, groups: Groups::default(), stamps: GroupStamps::default(), held: Held::default() }
    }

    /// The encoded key, and its saved accumulators.
    pub fn fields() -> Fields {
        Fields::unnamed([Type::Bytes, Type::Bytes])
    }

    /// Fits partial results from before an edit. `sources` says where they have each member's part. Others start empty.
    pub fn refit(aggregation: &Arc<Aggregation>, sources: &[Option<usize>], mut chunk: Chunk) -> Result<Chunk> {
        let (mut totals, mut nothing, mut saved) = (Totals::new(aggregation), Vec::new(), Vec::new());
        totals.resize(1);
        totals.save(0, &mut nothing);
        let (empty, mut column) = (Reader(&nothing).parts()?, ColumnBuilder::new(&Type::Bytes, chunk.len()));
        for old in chunk.columns[1].as_binary::<i32>() {
            let old = Reader(old.unwrap_or_default()).parts()?;
            saved.clear();
            sources
                .iter()
                .zip(&empty)
                .for_each(|(source, empty)| put_bytes(&mut saved, source.and_then(|at| old.get(at)).unwrap_or(empty)));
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
        self.totals.fold(Feed::Rows, &chunk, &assigned)?;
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
