//! One run of a job with shards: daemons take them from each other under faults, and stand by for the rest.
//!
//! Shards commit independently, so the answers are checked once the exchange has drained.

mod job;

use super::{
    Verdict,
    disk::Disk,
    injector::{FaultInjector, Fortune, Health, Story},
};
use crate::{
    base::{Result, Shard},
    engine::{
        Engine, Goal, Ownership,
        query::{Query, Scattered, ShardView, ShardViews},
        tests::{
            exchange::Exchange,
            faults::{Faults, Point},
            log::{Log, TestLedger},
            parts::{TestClock, engine, monitors},
        },
    },
    plan::Plan,
    state::NumberedStore,
};
use async_trait::async_trait;
use fastrand::Rng;
use job::Input;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

const CALM: Duration = Duration::from_secs(600);
const KEEPS_DELETES: Duration = Duration::from_secs(6);

/// Whom the group names for each shard.
type Owners = Arc<Mutex<Vec<char>>>;

struct Seat {
    owners: Owners,
    shard: usize,
    luck: Arc<FaultInjector>,
}

impl Seat {
    fn is_owner(&self) -> bool {
        self.owners.lock()[self.shard] == self.luck.name
    }
}

#[async_trait]
impl Ownership for Seat {
    async fn acquire(&self) -> Result<()> {
        while !self.is_owner() {
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
        self.luck.pass(Point::Acquire).await
    }

    async fn standing_by(&self) {
        if self.is_owner() || self.luck.fortune.chance(0.3) {
            std::future::pending().await
        }
    }

    async fn lost(&self) {
        while self.is_owner() {
            tokio::time::sleep(self.luck.fortune.time_up_to(4000) + Duration::from_millis(100)).await;
        }
    }
}

struct Machine {
    luck: Arc<FaultInjector>,
    plan: Arc<Plan>,
    disks: Vec<Arc<Disk>>,
    /// By shard, or none.
    process: Vec<(Arc<Engine>, AbortOnDropHandle<Result<()>>)>,
}

impl Machine {
    async fn kill(&mut self) {
        self.process.iter().for_each(|(_, task)| task.abort());
        futures::future::join_all(self.process.drain(..).map(|(_, task)| task)).await;
    }

