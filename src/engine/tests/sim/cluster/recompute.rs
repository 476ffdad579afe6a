//! `tine recompute --yes` on a simulated machine: the real drain, replays and [`Switchover`], cut short and run again.
//!
//! Meanwhile a daemon that still has the old topology may take a shard. The job's own daemons send the corrections.

use super::{
    attempt::{Attempt, Ending, PATIENCE, Weather, drain},
    machine::Machine,
};
use crate::{
    admin::join_checkpoints,
    base::{Result, Shard},
    engine::{
        Backlog, Goal, SoleOwner,
        tests::{
            ledger::Topics,
            sim::{check::CheckResult, simulator::Simulator},
        },
    },
    kafka::Limits,
    plan::Plan,
    replay::{Bounds, Edit, Recompute, Request, Switchover, Workspace},
    spout::Environment,
    state::{Checkpoint, OverlayStore, Store, StoreMemory},
};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

fn last_checkpoint(topics: &Topics, shard: usize) -> Option<Checkpoint> {
    Some(topics.log(shard).lock().history.last()?.checkpoint.clone())
}

/// Switches a stopped job over to `new`, which is planned for the first machine.
pub async fn recompute(sim: &Simulator, topics: &Arc<Topics>, machines: &[Machine], new: Arc<Plan>) -> CheckResult {
    let odds = *sim.odds.lock();
    let (machine, others) = machines.split_first().unwrap();
    let stores: [Arc<dyn Store>; 2] = [Arc::new(OverlayStore::default()), Arc::new(OverlayStore::default())];
    for number in 0.. {
        let attempt = Attempt { sim, topics, machine, weather: Weather::of_attempt(number, sim) };
        machine.reboot(0.1).await;
        sim.log(format_args!("{} recomputes", machine.name()));
        let switching = attempt.run(attempt.drain_and_switch(&new, &stores));
        let (ending, ()) = futures::join!(switching, attempt.intrude(others.first()));
        let switched = Vec::from_iter(
            (0..machine.plan.shards() as usize)
                .map(|shard| last_checkpoint(topics, shard).is_some_and(|last| last.history.switched_to.is_some())),
        );
        if switched.contains(&true) && switched.contains(&false) {
            return Err(format!("only some shards are of the new job: {switched:?}"));
        }
        if ending? == Ending::CutShort {
            sim.count("recomputes cut short", machine.name());
        }
        if switched[0] {
            break;
        }
    }
    *sim.odds.lock() = odds;
    sim.count("recomputes", machine.name());
    Ok(())
}

impl Attempt<'_> {
    async fn drain_and_switch(&self, new: &Arc<Plan>, stores: &[Arc<dyn Store>; 2]) -> Result<Ending> {
        let old = &self.machine.plan;
        let engines = self.machine.new_engines(self.topics, Goal::Drain, |_| Arc::new(SoleOwner));
        drain(&engines).await?;
        self.sim.log("The drain has ended");

        let checkpoints = Vec::from_iter((0..engines.len()).filter_map(|shard| last_checkpoint(self.topics, shard)));
        let position = join_checkpoints(old, &Vec::from_iter(&checkpoints))?;
        let workspace = Workspace {
            environment: Environment { shard: Shard::ONLY, ..engines[0].environment.clone() },
            clock: engines[0].clock.clone(),
            backlog: Backlog::default(),
            stop: CancellationToken::new(),
            folder: PathBuf::new(),
            store_memory: StoreMemory::new(1 << 20, 1),
        };
        let request = Request { old: old.clone(), new: new.clone(), states: Vec::new(), from: Bounds::default() };
        let edit = Edit::new(request, old.clone(), position)?;
        let recompute = Recompute::new(edit, Limits::default(), stores.clone(), &workspace).await?;
        // The state is small, and must still take several transactions.
        let switchover =
            Switchover { recompute: &recompute, drained: &engines, transaction_bytes: 1 + self.sim.below(500) };
        // The copy is over in a moment, so faults at their usual odds would seldom fall in it.
        let doom = async {
            self.until_marked(0).await;
            let is_doomed = self.weather == Weather::Storm && self.sim.chance(0.4);
            tokio::time::sleep(if is_doomed { self.sim.time_up_to(60) } else { PATIENCE }).await;
        };
        tokio::select! {
            biased;
            outcome = switchover.run() => outcome.map(|_| Ending::Finished),
            () = doom => {
                self.sim.count("recomputes killed in the switch", self.machine.name());
                Ok(Ending::CutShort)
            }
        }
    }

    /// Returns once a shard has got a mark that it does not have now.
    async fn until_marked(&self, shard: usize) {
        let mark = || last_checkpoint(self.topics, shard).and_then(|last| last.switch).map(|switch| switch.id);
        let before = mark();
        while mark().is_none_or(|id| Some(id) == before) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    /// In a storm, has another machine run one shard for a moment, from when that is marked.
    async fn intrude(&self, other: Option<&Machine>) {
        let Some(other) = other else { return };
        if self.weather == Weather::Calm || self.sim.chance(0.3) {
            return;
        }
        let shard = self.sim.below(other.plan.shards() as usize);
        if tokio::time::timeout(Duration::from_secs(15), self.until_marked(shard)).await.is_ok() {
            self.sim.count("shards taken in a switch", format_args!("{shard} by {}", other.name()));
            let engines = other.new_engines(self.topics, Goal::Run, |_| Arc::new(SoleOwner));
            // It is refused if it finds the new job.
            tokio::time::timeout(self.sim.time_up_to(3000), engines[shard].run()).await.ok();
        }
    }
}
