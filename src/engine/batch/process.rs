//! Step 2 of a batch: deals its rows to the stages, and runs each stage when its turn has come.
//!
//! Several batches may be processed at once. A stage that touches no state runs ahead of the batch before. A stage that
//! touches cells waits until the batch before is written, and one that touches a user's store until it is committed.

use super::run::Run;
use crate::{
    base::{Error, Result, Txid, planted},
    engine::exchange::{self, Rows, SetAside},
    plan::{Plan, Stage},
    runtime::{Batch, Effects, Wait},
    spout::Part,
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::watch, time::Instant};

/// How far the committer has come.
#[derive(Clone, Copy)]
pub(crate) struct CommitProgress {
    /// The last batch whose cells are in the store.
    pub written: Txid,
    /// The last batch that may touch users' stores: the batch before it has committed, and its own input is recorded.
    pub cleared: Txid,
}

impl CommitProgress {
    /// Whether a stage of the batch `txid` may run.
    fn lets_run(&self, stage: &Stage, txid: Txid) -> bool {
        match stage.waits() {
            Wait::Nothing => true,
            Wait::Written => self.written.next() >= txid || planted!(NoWaitForWrite),
            Wait::Committed => self.cleared >= txid,
        }
    }
}

/// All that a batch reads.
#[derive(Default)]
pub(super) struct BatchRows {
    /// Each spout's records, in the plan's order. The list is empty for a batch that reads no spout.
    pub by_spout: Vec<Vec<Part>>,
    /// The rows from the exchange.
    pub received: Rows,
    /// The rows from the exchange that the batch would fail on. They count as bad records.
    pub set_aside: Vec<SetAside>,
}

/// What processing leaves for the commit, besides the batch's changed cells.
pub(crate) struct Processed {
    pub effects: Effects,
    /// How long the stages ran. Their waits for earlier batches don't count.
    pub time: Duration,
}

pub(super) async fn process(
    plan: Arc<Plan>,
    batch: Arc<Batch>,
    rows: BatchRows,
    mut commit_progress: watch::Receiver<CommitProgress>,
) -> Result<Processed> {
    let has_received = !rows.received.is_empty();
    let mut run = Run::new(&plan.program, &batch);
    deal_rows(&mut run, &plan, rows)?;

    let mut time = Duration::ZERO;
    for &index in &plan.program.order {
        let stage = &plan.program.stages[index];
        if commit_progress.wait_for(|progress| progress.lets_run(stage, batch.txid)).await.is_err() {
            return Err(Error::failed("the batch was dropped"));
        }
        let began = Instant::now();
        let spout = stage.spout.map(|spout| &plan.spouts[spout]);
        if let Err(error) = run.stage(index, spout).await {
            let is_past_exchange = stage.depth > 0 && has_received && exchange::is_about_rows(&error);
            return Err(if is_past_exchange { error.past_exchange() } else { error });
        }
        time += began.elapsed();
    }
    Ok(Processed { effects: run.effects, time })
}

/// Puts a batch's rows in the inboxes of the stages that read them.
fn deal_rows(run: &mut Run<'_>, plan: &Plan, rows: BatchRows) -> Result<()> {
    let BatchRows { mut by_spout, received, set_aside } = rows;
    by_spout.resize_with(plan.spouts.len(), Vec::new);
    if plan.shards() > 1 {
        run.shards = plan.shards() as usize;
        run.has_spout_input = by_spout.iter().flatten().any(|part| part.len() > 0);
        run.receive(received)?;
        for row in set_aside {
            run.set_aside(row)?;
        }
    }
    for (index, stage) in plan.program.stages.iter().enumerate() {
        if let Some(spout) = stage.spout {
            run.take_from_spout(index, &plan.spouts[spout], std::mem::take(&mut by_spout[spout]))?;
        }
    }
    Ok(())
}
