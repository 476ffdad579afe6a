//! One machine of a run with one shard: its disk, its clock, and the process on it.

use super::{
    check::{CheckResult, tells_of_a_full_disk},
    checker::Checker,
    disk::{Disk, Watcher, Written},
    injector::FaultInjector,
    input::{Input, Offsets, Spout},
    job::Job,
    simulator::Simulator,
};
use crate::{
    admin::Reset,
    base::{Error, Result, Txid},
    engine::{
        Committed, Engine, Ownership, Queries, SoleOwner,
        tests::{
            faults::{Faults, Point},
            ledger::TestLedger,
            log::{Commit, Log},
            parts::{Table, TestClock, TestTarget, engine, monitors},
        },
    },
    external::Transactionality,
    ledger::{Ledger, LocalLedger},
    logical::LedgerKind,
    plan::Plan,
    spout::SpoutKind,
    state::{Checkpoint, NumberedStore, Positions},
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
pub struct Shared {
    pub job: Job,
    sim: Arc<Simulator>,
    pub input: Arc<Mutex<Input>>,
    pub log: Arc<Mutex<Log>>,
    pub table: Arc<Mutex<Table>>,
    /// The machine that the owners' group names.
    pub owner: Mutex<char>,
    /// The input of each transactional batch that has reached any disk.
    written: Mutex<BTreeMap<Txid, BatchInput>>,
    /// The states that a reset has been tried on.
    pub resets: Mutex<BTreeSet<&'static str>>,
}

/// What must be the same in every attempt of a transactional batch.
#[derive(Clone, PartialEq)]
struct BatchInput {
    positions: Positions,
    time_ms: i64,
}

impl Shared {
    pub fn new(job: Job, sim: &Arc<Simulator>, log: Log) -> Self {
        Self {
            job,
            sim: sim.clone(),
            input: Arc::default(),
            log: Arc::new(Mutex::new(log)),
            table: Arc::default(),
            owner: Mutex::new('A'),
            written: Mutex::default(),
            resets: Mutex::default(),
        }
    }

    /// Hears of a checkpoint that is written to any machine's disk.
    fn saw_write(&self, checkpoint: Checkpoint, written: Written) {
        if written == Written::WithBatch && self.job.is_transactional {
            let input = BatchInput { positions: checkpoint.positions.clone(), time_ms: checkpoint.time_ms };
            let earlier = self.written.lock().insert(checkpoint.txid, input.clone());
            if earlier.is_some_and(|earlier| earlier != input) {
                self.sim.violate(format!("two attempts of the transactional batch {} differ", checkpoint.txid));
            }
        }
        // Under the local ledger the write is the commit. The checker follows it in the log's history all the same.
        let history = &mut self.log.lock().history;
        if self.job.ledger == LedgerKind::Local && history.last().is_none_or(|last| last.checkpoint != checkpoint) {
            history.push(Commit::new(checkpoint));
        }
    }
}

/// A daemon's place in the owners' group. It hears from the group late, and may stall between that and fencing.
struct Membership {
    shared: Arc<Shared>,
    injector: Arc<FaultInjector>,
}

impl Membership {
    fn is_owner(&self) -> bool {
        *self.shared.owner.lock() == self.injector.name
    }
}

#[async_trait]
impl Ownership for Membership {
    async fn acquire(&self) -> Result<()> {
        while !self.is_owner() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.injector.pass(Point::Acquire).await
    }

    async fn are_all_up_to_date(&self) -> Result<bool> {
        Ok(!self.shared.sim.has_old_daemon())
    }

    async fn lost(&self) {
        while self.is_owner() {
            tokio::time::sleep(self.shared.sim.time_up_to(4000) + Duration::from_millis(100)).await;
        }
    }
}

/// A daemon or a reset that is running.
struct Process {
    engine: Arc<Engine>,
    task: AbortOnDropHandle<Result<()>>,
}

pub struct Machine {
    pub disk: Arc<Disk>,
    injector: Arc<FaultInjector>,
    process: Option<Process>,
    shared: Arc<Shared>,
    plan: Arc<Plan>,
    clock: Arc<TestClock>,
}

impl Machine {
    pub fn new(name: char, shared: &Arc<Shared>) -> Self {
        let job = &shared.job;
        let sim = &shared.sim;
        let injector = Arc::new(FaultInjector::new(name, sim));
        let replays = if job.is_transactional { Transactionality::Transactional } else { Transactionality::Opaque };
        let kind = SpoutKind { replays, ..SpoutKind::default() };
        let spout = Spout { input: shared.input.clone(), injector: injector.clone(), kind, next: Offsets::default() };
        let mut plan = job.plan(spout, &mut sim.random.lock());
        let target = TestTarget { table: shared.table.clone(), faults: injector.clone() };
        plan.targets.insert("stdout".to_owned(), Arc::new(target));
        let watching = shared.clone();
        let watcher: Watcher = Box::new(move |checkpoint, written| watching.saw_write(checkpoint, written));
        Self {
            disk: Arc::new(Disk::new(&injector, Some(watcher))),
            injector,
            process: None,
            shared: shared.clone(),
            plan: Arc::new(plan),
            // No two clocks agree.
            clock: Arc::new(TestClock { began: sim.began, began_ms: 1_000_000 + sim.below(1000) as i64 }),
        }
    }

    pub fn name(&self) -> char {
        self.injector.name
    }

    pub fn is_down(&self) -> bool {
        self.process.is_none()
    }

    /// What the machine's daemon shows to queries.
    pub fn committed(&self) -> Option<Committed> {
        self.process.as_ref()?.engine.monitor.committed()
    }

    /// The engine of a new process.
    fn new_engine(&self, ownership: Arc<dyn Ownership>) -> Arc<Engine> {
        self.injector.revive();
        let store = Arc::new(NumberedStore::new(self.disk.clone()));
        let ledger: Arc<dyn Ledger> = if self.plan.ledger == LedgerKind::Local {
            Arc::new(LocalLedger(store.clone()))
        } else {
            Arc::new(TestLedger::only(&self.shared.log, self.injector.clone()))
        };
        let monitor = monitors(&self.plan).remove(0);
        Arc::new(engine(self.plan.clone(), monitor, store, ledger, ownership, self.clock.clone()))
    }

    pub fn start(&mut self) {
        self.shared.sim.count("starts", self.name());
        let membership = Membership { shared: self.shared.clone(), injector: self.injector.clone() };
        let engine = self.new_engine(Arc::new(membership));
        let running = engine.clone();
        let task = tokio::spawn(async move { running.run().await });
        self.process = Some(Process { engine, task: AbortOnDropHandle::new(task) });
    }

    /// Starts a reset of one state. It asks no group, so it must be safe even beside a daemon that runs.
    pub fn reset(&mut self, state: &'static str) {
        self.shared.sim.count("resets", format_args!("{} drops {state}", self.name()));
        self.shared.resets.lock().insert(state);
        let engine = self.new_engine(Arc::new(SoleOwner));
        let task = tokio::spawn(reset_and_check(engine.clone(), self.shared.clone(), state));
        self.process = Some(Process { engine, task: AbortOnDropHandle::new(task) });
    }

    /// As SIGTERM: the daemon ends after the batch in hand.
    pub fn terminate(&self) {
        if let Some(process) = &self.process {
            process.engine.stop.cancel();
        }
    }

    /// As `kill -9`.
    pub async fn kill(&mut self) {
        if let Some(Process { engine, task }) = self.process.take() {
            self.shared.sim.add_to_count("batches tried again", engine.monitor.metrics.replays.get());
            task.abort();
            task.await.ok();
        }
    }

    /// Notices a process that has crashed or ended. Only a fault of its disk may end it with an error.
    pub async fn reap(&mut self) -> CheckResult {
        if self.injector.has_crashed() {
            self.kill().await;
        }
        let Some(Process { task, .. }) = self.process.take_if(|process| process.task.is_finished()) else {
            return Ok(());
        };
        match task.await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) if tells_of_a_full_disk(&error) || tells_of_lasting_damage(&error) => Ok(()),
            Ok(Err(error)) => Err(format!("{} ended with: {error}", self.name())),
            Err(panic) => Err(panic.to_string()),
        }
    }

    pub async fn check_queries(&self, checker: &Checker) -> CheckResult {
        let Some(Process { engine, .. }) = &self.process else { return Ok(()) };
        let Some(committed) = engine.monitor.committed() else { return Ok(()) };
        self.shared.sim.add_to_count("queries checked", 1);
        if self.shared.sim.chance(0.9) {
            return checker.check_state(&self.plan, &committed).await;
        }
        let queries = Queries::new(
            self.plan.clone(),
            engine.monitor.clone(),
            engine.monitor.clone(),
            self.clock.clone(),
            1 << 20,
            Duration::from_secs(1),
        );
        checker.check_drpc(&queries, &committed).await
    }
}

/// Whether an error tells of a disk that was damaged again right after a rebuild. Only its words say so.
fn tells_of_lasting_damage(error: &Error) -> bool {
    error.to_string().contains("the store is damaged. A rebuild")
}

/// A reset does not try again, so any fault may end it. One that reports success must have dropped the state.
async fn reset_and_check(engine: Arc<Engine>, shared: Arc<Shared>, state: &'static str) -> Result<()> {
    let commits_before = shared.log.lock().history.len();
    if engine.reset(&Reset::states([state])).await.is_ok() {
        shared.sim.count("resets that succeeded", state);
        let history = &shared.log.lock().history[commits_before.saturating_sub(1)..];
        if history.iter().all(|commit| commit.checkpoint.manifest.states.contains_key(state)) {
            shared.sim.violate(format!("a reset left `{state}` as it was"));
        }
    }
    Ok(())
}
