//! One machine of a run: its disk, its clock, and the daemon on it.

use super::{
    Verdict,
    checker::Checker,
    disk::{Disk, Watcher},
    injector::{FaultInjector, Fortune, Health},
    input::{Input, Spout},
    job::Job,
};
use crate::{
    admin::Reset,
    base::{Budget, Result},
    engine::{
        Engine, Ownership, SoleOwner,
        query::Queries,
        tests::{
            faults::{Faults, Point},
            log::{Commit, Log, TestLedger},
            parts::{Table, TestClock, TestTarget, engine, monitors},
        },
    },
    external::Transactionality,
    ledger::{Ledger, LocalLedger},
    plan::Plan,
    spout::SpoutKind,
    state::{Checkpoint, NumberedStore, Positions},
    topology::LedgerKind,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};
use tokio_util::task::AbortOnDropHandle;

/// What all machines reach.
pub struct Outside {
    pub job: Job,
    pub fortune: Arc<Fortune>,
    pub input: Arc<Mutex<Input>>,
    pub log: Arc<Mutex<Log>>,
    pub table: Arc<Mutex<Table>>,
    /// Whom the owners' group names.
    pub owner: Mutex<char>,
    /// The input and time of each batch that has reached any disk.
    pub written: Mutex<BTreeMap<u64, (Positions, i64)>>,
    /// The states that a reset has been tried on.
    pub resets: Mutex<BTreeSet<&'static str>>,
}

/// A daemon hears from the group late, and may stall between that and fencing.
struct Membership(Arc<Outside>, Arc<FaultInjector>);

#[async_trait]
impl Ownership for Membership {
    async fn acquire(&self) -> Result<()> {
        while *self.0.owner.lock() != self.1.name {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.1.pass(Point::Acquire).await
    }

    async fn lost(&self) {
        while *self.0.owner.lock() == self.1.name {
            tokio::time::sleep(self.0.fortune.time_up_to(4000) + Duration::from_millis(100)).await;
        }
    }
}

pub struct Machine {
    pub luck: Arc<FaultInjector>,
    pub disk: Arc<Disk>,
    pub process: Option<(Arc<Engine>, AbortOnDropHandle<Result<()>>)>,
    outside: Arc<Outside>,
    plan: Arc<Plan>,
    clock: Arc<TestClock>,
}

fn watcher(outside: Arc<Outside>) -> Watcher {
    Box::new(move |checkpoint, is_batch| {
        let checkpoint = Checkpoint::decode(checkpoint).unwrap();
        if is_batch && outside.job.is_transactional {
            let input = (checkpoint.positions.clone(), checkpoint.time_ms);
            if outside.written.lock().insert(checkpoint.txid.0, input.clone()).is_some_and(|first| first != input) {
                outside.fortune.violate(format!("two attempts of the transactional batch {} differ", checkpoint.txid));
            }
        }
        let history = &mut outside.log.lock().history;
        if outside.job.ledger == LedgerKind::Local && history.last().is_none_or(|last| last.checkpoint != checkpoint) {
            history.push(Commit::new(checkpoint));
        }
    })
}

impl Machine {
    pub fn new(name: char, outside: &Arc<Outside>) -> Self {
        let (job, fortune) = (&outside.job, &outside.fortune);
        let luck = Arc::new(FaultInjector { name, fortune: fortune.clone(), health: Mutex::new(Health::Well) });
        let replays = if job.is_transactional { Transactionality::Transactional } else { Transactionality::Opaque };
        let kind = SpoutKind { replays, ..SpoutKind::default() };
        let spout = Spout { input: outside.input.clone(), luck: luck.clone(), kind, next: Default::default() };
        let mut plan = job.plan(spout, &mut fortune.random.lock());
        plan.targets.insert("stdout".to_owned(), Arc::new(TestTarget(outside.table.clone(), luck.clone())));
        Self {
            disk: Arc::new(Disk::new(&luck, watcher(outside.clone()))),
            luck,
            process: None,
            outside: outside.clone(),
            plan: Arc::new(plan),
            // No two clocks agree.
            clock: Arc::new(TestClock(fortune.born, 1_000_000 + fortune.below(1000) as i64)),
        }
    }

