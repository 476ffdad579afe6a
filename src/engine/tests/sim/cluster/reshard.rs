//! `tine reshard` on a simulated machine: the real drain and the real [`Reshard`], cut short and run again.

use super::machine::Machine;
use crate::{
    admin::Reshard,
    base::{Error, ErrorKind, Result, Shard},
    engine::{
        Backlog, Engine, Goal, SoleOwner,
        tests::{
            ledger::{TestLedger, Topics},
            sim::{
                check::{CheckResult, same, tells_of_a_full_disk},
                simulator::{FaultOdds, Simulator},
            },
        },
    },
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// A reshard goes to at most so many shards.
const MOST_SHARDS: u32 = 5;
/// Attempts after these meet no faults, and must succeed.
const ATTEMPTS_WITH_FAULTS: usize = 3;
/// How long an attempt may take.
const PATIENCE: Duration = Duration::from_secs(600);

/// How an attempt ended.
#[derive(PartialEq)]
enum Ending {
    Finished,
    CutShort,
}

/// Whether an attempt meets faults.
#[derive(Clone, Copy, PartialEq)]
enum Weather {
    Storm,
    Calm,
}

/// The number of shards that the ledger says the job has, or `None` if it has never run.
pub fn stored_shards(topics: &Topics) -> Option<u32> {
    Some(topics.log(0).lock().history.last()?.checkpoint.manifest.identity.shards)
}

/// Reshards a stopped job that has `from` shards, until an attempt finishes. Gives how many shards it has then.
///
/// After an attempt that was cut short, the operator may give up, which is a reshard to `from`.
pub async fn reshard(sim: &Simulator, topics: &Arc<Topics>, machines: &mut [Machine], from: u32) -> CheckResult<u32> {
    let others: Vec<u32> = (1..=MOST_SHARDS).filter(|&shards| shards != from).collect();
    let mut to = others[sim.below(others.len())];
    let odds = *sim.odds.lock();
    for number in 0.. {
        let weather = if number < ATTEMPTS_WITH_FAULTS { Weather::Storm } else { Weather::Calm };
        if weather == Weather::Calm {
            *sim.odds.lock() = FaultOdds::NONE;
        }
        let machine = &mut machines[sim.below(machines.len())];
        machine.reboot(0.1).await;
        // An attempt that seemed to fail may have switched over, so each asks the ledger what it starts from.
        machine.set_shards(stored_shards(topics).unwrap());
        sim.log(format_args!("{} reshards from {} to {to}", machine.name(), machine.plan.shards()));
        if (Attempt { sim, topics, machine, to, weather }).run().await? == Ending::Finished {
            break;
        }
        sim.count("reshards cut short", machine.name());
        if to != from && sim.chance(0.3) {
            sim.count("reshards given up", format_args!("back to {from}"));
            to = from;
        }
    }
    *sim.odds.lock() = odds;
    sim.count("reshards", format_args!("{from} to {to}"));
    for shard in 0..to as usize {
        let last = topics.log(shard).lock().history.last().unwrap().checkpoint.clone();
        same(format_args!("the number of shards by shard {shard}"), last.manifest.identity.shards, to)?;
        same(format_args!("whether shard {shard} is still resharding"), last.is_resharding, false)?;
    }
    Ok(to)
}

/// One run of the command.
struct Attempt<'a> {
    sim: &'a Simulator,
    topics: &'a Arc<Topics>,
    machine: &'a Machine,
    to: u32,
    weather: Weather,
}

impl Attempt<'_> {
    async fn run(&self) -> CheckResult<Ending> {
        // To drop the process's future is to kill it.
        let outcome = tokio::select! {
            biased;
            outcome = self.drain_and_move() => outcome,
            killed = self.until_killed() => {
                killed?;
                return Ok(Ending::CutShort);
            }
        };
        match outcome {
            Ok(ending) => Ok(ending),
            Err(error) if self.weather == Weather::Storm && may_come_of_a_fault(&error) => Ok(Ending::CutShort),
            Err(error) => Err(format!("the reshard on {} ended with: {error}", self.machine.name())),
        }
    }

    async fn drain_and_move(&self) -> Result<Ending> {
        let plan = &self.machine.plan;
        let engines = self.machine.new_engines(self.topics, Goal::DrainToReshard, |_| Arc::new(SoleOwner));
        drain(&engines).await?;
        self.sim.log("The drain has ended");

        let ledger = TestLedger::new(self.topics, Shard { index: 0, count: self.to }, self.machine.injector.clone());
        let reshard = Reshard {
            plan,
            drained: &engines,
            ledger: &ledger,
            to: self.to,
            // The state is small, and must still take several transactions.
            transaction_bytes: 1 + self.sim.below(2000),
            backlog: &Backlog::default(),
        };
        // This part is over in a moment, so faults at their usual odds would seldom fall in it.
        let is_doomed = self.weather == Weather::Storm && self.sim.chance(0.6);
        let time_to_live = if is_doomed { self.time_in_the_copy() } else { PATIENCE };
        let commits_before = self.commits();
        match tokio::time::timeout(time_to_live, reshard.run()).await {
            Ok(cells) => {
                self.sim.add_to_count("cells that reshards copied", cells?);
                Ok(Ending::Finished)
            }
            Err(_) => {
                if self.commits() > commits_before {
                    self.sim.count("reshards killed after a commit", self.machine.name());
                }
                Ok(Ending::CutShort)
            }
        }
    }

    /// A time after the drain by which a reshard that meets no fault has mostly done some of its work, and not all.
    fn time_in_the_copy(&self) -> Duration {
        let shards = self.machine.plan.shards() + self.to;
        Duration::from_millis((8 * shards as usize + self.sim.below(12 * shards as usize)) as u64)
    }

    fn commits(&self) -> usize {
        self.topics.logs().iter().map(|log| log.lock().history.len()).sum()
    }

    /// Disturbs the ledger beside the attempt. Returns once the machine has crashed or is killed.
    async fn until_killed(&self) -> CheckResult {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            self.sim.tick().await;
            if self.weather == Weather::Calm {
                continue;
            }
            if self.machine.injector.has_crashed() || self.sim.chance(0.01) {
                return Ok(());
            }
            let log = self.topics.log(self.sim.below(self.machine.plan.shards() as usize));
            let mut log = log.lock();
            if log.has_open_transaction() && self.sim.chance(0.1) {
                log.abort();
            } else if self.sim.chance(0.5) {
                log.deliver();
            } else {
                let keeps_deletes = log.keeps_deletes;
                log.compact(keeps_deletes);
            }
        }
        Err("a reshard never ended".to_owned())
    }
}

/// Runs the engines until all report that they have drained, and then stops them, as a daemon does.
async fn drain(engines: &[Arc<Engine>]) -> Result<()> {
    let stop_once_drained = async {
        while !engines.iter().all(|engine| engine.monitor.is_drained()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        for engine in engines {
            engine.stop.cancel();
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcome = futures::future::try_join_all(engines.iter().map(|engine| engine.run())) => outcome?,
        never = stop_once_drained => never,
    };
    Ok(())
}

/// Whether a fault can explain an error. One that comes as a drain is being stopped leaves a shard astray, which a
/// reshard must notice, and tells of only in words.
fn may_come_of_a_fault(error: &Error) -> bool {
    error.kind() == ErrorKind::Unavailable
        || tells_of_a_full_disk(error)
        || error.to_string().contains("did not stay where its drain had left it")
}
