//! How soon Tine commits again after `kill -9`, and how fast it rebuilds a lost store.

use crate::{
    options::runs,
    results::Spread,
    source::Source,
    system::{RELEASED, Run, System, TINE},
    workload::{self, Workload},
};
use serde_json::{Value as Json, json};
use std::time::{Duration, Instant};

pub fn run() -> Json {
    let mut figures = Vec::new();
    for workload in [Workload { keys: 50, records: 100_000, ..Workload::MANY_KEYS }, Workload::MANY_KEYS] {
        for system in System::chosen().iter().filter(|system| [TINE, RELEASED].contains(&system.name)) {
            println!("{}", system.name);
            figures.push(json!({system.name: measure(system.name, workload)}));
        }
    }
    figures.into()
}

fn measure(system: &str, workload: Workload) -> Json {
    let backlog = workload.backlog();
    let topology = workload.job.topology();
    let run = Run::of(system, &backlog.topic, Duration::from_millis(100));
    let cells = workload.keys.min(backlog.records);
    let mut daemon = run.tine(&topology, "\"$@\" --log-level debug");
    run.follower(workload).follow_to(backlog.answer, system);

    let mut source = Source::new(workload);
    let sender = workload::sender();
    let mut restarts = Vec::new();
    for _ in 0..runs() {
        // The kill falls between a batch's write and its commit, which leaves a transaction open and a batch to undo.
        drop(daemon);
        for _ in 0..20_000 {
            source.send(&sender, &backlog.topic);
        }
        sender.flush();
        run.tine(&topology, "\"$@\" --log-level debug").wait_for("Wrote batch");
        source.send(&sender, &backlog.topic);
        let began = Instant::now();
        daemon = run.tine(&topology, "\"$@\" --log-level debug");
        daemon.wait_for("Committed batch");
        restarts.push(began.elapsed().as_secs_f64());
    }
    drop(daemon);
    let restart = Spread::of(restarts);
    println!("{cells:>9} keys: the next commit comes {:.2} s after the restart", restart.median);

    if !workload.has_large_state() {
        return json!({"keys": cells, "seconds_to_next_commit": restart});
    }
    let mut rates = Vec::new();
    let mut peaks = Vec::new();
    for _ in 0..runs() {
        std::fs::remove_dir_all(run.folder.path().join("tine-data").join(&run.name).join("shard-0")).unwrap();
        let mut daemon = run.tine(&topology, "\"$@\"");
        daemon.wait_for("Rebuilding the store");
        let began = Instant::now();
        daemon.wait_for("Running");
        rates.push(cells as f64 / began.elapsed().as_secs_f64());
        peaks.push(daemon.peak_mib());
    }
    let rate = Spread::of(rates);
    let peak = Spread::of(peaks);
    println!("{:>15} a rebuild restores {} k cells a second, in {:.0} MiB", "", rate.thousands(), peak.median);
    json!({"keys": cells, "seconds_to_next_commit": restart, "rebuilt_cells_a_second": rate, "rebuild_peak_mib": peak})
}
