//! The engine's outer loop: recover, run batches until something fails, and decide what that failure asks for.
//!
//! An error's kind is its remedy: wait and try again, shrink the batch, rebuild the store, or stop. Every remedy but
//! the last goes through the same recovery.

use super::{
    batch::{Batcher, Checker, Committer, Failure, Peers, Pipeline, Sizer},
    context::{Engine, Goal},
    exchange::{Barriers, Receiver},
    monitor::Phase,
    recovery::{Admission, NextBatch, OpenExchange, Recovered, StoreHealth, recover},
};
use crate::{
    base::{Error, ErrorKind, Result, reset_command},
    logical::LedgerKind,
    spout::OpenSpout,
    state::{Checkpoint, Exchanged},
};
use std::time::Duration;
use tokio::sync::mpsc;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// A user's function may fail for a passing reason, but not this often in a row.
const STEP_ATTEMPTS: u32 = 3;

impl Engine {
    /// Returns when the input has ended or `stop` is cancelled, or with an error that needs a person.
    pub async fn run(&self) -> Result<()> {
        let outcome = Coordinator::new(self).run().await;
        if self.goal != Goal::Drain {
            self.ownership.release().await;
        }
        outcome
    }
}

/// Holds what one run of batches passes on to the next.
struct Coordinator<'a> {
    engine: &'a Engine,
    sizer: Sizer,
    /// How many shards shared the daemon's memory when the sizer was made.
    sized_for_shards: usize,
    /// The barrier that this shard started when it first ran, or 0 if it needed none. `None` before then.
    own_barrier: Option<i64>,
    admission: Admission,
    history: History,
}

/// What has gone wrong since the last commit.
#[derive(Default)]
struct History {
    /// How many failures were followed by a pause. Each doubles the next pause.
    pauses: u32,
    /// How often a user's function has failed.
    step_failures: u32,
    store: StoreHealth,
    next_batch: NextBatch,
}

/// How a run of batches ends when nothing fails.
enum Ending {
    /// The input has ended, or the engine was asked to stop.
    Finished,
    /// The daemon has lost the shard, or must divide its memory anew.
    Disowned,
}

