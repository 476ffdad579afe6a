//! One machine of a run with shards: a disk for each shard, and a daemon with an engine for each.

use crate::{
    base::{Result, Shard},
    engine::{
        Engine, Goal, Ownership,
        tests::{
            faults::{Faults, Point},
            ledger::{TestLedger, Topics},
            parts::{TestClock, engine, monitors},
            sim::{
                check::{CheckResult, tells_of_a_full_disk},
                disk::Disk,
                injector::FaultInjector,
            },
        },
    },
    plan::Plan,
    state::NumberedStore,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio_util::task::AbortOnDropHandle;

/// The machine that the owners' group names for each shard.
pub type Owners = Arc<Mutex<Vec<char>>>;

/// A daemon's place in the owners' group, for one shard.
struct Seat {
    owners: Owners,
    shard: usize,
    injector: Arc<FaultInjector>,
}

impl Seat {
    fn is_owner(&self) -> bool {
        self.owners.lock()[self.shard] == self.injector.name
    }
}

#[async_trait]
impl Ownership for Seat {
    async fn acquire(&self) -> Result<()> {
        while !self.is_owner() {
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
        self.injector.pass(Point::Acquire).await
    }

    /// Some daemons wait for a shard without following its ledger.
    async fn standing_by(&self) {
        if self.is_owner() || self.injector.sim.chance(0.3) {
            std::future::pending().await
        }
    }

    async fn are_all_up_to_date(&self) -> Result<bool> {
        Ok(!self.injector.sim.has_old_daemon())
    }

    async fn lost(&self) {
        while self.is_owner() {
            tokio::time::sleep(self.injector.sim.time_up_to(4000) + Duration::from_millis(100)).await;
        }
    }
}

/// An engine that is running.
struct ShardTask {
    engine: Arc<Engine>,
    task: AbortOnDropHandle<Result<()>>,
}

pub struct Machine {
    pub injector: Arc<FaultInjector>,
    pub plan: Arc<Plan>,
    /// By shard. A shard that a reshard retires keeps its disk, and finds it again if a later one brings it back.
    disks: Vec<Arc<Disk>>,
    /// By shard, or empty while no daemon runs.
    daemon: Vec<ShardTask>,
}

impl Machine {
    pub fn new(injector: Arc<FaultInjector>, plan: Plan) -> Self {
        let mut machine = Self { injector, plan: Arc::new(plan), disks: Vec::new(), daemon: Vec::new() };
        machine.add_disks();
        machine
    }

    pub fn name(&self) -> char {
        self.injector.name
    }

    pub fn is_down(&self) -> bool {
        self.daemon.is_empty()
    }

    /// The running daemon's engine for a shard.
    pub fn engine(&self, shard: usize) -> Arc<Engine> {
        self.daemon[shard].engine.clone()
    }

    /// Edits the number of shards in the machine's topology.
    pub fn set_shards(&mut self, shards: u32) {
        if shards != self.plan.shards() {
            self.plan = Arc::new(self.plan.with_shards(shards).unwrap());
            self.add_disks();
        }
    }

    fn add_disks(&mut self) {
        while self.disks.len() < self.plan.shards() as usize {
            self.disks.push(Arc::new(Disk::new(&self.injector, None)));
        }
    }

    /// Loses each disk at these odds, and cuts the power to the others.
    pub async fn reboot(&self, odds_of_a_loss: f64) {
        for disk in &self.disks {
            if self.injector.sim.chance(odds_of_a_loss) {
                disk.lose();
            } else {
                disk.cut_power().await;
            }
        }
    }

    /// The engines of a new process, one for each shard. None runs yet.
    pub fn new_engines(
        &self,
        topics: &Arc<Topics>,
        goal: Goal,
        ownership: impl Fn(Shard) -> Arc<dyn Ownership>,
    ) -> Vec<Arc<Engine>> {
        let sim = &self.injector.sim;
        self.injector.revive();
        let clock = Arc::new(TestClock { began: sim.began, began_ms: 1_000_000 + sim.below(1000) as i64 });
        let mut engines = Vec::new();
        for (shard, monitor) in Shard::all(self.plan.shards()).zip(monitors(&self.plan)) {
            let store = Arc::new(NumberedStore::new(self.disks[shard.index as usize].clone()));
            let ledger = Arc::new(TestLedger::new(topics, shard, self.injector.clone()));
            let mut engine = engine(self.plan.clone(), monitor, store, ledger, ownership(shard), clock.clone());
            engine.environment.shard = shard;
            engine.goal = goal;
            engines.push(Arc::new(engine));
        }
        engines
    }

    pub fn start(&mut self, topics: &Arc<Topics>, owners: &Owners, goal: Goal) {
        self.injector.sim.count("starts of a daemon with shards", self.name());
        let seat = |shard: Shard| -> Arc<dyn Ownership> {
            Arc::new(Seat { owners: owners.clone(), shard: shard.index as usize, injector: self.injector.clone() })
        };
        for engine in self.new_engines(topics, goal, seat) {
            let task = AbortOnDropHandle::new(tokio::spawn(run_and_stay(engine.clone())));
            self.daemon.push(ShardTask { engine, task });
        }
    }

    /// As `kill -9`.
    pub async fn kill(&mut self) {
        for shard in &self.daemon {
            shard.task.abort();
        }
        futures::future::join_all(self.daemon.drain(..).map(|shard| shard.task)).await;
    }

    /// Notices a crash, or a shard that has ended and takes its daemon with it. Only a full disk may end a shard.
    pub async fn reap(&mut self) -> CheckResult {
        let Some(ended) = self.daemon.iter().position(|shard| shard.task.is_finished()) else {
            if self.injector.has_crashed() {
                self.kill().await;
            }
            return Ok(());
        };
        let task = self.daemon.remove(ended).task;
        self.kill().await;
        match task.await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) if tells_of_a_full_disk(&error) => Ok(()),
            Ok(Err(error)) => Err(format!("{} ended with: {error}", self.name())),
            Err(panic) => Err(panic.to_string()),
        }
    }
}

/// A shard with peers reports that it has reached its goal, and one without ends instead. This makes them look alike.
async fn run_and_stay(engine: Arc<Engine>) -> Result<()> {
    engine.run().await?;
    assert!(!engine.environment.shard.has_peers(), "a shard ended while its peers may need it");
    engine.monitor.saw_drained(true);
    std::future::pending().await
}
