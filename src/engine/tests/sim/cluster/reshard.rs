//! `tine reshard` on a simulated machine: the real drain and the real [`Reshard`], cut short and run again.

use super::{
    attempt::{Attempt, Ending, PATIENCE, Weather, drain},
    machine::Machine,
};
use crate::{
    admin::Reshard,
    base::{Result, Shard},
    engine::{
        Backlog, Goal, SoleOwner,
        tests::{
            ledger::{TestLedger, Topics},
            sim::{
                check::{CheckResult, same},
                simulator::Simulator,
            },
        },
    },
};
use std::{sync::Arc, time::Duration};

/// A reshard goes to at most so many shards.
const MOST_SHARDS: u32 = 5;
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
        let weather = Weather::of_attempt(number, sim);
        let machine = &mut machines[sim.below(machines.len())];
        machine.reboot(0.1).await;
        // An attempt that seemed to fail may have switched over, so each asks the ledger what it starts from.
        machine.set_shards(stored_shards(topics).unwrap());
        sim.log(format_args!("{} reshards from {} to {to}", machine.name(), machine.plan.shards()));
        let attempt = Attempt { sim, topics, machine, weather };
        if attempt.run(attempt.drain_and_move(to)).await? == Ending::Finished {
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

impl Attempt<'_> {
    async fn drain_and_move(&self, to: u32) -> Result<Ending> {
        let plan = &self.machine.plan;
        let engines = self.machine.new_engines(self.topics, Goal::DrainToReshard, |_| Arc::new(SoleOwner));
        drain(&engines).await?;
        self.sim.log("The drain has ended");

        let ledger = TestLedger::new(self.topics, Shard { index: 0, count: to }, self.machine.injector.clone());
        let reshard = Reshard {
            plan,
            drained: &engines,
            ledger: &ledger,
            to,
            // The state is small, and must still take several transactions.
            transaction_bytes: 1 + self.sim.below(2000),
            backlog: &Backlog::default(),
        };
        // This part is over in a moment, so faults at their usual odds would seldom fall in it.
        let is_doomed = self.weather == Weather::Storm && self.sim.chance(0.6);
        let time_to_live = if is_doomed { self.time_in_the_copy(to) } else { PATIENCE };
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
    fn time_in_the_copy(&self, to: u32) -> Duration {
        let shards = self.machine.plan.shards() + to;
        Duration::from_millis((8 * shards as usize + self.sim.below(12 * shards as usize)) as u64)
    }
}
