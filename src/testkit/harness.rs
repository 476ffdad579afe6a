//! One case's job: an engine on fakes, and what a case can do to it.
//!
//! Each method that acts on the job returns only once the job has **settled**: it commits no more, or has stopped.

use super::{
    fakes::{FakeSpout, Feed, ManualClock, MemoryLedger, NullTarget},
    script::{Counted, Delivery, Subject},
};
use crate::{
    base::{Error, Result, Shard},
    data::{Chunk, Fields, micros, millis},
    engine::{Backlog, Engine, Goal, Monitor, Phase, Published, Queries, Query, Sample, SoleOwner, WallClock},
    format::JsonEncoder,
    kafka::Cluster,
    logical::{LedgerKind, Options},
    plan::Plan,
    runtime::{Counter, SpoutNode},
    server::Settings,
    spout::Environment,
    state::OverlayStore,
};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::sync::mpsc::Receiver;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

/// The batch interval of a job under test.
const BATCH_INTERVAL: Duration = Duration::from_millis(1);
/// A job that keeps retrying counts as stopped once this many polls have found no new commit.
const MAX_IDLE_POLLS: usize = 1000;

/// A job under test. Everything in it but `engine_task` outlives a crash.
pub(super) struct Harness {
    /// The topology's plan, with fakes for its spouts and sinks.
    plan: Arc<Plan>,
    /// The default settings, of which only the memory budget is used.
    cluster: Cluster,
    /// The input of each spout, in the plan's order.
    feeds: Vec<Arc<Mutex<Feed>>>,
    store: Arc<OverlayStore>,
    ledger: Arc<MemoryLedger>,
    clock: Arc<ManualClock>,
    monitor: Arc<Monitor>,
    /// The committed rows that have not been checked yet, of each stream that the case checks.
    taps: BTreeMap<String, Receiver<Sample>>,
    /// `None` while the job is not running.
    engine_task: Option<AbortOnDropHandle<Result<()>>>,
    /// How far `advance` has taken event time, in microseconds.
    event_time: Option<i64>,
    /// The error that stopped the job, until a step takes it.
    pub failure: Option<Error>,
}

impl Harness {
    /// Starts the job of a case, with no state and no input. The rows of the `tapped` streams are kept.
    pub async fn new(plan: &Plan, now_ms: i64, tapped: impl Iterator<Item = &str>) -> Result<Self> {
        let feeds = Vec::from_iter(std::iter::repeat_with(Arc::default).take(plan.spouts.len()));
        let plan = Arc::new(plan_with_fakes(plan, &feeds)?);
        let monitor = Monitor::all(&plan, &Backlog::default())?.remove(0);
        let taps = open_taps(&monitor, tapped);
        let mut harness = Self {
            plan,
            cluster: Settings::default().cluster()?,
            feeds,
            store: Arc::default(),
            ledger: Arc::default(),
            clock: Arc::new(ManualClock::new(now_ms)),
            monitor,
            taps,
            engine_task: None,
            event_time: None,
            failure: None,
        };
        harness.start().await;
        Ok(harness)
    }

