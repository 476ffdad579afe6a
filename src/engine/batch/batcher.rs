//! The loop that decides which batch comes next, and when there are no more. [`BatcherState`] names its steps.
//!
//! ```text
//! recovery ─► Replaying ─► Reading ─► Finished
//!                            ▲ │
//!                            │ ▼ the finite spouts have ended
//!                      EmittingFinalRows
//! ```
//!
//! One of several shards never finishes by itself, since the others may yet send it rows. It reports whether all have
//! caught up, and reads on until it is stopped.

use super::{
    intake::Intake,
    peers::Peers,
    pipeline::{Pending, Pipeline},
};
use crate::{
    base::Result,
    engine::{Engine, Goal},
    runtime::FinalPage,
    spout::OpenSpout,
    state::{Closing, Planned},
};
use tokio::sync::mpsc::UnboundedSender;

/// What the batcher does next.
enum BatcherState {
    /// The ledger has recorded the next batch's input, so that batch is cut as it was before.
    Replaying(Planned),
    /// The next batch takes whatever the spouts and the exchange have.
    Reading,
    /// The finite spouts have ended, and the states with `emit: final` emit their rows.
    EmittingFinalRows {
        /// `None` if the batcher starts in this state, because a failure cut the final rows short.
        last_cut: Option<CutOutcome>,
    },
    /// No batch follows, and the batcher only waits for the pending ones to commit.
    Finished,
}

/// What came of one cut.
#[derive(Clone, Copy, PartialEq)]
enum CutOutcome {
    /// A batch of records was started.
    Records,
    /// A batch with no records was started, to fire timers, delete dropped cells or announce progress.
    Housekeeping,
    /// There was nothing to do, so no batch was started.
    Nothing,
}

/// Whether the states with `emit: final` have emitted all that the finite spouts gave.
#[derive(Clone, Copy, PartialEq)]
enum FiniteInput {
    Open,
    /// Another record from a finite spout opens the input again.
    Closed,
}

pub(crate) struct Batcher<'a> {
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    intake: Intake<'a>,
    finite_input: FiniteInput,
    /// Hands batches to the committer, in order of txid. Dropping it tells the committer that no more follow.
    committer: UnboundedSender<Result<Pending>>,
}

impl<'a> Batcher<'a> {
    /// `spouts` are in the plan's order, each at its committed position.
    pub fn new(
        engine: &'a Engine,
        pipeline: &'a Pipeline<'a>,
        spouts: Vec<Box<dyn OpenSpout>>,
        peers: Option<Peers<'a>>,
        committer: UnboundedSender<Result<Pending>>,
    ) -> Self {
        let intake = Intake::new(engine, pipeline, spouts, peers);
        Self { engine, pipeline, intake, finite_input: FiniteInput::Open, committer }
    }

    /// Cuts batches until it is finished or fails. A failure queues behind the pending batches, which may still commit.
    pub async fn run(mut self) {
        let outcome = self.run_until_finished().await;
        for node in &self.engine.plan.spouts {
            node.log_doubts(outcome.is_ok());
        }
        if let Err(error) = outcome {
            self.send(Err(error));
        }
    }

    async fn run_until_finished(&mut self) -> Result<()> {
        let mut state = self.first_state();
        loop {
            state = match state {
                BatcherState::Replaying(planned) => self.replay(&planned).await?,
                BatcherState::Reading => self.read().await?,
                BatcherState::EmittingFinalRows { last_cut } => {
                    self.emit_final_rows().await?;
                    match last_cut {
                        Some(outcome) => self.finish_or_go_on(outcome).await?,
                        None => self.replaying_or_reading(),
                    }
                }
                BatcherState::Finished => return self.intake.wait_for_all_commits().await,
            };
        }
    }

    fn first_state(&self) -> BatcherState {
        let was_emitting = matches!(self.pipeline.committed.borrow().closing, Closing::Emitting { .. });
        if was_emitting { BatcherState::EmittingFinalRows { last_cut: None } } else { self.replaying_or_reading() }
    }

