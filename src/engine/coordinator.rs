//! The engine's outer loop: recover, run batches until something fails, and decide what that failure asks for.

use super::{
    batch::{Batcher, Committer, Failure, Peers, Pipeline, Sizer},
    context::Engine,
    exchange::{Receiver, Rounds},
    monitor::Phase,
    recovery::Recovered,
};
use crate::{
    base::{Error, ErrorKind, Result, reset_command},
    topology::LedgerKind,
};
use std::time::Duration;
use tokio::sync::mpsc;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// A user's function may fail for a passing reason, but not this often in a row.
const STEP_ATTEMPTS: u32 = 3;

/// What one run of batches passes on to the next.
struct History {
    sizer: Sizer,
    /// How many shards shared the memory when that was made.
    held: usize,
    /// The round that this shard started.
    round: Option<i64>,

    /// Failures since the last commit.
    failures: u32,
    step_failures: u32,
    has_failed_batch: bool,
    /// The store is known to be damaged, and has not been rebuilt since.
    must_rebuild: bool,
    /// It has been, with no commit since.
    was_rebuilt: bool,
}

enum Ending {
    Finished,
    Disowned,
}

impl Engine {
    /// Returns when the input has ended or `stop` is cancelled, or with an error that needs a person.
    pub async fn run(&self) -> Result<()> {
        let sizer = Sizer::new(&self.plan, &self.environment.cluster);
        let mut history = History {
            sizer,
            held: 1,
            round: None,

            failures: 0,
            step_failures: 0,
            has_failed_batch: false,
            must_rebuild: false,
            was_rebuilt: false,
        };
        let outcome = loop {
            let pause = match self.recover_and_run(&mut history).await {
                Ok(Ending::Finished) => break Ok(()),
                Ok(Ending::Disowned) => Duration::ZERO,
                Err(error) => match self.remedy(error, &mut history) {
                    Ok(pause) => pause,
                    Err(error) if error.is_past_exchange() => {
                        break Err(error.advise(&format!(
                            "Rows are waiting in the exchange, where no filter reaches them. To set aside those that fail, \
                             run {}",
                            reset_command("--set-aside")
                        )));
                    }
                    Err(error) => break Err(error),
                },
            };
            if self.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                break Ok(());
            }
        };
        self.ownership.release().await;
        outcome
    }

    async fn recover_and_run(&self, history: &mut History) -> Result<Ending> {
        let Some(recovered) = self.stop.run_until_cancelled(self.recover(history.must_rebuild)).await else {
            return Ok(Ending::Finished);
        };
        let Recovered { head, spouts, inbox, outbox, is_replay, limits } = recovered?;
        if std::mem::replace(&mut history.held, self.ownership.held()) != history.held {
            history.sizer = Sizer::new(&self.plan, &self.share().cluster);
        }
        let peers = inbox.zip(head.checkpoint.exchange.clone()).map(|((inbox, keeps_parcels), heard)| {
            let asked = *history.round.get_or_insert_with(|| self.new_round(&heard));
            Peers::new(
                self,
                Receiver::new(&self.plan, head.checkpoint.manifest.clone(), inbox, heard),
                Rounds { asked, current: asked, loaded: 0, drained: 0, keeps_parcels },
            )
        });
        history.was_rebuilt |= std::mem::take(&mut history.must_rebuild);
        if std::mem::take(&mut history.has_failed_batch) || is_replay {
            self.monitor.metrics.replays.inc();
        }
        let first = head.checkpoint.txid;
        self.monitor.enter(Phase::Running, None);
        tracing::info!("Running {}, from batch {}", self.plan.name, first.next());

        let pipeline = Pipeline::new(self, &head.checkpoint, &history.sizer, limits).await?;
        let (sender, receiver) = mpsc::unbounded_channel();
        let cutting = async {
            let watch_owner = async {
                self.ownership.lost().await;
                self.monitor.enter(
                    Phase::Starting,
                    Some("The owners' group has changed which shards this daemon has".to_owned()),
                );
                pipeline.wind_down.cancel();
            };
            futures::join!(Batcher::new(self, &pipeline, spouts, peers).run(sender), watch_owner);
            std::future::pending().await
        };
        // Only the committer writes, and it is never cut short. So no write can land after recovery has looked.
        let outcome = tokio::select! {
            biased;
            outcome = Committer::new(self, &pipeline, head, outbox).run(receiver) => outcome,
            never = cutting => never,
        };

        if pipeline.committed.borrow().txid > first {
            (history.failures, history.step_failures, history.was_rebuilt) = (0, 0, false);
        }
        match outcome {
            Ok(()) if pipeline.wind_down.is_cancelled() && !self.stop.is_cancelled() => Ok(Ending::Disowned),
            Ok(()) => {
                self.monitor.enter(Phase::Finished, None);
                Ok(Ending::Finished)
            }
            Err(Failure { error, batch: None }) => Err(error),
            Err(Failure { error, batch: Some(batch) }) => {
                history.has_failed_batch = true;
                Err(history.sizer.after_failure(error, &batch))
            }
        }
    }

    /// How long to wait before recovering, or the error if recovering would not help.
    fn remedy(&self, error: Error, history: &mut History) -> Result<Duration> {
        let news = match error.kind() {
            ErrorKind::Unavailable => format!("Waiting: {error}"),
            ErrorKind::OutOfMemory => format!("Trying again with less at a time: {error}"),
            ErrorKind::Damaged if self.plan.ledger == LedgerKind::Local => {
                let cure = "The local ledger has no copy: restore the data folder, or delete it to start afresh";
                return Err(error.with_kind(ErrorKind::Failed).advise(cure));
            }
            ErrorKind::Damaged if history.must_rebuild || history.was_rebuilt => {
                return Err(error
                    .with_kind(ErrorKind::Failed)
                    .advise("A rebuild from the ledger did not mend it. Check the disk"));
            }
            ErrorKind::Damaged => {
                history.must_rebuild = true;
                format!("The store will be rebuilt: {error}")
            }
            ErrorKind::Step if history.step_failures + 1 >= STEP_ATTEMPTS => {
                return Err(error
                    .with_kind(ErrorKind::Failed)
                    .advise(&format!("The batch failed {STEP_ATTEMPTS} times, and none of it was committed")));
            }
            ErrorKind::Step => {
                history.step_failures += 1;
                format!("Attempt {} of {STEP_ATTEMPTS} failed: {error}", history.step_failures)
            }
            ErrorKind::Invalid | ErrorKind::Failed => return Err(error),
        };
        self.monitor.enter(Phase::Waiting, Some(news));
        self.monitor.count_failure(&error);
        if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Step) {
            return Ok(Duration::ZERO);
        }
        history.failures += 1;
        Ok((FIRST_PAUSE * (1 << (history.failures - 1).min(8))).min(LONGEST_PAUSE))
    }
}
