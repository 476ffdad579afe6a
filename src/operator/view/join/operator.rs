//! Applies a batch's changes of both sides, slice by slice.

use super::{
    expiry::expire,
    plan::{JoinPlan, LEFT, RIGHT},
    slice::Slice,
};
use crate::{
    base::Result,
    data::Chunk,
    operator::view::{
        closer::Closer,
        deltas::{Cuts, Deltas},
        failures::{Failures, Reporting},
    },
    runtime::{Batch, Operator, Output},
};
use async_trait::async_trait;
use std::sync::Arc;

pub(in crate::operator::view) struct Join {
    plan: Arc<JoinPlan>,
    deltas: [Deltas; 2],
    failures: Failures,
}

impl Join {
    pub fn new(plan: &Arc<JoinPlan>, reporting: Reporting, batch: &Batch) -> Self {
        let deltas = [Deltas::new(batch), Deltas::new(batch)];
        Self { plan: plan.clone(), deltas, failures: Failures::new(reporting, batch) }
    }
}

#[async_trait]
impl Operator for Join {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas[chunk.side].push(&chunk, &self.plan.codings[chunk.side])
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let plan = &*self.plan;
        let mut closer = Closer::new(plan.waits(), out.task);
        // With the right first, a new left row meets its new match at once, and is never emitted without it.
        for side in [RIGHT, LEFT] {
            self.deltas[side].net()?;
            let deltas = &self.deltas[side];
            for runs in deltas.slices(Cuts::Anywhere) {
                if let Some(closing) = &plan.closings[side] {
                    closer.watch(closing, &plan.codings[side], &plan.bags[side], deltas, &runs, out.task).await?;
                }
                Slice::new(plan, side, deltas, runs, &mut self.failures, out)?.apply(out).await?;
            }
        }
        expire(plan, closer, out).await?;
        self.failures.report(out)
    }
}