    /// Starts a new engine, which recovers from the store and the ledger.
    async fn start(&mut self) {
        assert!(self.engine_task.is_none(), "two engines would write to one store");
        let engine = Engine {
            plan: self.plan.clone(),
            store: self.store.clone(),
            ledger: self.ledger.clone(),
            ownership: Arc::new(SoleOwner),
            clock: self.clock.clone(),
            monitor: self.monitor.clone(),
            environment: Environment {
                cluster: self.cluster.clone(),
                shard: Shard::ONLY,
                group: String::new(),
                fetch_memory: 0,
                own_outputs: Default::default(),
            },
            goal: Goal::Run,
            deployment: String::new(),
            folder: PathBuf::new(),
            address: None,
            stop: CancellationToken::new(),
            calls: TaskTracker::new(),
        };
        self.engine_task = Some(AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await })));
        self.settle().await;
    }

    /// Ends the engine wherever it is, as a crash would.
    async fn kill(&mut self) {
        if let Some(task) = self.engine_task.take() {
            task.abort();
            task.await.ok();
        }
    }

    /// Waits until the job commits no more. If it stops or keeps retrying, its error goes to `failure`.
    async fn settle(&mut self) {
        let mut idle_polls = 0;
        while idle_polls < MAX_IDLE_POLLS {
            let txid_before = self.monitor.status().committed_txid;
            tokio::time::sleep(10 * BATCH_INTERVAL).await;
            if let Some(task) = self.engine_task.take_if(|task| task.is_finished()) {
                self.failure = task.await.map_err(Error::from).flatten().err();
            }
            if self.engine_task.is_none() {
                return;
            }
            let status = self.monitor.status();
            if status.committed_txid == txid_before {
                if status.phase == Phase::Running {
                    return;
                }
                idle_polls += 1;
            }
        }
        self.failure = Some(self.monitor.not_ready());
    }

    /// While commits are held, a batch is written but not committed, which is where a crash should catch it.
    pub fn hold_commits(&self, holds: bool) {
        self.ledger.holds_commits.store(holds, Relaxed);
    }

    pub async fn send(&mut self, deliveries: &[Delivery]) {
        for delivery in deliveries {
            let mut record = delivery.record.clone();
            if record.timestamp_ms.is_none() {
                record.timestamp_ms = Some(self.clock.now_ms());
            }
            self.feeds[delivery.spout].lock().records.push(record);
        }
        self.settle().await;
    }

    pub async fn crash(&mut self) {
        self.kill().await;
        self.start().await;
    }

    /// Starts the job again with an edited topology of the same spouts. `waiting` has come while it was down.
    #[cfg(test)]
    pub async fn edit(&mut self, plan: &Plan, waiting: &[Delivery], tapped: impl Iterator<Item = &str>) -> Result<()> {
        self.kill().await;
        self.plan = Arc::new(plan_with_fakes(plan, &self.feeds)?);
        self.monitor = Monitor::all(&self.plan, &Backlog::default())?.remove(0);
        self.taps = open_taps(&self.monitor, tapped);
        self.send(waiting).await;
        self.start().await;
        Ok(())
    }

    /// Moves the wall clock and event time on. The job is stopped meanwhile, since its checkpoint is edited.
    pub async fn advance(&mut self, time: Duration) {
        self.kill().await;
        self.clock.advance(millis(time));
        self.advance_watermarks(time);
        self.start().await;
    }

    /// Takes event time to `time` past the latest event. No record comes to move the watermarks, so they are edited in
    /// the ledger, as a reset would do it.
    fn advance_watermarks(&mut self, time: Duration) {
        let mut last = self.ledger.last.lock();
        let Some(checkpoint) = last.as_mut() else { return };
        let latest_event = checkpoint.watermarks.values().filter_map(|spout| spout.greatest).max();
        let Some(latest) = latest_event.max(self.event_time) else { return };
        let now = latest.saturating_add(micros(time));
        self.event_time = Some(now);
        for spout in &self.plan.spouts {
            if let Some(delay) = spout.time.and_then(|time| time.delay) {
                let stored = checkpoint.watermarks.entry(spout.name.to_string()).or_default();
                stored.watermark = stored.watermark.max(Some(now.saturating_sub(delay)));
            }
        }
    }

    /// Ends the input of the spouts that read files.
    pub async fn end(&mut self) {
        for (spout, feed) in self.plan.spouts.iter().zip(&self.feeds) {
            feed.lock().has_ended = spout.factory.kind().is_finite;
        }
        self.settle().await;
    }

    /// The total over all batches that have committed.
    pub fn count(&self, counted: Counted) -> u64 {
        let counter = match counted {
            Counted::BadRecords => Counter::BadRecords,
            Counted::LateRows => Counter::LateRows,
        };
        self.monitor.activity.recent().total(counter)
    }

    /// How many cells of each keyspace the store has.
    #[cfg(test)]
    pub async fn cells_by_keyspace(&self) -> Result<BTreeMap<String, usize>> {
        use crate::state::Store;
        let snapshot = self.store.snapshot().await?;
        let manifest = self.ledger.last.lock().as_ref().expect("a batch has committed").manifest.clone();
        let mut counts = BTreeMap::new();
        for (name, state) in &manifest.states {
            counts.insert(name.clone(), snapshot.scan(&state.id.key(&[]), None, 10_000).await?.len());
        }
        Ok(counts)
    }

    /// A line for each spout that has a watermark. In a diff, these tell why a window has not fired.
    pub fn describe_watermarks(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, spout) in self.monitor.status().spouts {
            if let Some(watermark) = spout.watermark {
                lines.push(format!("  The watermark of {name} is {watermark}"));
            }
        }
        lines
    }

    /// The subject's committed rows, as JSON objects. A stream gives each of its rows only once.
    pub async fn rows(&mut self, subject: &Subject) -> Result<Vec<Vec<u8>>> {
        match subject {
            Subject::State(name) => self.state_rows(name).await,
            Subject::Stream(name) => self.take_stream_rows(name),
            Subject::Query { name, args } => self.query_rows(name, args).await,
        }
    }

    async fn state_rows(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let committed = Published::committed(&*self.monitor).await?;
        let query = Query::new(self.plan.state(name)?, &[])?;
        let mut rows = Vec::new();
        let collect = |row: &[u8]| {
            rows.push(row.to_vec());
            Ok(())
        };
        committed.rows(&query, collect).await?;
        Ok(rows)
    }

    fn take_stream_rows(&mut self, name: &str) -> Result<Vec<Vec<u8>>> {
        let fields = self.plan.stream(name)?;
        let tap = self.taps.get_mut(name).expect("each stream that the case checks has a tap");
        let mut chunks = Vec::new();
        while let Ok(Sample { chunks: batch, .. }) = tap.try_recv() {
            chunks.extend(batch);
        }
        Ok(json_objects(&fields, &chunks))
    }

    async fn query_rows(&self, name: &str, args: &str) -> Result<Vec<Vec<u8>>> {
        let answer = self.queries().answer(name, args).await.map_err(|(_, error)| error)?;
        Ok(json_objects(&answer.fields, &answer.chunks))
    }

    /// Runs a `SELECT` on this thread, as `tine sql` does. Gives its fields, and its rows as JSON objects.
    #[cfg(test)]
    pub async fn select(&self, sql: &str) -> Result<(crate::data::Fields, Vec<Vec<u8>>)> {
        let select = crate::engine::BoundSelect::new(self.plan.select(sql, &[], 0)?, &[]);
        let committed = Published::committed(&*self.monitor).await?;
        let mut chunks = Vec::new();
        let keep = |chunk| {
            chunks.push(chunk);
            Ok(())
        };
        select.run(&committed, &self.queries().budget.reserve(), &crate::runtime::Patience::until(None), keep).await?;
        Ok((select.plan.fields.clone(), json_objects(&select.plan.fields, &chunks)))
    }

    fn queries(&self) -> Queries {
        Queries::new(
            self.plan.clone(),
            self.monitor.clone(),
            self.monitor.clone(),
            self.clock.clone(),
            self.cluster.memory.queries,
            Settings::default().query_timeout,
        )
    }
}

