//! What shards cost, and how soon a standby takes over.

use crate::{
    options::runs,
    results::Spread,
    source::Source,
    system::{Run, TINE},
    workload::{self, Workload},
};
use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};
use std::time::{Duration, Instant};

/// The CPU time of keyed totals on one shard and on four.
pub fn shards() -> Json {
    let workload = Workload::KEYED_TOTALS;
    let backlog = workload.backlog();
    let cpu = |shards: u32| {
        let run = Run::new(&backlog.topic, Duration::from_secs(1));
        let daemon = run.tine(&format!("shards: {shards}\n{}", workload.job.topology()), "\"$@\"");
        run.follower(workload).follow_to(backlog.answer, TINE);
        daemon.cpu_seconds()
    };
    let mut on_one = Vec::new();
    let mut on_four = Vec::new();
    for _ in 0..runs() {
        on_one.push(cpu(1));
        on_four.push(cpu(4));
    }
    let one = Spread::of(on_one);
    let four = Spread::of(on_four);
    println!(
        "  CPU-seconds: {:.2} on one shard, {:.2} on four, which is {:.2} times that",
        one.median,
        four.median,
        four.median / one.median
    );
    json!({"cpu_seconds_on_one": one, "cpu_seconds_on_four": four})
}

/// Input keeps coming, so the time runs from the signal to the standby's first commit.
pub fn failover() -> Json {
    let workload = Workload::MANY_KEYS;
    let backlog = workload.backlog();
    let topology = workload.job.topology();
    let run = Run::new(&backlog.topic, Duration::from_millis(100));
    let start = |turn: usize| run.tine(&topology, &format!("\"$@\" --log-level debug --data-dir {}", turn % 2));
    let mut owner = start(0);
    let mut source = Source::new(workload);
    let sender = workload::sender();
    run.follower(workload).follow_to(backlog.answer, TINE);
    let mut after_sigterm = Vec::new();
    let mut after_kill = Vec::new();
    for turn in 1..=2 * runs() as usize {
        let mut standby = start(turn);
        standby.wait_for("A standby has reached batch");
        let mut send = || {
            for _ in 0..5000 {
                source.send(&sender, &backlog.topic);
            }
            sender.flush();
        };
        send();
        standby.wait_for("A standby has reached batch");
        let began = Instant::now();
        let is_kill = turn % 2 == 1;
        owner.end_with(if is_kill { Signal::SIGKILL } else { Signal::SIGTERM });
        send();
        standby.wait_for("Committed batch");
        let times = if is_kill { &mut after_kill } else { &mut after_sigterm };
        times.push(began.elapsed().as_secs_f64());
        owner = standby;
    }
    let terminated = Spread::of(after_sigterm);
    let killed = Spread::of(after_kill);
    println!(
        "  The standby commits {:.2} s after a SIGTERM, and {:.2} s after a kill -9",
        terminated.median, killed.median
    );
    json!({"seconds_after_sigterm": terminated, "seconds_after_kill": killed})
}
