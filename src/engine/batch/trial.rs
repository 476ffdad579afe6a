//! Processes rows from the exchange as the next batch would, and keeps nothing of the result.

use super::{
    pipeline::Pipeline,
    process::{BatchRows, CommitProgress, process},
};
use crate::{
    base::Result,
    engine::{Engine, exchange::Rows},
    runtime::{EventClock, StreamBatch},
};
use std::sync::Arc;
use tokio::sync::watch;

/// What the next batch will start with. No batch may be pending while a trial runs.
pub(super) struct Trial<'a> {
    pub engine: &'a Engine,
    pub pipeline: &'a Pipeline<'a>,
    pub time_ms: i64,
    pub records: usize,
    pub clocks: Vec<EventClock>,
}

impl Trial<'_> {
    /// Fails as a batch of only these rows would.
    pub async fn run(&self, received: Rows) -> Result<()> {
        let committed = self.pipeline.committed_txid();
        let txid = committed.next();
        // A batch moves the next timers as it runs. All else that it changes is its own until it commits.
        let stream = StreamBatch {
            next_timers: Arc::new(self.pipeline.next_timers.copy()),
            ..self.pipeline.new_stream_batch(self.engine, self.records, self.clocks.clone())
        };
        let batch = self.pipeline.new_batch(self.engine, txid, self.time_ms, stream);
        // No batch is pending, so no stage has anything to wait for.
        let (_, commit_progress) = watch::channel(CommitProgress { written: committed, cleared: txid });
        let rows = BatchRows { received, ..BatchRows::default() };
        process(self.engine.plan.clone(), Arc::new(batch), rows, commit_progress).await?;
        Ok(())
    }
}