    /// A shard that ends takes its daemon with it. Only a fault of its disk may do that.
    async fn reap(&mut self) -> Verdict {
        let ended =
            self.process.iter().position(|(_, task)| task.is_finished()).map(|shard| self.process.remove(shard).1);
        if ended.is_some() || *self.luck.health.lock() == Health::Crashed {
            self.kill().await;
        }
        let Some(task) = ended else { return Ok(()) };
        match task.await.map_err(|panic| panic.to_string())? {
            Err(error) if !error.to_string().contains("is full") => {
                Err(format!("{} ended with: {error}", self.luck.name))
            }
            _ => Ok(()),
        }
    }
}

struct Run {
    fortune: Arc<Fortune>,
    input: Input,
    logs: Vec<Arc<Mutex<Log>>>,
    exchange: Exchange,
    owners: Owners,
    machines: Vec<Machine>,
}

pub async fn run(seed: u64, is_told: bool) -> (Verdict, Story) {
    let mut random = Rng::with_seed(seed);
    let shards = if seed % 1000 == 399 { random.u8(8..=64) } else { random.u8(2..=4) }.into();
    // A daemon of many shards meets as many more points.
    let odds =
        [0.01, 0.04, 0.01].map(|most| if random.u8(..3) == 0 { 0.0 } else { most * random.f64() / shards as f64 });
    let fortune = Arc::new(Fortune {
        born: Instant::now(),
        random: random.into(),
        story: Mutex::default(),
        odds: odds.into(),
        is_told,
    });
    fortune.tell(format_args!("{shards} shards"));
    let input = Input::new(&fortune, shards);
    let machine = |name| {
        let luck = Arc::new(FaultInjector { name, fortune: fortune.clone(), health: Mutex::new(Health::Well) });
        let disks = (0..shards).map(|_| Arc::new(Disk::new(&luck, Box::new(|_, _| ())))).collect();
        Machine { plan: Arc::new(input.plan(shards, &luck)), luck, disks, process: Vec::new() }
    };
    let log = || Log::keeping_deletes(KEEPS_DELETES, 2 + fortune.below(40));
    let mut run = Run {
        machines: ('A'..).take(1 + fortune.below(3)).map(machine).collect(),
        logs: (0..shards).map(|_| Arc::new(log().into())).collect(),
        exchange: Arc::new((0..shards).map(|_| Mutex::default()).collect()),
        owners: Arc::new(vec!['A'; shards].into()),
        fortune: fortune.clone(),
        input,
    };
    let verdict = run.play().await;
    (verdict, fortune.story.lock().clone())
}

impl Run {
    fn start(&mut self, machine: usize, goal: Goal) {
        let Machine { luck, plan, disks, process } = &mut self.machines[machine];
        self.fortune.count("starts of a daemon with shards", luck.name);
        *luck.health.lock() = Health::Well;
        let clock = Arc::new(TestClock(self.fortune.born, 1_000_000 + self.fortune.below(1000) as i64));
        for ((shard, monitor), (disk, log)) in
            Shard::all(plan.shards()).zip(monitors(plan)).zip(disks.iter().zip(&self.logs))
        {
            let ledger = TestLedger::new(log, luck.clone()).with_exchange(self.exchange.clone(), shard.index as usize);
            let seat = Seat { owners: self.owners.clone(), shard: shard.index as usize, luck: luck.clone() };
            let store = Arc::new(NumberedStore::new(disk.clone()));
            let mut engine = engine(plan.clone(), monitor, store, Arc::new(ledger), Arc::new(seat), clock.clone());
            (engine.environment.shard, engine.goal) = (shard, goal);
            let engine = Arc::new(engine);
            process.push((engine.clone(), AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await }))));
        }
    }

    async fn play(&mut self) -> Verdict {
        let fortune = self.fortune.clone();
        let (storm, odds) =
            (Duration::from_secs(5) + fortune.time_up_to(25_000), [(); 5].map(|()| fortune.below(3) as f64 / 2.0));
        while fortune.born.elapsed() < storm {
            (0..fortune.below(4)).for_each(|_| self.input.send(&fortune));
            self.strike(odds).await;
            self.tick().await?;
        }
        fortune.tell("The storm is over");
        *fortune.odds.lock() = Default::default();
        for machine in 0..self.machines.len() {
            self.machines[machine].kill().await;
            self.start(machine, Goal::CatchUp);
        }
        while !self.owning().0.iter().all(|engine| engine.monitor.is_drained()) {
            self.tick().await?;
            if fortune.born.elapsed() > storm + CALM {
                return Err("with no more faults, the exchange never drained".to_owned());
            }
        }
        self.check().await
    }

    async fn strike(&mut self, [kills, moves, timeouts, compactions, losses]: [f64; 5]) {
        let (fortune, shard, index) =
            (self.fortune.clone(), self.fortune.below(self.logs.len()), self.fortune.below(self.machines.len()));
        let machine = &mut self.machines[index];
        if fortune.chance(0.04 * kills) {
            machine.kill().await;
        }
        if fortune.chance(0.2 * moves)
            && std::mem::replace(&mut self.owners.lock()[shard], machine.luck.name) != machine.luck.name
        {
            fortune.count("moves of a shard", format_args!("{shard} to {}", machine.luck.name));
        }
        {
            let mut log = self.logs[shard].lock();
            match fortune.below(2) {
                0 if fortune.chance(0.3 * timeouts) && log.has_open_transaction() => log.abort(),
                0 => log.deliver(),
                _ if fortune.chance(compactions) => log.compact(KEEPS_DELETES),
                _ => {}
            }
        }
        if machine.process.is_empty() && fortune.chance(0.7) {
            for disk in &machine.disks {
                if fortune.chance(0.2 * losses) {
                    disk.lose();
                } else {
                    disk.cut_power().await;
                }
            }
            self.start(index, Goal::Run);
        }
    }

    async fn tick(&mut self) -> Verdict {
        tokio::time::sleep(self.fortune.time_up_to(600) + Duration::from_millis(1)).await;
        for machine in &mut self.machines {
            machine.reap().await?;
        }
        Ok(())
    }

    fn owning(&self) -> Owning {
        let owner =
            |(shard, name): (usize, &char)| self.machines[*name as usize - 'A' as usize].process[shard].0.clone();
        Owning(self.owners.lock().iter().enumerate().map(owner).collect())
    }

    async fn check(&self) -> Verdict {
        let (owning, plan, mut state) = (self.owning(), &self.machines[0].plan, Vec::new());
        let manifest = owning.0[0].monitor.committed().ok_or("the first shard shows nothing")?.manifest;
        let (view, query) = (
            Scattered::new(plan.clone(), manifest, Arc::new(owning)),
            Query::new(plan.state("totals").unwrap(), &[]).unwrap(),
        );
        let collect = |row: &[u8]| {
            state.push(serde_json::from_slice(row).unwrap());
            Ok(())
        };
        view.committed().rows(&query, collect).await.map_err(|error| error.to_string())?;
        let output: Vec<_> = self
            .logs
            .iter()
            .flat_map(|log| log.lock().history.iter().flat_map(|commit| commit.records.clone()).collect::<Vec<_>>())
            .collect();
        *self.fortune.story.lock().counts.entry("rows that crossed the exchange").or_default() += output.len() as u64;
        self.input.check(&output, state)
    }
}

/// Each shard's owner.
struct Owning(Vec<Arc<Engine>>);

#[async_trait]
impl ShardViews for Owning {
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>> {
        let monitor = &self.0[shard as usize].monitor;
        Ok(Box::new(monitor.committed().ok_or_else(|| monitor.not_ready())?))
    }
}
