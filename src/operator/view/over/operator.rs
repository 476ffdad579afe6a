//! Applies a batch's changes to their partitions, region by region.

use super::{plan::OverPlan, region::Region, results::correct, settle::Settler};
use crate::{
    base::Result,
    data::{Arena, Chunk},
    operator::view::{
        closer::Closer,
        deltas::{Cuts, Deltas},
        emitter::ChangeEmitter,
        failures::{Failures, Reporting},
    },
    runtime::{BagEdits, Bags, Batch, KeyedBag, Operator, Output},
};
use async_trait::async_trait;
use std::{ops::Range, sync::Arc};

pub(in crate::operator::view) struct Over {
    plan: Arc<OverPlan>,
    deltas: Deltas,
    failures: Failures,
}

impl Over {
    pub fn new(plan: &Arc<OverPlan>, reporting: Reporting, batch: &Batch) -> Self {
        Self { plan: plan.clone(), deltas: Deltas::new(batch), failures: Failures::new(reporting, batch) }
    }
}

fn cells_of(plan: &OverPlan, deltas: &Deltas, runs: &[Range<usize>], batch: &Batch) -> Result<Arena> {
    let state = plan.bags.open(&batch.manifest)?;
    Ok(runs.iter().map(|run| state.cell(deltas.get(run.start).key)).collect())
}

/// Applies the changes of some partitions. Each round takes one region of each, since the next may overlap it.
async fn apply(
    plan: &OverPlan,
    deltas: &Deltas,
    mut runs: Vec<Range<usize>>,
    failures: &mut Failures,
    out: &mut Output<'_>,
) -> Result<()> {
    let batch = out.task.batch.clone();
    let mut rows = ChangeEmitter::new(&plan.output);
    while !runs.is_empty() {
        let cells = cells_of(plan, deltas, &runs, &batch)?;
        let bags = Bags::open(cells.clone(), &batch.cells).await?;
        let mut edits = BagEdits::new(&batch);
        for (bag, run) in runs.iter_mut().enumerate() {
            let partition = KeyedBag { key: deltas.get(run.start).key, bags: &bags, bag };
            let mut region = Region::new(plan, &batch);
            region.read_around(partition, deltas, run, &batch).await?;
            correct(plan, &mut region, &mut rows, failures, out)?;
            region.add_edits(bag, &mut edits)?;
        }
        edits.store(&cells, &batch).await?;
        runs.retain(|run| !run.is_empty());
    }
    rows.flush(out)
}

/// Stores the new rows of the partitions that have not been woken, to be worked out once they are closed.
async fn keep_waiting(plan: &OverPlan, deltas: &Deltas, woken: &[Arena], batch: &Batch) -> Result<()> {
    let woken: Vec<&[u8]> = woken.iter().flat_map(Arena::iter).collect();
    for mut runs in deltas.slices(Cuts::BetweenKeys) {
        runs.retain(|run| woken.binary_search(&deltas.get(run.start).key).is_err());
        let mut edits = BagEdits::new(batch);
        for (bag, run) in runs.iter().enumerate() {
            for delta in deltas.range(run.clone()) {
                edits.add(bag, &[delta.rest], delta.weight)?;
            }
        }
        edits.store(&cells_of(plan, deltas, &runs, batch)?, batch).await?;
    }
    Ok(())
}

#[async_trait]
impl Operator for Over {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas.push(&chunk, &self.plan.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let plan = &*self.plan;
        let batch = out.task.batch.clone();
        let mut closer = Closer::new(false, out.task);
        self.deltas.net()?;
        let deltas = &self.deltas;
        for runs in deltas.slices(Cuts::BetweenKeys) {
            if let Some(closing) = &plan.closing {
                closer.watch(closing, &plan.coding, &plan.bags, deltas, &runs, out.task).await?;
            }
            if !plan.waits() {
                apply(plan, deltas, runs, &mut self.failures, out).await?;
            }
        }
        let woken = closer.take_woken();
        if plan.waits() {
            keep_waiting(plan, deltas, &woken, &batch).await?;
        }
        if let Some(closing) = &plan.closing {
            Settler::new(plan, closing, deltas, closer, &mut self.failures, out.task).settle_all(&woken, out).await?;
        }
        self.failures.report(out)
    }
}
