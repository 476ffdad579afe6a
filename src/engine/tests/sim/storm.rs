//! One run: a storm of input and faults, then a calm in which the job must catch up.

use super::{
    Verdict,
    checker::{Checker, offsets, same},
    injector::{Fortune, Story},
    input::PARTITIONS,
    job::Job,
    machine::{Machine, Outside},
};
use crate::{
    state::{Cell, Key, StateId, scan_all},
    topology::LedgerKind,
};
use fastrand::Rng;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

const LONGEST_STORM_MS: usize = 40_000;
/// How long the job may take to catch up once faults have ended.
const CALM: Duration = Duration::from_secs(120);
const KEEPS_DELETES: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Blow {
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

/// Each blow, and its greatest chance at a tick.
const BLOWS: [(Blow, f64); 12] = [
    (Blow::Kill, 0.05),
    (Blow::Terminate, 0.02),
    (Blow::NewOwner, 0.12),
    (Blow::TransactionTimeout, 0.1),
    (Blow::LateCommit, 0.5),
    (Blow::SlowMarkers, 0.1),
    (Blow::Compaction, 0.6),
    (Blow::PartitionAway, 0.1),
    (Blow::LostDisk, 0.15),
    (Blow::OldDisk, 0.15),
    (Blow::DamagedDisk, 0.01),
    (Blow::Reset, 0.05),
];

struct Run {
    outside: Arc<Outside>,
    fortune: Arc<Fortune>,
    machines: Vec<Machine>,
    checker: Checker,
}

pub async fn run(seed: u64, is_told: bool) -> (Verdict, Story) {
    let mut random = Rng::with_seed(seed);
    let job = Job::random(&mut random);
    // Each seed goes without some faults, which gives the others room to go deep.
    let mut some_of = |most: f64| if random.u8(..3) == 0 { 0.0 } else { most * random.f64() };
    let (odds, blows) = ([0.03, 0.06, 0.03].map(&mut some_of), BLOWS.map(|(blow, most)| (blow, some_of(most))));
    let (born, story, odds) = (Instant::now(), Mutex::default(), Mutex::new(odds));
    let fortune = Arc::new(Fortune { born, random: Mutex::new(random), story, odds, is_told });
    fortune.tell(format_args!("{job:?}"));
    let (checker, (input, log, table, written, resets)) = (Checker::new(&job), Default::default());
    let machines = if job.ledger == LedgerKind::Local { 1 } else { 1 + fortune.below(3).max(fortune.below(2)) };
    let outside =
        Arc::new(Outside { job, fortune: fortune.clone(), input, log, table, owner: 'A'.into(), written, resets });
    {
        let mut log = outside.log.lock();
        (log.keeps_deletes, log.page_extra) = (Some(KEEPS_DELETES), 2 + fortune.below(40));
    }
    let machines = ('A'..).take(machines).map(|name| Machine::new(name, &outside)).collect();
    let mut run = Run { outside, fortune: fortune.clone(), machines, checker };
    let verdict = run.play(&blows).await;
    (verdict, fortune.story.lock().clone())
}

impl Run {
    async fn play(&mut self, blows: &[(Blow, f64)]) -> Verdict {
        let (fortune, starts) = (self.fortune.clone(), [0.03, 0.2, 0.8][self.fortune.below(3)]);
        let storm = Duration::from_secs(3) + fortune.time_up_to(LONGEST_STORM_MS);
        while fortune.born.elapsed() < storm {
            (0..fortune.below(8)).filter(|_| fortune.chance(0.12)).for_each(|_| self.send(fortune.chance(0.85)));
            for &(blow, _) in blows.iter().filter(|(_, odds)| fortune.chance(*odds)) {
                self.strike(blow).await;
            }
            for machine in self.machines.iter_mut().filter(|machine| machine.process.is_none()) {
                let is_owner = machine.luck.name == *self.outside.owner.lock();
                if fortune.chance(if is_owner { 0.5 } else { starts }) {
                    machine.start();
                }
            }
            self.tick().await?;
        }
        fortune.tell("The storm is over");
        (*fortune.odds.lock(), self.outside.input.lock().is_away) = Default::default();
        self.outside.log.lock().marker_delay = Duration::ZERO;
        self.catch_up().await?;
        self.compare_with_rebuild().await
    }

    fn send(&self, is_record: bool) {
        let (k, v) = (Some(self.fortune.below(5) as i64).filter(|&k| k > 0), self.fortune.below(50) as i64);
        self.outside.input.lock().partitions[self.fortune.below(PARTITIONS)].push(is_record.then_some((k, v)));
    }

    async fn strike(&mut self, blow: Blow) {
        let (fortune, outside, index) = (&self.fortune, &self.outside, self.fortune.below(self.machines.len()));
        let machine = &mut self.machines[index];
        let (name, is_down, has_copy) =
            (machine.luck.name, machine.process.is_none(), outside.job.ledger == LedgerKind::Kafka);
        let what = match blow {
            Blow::Kill if !is_down => {
                machine.kill().await;
                "kills"
            }
            Blow::Terminate => return machine.process.iter().for_each(|(engine, _)| engine.stop.cancel()),
            Blow::NewOwner if std::mem::replace(&mut *outside.owner.lock(), name) != name => "changes of owner",
            Blow::TransactionTimeout if outside.log.lock().has_open_transaction() => {
                outside.log.lock().abort();
                "transaction timeouts"
            }
            Blow::LateCommit => return outside.log.lock().deliver(),
            Blow::SlowMarkers => return outside.log.lock().marker_delay = fortune.time_up_to(1500),
            Blow::Compaction if has_copy => {
                outside.log.lock().compact(KEEPS_DELETES);
                "compactions"
            }
            Blow::PartitionAway => {
                outside.input.lock().is_away = [(); PARTITIONS].map(|()| fortune.chance(0.25));
                "changes in which partitions are away"
            }
            Blow::LostDisk if is_down && has_copy => {
                machine.disk.lose();
                "lost disks"
            }
            Blow::OldDisk if is_down && has_copy => {
                machine.disk.restore_old_copy();
                "stale disks"
            }
            Blow::DamagedDisk if has_copy => {
                machine.disk.damage();
                "damaged disks"
            }
            Blow::Reset if is_down => return machine.reset(["totals", "last"][fortune.below(2)]),
            _ => return,
        };
        fortune.count(what, name);
    }

    /// Lets some time pass, and checks all that can be seen.
    async fn tick(&mut self) -> Verdict {
        tokio::time::sleep(self.fortune.time_up_to(600) + Duration::from_millis(1)).await;
        for machine in &mut self.machines {
            machine.reap().await?;
            if machine.process.is_none() && self.fortune.chance(0.3) {
                machine.disk.cut_power().await;
            }
        }
        self.fortune.story.lock().violation.take().map_or(Ok(()), Err)?;
        for machine in &self.machines {
            // Queries yield, and batches may commit meanwhile.
            self.checker.follow(&self.outside.log.lock().history, &self.outside.input.lock(), &self.fortune)?;
            self.checker.check_target(&self.outside.table.lock())?;
            machine.check_queries(&self.checker).await?;
        }
        Ok(())
    }

    fn owner(&mut self) -> &mut Machine {
        let name = *self.outside.owner.lock();
        self.machines.iter_mut().find(|machine| machine.luck.name == name).unwrap()
    }

    /// What is still to be done. `None` once the owner shows the last batch, and that has taken all input.
    fn unfinished(&mut self) -> Option<&'static str> {
        let shown = self.owner().process.as_ref().and_then(|(engine, _)| engine.monitor.committed());
        let (log, input) = (self.outside.log.lock(), self.outside.input.lock());
        let Some(last) = log.history.last().map(|commit| &commit.checkpoint) else { return Some("a first start") };
        let needs = [
            (input.rows(offsets(last), input.end()).is_empty() && last.planned.is_empty(), "the input"),
            (self.checker.open_windows.is_empty(), "the windows"),
            (self.checker.timed.as_ref().is_none_or(|timed| timed.is_complete), "the steps by event time"),
            (self.checker.has_followed(&log.history) && self.checker.target_lacks_nothing(), "the target"),
            (last.dropped.is_empty(), "deleting dropped states"),
            (shown.is_some_and(|shown| (shown.txid, &shown.manifest) == (last.txid, &last.manifest)), "publishing"),
        ];
        needs.into_iter().find(|(is_done, _)| !is_done).map(|(_, what)| what)
    }

    async fn catch_up(&mut self) -> Verdict {
        let (began, mut nudged_at) = (Instant::now(), Instant::now());
        loop {
            if self.owner().process.is_none() {
                self.owner().start();
            }
            self.outside.log.lock().compact(KEEPS_DELETES);
            self.tick().await?;
            let Some(what) = self.unfinished() else { return Ok(()) };
            if began.elapsed() > CALM {
                return Err(format!("with no more faults, it never finished {what}"));
            }
            // A reset here asks no group, so an idle owner learns of it only when it next commits.
            if nudged_at.elapsed() > CALM / 6 && !self.outside.resets.lock().is_empty() {
                nudged_at = Instant::now();
                self.send(true);
            }
        }
    }

    /// Each cell that the owner shows, hidden states' too.
    async fn cells(&mut self) -> BTreeMap<Key, (u64, Vec<u8>)> {
        let committed = self.owner().process.as_ref().unwrap().0.monitor.committed().unwrap();
        let mut cells = BTreeMap::new();
        let collect = |key: &Key, stored: &[u8]| {
            if !StateId::JOURNAL.owns(key) {
                let cell = Cell::decode(stored)?;
                cells.extend(cell.value.map(|value| (key.clone(), (cell.txid.0, value.to_vec()))));
            }
            Ok(())
        };
        scan_all(&*committed.snapshot, &[], 1000, collect).await.unwrap();
        let is_known = |key: &&Key| committed.manifest.states.values().any(|state| state.id.owns(key));
        if let Some(stray) = cells.keys().find(|key| !is_known(key) && !StateId::OUTBOX.owns(key)) {
            self.fortune.violate(format!("the cell {stray:?} belongs to no state"));
        }
        cells
    }

    /// A store that has been through everything must equal one that is rebuilt from the ledger.
    async fn compare_with_rebuild(&mut self) -> Verdict {
        let (lived, commits) = (self.cells().await, self.outside.log.lock().history.len());
        for machine in &mut self.machines {
            machine.kill().await;
        }
        if self.outside.job.ledger == LedgerKind::Kafka {
            self.owner().disk.lose();
        }
        self.catch_up().await?;
        let rebuilt = self.cells().await;
        self.fortune.story.lock().violation.take().map_or(Ok(()), Err)?;
        // The model takes a new id for a reset.
        for state in ["totals", "last"].into_iter().filter(|state| !self.outside.resets.lock().contains(state)) {
            let history = &self.outside.log.lock().history;
            let [first, last] = [0, history.len() - 1].map(|at| history[at].checkpoint.manifest.states[state].id);
            same(format_args!("the id of `{state}`"), last, first)?;
        }
        // A process that the storm had left stalled may have committed in the last moment.
        if self.outside.log.lock().history.len() == commits { same("the cells", lived, rebuilt) } else { Ok(()) }
    }
}
