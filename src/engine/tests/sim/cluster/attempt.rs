//! One run of a command on a stopped job, such as a reshard, which faults may cut short.

use super::machine::Machine;
use crate::{
    base::{Error, ErrorKind, Result},
    engine::{
        Engine,
        tests::{
            ledger::Topics,
            sim::{
                check::{CheckResult, tells_of_a_full_disk},
                simulator::{FaultOdds, Simulator},
            },
        },
    },
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// Attempts after these meet no faults, and must succeed.
const ATTEMPTS_WITH_FAULTS: usize = 3;
/// How long an attempt may take.
pub const PATIENCE: Duration = Duration::from_secs(600);

/// How an attempt ended.
#[derive(PartialEq)]
pub enum Ending {
    Finished,
    CutShort,
}

/// Whether an attempt meets faults.
#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    Storm,
    Calm,
}

impl Weather {
    /// That of the attempt with this number. A calm ends all faults, until the caller brings them back.
    pub fn of_attempt(number: usize, sim: &Simulator) -> Self {
        if number < ATTEMPTS_WITH_FAULTS {
            return Self::Storm;
        }
        *sim.odds.lock() = FaultOdds::NONE;
        Self::Calm
    }
}

pub struct Attempt<'a> {
    pub sim: &'a Simulator,
    pub topics: &'a Arc<Topics>,
    pub machine: &'a Machine,
    pub weather: Weather,
}

impl Attempt<'_> {
    pub async fn run(&self, command: impl Future<Output = Result<Ending>>) -> CheckResult<Ending> {
        // To drop the process's future is to kill it.
        let outcome = tokio::select! {
            biased;
            outcome = command => outcome,
            killed = self.until_killed() => {
                killed?;
                return Ok(Ending::CutShort);
            }
        };
        match outcome {
            Ok(ending) => Ok(ending),
            Err(error) if self.weather == Weather::Storm && may_come_of_a_fault(&error) => Ok(Ending::CutShort),
            Err(error) => Err(format!("the command on {} ended with: {error}", self.machine.name())),
        }
    }

    /// How many commits all shards have had.
    pub fn commits(&self) -> usize {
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
        Err("a command never ended".to_owned())
    }
}

/// Runs the engines until all report that they have drained, and then stops them, as a daemon does.
pub async fn drain(engines: &[Arc<Engine>]) -> Result<()> {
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
/// command must notice, and tells of only in words.
fn may_come_of_a_fault(error: &Error) -> bool {
    error.kind() == ErrorKind::Unavailable
        || tells_of_a_full_disk(error)
        || error.to_string().contains("did not stay where its drain had left it")
}
