//! One case's job: an engine on stand-ins, and what a case can do to it.

use super::{
    fakes::{Discard, Fed, FedSpout, MemoryLedger, StillClock},
    records::Record,
    script::{Action, Case, Subject},
};
use crate::{
    base::{Budget, Error, Result, Shard},
    data::{Chunk, Fields, micros, millis},
    engine::{Backlog, Engine, Goal, Monitor, Phase, Published, Queries, Query, SoleOwner, WallClock},
    format::JsonEncoder,
    kafka::Cluster,
    plan::Plan,
    runtime::Counter,
    server::Settings,
    spout::Environment,
    state::OverlayStore,
    topology::{LedgerKind, Options, SpoutNode},
};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::sync::{Semaphore, mpsc::Receiver};
use tokio_util::task::AbortOnDropHandle;

const INTERVAL: Duration = Duration::from_millis(1);
/// So many looks at a job that keeps trying again, and it counts as stopped.
const PATIENCE: usize = 1000;

pub(super) struct Harness {
    plan: Arc<Plan>,
    cluster: Cluster,
    feeds: Vec<Arc<Mutex<Fed>>>,
    store: Arc<OverlayStore>,
    ledger: Arc<MemoryLedger>,
    clock: Arc<StillClock>,
    monitor: Arc<Monitor>,
    taps: BTreeMap<String, Receiver<Vec<Chunk>>>,
    running: Option<AbortOnDropHandle<Result<()>>>,
    /// How far `advance` has taken event time.
    event_time: Option<i64>,
    pub failure: Option<Error>,
}

fn recast(plan: &Plan, feeds: &[Arc<Mutex<Fed>>]) -> Result<Plan> {
    let spout = |(node, fed): (&Arc<SpoutNode>, &Arc<Mutex<Fed>>)| {
        let decoder = node.decoder.as_ref().map(|decoder| decoder.for_rehearsal().map(Arc::new)).transpose()?;
        let extras = decoder.as_ref().map(|decoder| decoder.extras().clone()).unwrap_or_default();
        let factory = Arc::new(FedSpout { fed: fed.clone(), kind: node.factory.kind(), extras, next: 0 });
        Ok(Arc::new(SpoutNode { factory, decoder, ..SpoutNode::clone(node) }))
    };
    // A result must not depend on the machine's cores. Only a ledger apart from the store can leave a batch in doubt.
    let (parallelism, ledger) = (plan.options.parallelism.or(Some(1)), Some(LedgerKind::Kafka));
    let options = Options { shards: 1, interval: INTERVAL, parallelism, ledger, ..plan.options.clone() };
    let mut plan = plan.recast(plan.spouts.iter().zip(feeds).map(spout).collect::<Result<_>>()?, options)?;
    plan.targets.iter_mut().for_each(|(name, target)| *target = Arc::new(Discard(name.clone())));
    plan.sinks.clear();
    Ok(plan)
}

impl Harness {
    pub async fn new(plan: &Plan, case: &Case) -> Result<Self> {
        let feeds: Vec<_> = plan.spouts.iter().map(|_| Arc::default()).collect();
        let plan = Arc::new(recast(plan, &feeds)?);
        let monitor = Monitor::all(&plan, &Backlog::default())?.remove(0);
        let tap = |(_, action): &(_, Action)| match action {
            Action::Expect(Subject::Stream(name), _) => {
                Some((name.clone(), monitor.taps.open(name, usize::MAX, Semaphore::MAX_PERMITS)))
            }
            _ => None,
        };
        let (taps, cluster) = (case.steps.iter().filter_map(tap).collect(), Settings::default().cluster()?);
        let (clock, (store, ledger, running, event_time, failure)) =
            (Arc::new(StillClock(case.now_ms.into())), Default::default());
        let mut harness =
            Self { plan, cluster, feeds, store, ledger, clock, monitor, taps, running, event_time, failure };
        harness.start().await;
        Ok(harness)
    }

