//! Applies a batch's changes to their partitions, region by region.

use super::{
    functions::Answers,
    plan::OverPlan,
    region::{Edits, Partition, Region},
    row::Row,
};
use crate::{
    base::{HeldMemory, Result},
    data::{Arena, Chunk},
    operator::view::{
        deltas::{Cuts, Deltas},
        emitter::ChangeEmitter,
        failures::{Failures, Reporting},
    },
    runtime::{Bags, Batch, Operator, Output},
    state::Bytes,
};
use async_trait::async_trait;
use std::{ops::Range, sync::Arc};

pub(in crate::operator::view) struct Over {
    deltas: Deltas,
    results: Results,
}

/// Where rows go with their answers.
struct Results {
    plan: Arc<OverPlan>,
    rows: ChangeEmitter,
    failures: Failures,
}

impl Over {
    pub fn new(plan: &Arc<OverPlan>, reporting: Reporting, batch: &Batch) -> Self {
        let rows = ChangeEmitter::new(&plan.output);
        let results = Results { plan: plan.clone(), rows, failures: Failures::new(reporting, batch) };
        Self { deltas: Deltas::new(batch), results }
    }
}

impl Results {
    /// Inserts or deletes the copy of a row that has this index among the answers.
    fn emit(
        &mut self,
        row: &mut Row,
        answers: &[Answers],
        index: usize,
        weight: i64,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let input = &self.plan.coding.fields;
        row.values.truncate(input.len());
        for (call, answers) in self.plan.calls.iter().zip(answers) {
            match &answers.values[index] {
                Ok(value) => row.values.push(value.clone()),
                Err(cause) => {
                    let cause = format!("its {}: {cause}", call.name);
                    return self.failures.add_values(&self.plan.input, &row.values[..input.len()], cause, weight);
                }
            }
        }
        self.rows.push(&row.values, weight)?;
        self.rows.flush_if_full(out)
    }

    /// Emits how the rows of a region have changed, and gives them their new notes.
    fn correct(&mut self, region: &mut Region<'_>, out: &mut Output<'_>) -> Result<()> {
        let old = region.answers(|row| &row.old)?;
        let new = region.answers(|row| &row.new)?;
        let mut old_copies = 0..0;
        let mut new_copies = 0..0;
        for row in &mut region.rows {
            old_copies = old_copies.end..old_copies.end + row.old.copies();
            new_copies = new_copies.end..new_copies.end + row.new.copies();
            let is_same = |&(before, after): &(usize, usize)| {
                old.iter().zip(&new).all(|(old, new)| old.values[before] == new.values[after])
            };
            let same = old_copies.clone().zip(new_copies.clone()).take_while(is_same).count();
            for index in old_copies.clone().skip(same) {
                self.emit(row, &old, index, -1, out)?;
            }
            for index in new_copies.clone().skip(same) {
                self.emit(row, &new, index, 1, out)?;
            }
            row.new.note = if new_copies.is_empty() { Bytes::new() } else { Region::note(&new, new_copies.start) };
        }
        Ok(())
    }

    /// Applies the changes of some partitions. Each round takes one region of each, since the next may overlap it.
    async fn apply(&mut self, deltas: &Deltas, mut runs: Vec<Range<usize>>, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let plan = self.plan.clone();
        let state = plan.bags.open(&batch.manifest)?;
        while !runs.is_empty() {
            let cells: Arena = runs.iter().map(|run| state.cell(deltas.get(run.start).key)).collect();
            let bags = Bags::open(cells.clone(), &batch.cells).await?;
            let mut edits = Edits::default();
            let mut held = HeldMemory::new(&batch.memory);
            for (bag, run) in runs.iter_mut().enumerate() {
                let partition = Partition { key: deltas.get(run.start).key, bags: &bags, bag };
                let mut region = Region::new(&plan, &batch);
                region.read_around(partition, deltas, run, &batch).await?;
                self.correct(&mut region, out)?;
                for row in &region.rows {
                    edits.add_row(bag, row);
                }
                held.set(edits.memory())?;
            }
            edits.store(&cells, &batch).await?;
            runs.retain(|run| !run.is_empty());
        }
        Ok(())
    }
}

#[async_trait]
impl Operator for Over {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas.push(&chunk, &self.results.plan.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.deltas.net()?;
        for runs in self.deltas.slices(Cuts::BetweenKeys) {
            self.results.apply(&self.deltas, runs, out).await?;
        }
        self.results.rows.flush(out)?;
        self.results.failures.report(out)
    }
}
