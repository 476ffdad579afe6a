//! Processes rows from the exchange as the next batch would, and keeps nothing of it.

use super::{
    pipeline::Pipeline,
    process::{Progress, process},
};
use crate::{
    base::Result,
    engine::{Engine, exchange::Rows},
    runtime::{Batch, EventClock},
};
use std::sync::Arc;
use tokio::sync::watch;

/// What the next batch will start with. No batch may be pending.
pub(super) struct Trial<'a> {
    pub engine: &'a Engine,
    pub pipeline: &'a Pipeline<'a>,
    pub time_ms: i64,
    pub records: usize,
    pub clocks: Vec<EventClock>,
}

impl Trial<'_> {
    pub async fn run(&self, rows: Rows) -> Result<()> {
        let written = self.pipeline.committed.borrow().txid;
        let txid = written.next();
        // A batch moves the fronts of timers as it runs. All else that it changes is its own until it commits.
        let batch = Batch {
            fronts: Arc::new(self.pipeline.fronts.copy()),
            ..self.pipeline.new_batch(self.engine, txid, self.time_ms, self.records, self.clocks.clone())
        };
        let (_, progress) = watch::channel(Progress { written, cleared: txid });
        process(self.engine.plan.clone(), Arc::new(batch), Vec::new(), rows, Vec::new(), progress).await.map(drop)
    }
}