    async fn start(&mut self) {
        let (group, own_outputs, deployment, folder, address, stop, calls) = Default::default();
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
                group,
                fetch_memory: 0,
                own_outputs,
            },
            goal: Goal::Run,
            deployment,
            folder,
            address,
            stop,
            calls,
        };
        self.running = Some(AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await })));
        self.settle().await;
    }

    async fn kill(&mut self) {
        if let Some(task) = self.running.take() {
            task.abort();
            task.await.ok();
        }
    }

    /// Waits until the job commits no more.
    async fn settle(&mut self) {
        let mut looks = 0;
        while looks < PATIENCE {
            let before = self.monitor.status().committed_txid;
            tokio::time::sleep(10 * INTERVAL).await;
            if let Some(task) = self.running.take_if(|task| task.is_finished()) {
                self.failure = task.await.map_err(Error::from).flatten().err();
            }
            let status = self.monitor.status();
            if self.running.is_none() || (status.committed_txid == before && status.phase == Phase::Running) {
                return;
            }
            looks += usize::from(status.committed_txid == before);
        }
        self.failure = Some(self.monitor.not_ready());
    }

    /// Makes the next step's batch the one that a crash catches.
    pub fn hold_commits(&self, holds: bool) {
        self.ledger.holds_commits.store(holds, Relaxed);
    }

    pub async fn send(&mut self, records: &[(usize, Record)]) {
        for (spout, record) in records {
            let mut record = record.clone();
            record.timestamp_ms.get_or_insert(self.clock.now_ms());
            self.feeds[*spout].lock().records.push(record);
        }
        self.settle().await;
    }

    pub async fn crash(&mut self) {
        self.kill().await;
        self.start().await;
    }

    /// No record moves the watermarks, so they are edited in the ledger, as a reset would do it.
    pub async fn advance(&mut self, time: Duration) {
        self.kill().await;
        self.clock.0.fetch_add(millis(time), Relaxed);
        if let Some(last) = &mut *self.ledger.last.lock() {
            let latest = last.watermarks.values().filter_map(|marks| marks.greatest).max().max(self.event_time);
            self.event_time = latest.map(|latest| latest.saturating_add(micros(time)));
            for node in &self.plan.spouts {
                if let Some((delay, now)) = node.time.and_then(|time| time.delay).zip(self.event_time) {
                    let marks = last.watermarks.entry(node.name.to_string()).or_default();
                    marks.watermark = marks.watermark.max(Some(now.saturating_sub(delay)));
                }
            }
        }
        self.start().await;
    }

    pub async fn end(&mut self) {
        for (node, fed) in self.plan.spouts.iter().zip(&self.feeds) {
            fed.lock().has_ended = node.factory.kind().is_finite;
        }
        self.settle().await;
    }

    pub fn count(&self, tally: Counter) -> u64 {
        self.monitor.activity.recent().total(tally)
    }

    /// They tell why a window has not fired.
    pub fn watermarks(&self) -> impl Iterator<Item = String> {
        let spouts = self.monitor.status().spouts.into_iter();
        spouts.filter_map(|(name, spout)| Some(format!("  The watermark of {name} is {}", spout.watermark?)))
    }

    /// As JSON objects.
    pub async fn rows(&mut self, subject: &Subject) -> Result<Vec<Vec<u8>>> {
        match subject {
            Subject::State(name) => {
                let mut rows = Vec::new();
                let collect = |row: &[u8]| {
                    rows.push(row.to_vec());
                    Ok(())
                };
                Published::committed(&*self.monitor)
                    .await?
                    .rows(&Query::new(self.plan.state(name)?, &[])?, collect)
                    .await?;
                Ok(rows)
            }
            Subject::Stream(name) => {
                let batches = std::iter::from_fn(|| self.taps.get_mut(name)?.try_recv().ok());
                Ok(objects(self.plan.stream(name)?, &Vec::from_iter(batches.flatten())))
            }
            Subject::Query(name, args) => {
                let (plan, monitor, clock) = (self.plan.clone(), self.monitor.clone(), self.clock.clone());
                let (budget, timeout) = (Budget::new(self.cluster.memory.queries), Settings::default().query_timeout);
                let queries = Queries { plan, state: monitor.clone(), monitor, clock, budget, timeout };
                queries
                    .answer(name, args)
                    .await
                    .map(|(fields, chunks)| objects(fields, &chunks))
                    .map_err(|(_, error)| error)
            }
        }
    }
}

fn objects(fields: &Fields, chunks: &[Chunk]) -> Vec<Vec<u8>> {
    let encoder = JsonEncoder::new(fields, false);
    chunks.iter().flat_map(|chunk| encoder.objects(chunk, fields)).collect()
}
