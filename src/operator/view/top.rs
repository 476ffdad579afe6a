//! A top-N: each partition keeps a bag of its rows in order, and emits how its first rows change.
//!
//! Where rows are deleted, any of them may come to be among the first, so all are kept. Otherwise only the first are.

use super::{
    closer::{Closer, ClosingPlan},
    deltas::{Cuts, Deltas},
    emitter::ChangeEmitter,
    final_rows::FinalRows,
    first_rows::{FirstRows, Ranked, Ranks},
};
use crate::{
    base::{HeldMemory, Result, planted},
    data::{Arena, Chunk, Fields, Value},
    runtime::{BagChange, Bags, Batch, Operator, Output, ValueState},
};
use async_trait::async_trait;
use itertools::Itertools;
use std::{ops::Range, sync::Arc};

pub(super) struct TopPlan {
    pub ranks: Ranks,
    /// It ends in the rank, if that is shown.
    pub output: Fields,
    pub bags: ValueState,
    pub appends: bool,
    /// A partition closes as a whole.
    pub closing: Option<ClosingPlan>,
}

impl TopPlan {
    fn waits(&self) -> bool {
        self.closing.as_ref().is_some_and(|closing| closing.waits)
    }

    /// Replaces `row` by one of a partition's first rows, as it is emitted.
    fn decode<'a>(&self, key: &'a [u8], ranked: Ranked<'a>, row: &mut Vec<Value<'a>>) -> Result<()> {
        self.ranks.coding.decode(key, ranked.row, row)?;
        if self.ranks.are_shown {
            row.push(Value::Int(ranked.rank as i64));
        }
        Ok(())
    }

    /// The first rows of the bags in some cells.
    async fn read(&self, cells: &Arena, held: &mut HeldMemory, batch: &Batch) -> Result<FirstRows<'_>> {
        let bags = Bags::open(cells.clone(), &batch.cells).await?;
        let mut first_rows = FirstRows::new(&self.ranks);
        for bag in 0..cells.len() {
            let memory_before = first_rows.memory();
            bags.read(bag, &batch.cells, |entry| first_rows.take(entry.row, entry.weight)).await?;
            first_rows.end_partition();
            held.add(first_rows.memory() - memory_before)?;
        }
        Ok(first_rows)
    }
}

/// Adds up two sorted lists of weights. What cancels is left out.
fn add_up<K: Ord>(
    some: impl Iterator<Item = (K, i64)>,
    others: impl Iterator<Item = (K, i64)>,
) -> impl Iterator<Item = (K, i64)> {
    some.merge_join_by(others, |(one, _), (other, _)| one.cmp(other))
        .map(|either| either.reduce(|(key, one), (_, other)| (key, one.saturating_add(other))))
        .filter(|(_, weight)| *weight != 0)
}

pub(super) struct Top {
    plan: Arc<TopPlan>,
    deltas: Deltas,
}

impl Top {
    pub fn new(plan: &Arc<TopPlan>, batch: &Batch) -> Self {
        Self { plan: plan.clone(), deltas: Deltas::new(batch) }
    }

