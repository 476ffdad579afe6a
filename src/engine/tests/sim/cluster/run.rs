//! The course of a run with shards: a storm, in some seeds a recompute or reshards with a storm after each, a calm, and the checks.

use super::{
    branch::ANSWER,
    edited::{self, Edition},
    job::Input,
    machine::{Machine, Owners},
    recompute::recompute,
    reshard::{reshard, stored_shards},
    views::{FAILED, VIEW},
};
use crate::{
    base::Result,
    engine::{
        Engine, Goal, Query, Scattered, ShardView, ShardViews,
        tests::{
            ledger::Topics,
            log::{Log, SinkRecord},
            sim::{
                check::{CheckResult, ensure, live_cells},
                injector::FaultInjector,
                simulator::{FaultOdds, Simulator, Trace, draw_odds},
            },
        },
    },
};
use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

/// How long the job may take to catch up once faults have ended.
const CALM: Duration = Duration::from_secs(600);
const KEEPS_DELETES: Duration = Duration::from_secs(6);
/// A rebuild starts over if it outlasts half of [`KEEPS_DELETES`], as one of a large state does in the storm's short pages.
const CALM_PAGE_LEN: usize = 200;

/// How much a run has of each fault that comes from outside a daemon's calls: 0, 0.5 or 1.
struct Severity {
    kills: f64,
    moves: f64,
    timeouts: f64,
    compactions: f64,
    lost_disks: f64,
}

impl Severity {
    fn random(sim: &Simulator) -> Self {
        let draw = || sim.below(3) as f64 / 2.0;
        Self { kills: draw(), moves: draw(), timeouts: draw(), compactions: draw(), lost_disks: draw() }
    }
}

struct Run {
    sim: Arc<Simulator>,
    input: Input,
    topics: Arc<Topics>,
    owners: Owners,
    machines: Vec<Machine>,
}

/// One seed in eight has a recompute, and so has every other one of those with one reshard.
pub fn has_recompute(seed: u64) -> bool {
    seed % 8 == 3 || seed % 16 == 9
}

pub async fn run(seed: u64, is_verbose: bool) -> (CheckResult, Trace) {
    let mut random = Rng::with_seed(seed);
    let shards = usize::from(if seed % 1000 == 399 { random.u8(8..=64) } else { random.u8(2..=4) });
    // A daemon of many shards meets as many more points.
    let odds = FaultOdds {
        crash: draw_odds(&mut random, 0.01) / shards as f64,
        error: draw_odds(&mut random, 0.04) / shards as f64,
        stall: draw_odds(&mut random, 0.01) / shards as f64,
    };
    let sim = Arc::new(Simulator::new(random, odds, is_verbose));
    sim.log(format_args!("{shards} shards"));
    let mut input = Input::new(&sim, shards);
    if has_recompute(seed) {
        input.edition = Some(Edition::Old);
    }
    let mut machines = Vec::new();
    for name in ('A'..).take(1 + sim.below(3)) {
        let injector = Arc::new(FaultInjector::new(name, &sim));
        let plan = input.plan(shards, &injector);
        machines.push(Machine::new(injector, plan));
    }
    let topics = Arc::new(Topics::default());
    for _ in 0..shards {
        topics.add_partition(Arc::new(Mutex::new(Log::new(KEEPS_DELETES, 3 + sim.below(40), 1 << (8 + sim.below(8))))));
    }
    let owners = Arc::new(Mutex::new(vec!['A'; shards]));
    let mut run = Run { sim: sim.clone(), input, topics, owners, machines };
    // A reshard costs about as much as the rest of a run, so one seed in eight has one, and another has two.
    let reshards = match seed % 8 {
        1 => 1,
        5 => 2,
        _ => 0,
    };
    let result = run.play(reshards).await;
    (result, sim.trace.lock().clone())
}

