//! One run of a job with one shard: a storm of input and faults, then a calm in which the job must catch up.

use super::{
    check::{CheckResult, live_cells, same},
    checker::Checker,
    input::{PARTITIONS, offsets},
    job::Job,
    machine::{Machine, Shared},
    simulator::{FaultOdds, Simulator, Trace, draw_odds},
};
use crate::{
    engine::{Committed, tests::log::Log},
    logical::LedgerKind,
};
use fastrand::Rng;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

const LONGEST_STORM_MS: usize = 40_000;
/// How long the job may take to catch up once faults have ended.
const CALM: Duration = Duration::from_secs(120);
const KEEPS_DELETES: Duration = Duration::from_secs(6);
/// The states that a reset may drop.
const RESETTABLE: [&str; 2] = ["totals", "last"];

/// A fault that comes from outside a daemon's calls.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Terminate,
    NewOwner,
    TransactionTimeout,
    LateCommit,
    SlowMarkers,
    Compaction,
    PartitionAway,
    LostDisk,
    OldDisk,
    DamagedDisk,
    Reset,
}

/// Each fault, and its greatest chance at a tick.
const FAULTS: [(Fault, f64); 12] = [
    (Fault::Kill, 0.05),
    (Fault::Terminate, 0.02),
    (Fault::NewOwner, 0.12),
    (Fault::TransactionTimeout, 0.1),
    (Fault::LateCommit, 0.5),
    (Fault::SlowMarkers, 0.1),
    (Fault::Compaction, 0.6),
    (Fault::PartitionAway, 0.1),
    (Fault::LostDisk, 0.15),
    (Fault::OldDisk, 0.15),
    (Fault::DamagedDisk, 0.01),
    (Fault::Reset, 0.05),
];

struct Run {
    shared: Arc<Shared>,
    sim: Arc<Simulator>,
    machines: Vec<Machine>,
    checker: Checker,
}

pub async fn run(seed: u64, is_verbose: bool) -> (CheckResult, Trace) {
    let mut random = Rng::with_seed(seed);
    let job = Job::random(&mut random);
    let odds = FaultOdds {
        crash: draw_odds(&mut random, 0.03),
        error: draw_odds(&mut random, 0.06),
        stall: draw_odds(&mut random, 0.03),
    };
    let faults = FAULTS.map(|(fault, most)| (fault, draw_odds(&mut random, most)));
    let sim = Arc::new(Simulator::new(random, odds, is_verbose));
    sim.log(format_args!("{job:?}"));
    let checker = Checker::new(&job);
    let machines = if job.ledger == LedgerKind::Local { 1 } else { 1 + sim.below(3).max(sim.below(2)) };
    let log = Log::new(KEEPS_DELETES, 3 + sim.below(40), 1 << (8 + sim.below(8)));
    let shared = Arc::new(Shared::new(job, &sim, log));
    let machines = ('A'..).take(machines).map(|name| Machine::new(name, &shared)).collect();
    let mut run = Run { shared, sim: sim.clone(), machines, checker };
    let result = run.play(&faults).await;
    (result, sim.trace.lock().clone())
}

impl Run {
    /// `faults` has each fault's chance at a tick.
    async fn play(&mut self, faults: &[(Fault, f64)]) -> CheckResult {
        self.storm(faults).await?;
        self.sim.log("The storm is over");
        *self.sim.odds.lock() = FaultOdds::NONE;
        self.shared.input.lock().is_away = [false; PARTITIONS];
        self.shared.log.lock().marker_delay = Duration::ZERO;
        self.catch_up().await?;
        self.compare_with_rebuild().await
    }

    async fn storm(&mut self, faults: &[(Fault, f64)]) -> CheckResult {
        let sim = self.sim.clone();
        let odds_of_a_spare_start = [0.03, 0.2, 0.8][sim.below(3)];
        let length = Duration::from_secs(3) + sim.time_up_to(LONGEST_STORM_MS);
        while sim.began.elapsed() < length {
            for _ in 0..sim.below(8) {
                if sim.chance(0.12) {
                    self.send(if sim.chance(0.85) { Entry::Record } else { Entry::Gap });
                }
            }
            for &(fault, odds) in faults {
                if sim.chance(odds) {
                    self.inject(fault).await;
                }
            }
            for machine in &mut self.machines {
                let is_owner = machine.name() == *self.shared.owner.lock();
                if machine.is_down() && sim.chance(if is_owner { 0.5 } else { odds_of_a_spare_start }) {
                    machine.start();
                }
            }
            self.tick().await?;
        }
        Ok(())
    }

    /// Appends to a random partition of the input.
    fn send(&self, entry: Entry) {
        let k = match self.sim.below(5) {
            0 => None,
            k => Some(k as i64),
        };
        let v = self.sim.below(50) as i64;
        let row = match entry {
            Entry::Record => Some((k, v)),
            Entry::Gap => None,
        };
        self.shared.input.lock().partitions[self.sim.below(PARTITIONS)].push(row);
    }