    fn engine(&self, ownership: Arc<dyn Ownership>) -> Arc<Engine> {
        *self.luck.health.lock() = Health::Well;
        let store = Arc::new(NumberedStore::new(self.disk.clone()));
        let ledger: Arc<dyn Ledger> = match self.plan.ledger {
            LedgerKind::Local => Arc::new(LocalLedger(store.clone())),
            _ => Arc::new(TestLedger::new(&self.outside.log, self.luck.clone())),
        };
        Arc::new(engine(
            self.plan.clone(),
            monitors(&self.plan).remove(0),
            store,
            ledger,
            ownership,
            self.clock.clone(),
        ))
    }

    pub fn start(&mut self) {
        self.luck.fortune.count("starts", self.luck.name);
        let engine = self.engine(Arc::new(Membership(self.outside.clone(), self.luck.clone())));
        self.process = Some((engine.clone(), AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await }))));
    }

    /// It asks no group, so it must be safe even beside a daemon that runs.
    pub fn reset(&mut self, state: &'static str) {
        self.luck.fortune.count("resets", format_args!("{} drops {state}", self.luck.name));
        self.outside.resets.lock().insert(state);
        let (engine, reset) = (self.engine(Arc::new(SoleOwner)), Reset::states([state]));
        let (resetting, outside) = (engine.clone(), self.outside.clone());
        let task = tokio::spawn(async move {
            // It does not try again, so any fault may end it.
            let since = outside.log.lock().history.len();
            if resetting.reset(&reset).await.is_ok() {
                outside.fortune.count("resets that succeeded", state);
                let history = &outside.log.lock().history[since.saturating_sub(1)..];
                if history.iter().all(|commit| commit.checkpoint.manifest.states.contains_key(state)) {
                    outside.fortune.violate(format!("a reset left `{state}` as it was"));
                }
            }
            Ok(())
        });
        self.process = Some((engine, AbortOnDropHandle::new(task)));
    }

    pub async fn kill(&mut self) {
        if let Some((engine, task)) = self.process.take() {
            *self.luck.fortune.story.lock().counts.entry("batches tried again").or_default() +=
                engine.monitor.metrics.replays.get();
            task.abort();
            task.await.ok();
        }
    }

    /// Notices a daemon that has ended. Only a fault of its disk may end it with an error.
    pub async fn reap(&mut self) -> Verdict {
        if *self.luck.health.lock() == Health::Crashed {
            self.kill().await;
        }
        let Some((_, task)) = self.process.take_if(|(_, task)| task.is_finished()) else { return Ok(()) };
        match task.await.map_err(|panic| panic.to_string())?.map_err(|error| error.to_string()) {
            Err(error) if !error.contains("is full") && !error.contains("the store is damaged. A rebuild") => {
                Err(format!("{} ended with: {error}", self.luck.name))
            }
            _ => Ok(()),
        }
    }

    pub async fn check_queries(&self, checker: &Checker) -> Verdict {
        let Some((engine, _)) = &self.process else { return Ok(()) };
        let Some(committed) = engine.monitor.committed() else { return Ok(()) };
        *self.luck.fortune.story.lock().counts.entry("queries checked").or_default() += 1;
        if self.luck.fortune.chance(0.9) {
            return checker.check_state(&self.plan, &committed).await;
        }
        let (plan, monitor, clock) = (self.plan.clone(), engine.monitor.clone(), self.clock.clone());
        let queries = Queries {
            plan,
            state: monitor.clone(),
            monitor,
            clock,
            budget: Budget::new(1 << 20),
            timeout: Duration::from_secs(1),
        };
        checker.check_drpc(&queries, &committed).await
    }
}
