//! One backlog, drained by each system in turn.

use crate::{
    job::Job,
    options::{percent, runs},
    results::Spread,
    system::{BARE, Cost, PEERS, RELEASED, System, TINE},
    workload::Workload,
};
use serde_json::{Map, Value as Json, json};

/// Enough for the JIT to have compiled the hot paths.
const WARM_UP_RECORDS: u64 = 1_000_000;
/// A run over so few records costs what starting a job does. A join needs them for its first pair.
const START_RECORDS: u64 = 50_000;

/// These two would take minutes to count as many words as Flink needs. Their state is full after a few thousand records.
fn needs_short_backlog(system: &System, workload: Workload) -> bool {
    workload.job == Job::Words && ["kafka-streams", "trident"].contains(&system.name)
}

pub fn run(workload: Workload) -> Json {
    let mut systems = System::chosen();
    // Trident ships no state that can outgrow its heap, and has no event time.
    let suits_trident = !workload.has_large_state() && matches!(workload.job, Job::Totals | Job::Words | Job::Filter);
    systems.retain(|system| system.name != "trident" || suits_trident);
    systems.retain(|system| system.name != RELEASED || workload.job != Job::Forward);
    systems.retain(|system| !PEERS.contains(&system.name) || workload.job.name().is_some());
    let warm_up = workload.with_records(WARM_UP_RECORDS.min(workload.records / 3)).backlog();
    let cold: Vec<Cost> = systems.iter_mut().map(|system| system.drain(&warm_up)).collect();
    let next_to_nothing = workload.with_records(START_RECORDS).backlog();
    let starts: Vec<Cost> = systems.iter_mut().map(|system| system.drain(&next_to_nothing)).collect();
    let backlog = workload.backlog();
    let mut short_backlog = None;
    if systems.iter().any(|system| needs_short_backlog(system, workload)) {
        short_backlog = Some(workload.with_records(workload.records / 10).backlog());
    }
    let backlog_of = |system: &System| match &short_backlog {
        Some(short) if needs_short_backlog(system, workload) => short,
        _ => &backlog,
    };
    let mut costs = vec![Vec::new(); systems.len()];
    for _ in 0..runs() {
        for (system, costs) in systems.iter_mut().zip(&mut costs) {
            costs.push(system.drain(backlog_of(system)));
        }
    }

    let mut figures = Map::new();
    println!(
        "{:<14}{:>24}{:>24}{:>10}{:>11}{:>10}{:>10}{:>17}",
        backlog.records,
        "k records a CPU-second",
        "k records a second",
        "peak MiB",
        "ledger MB",
        "store MB",
        "start, %",
        "first commit, s"
    );
    for (index, system) in systems.iter().enumerate() {
        let costs = &costs[index];
        let records = backlog_of(system).records as f64;
        let spread = |figure: &dyn Fn(&Cost) -> f64| Spread::of(costs.iter().map(figure));
        let per_cpu = spread(&|cost| records / cost.cpu);
        let per_second = spread(&|cost| records / cost.wall);
        let peak = spread(&|cost| cost.peak_mib);
        let ledger = spread(&|cost| cost.ledger_bytes as f64);
        let store = spread(&|cost| cost.store_bytes as f64);
        let start_percent = spread(&|cost| 100.0 * starts[index].cpu / cost.cpu).median;
        let first = cold[index].first_commit;
        println!(
            "{:<14}{:>24}{:>24}{:>10.0}{:>11.1}{:>10.1}{start_percent:>10.1}{first:>17.2}",
            system.name,
            per_cpu.thousands(),
            per_second.thousands(),
            peak.median,
            ledger.median / 1e6,
            store.median / 1e6
        );
        if start_percent >= 10.0 && percent() == 100 {
            println!("  SHORT: starting the job is over a tenth of that system's CPU");
        }
        let figure = json!({
            "records_a_cpu_second": per_cpu,
            "records_a_second": per_second,
            "peak_mib": peak,
            "ledger_bytes": ledger,
            "store_bytes": store,
            "start_percent_of_cpu": start_percent,
            "cold_first_commit_seconds": first,
        });
        figures.insert(system.name.to_owned(), figure);
    }
    let rate = |name: &str| figures.get(name)?["records_a_cpu_second"]["median"].as_f64();
    for other in PEERS.into_iter().chain([RELEASED, BARE]) {
        if let Some(tine) = rate(TINE)
            && let Some(theirs) = rate(other)
        {
            println!("  tine handles {:.2} times as many records a CPU-second as {other}", tine / theirs);
        }
    }
    json!({"records": backlog.records, "keys": workload.keys, "runs": runs(), "systems": figures})
}
