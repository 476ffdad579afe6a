//! One backlog, drained by each system in turn.

use crate::{
    options::runs,
    results::Spread,
    system::{BARE, Cost, PEERS, System, TINE},
    workload::{Job, Workload},
};
use serde_json::{Map, Value as Json, json};

/// Enough for the JIT to have compiled the hot paths.
const WARM_UP_RECORDS: u64 = 1_000_000;

pub fn run(workload: Workload) -> Json {
    let mut systems = System::chosen();
    // Trident ships no state that can outgrow its heap, and has no event time.
    let suits_trident = !workload.has_large_state() && (workload.job.updates() || workload.job == Job::Filter);
    systems.retain(|system| system.name != "trident" || suits_trident);
    let warm_up = workload.with_records(WARM_UP_RECORDS.min(workload.records / 3)).backlog();
    let cold: Vec<Cost> = systems.iter_mut().map(|system| system.drain(&warm_up)).collect();
    let backlog = workload.backlog();
    let mut costs = vec![Vec::new(); systems.len()];
    for _ in 0..runs() {
        for (system, costs) in systems.iter_mut().zip(&mut costs) {
            costs.push(system.drain(&backlog));
        }
    }

    let records = backlog.records as f64;
    let mut figures = Map::new();
    println!(
        "{records:<14}{:>30}{:>30}{:>10}{:>16}",
        "k records a CPU-second", "k records a second", "peak MiB", "first commit, s"
    );
    for ((system, costs), cold) in systems.iter().zip(&costs).zip(cold) {
        let spread = |figure: &dyn Fn(&Cost) -> f64| Spread::of(costs.iter().map(figure));
        let per_cpu = spread(&|cost| records / cost.cpu);
        let per_second = spread(&|cost| records / cost.wall);
        let peak = spread(&|cost| cost.peak_mib);
        let first = cold.first_commit;
        let by_cpu = per_cpu.thousands();
        let by_time = per_second.thousands();
        println!("{:<14}{by_cpu:>30}{by_time:>30}{:>10.0}{first:>16.2}", system.name, peak.median);
        let figure = json!({
            "records_a_cpu_second": per_cpu,
            "records_a_second": per_second,
            "peak_mib": peak,
            "cold_first_commit_seconds": first,
        });
        figures.insert(system.name.to_owned(), figure);
    }
    let rate = |name: &str| figures.get(name)?["records_a_cpu_second"]["median"].as_f64();
    for other in PEERS.into_iter().chain([BARE]) {
        if let Some(tine) = rate(TINE)
            && let Some(theirs) = rate(other)
        {
            println!("  tine handles {:.2} times as many records a CPU-second as {other}", tine / theirs);
        }
    }
    json!({"records": backlog.records, "keys": workload.keys, "runs": runs(), "systems": figures})
}