    fn replaying_or_reading(&self) -> BatcherState {
        match self.intake.next_recorded() {
            Some(planned) => BatcherState::Replaying(planned),
            None => BatcherState::Reading,
        }
    }

    async fn replay(&mut self, planned: &Planned) -> Result<BatcherState> {
        self.intake.wait_for_room().await?;
        if self.pipeline.wind_down.is_cancelled() {
            return Ok(BatcherState::Finished);
        }
        let pending = self.intake.replay(planned).await?;
        let outcome = self.hand_over(pending).await?;
        self.state_after_cut(outcome).await
    }

    async fn read(&mut self) -> Result<BatcherState> {
        self.intake.wait_for_room().await?;
        if self.pipeline.wind_down.is_cancelled() {
            return Ok(BatcherState::Finished);
        }
        let outcome = match self.intake.read().await? {
            Some(pending) => self.hand_over(pending).await?,
            None => CutOutcome::Nothing,
        };
        self.state_after_cut(outcome).await
    }

    /// Hands a batch that was just cut to the committer.
    async fn hand_over(&mut self, pending: Pending) -> Result<CutOutcome> {
        if pending.input.has_finite_records {
            self.finite_input = FiniteInput::Open;
        }
        let has_records = pending.batch.has_input();
        self.send(Ok(pending));
        if has_records {
            return Ok(CutOutcome::Records);
        }
        // Only this batch's commit tells whether more timers are due.
        self.intake.wait_for_all_commits().await?;
        Ok(CutOutcome::Housekeeping)
    }

    fn send(&self, next: Result<Pending>) {
        // If the committer has gone, it has a failure of its own to report.
        self.committer.send(next).ok();
    }

    async fn state_after_cut(&mut self, outcome: CutOutcome) -> Result<BatcherState> {
        if let Some(peers) = self.intake.peers() {
            self.engine.monitor.saw_drained(outcome == CutOutcome::Nothing && peers.are_drained());
            return Ok(self.replaying_or_reading());
        }
        if self.finite_input == FiniteInput::Open
            && self.intake.spouts().have_finite_ended()
            && self.intake.wait_and_check_idle().await?
        {
            return Ok(BatcherState::EmittingFinalRows { last_cut: Some(outcome) });
        }
        self.finish_or_go_on(outcome).await
    }

    /// The batcher is finished once the input is over, no timer is due, no dropped cell is left, and the final rows are out.
    async fn finish_or_go_on(&mut self, last_cut: CutOutcome) -> Result<BatcherState> {
        let goal = self.engine.goal;
        if goal == Goal::Run && self.engine.plan.spouts.is_empty() {
            // A topology of queries alone has nothing to do but stay.
            self.pipeline.wind_down.cancelled().await;
        }
        let is_input_over = if goal != Goal::Run && last_cut == CutOutcome::Nothing {
            self.intake.spouts().are_caught_up()
        } else {
            self.intake.spouts().have_all_ended()
        };
        let owes_final_rows = self.finite_input == FiniteInput::Open && !goal.is_drain();
        if is_input_over && self.intake.wait_and_check_idle().await? && !owes_final_rows {
            return Ok(BatcherState::Finished);
        }
        Ok(self.replaying_or_reading())
    }

    /// Emits the states with `emit: final`, a page a batch. Each page starts where the last committed one ended.
    async fn emit_final_rows(&mut self) -> Result<()> {
        self.finite_input = FiniteInput::Closed;
        let Some(first_state) = self.engine.plan.final_states.first() else { return Ok(()) };
        loop {
            self.intake.wait_for_all_commits().await?;
            if self.pipeline.wind_down.is_cancelled() {
                return Ok(());
            }
            let committed = self.pipeline.committed.borrow().clone();
            let page = match committed.closing {
                Closing::NotBegun => FinalPage { state: committed.manifest.state(first_state)?.id, after: None },
                Closing::Emitting { state, after } => FinalPage { state, after },
                Closing::Done => {
                    self.intake.seal_watermarks();
                    return Ok(());
                }
            };
            let pending = self.intake.start_final_page(page, committed.positions);
            self.send(Ok(pending));
        }
    }
}
