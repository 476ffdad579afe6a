//! How Tine's cost grows with records and keys, and its rate with cores.

use crate::{
    job::Job,
    options::{percent, runs},
    results::Spread,
    source::Source,
    system::{Run, System, TINE},
    workload::Workload,
};
use serde_json::{Value as Json, json};
use std::{
    io::{BufWriter, Write},
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_secs(1);

/// The medians over several runs.
struct MedianCost {
    cpu: f64,
    peak_mib: f64,
}

fn cost(workload: Workload) -> MedianCost {
    let backlog = workload.backlog();
    let costs: Vec<_> = (0..runs()).map(|_| System::new(TINE).drain(&backlog)).collect();
    let cpu = Spread::of(costs.iter().map(|cost| cost.cpu)).median;
    let peak = Spread::of(costs.iter().map(|cost| cost.peak_mib)).median;
    println!("{:>11} records, {:>8} keys: {cpu:>6.2} CPU-seconds, {peak:.0} MiB", backlog.records, workload.keys);
    MedianCost { cpu, peak_mib: peak }
}

pub fn with_load() -> Json {
    let base = Workload::KEYED_TOTALS.with_records(3_000_000);
    let few = cost(base);
    let more_records = cost(base.with_records(10 * base.records));
    let more_keys = cost(Workload { keys: 10 * base.keys, ..base });
    let growth = more_records.cpu / few.cpu;
    println!("  Ten times the records cost {growth:.1} times the CPU");
    json!({"cpu_for_ten_times_the_records": growth, "peak_mib_for_ten_times_the_keys": more_keys.peak_mib})
}

/// Payments whose ids are far more than the cache holds.
pub fn with_ids() -> Json {
    let base = Workload::PAYMENTS.with_records(3_000_000);
    let few = cost(base);
    let more = cost(base.with_records(10 * base.records));
    let growth = more.cpu / few.cpu;
    println!("  Ten times the ids cost {growth:.1} times the CPU");
    json!({"cpu_for_ten_times_the_ids": growth, "peak_mib": more.peak_mib})
}

/// Keyed totals from a file, so that no broker takes any CPU.
pub fn with_cores() -> Json {
    let workload = Workload::KEYED_TOTALS;
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut source = Source::new(workload);
    let mut lines = BufWriter::new(file.as_file_mut());
    for _ in 0..workload.records {
        lines.write_all(source.next().payload).unwrap();
        lines.write_all(b"\n").unwrap();
    }
    lines.into_inner().unwrap().sync_all().unwrap();
    let topology = Job::Totals.topology().replace("kafka: {topics: [${INPUT}]}", "file: {path: '${INPUT}'}");
    let (topology, _sink) = topology.split_once("    to:").unwrap();
    let rate = |cores: &str| {
        let run = Run::new(file.path().to_str().unwrap(), INTERVAL);
        let began = Instant::now();
        let read = run.tine(topology, &format!("taskset -c {cores} \"$@\"")).wait_for("Done: read ");
        assert!(read.starts_with(&format!("{} records", workload.records)));
        workload.records as f64 / began.elapsed().as_secs_f64()
    };
    let mut on_one = Vec::new();
    let mut on_two = Vec::new();
    for _ in 0..runs().max(5) {
        on_one.push(rate("0"));
        on_two.push(rate("0,1"));
    }
    let one = Spread::of(on_one);
    let two = Spread::of(on_two);
    println!("  k records a second: {} on one core, {} on two", one.thousands(), two.thousands());
    println!("  Two cores give {:.2} times the rate of one", two.median / one.median);
    json!({"records_a_second_on_one_core": one, "records_a_second_on_two": two})
}

/// How many cells open windows take, for few rows and for many.
pub fn window_cells() -> Json {
    let topology = Job::Totals.topology().replace("persistent_aggregate:", "window:\n          tumbling: 365d");
    let cells = |records| {
        let backlog = Workload::KEYED_TOTALS.with_records(records).backlog();
        let run = Run::new(&backlog.topic, INTERVAL);
        run.tine(&topology, "\"$@\" --until-idle").wait_for("Done");
        let verdict = run.command("state verify", "\"$@\"").wait_for("totals");
        let cells: u64 = verdict.split_whitespace().find_map(|word| word.parse().ok()).unwrap();
        println!("{:>11} rows in open windows take {cells} cells", backlog.records);
        json!({"rows": backlog.records, "cells": cells})
    };
    json!([1_000_000, 10_000_000].map(cells))
}

/// One last row closes 5 million windows: those of as many keys, and then those of a few keys over years.
pub fn watermark_jump() -> Json {
    let windows = 5_000_000 * percent() / 100;
    let topology = include_str!("jobs/jump.yaml");
    let close = |keys: u64| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut lines = BufWriter::new(file.as_file_mut());
        for row in 0..windows {
            writeln!(lines, "m{},{}", row % keys, row / keys * 60).unwrap();
        }
        writeln!(lines, "last,9999999999").unwrap();
        lines.flush().unwrap();
        drop(lines);
        let run = Run::new(file.path().to_str().unwrap(), INTERVAL);
        let mut tine = run.tine(topology, "\"$@\" --stay --memory 256MiB");
        let mut next = || tine.wait_for(r#"{"one":1,"windows":"#).trim_end_matches('}').parse::<u64>().unwrap();
        let mut batches = vec![next()];
        let began = Instant::now();
        while batches.iter().sum::<u64>() < windows {
            batches.push(next());
        }
        let seconds = began.elapsed().as_secs_f64();
        let peak = tine.peak_mib();
        let most = batches.iter().max().unwrap();
        println!(
            "{keys:>11} keys: {} batches of at most {most} windows, in {seconds:.1} s and {peak:.0} MiB",
            batches.len()
        );
        json!({"keys": keys, "batches": batches.len(), "most_windows_a_batch": most, "seconds": seconds, "peak_mib": peak})
    };
    json!([windows, 10].map(close))
}