    fn changes_of(&self, run: &Range<usize>) -> impl Iterator<Item = (&[u8], i64)> + use<'_> {
        self.deltas.range(run.clone()).map(|delta| (delta.rest, delta.weight))
    }

    async fn apply(&self, runs: &[Range<usize>], rows: &mut ChangeEmitter, out: &mut Output<'_>) -> Result<()> {
        let plan = &*self.plan;
        let batch = out.task.batch.clone();
        let bags = plan.bags.open(&batch.manifest)?;
        let key_of = |bag: usize| self.deltas.get(runs[bag].start).key;
        let cells: Arena = (0..runs.len()).map(|bag| bags.cell(key_of(bag))).collect();
        let mut held = HeldMemory::new(&batch.memory);
        let before = plan.read(&cells, &mut held, &batch).await?;
        let after = if plan.appends || planted!(TopKeepsFirstRows) {
            self.keep_first_rows(runs, &cells, &before, &mut held, &batch).await?
        } else {
            self.keep_all_rows(runs, &cells, &mut held, &batch).await?
        };
        if plan.waits() {
            return Ok(());
        }
        let mut row = Vec::new();
        for bag in 0..runs.len() {
            let gone = before.ranked(bag).map(|Ranked { row, rank, copies }| ((row, rank), -copies));
            let come = after.ranked(bag).map(|Ranked { row, rank, copies }| ((row, rank), copies));
            for ((rest, rank), copies) in add_up(gone, come) {
                plan.decode(key_of(bag), Ranked { row: rest, rank, copies }, &mut row)?;
                rows.push(&row, copies)?;
                rows.flush_if_full(out)?;
            }
        }
        Ok(())
    }

    /// Changes bags that hold only their first rows, and gives the new ones. A row that is not among those is never stored.
    async fn keep_first_rows(
        &self,
        runs: &[Range<usize>],
        cells: &Arena,
        before: &FirstRows<'_>,
        held: &mut HeldMemory,
        batch: &Batch,
    ) -> Result<FirstRows<'_>> {
        let mut after = FirstRows::new(&self.plan.ranks);
        for (bag, run) in runs.iter().enumerate() {
            for (row, weight) in add_up(before.weighted(bag), self.changes_of(run)) {
                if after.take(row, weight)?.is_break() {
                    break;
                }
            }
            after.end_partition();
        }
        held.add(after.memory())?;
        let mut changes = Vec::new();
        for bag in 0..runs.len() {
            let gone = before.weighted(bag).map(|(row, weight)| (row, -weight));
            changes.extend(add_up(gone, after.weighted(bag)).map(|(row, weight)| BagChange::new(bag, row, weight)));
        }
        Bags::change(cells, &changes, batch).await?;
        Ok(after)
    }

    /// Applies all changes to the bags, and gives their first rows after that.
    async fn keep_all_rows(
        &self,
        runs: &[Range<usize>],
        cells: &Arena,
        held: &mut HeldMemory,
        batch: &Batch,
    ) -> Result<FirstRows<'_>> {
        let mut changes = Vec::new();
        for (bag, run) in runs.iter().enumerate() {
            changes.extend(self.changes_of(run).map(|(row, weight)| BagChange::new(bag, row, weight)));
        }
        Bags::change(cells, &changes, batch).await?;
        self.plan.read(cells, held, batch).await
    }

    /// Lets go of the partitions that have closed. If it has waited for that, it emits their first rows.
    async fn close(&self, closing: &ClosingPlan, mut closer: Closer, out: &mut Output<'_>) -> Result<()> {
        let plan = &*self.plan;
        let batch = out.task.batch.clone();
        let bags = plan.bags.open(&batch.manifest)?;
        let mut deadline = closing.deadline();
        let mut rows = FinalRows::new(&plan.output, &batch);
        for keys in closer.take_woken() {
            if closing.waits {
                let cells: Arena = keys.iter().map(|key| bags.cell(key)).collect();
                let first_rows = plan.read(&cells, &mut HeldMemory::new(&batch.memory), &batch).await?;
                let mut row = Vec::new();
                for (bag, key) in keys.iter().enumerate() {
                    let due = deadline.of_row(&plan.ranks.coding, key, &[])?;
                    for ranked in first_rows.ranked(bag) {
                        plan.decode(key, ranked, &mut row)?;
                        rows.push(&row, ranked.copies, due)?;
                    }
                }
            }
            closer.clear(&plan.bags, &keys, out.task).await?;
        }
        rows.emit(out)
    }
}

#[async_trait]
impl Operator for Top {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas.push(&chunk, &self.plan.ranks.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.deltas.net()?;
        let mut rows = ChangeEmitter::new(&self.plan.output);
        let plan = &*self.plan;
        let mut closer = Closer::new(plan.waits(), out.task);
        for runs in self.deltas.slices(Cuts::BetweenKeys) {
            if let Some(closing) = &plan.closing {
                closer.watch(closing, &plan.ranks.coding, &plan.bags, &self.deltas, &runs, out.task).await?;
            }
            self.apply(&runs, &mut rows, out).await?;
        }
        rows.flush(out)?;
        match &plan.closing {
            Some(closing) => self.close(closing, closer, out).await,
            None => Ok(()),
        }
    }
}