impl Run {
    async fn play(&mut self, reshards: usize) -> CheckResult {
        let length = Duration::from_secs(5) + self.sim.time_up_to(25_000);
        let severity = Severity::random(&self.sim);
        self.storm(length, &severity).await?;
        if self.input.edition.is_some() {
            self.stop_and_recompute().await?;
            self.storm(self.sim.time_up_to(6000), &severity).await?;
        }
        for _ in 0..reshards {
            self.stop_and_reshard().await?;
            self.storm(Duration::from_secs(2) + self.sim.time_up_to(10_000), &severity).await?;
        }
        self.catch_up().await?;
        self.check().await
    }

    fn shards(&self) -> usize {
        self.owners.lock().len()
    }

    async fn storm(&mut self, length: Duration, severity: &Severity) -> CheckResult {
        let began = Instant::now();
        while began.elapsed() < length {
            for _ in 0..self.sim.below(4) {
                self.input.send(&self.sim);
            }
            self.inject(severity).await;
            self.tick().await?;
        }
        Ok(())
    }

    /// Aims faults at a random shard and a random machine, and mostly starts that machine's daemon if it is down.
    async fn inject(&mut self, severity: &Severity) {
        let sim = &self.sim;
        let shard = sim.below(self.shards());
        let index = sim.below(self.machines.len());
        let machine = &mut self.machines[index];
        if sim.chance(0.04 * severity.kills) {
            machine.kill().await;
        }
        if sim.chance(0.2 * severity.moves) && self.owners.lock()[shard] != machine.name() {
            self.owners.lock()[shard] = machine.name();
            sim.count("moves of a shard", format_args!("{shard} to {}", machine.name()));
        }
        disturb_log(sim, &mut self.topics.log(shard).lock(), severity);
        if machine.is_down() && sim.chance(0.7) {
            machine.reboot(0.2 * severity.lost_disks).await;
            machine.start(&self.topics, &self.owners, Goal::Run);
        }
    }

    async fn tick(&mut self) -> CheckResult {
        self.sim.tick().await;
        for machine in &mut self.machines {
            machine.reap().await?;
        }
        Ok(())
    }

    /// Kills every daemon wherever it stands, reshards the job, and edits each machine's topology to match.
    async fn stop_and_reshard(&mut self) -> CheckResult {
        // The command refuses a job that has never run.
        let Some(from) = stored_shards(&self.topics) else { return Ok(()) };
        for machine in &mut self.machines {
            machine.kill().await;
        }
        let to = reshard(&self.sim, &self.topics, &mut self.machines, from).await?;
        for machine in &mut self.machines {
            machine.set_shards(to);
        }
        self.owners.lock().resize(to as usize, 'A');
        Ok(())
    }

    /// Kills every daemon wherever it stands, switches the job over, and gives each machine the new topology.
    async fn stop_and_recompute(&mut self) -> CheckResult {
        for machine in &mut self.machines {
            machine.kill().await;
        }
        // A daemon that takes a shard during the switch then finds something to commit.
        for _ in 0..20 {
            self.input.send(&self.sim);
        }
        self.input.edition = Some(Edition::New);
        let plans = Vec::from_iter(
            self.machines.iter().map(|machine| Arc::new(self.input.plan(self.shards(), &machine.injector))),
        );
        recompute(&self.sim, &self.topics, &self.machines, plans[0].clone()).await?;
        for (machine, plan) in self.machines.iter_mut().zip(plans) {
            machine.plan = plan;
        }
        Ok(())
    }

    /// Ends the faults, starts every daemon anew, and waits until the owners have taken all input.
    async fn catch_up(&mut self) -> CheckResult {
        self.sim.log("The storm is over");
        *self.sim.odds.lock() = FaultOdds::NONE;
        for log in self.topics.logs().iter() {
            log.lock().page_len = CALM_PAGE_LEN;
        }
        let began = Instant::now();
        for machine in &mut self.machines {
            machine.kill().await;
            machine.start(&self.topics, &self.owners, Goal::CatchUp);
        }
        while !self.owning_engines().iter().all(|engine| engine.monitor.is_drained()) {
            self.tick().await?;
            ensure(began.elapsed() <= CALM, || "with no more faults, the exchange never drained".to_owned())?;
        }
        Ok(())
    }