/// With no limit on its rate or its queue, a tap misses no row.
fn open_taps<'a>(monitor: &Monitor, streams: impl Iterator<Item = &'a str>) -> BTreeMap<String, Receiver<Sample>> {
    streams.map(|name| (name.to_owned(), monitor.taps.open_for_all(name))).collect()
}

/// The plan on one shard, with spouts that read `feeds` and sinks that write nowhere.
fn plan_with_fakes(plan: &Plan, feeds: &[Arc<Mutex<Feed>>]) -> Result<Plan> {
    let mut spouts = Vec::new();
    for (spout, feed) in plan.spouts.iter().zip(feeds) {
        spouts.push(Arc::new(fake_spout(spout, feed.clone())?));
    }
    let options = Options {
        shards: 1,
        interval: BATCH_INTERVAL,
        // A result must not depend on how many cores the machine has.
        parallelism: plan.options.parallelism.or(Some(1)),
        // Only a ledger apart from the store can leave a batch in doubt, as `crash` is meant to.
        ledger: Some(LedgerKind::Kafka),
        ..plan.options.clone()
    };
    let mut plan = plan.recast(spouts, options)?;
    for (name, target) in &mut plan.targets {
        *target = Arc::new(NullTarget { name: name.clone() });
    }
    plan.sinks.clear();
    // A case runs several times, and `tine validate` has the topology's warnings.
    plan.warnings = Default::default();
    Ok(plan)
}

fn fake_spout(real: &SpoutNode, feed: Arc<Mutex<Feed>>) -> Result<SpoutNode> {
    let decoder = match &real.decoder {
        Some(decoder) => Some(Arc::new(decoder.for_test_records()?)),
        None => None,
    };
    let factory = Arc::new(FakeSpout { feed, kind: real.factory.kind(), next: 0 });
    Ok(SpoutNode { factory, decoder, ..real.clone() })
}

fn json_objects(fields: &Fields, chunks: &[Chunk]) -> Vec<Vec<u8>> {
    let encoder = JsonEncoder::new(fields, false);
    chunks.iter().flat_map(|chunk| encoder.objects(chunk, fields)).collect()
}
