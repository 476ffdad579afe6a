//! What a job costs that has little to do, and costs that must not grow with the number of files or partitions.

use crate::{
    job::Job,
    kafka,
    latency::at_rate,
    options::percent,
    source::Source,
    system::{RELEASED, Run, System, TINE},
    workload::{self, Workload},
};
use serde_json::{Map, Value as Json, json};
use std::time::Duration;

/// The default.
const INTERVAL: Duration = Duration::from_millis(100);

pub fn run() -> Json {
    let mut figures = Map::new();
    for system in System::chosen().iter().filter(|system| [TINE, RELEASED].contains(&system.name)) {
        println!("{}", system.name);
        let figure = json!({
            "small_job": trickle(system.name, Job::Totals, 6, 10.0),
            "many_partitions": trickle(system.name, Job::Tumbling, 1000, 20.0),
            "replaced_files": replaced_files(system.name),
        });
        figures.insert(system.name.to_owned(), figure);
    }
    figures.into()
}

/// A job that gets a few records a second, once each of its partitions has had some.
fn trickle(system: &str, job: Job, partitions: i32, rate: f64) -> Json {
    let time = Duration::from_millis(300 * percent());
    let topic = kafka::unique_topic("input", partitions);
    let mut source = Source::new(Workload { job, ..Workload::KEYED_TOTALS });
    let sender = workload::sender();
    for _ in 0..10 * partitions {
        source.send(&sender, &topic);
    }
    sender.flush();
    let run = Run::of(system, &topic, INTERVAL);
    let mut daemon = run.tine(&job.topology(), "\"$@\"");
    daemon.wait_for("Running");
    std::thread::sleep(Duration::from_secs(3));

    let bytes_before = run.ledger_bytes();
    let cpu_before = daemon.cpu_seconds();
    at_rate(rate, time, || {
        source.send(&sender, &topic);
    });
    let cpu_percent = 100.0 * (daemon.cpu_seconds() - cpu_before) / time.as_secs_f64();
    let megabytes = (run.ledger_bytes() - bytes_before) as f64 / 1e6 * 3600.0 / time.as_secs_f64();
    println!(
        "  {rate} records a second in {partitions} partitions take {cpu_percent:.1}% of a core, \
         and {megabytes:.0} MB of ledger an hour"
    );
    drop(daemon);
    kafka::delete_topic(&topic);
    json!({"percent_of_a_core": cpu_percent, "ledger_mb_an_hour": megabytes})
}

/// Reads some thousand files, and then as many others in their place.
fn replaced_files(system: &str) -> Json {
    let files = 30 * percent();
    let folder = tempfile::tempdir().unwrap();
    let run = Run::of(system, &format!("{}/*", folder.path().display()), INTERVAL);
    let topology = "name: files\nspouts: {input: {file: {path: '${INPUT}'}, format: text}}
streams: {total: {from: input, steps: [{persistent_aggregate: {state: total, fields: {n: count(*)}}}]}}";
    let read = |round: &str| {
        let paths: Vec<_> = (0..files).map(|number| folder.path().join(format!("{round}-{number}"))).collect();
        for path in &paths {
            std::fs::write(path, format!("{}\n", path.display())).unwrap();
        }
        let cpu = run.tine(topology, "\"$@\"").run_to_end().cpu;
        for path in &paths {
            std::fs::remove_file(path).unwrap();
        }
        cpu
    };
    let first = read("first");
    let second = read("second");
    println!("  {files} files take {first:.2} CPU-seconds, and as many in their place {second:.2}");
    json!({"first_cpu_seconds": first, "second_cpu_seconds": second})
}