    /// Each shard's engine on the machine that owns it.
    fn owning_engines(&self) -> Vec<Arc<Engine>> {
        let mut engines = Vec::new();
        for (shard, &owner) in self.owners.lock().iter().enumerate() {
            let machine = self.machines.iter().find(|machine| machine.name() == owner).unwrap();
            engines.push(machine.engine(shard));
        }
        engines
    }

    async fn check(&self) -> CheckResult {
        let totals = self.query("totals").await?;
        let answer = self.query(ANSWER).await?;
        let output = self.output()?;
        self.sim.add_to_count("rows that crossed the exchange", output.len() as u64);
        self.input.check(&output, &totals, &answer)?;
        if self.input.edition.is_some() {
            self.input.check_edited(&output, &self.query(edited::TOTALS).await?)?;
        }
        if self.input.has_view {
            self.input.check_views(&output, &self.query(VIEW).await?)?;
            self.sim.count("views checked", VIEW);
            let letters = output.iter().filter(|record| *record.topic == *FAILED).count();
            self.sim.add_to_count("rows judged in a pause", letters as u64);
        }
        // What reshards have left behind must be gone by now.
        for engine in self.owning_engines() {
            live_cells(&engine.monitor.committed().ok_or("a shard shows nothing")?).await?;
        }
        Ok(())
    }

    /// The sinks' records in the order of their commits. A reshard moves a key's records from one log to another.
    fn output(&self) -> CheckResult<Vec<SinkRecord>> {
        let mut commits = BTreeMap::new();
        for (shard, log) in self.topics.logs().iter().enumerate() {
            let history = &log.lock().history;
            let is_in_order = history.is_sorted_by_key(|commit| commit.checkpoint.txid);
            ensure(is_in_order, || format!("a txid of shard {shard} went back"))?;
            commits.extend(history.iter().map(|commit| (commit.sequence, commit.records.clone())));
        }
        Ok(commits.into_values().flatten().collect())
    }

    /// The rows of a state, from a query over all shards.
    async fn query(&self, state: &str) -> CheckResult<Vec<serde_json::Value>> {
        let engines = self.owning_engines();
        let plan = &self.machines[0].plan;
        let manifest = engines[0].monitor.committed().ok_or("the first shard shows nothing")?.manifest;
        let view = Scattered::committed(plan.clone(), manifest, Arc::new(OwnersViews { engines }));
        let query = Query::new(plan.state(state).unwrap(), &[]).unwrap();
        let mut rows = Vec::new();
        let collect = |row: &[u8]| {
            rows.push(serde_json::from_slice(row).unwrap());
            Ok(())
        };
        view.rows(&query, collect).await.map_err(|error| error.to_string())?;
        Ok(rows)
    }
}

/// Times a transaction out, lets a late commit arrive, or compacts.
fn disturb_log(sim: &Simulator, log: &mut Log, severity: &Severity) {
    if sim.below(2) == 0 {
        if sim.chance(0.3 * severity.timeouts) && log.has_open_transaction() {
            log.abort();
        } else {
            log.deliver();
        }
    } else if sim.chance(severity.compactions) {
        log.compact(KEEPS_DELETES);
    }
}

/// Reads each shard from its owner's engine.
struct OwnersViews {
    engines: Vec<Arc<Engine>>,
}

#[async_trait]
impl ShardViews for OwnersViews {
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>> {
        let monitor = &self.engines[shard as usize].monitor;
        Ok(Box::new(monitor.committed().ok_or_else(|| monitor.not_ready())?))
    }
}
