//! The first half of an aggregate: folds a partition's rows into one partial result a key, before the repartition.

use super::{Feed, GroupStamps, Held, Operator, Output, Totals};
use crate::{
    aggregate::Groups,
    data::{Chunk, Fields, Result, Type, Value},
};
use async_trait::async_trait;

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