    /// Aims a fault at a random machine. A fault that does not fit the moment does nothing.
    async fn inject(&mut self, fault: Fault) {
        let sim = &self.sim;
        let shared = &self.shared;
        let index = sim.below(self.machines.len());
        let machine = &mut self.machines[index];
        let name = machine.name();
        let is_down = machine.is_down();
        // Only the Kafka ledger can make up for a store.
        let has_copy = shared.job.ledger == LedgerKind::Kafka;
        match fault {
            Fault::Kill if !is_down => {
                machine.kill().await;
                sim.count("kills", name);
            }
            Fault::Terminate => machine.terminate(),
            Fault::NewOwner if *shared.owner.lock() != name => {
                *shared.owner.lock() = name;
                sim.count("changes of owner", name);
            }
            Fault::TransactionTimeout if shared.log.lock().has_open_transaction() => {
                shared.log.lock().abort();
                sim.count("transaction timeouts", name);
            }
            Fault::LateCommit => shared.log.lock().deliver(),
            Fault::SlowMarkers => shared.log.lock().marker_delay = sim.time_up_to(1500),
            Fault::Compaction if has_copy => {
                shared.log.lock().compact(KEEPS_DELETES);
                sim.count("compactions", name);
            }
            Fault::PartitionAway => {
                shared.input.lock().is_away = std::array::from_fn(|_| sim.chance(0.25));
                sim.count("changes in which partitions are away", name);
            }
            Fault::LostDisk if is_down && has_copy => {
                machine.disk.lose();
                sim.count("lost disks", name);
            }
            Fault::OldDisk if is_down && has_copy => {
                machine.disk.restore_old_copy();
                sim.count("stale disks", name);
            }
            Fault::DamagedDisk if has_copy => {
                machine.disk.damage();
                sim.count("damaged disks", name);
            }
            Fault::Reset if is_down => machine.reset(RESETTABLE[sim.below(RESETTABLE.len())]),
            _ => {}
        }
    }

    /// Lets some time pass, and checks all that can be seen.
    async fn tick(&mut self) -> CheckResult {
        self.sim.tick().await;
        for machine in &mut self.machines {
            machine.reap().await?;
            if machine.is_down() && self.sim.chance(0.3) {
                machine.disk.cut_power().await;
            }
        }
        self.sim.check_no_violation()?;
        for machine in &self.machines {
            // Queries yield, and batches may commit meanwhile.
            self.checker.follow(&self.shared.log.lock().history, &self.shared.input.lock(), &self.sim)?;
            self.checker.check_target(&self.shared.table.lock())?;
            machine.check_queries(&self.checker).await?;
        }
        Ok(())
    }

    fn owner(&mut self) -> &mut Machine {
        let name = *self.shared.owner.lock();
        self.machines.iter_mut().find(|machine| machine.name() == name).unwrap()
    }

    /// What the owner shows to queries.
    fn shown(&mut self) -> Option<Committed> {
        self.owner().committed()
    }

    /// What is still to be done. `None` once the owner shows the last batch, and that has taken all input.
    fn unfinished(&mut self) -> Option<&'static str> {
        let shown = self.shown();
        let log = self.shared.log.lock();
        let input = self.shared.input.lock();
        let Some(last) = log.history.last().map(|commit| &commit.checkpoint) else { return Some("a first start") };
        if !input.rows(offsets(last), input.end()).is_empty() || !last.planned.is_empty() {
            Some("the input")
        } else if !self.checker.open_windows.is_empty() {
            Some("the windows")
        } else if self.checker.timed.as_ref().is_some_and(|timed| !timed.is_complete) {
            Some("the steps by event time")
        } else if !self.checker.has_followed(&log.history) || !self.checker.target_lacks_nothing() {
            Some("the target")
        } else if !last.dropped.is_empty() {
            Some("deleting dropped states")
        } else if shown.is_none_or(|shown| shown.txid != last.txid || shown.manifest != last.manifest) {
            Some("publishing")
        } else {
            None
        }
    }

    async fn catch_up(&mut self) -> CheckResult {
        let began = Instant::now();
        let mut nudged_at = began;
        loop {
            if self.owner().is_down() {
                self.owner().start();
            }
            self.shared.log.lock().compact(KEEPS_DELETES);
            self.tick().await?;
            let Some(what) = self.unfinished() else { return Ok(()) };
            if began.elapsed() > CALM {
                return Err(format!("with no more faults, it never finished {what}"));
            }
            // A reset here asks no group, so an idle owner learns of it only when it next commits.
            if nudged_at.elapsed() > CALM / 6 && !self.shared.resets.lock().is_empty() {
                nudged_at = Instant::now();
                self.send(Entry::Record);
            }
        }
    }

    /// A store that has been through everything must equal one that is rebuilt from the ledger.
    async fn compare_with_rebuild(&mut self) -> CheckResult {
        let lived = live_cells(&self.shown().unwrap()).await?;
        let commits = self.shared.log.lock().history.len();
        for machine in &mut self.machines {
            machine.kill().await;
        }
        if self.shared.job.ledger == LedgerKind::Kafka {
            self.owner().disk.lose();
        }
        self.catch_up().await?;
        let rebuilt = live_cells(&self.shown().unwrap()).await?;
        self.sim.check_no_violation()?;
        self.check_state_ids()?;
        // A process that the storm had left stalled may have committed in the last moment.
        if self.shared.log.lock().history.len() == commits { same("the cells", lived, rebuilt) } else { Ok(()) }
    }

    /// The model takes a new id for a reset, so a state that was never reset must have kept its first.
    fn check_state_ids(&self) -> CheckResult {
        let history = &self.shared.log.lock().history;
        let first = &history[0].checkpoint.manifest;
        let last = &history[history.len() - 1].checkpoint.manifest;
        for state in RESETTABLE {
            if !self.shared.resets.lock().contains(state) {
                same(format_args!("the id of `{state}`"), last.states[state].id, first.states[state].id)?;
            }
        }
        Ok(())
    }
}

/// What takes an offset of the input.
enum Entry {
    Record,
    /// A marker, or an aborted record.
    Gap,
}