impl<'a> Coordinator<'a> {
    fn new(engine: &'a Engine) -> Self {
        let sizer = Sizer::new(&engine.plan, &engine.environment.cluster);
        Self {
            engine,
            sizer,
            sized_for_shards: 1,
            own_barrier: None,
            admission: Admission::Pending,
            history: History::default(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        loop {
            let pause = match self.recover_and_run().await {
                Ok(Ending::Finished) => return Ok(()),
                Ok(Ending::Disowned) => Duration::ZERO,
                Err(error) => self.remedy(error).map_err(advise_setting_aside)?,
            };
            if self.engine.stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn recover_and_run(&mut self) -> Result<Ending> {
        let engine = self.engine;
        let recovery = recover(engine, self.history.store, &mut self.admission);
        let Some(recovered) = engine.stop.run_until_cancelled(recovery).await else {
            return Ok(Ending::Finished);
        };
        let Recovered { head, spouts, exchange, outbox, next_batch, description } = recovered?;
        self.note_recovery(next_batch);
        self.fit_sizer_to_memory();
        let peers = exchange.map(|exchange| self.new_peers(exchange, &head.checkpoint));
        let recovered_txid = head.checkpoint.txid;
        engine.monitor.enter(Phase::Running, None);
        tracing::info!("Running {}, from batch {}", engine.plan.name, recovered_txid.next());

        let pipeline = Pipeline::new(engine, &head.checkpoint, &self.sizer, description.limits.clone()).await?;
        let checker = Checker::new(engine, &head.checkpoint).await?;
        let committer = Committer::new(engine, &pipeline, &description, head, outbox, checker);
        let outcome = run_batches(engine, &pipeline, committer, spouts, peers).await;

        if pipeline.committed_txid() > recovered_txid {
            self.history = History::default();
        }
        match outcome {
            Ok(()) if pipeline.wind_down.is_cancelled() && !engine.stop.is_cancelled() => Ok(Ending::Disowned),
            Ok(()) => {
                engine.monitor.enter(Phase::Finished, None);
                Ok(Ending::Finished)
            }
            Err(Failure { error, batch: None }) => Err(error),
            Err(Failure { error, batch: Some(batch) }) => {
                self.history.next_batch = NextBatch::Retry;
                Err(self.sizer.after_failure(error, &batch))
            }
        }
    }

    /// `found` is what recovery could tell of the next batch from the store and the ledger.
    fn note_recovery(&mut self, found: NextBatch) {
        if self.history.store == StoreHealth::Damaged {
            self.history.store = StoreHealth::JustRebuilt;
        }
        if found == NextBatch::Retry || self.history.next_batch == NextBatch::Retry {
            self.engine.monitor.metrics.replays.inc();
        }
        self.history.next_batch = NextBatch::New;
    }

    /// Starts sizing afresh if the daemon now divides its memory among another number of shards.
    fn fit_sizer_to_memory(&mut self) {
        let shards = self.engine.ownership.held();
        if shards != self.sized_for_shards {
            self.sized_for_shards = shards;
            self.sizer = Sizer::new(&self.engine.plan, &self.engine.share().cluster);
        }
    }

    fn new_peers(&mut self, exchange: OpenExchange, last: &Checkpoint) -> Peers<'a> {
        let engine = self.engine;
        let own_barrier = *self.own_barrier.get_or_insert_with(|| first_barrier(engine, &exchange.position));
        let receiver = Receiver::new(&engine.plan, last.manifest.clone(), exchange.inbox, exchange.position);
        Peers::new(engine, receiver, exchange.retention, own_barrier)
    }

    /// How long to wait before recovering, or the error if recovering would not help.
    fn remedy(&mut self, error: Error) -> Result<Duration> {
        let history = &mut self.history;
        let mut pause = Duration::ZERO;
        let news = match error.kind() {
            ErrorKind::Invalid | ErrorKind::Failed => return Err(error),
            ErrorKind::Unavailable => {
                pause = history.next_pause();
                format!("Waiting: {error}")
            }
            // The sizer has made the next batch smaller already.
            ErrorKind::OutOfMemory => format!("Trying again with less at a time: {error}"),
            ErrorKind::Damaged => {
                if self.engine.plan.ledger == LedgerKind::Local {
                    let cure = "The local ledger has no copy: restore the data folder, or delete it to start afresh";
                    return Err(give_up(error, cure));
                }
                if history.store != StoreHealth::Sound {
                    return Err(give_up(error, "A rebuild from the ledger did not mend it. Check the disk"));
                }
                history.store = StoreHealth::Damaged;
                format!("The store will be rebuilt: {error}")
            }
            ErrorKind::Step => {
                history.step_failures += 1;
                if history.step_failures >= STEP_ATTEMPTS {
                    let advice = format!("The batch failed {STEP_ATTEMPTS} times, and none of it was committed");
                    return Err(give_up(error, &advice));
                }
                pause = history.next_pause();
                format!("Attempt {} of {STEP_ATTEMPTS} failed: {error}", history.step_failures)
            }
        };
        self.engine.monitor.enter(Phase::Waiting, Some(news));
        self.engine.monitor.count_failure(&error);
        Ok(pause)
    }
}

impl History {
    fn next_pause(&mut self) -> Duration {
        let doublings = self.pauses.min(8);
        self.pauses += 1;
        (FIRST_PAUSE * (1 << doublings)).min(LONGEST_PAUSE)
    }
}

/// Runs the batcher and the committer side by side, until the committer returns.
async fn run_batches<'a>(
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    committer: Committer<'a>,
    spouts: Vec<Box<dyn OpenSpout>>,
    peers: Option<Peers<'a>>,
) -> Result<(), Failure> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let cutting = async {
        let batcher = Batcher::new(engine, pipeline, spouts, peers, sender);
        futures::join!(batcher.run(), wind_down_when_disowned(engine, pipeline));
        std::future::pending().await
    };
    // Only the committer writes, and only its end ends this. So no write can land after recovery has looked.
    tokio::select! {
        biased;
        outcome = committer.run(receiver) => outcome,
        never = cutting => never,
    }
}

async fn wind_down_when_disowned(engine: &Engine, pipeline: &Pipeline<'_>) {
    engine.ownership.lost().await;
    let reason = "The owners' group has changed which shards this daemon has";
    engine.monitor.enter(Phase::Starting, Some(reason.to_owned()));
    pipeline.wind_down.cancel();
}

/// The barrier that a shard starts when it first runs, or 0 if nothing waits for one.
fn first_barrier(engine: &Engine, heard: &Exchanged) -> i64 {
    let is_needed = engine.goal != Goal::Run || engine.plan.spouts.iter().any(|node| node.loads_first);
    if is_needed { Barriers::next_number(heard, engine.clock.now_ms()) } else { 0 }
}

/// Makes an error final, since its usual remedy is not to be had.
fn give_up(error: Error, advice: &str) -> Error {
    error.with_kind(ErrorKind::Failed).advise(advice)
}

/// Adds the cure to a final error that rows from the exchange have caused.
fn advise_setting_aside(error: Error) -> Error {
    if !error.is_past_exchange() {
        return error;
    }
    error.advise(&format!(
        "Rows are waiting in the exchange, where no filter reaches them. To set aside those that fail, run {}",
        reset_command("--set-aside")
    ))
}
