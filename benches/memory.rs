//! Whether `--memory` is the bound that it claims to be, under loads that would each break it in a way of their own.

use crate::{
    kafka,
    options::{chosen, percent},
    system::Run,
    workload::{PARTITIONS, Workload},
};
use serde_json::{Map, Value as Json};
use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

const INTERVAL: Duration = Duration::from_millis(100);

/// A name for LOAD, and a function that runs the load with so many MiB and gives the peak.
type Load = (&'static str, fn(u64) -> f64);

const LOADS: [Load; 8] = [
    ("large_lookups", large_lookups),
    ("shrunken_records", shrunken_records),
    ("unread_taps", unread_taps),
    ("payments", |memory| of_workload(Workload::PAYMENTS.with_records(3_000_000), memory)),
    ("join", |memory| of_workload(Workload::JOIN, memory)),
    ("sessions", |memory| of_workload(Workload::SESSIONS, memory)),
    ("large_state_over_http", |memory| large_state(memory, Reader::Http)),
    ("large_state_verified", |memory| large_state(memory, Reader::Verify)),
];

pub fn run() -> Json {
    let mut figures = Map::new();
    let chosen = chosen("LOAD", &LOADS.map(|(name, _)| name));
    for (name, load) in LOADS.into_iter().filter(|(name, _)| chosen.contains(name)) {
        for memory in [64, 512] {
            let peak = load(memory);
            println!("{name:<24} --memory {memory:>3}MiB: {peak:>4.0} MiB");
            figures.insert(format!("{name}, {memory} MiB"), peak.into());
        }
    }
    figures.into()
}

fn scaled(count: u64) -> u64 {
    count * percent() / 100
}

/// A topology whose spout `input` has these fields, and whose other lines are `rest`.
fn topology(fields: &str, rest: &str) -> String {
    format!("name: ${{JOB}}\nspouts:\n  input: {{kafka: {{topics: ['${{INPUT}}']}}, fields: {{{fields}}}}}\n{rest}")
}

fn peak_until_idle(run: &Run, topology: &str, memory: u64) -> f64 {
    run.tine(topology, &format!("\"$@\" --until-idle --memory {memory}MiB")).run_to_end().peak_mib
}

fn of_workload(workload: Workload, memory: u64) -> f64 {
    let backlog = workload.backlog();
    peak_until_idle(&Run::new(&backlog.topic, INTERVAL), &workload.job.topology(), memory)
}

/// Sends rows of a number `k` and of `text` that does not shrink.
fn send_texts(topic: &str, rows: u64, bytes: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let sender = kafka::Sender::new(&[]);
    for k in 0..rows {
        let text: String = (0..bytes).map(|_| random.alphanumeric()).collect();
        sender.send(topic, k as i32 % PARTITIONS, format!(r#"{{"k":{k},"text":"{text}"}}"#));
    }
    sender.flush();
}

fn large_lookups(memory: u64) -> f64 {
    let rows = scaled(1000);
    let topic = kafka::unique_topic("input", PARTITIONS);
    let table = format!("{topic}-table");
    kafka::create_topic(&table, PARTITIONS);
    send_texts(&table, rows, 100_000);
    kafka::send_all(&topic, 0, (0..scaled(15_000)).map(|number| format!(r#"{{"k":{}}}"#, number % rows)));
    let rest = "  rows: {kafka: {topics: ['${INPUT}-table']}, fields: {k: int, text: string}, load_first: true}
streams:
  table: {from: rows, steps: [{partition_persist: {state: texts, key: [k]}}]}
  lengths:
    from: input
    steps: [{state_query: {state: texts, key: [k]}}, {map: {n: length(text)}}]
    to: {kafka: {topic: '${JOB}-out'}}";
    let peak = peak_until_idle(&Run::new(&topic, INTERVAL), &topology("k: int", rest), memory);
    kafka::delete_topic(&table);
    kafka::delete_topic(&topic);
    peak
}

const COUNT: &str = "streams:
  total: {from: input, steps: [{persistent_aggregate: {state: total, fields: {n: sum(length(text))}}}]}";

fn shrunken_records(memory: u64) -> f64 {
    let topic = kafka::unique_topic("input", PARTITIONS);
    let sender = kafka::Sender::new(&[("compression.type", "zstd"), ("batch.size", "1000000")]);
    let record = format!(r#"{{"text":"{}"}}"#, "x".repeat(500_000));
    for number in 0..scaled(5000) {
        sender.send(&topic, number as i32 % PARTITIONS, &record);
    }
    sender.flush();
    let peak = peak_until_idle(&Run::new(&topic, INTERVAL), &topology("text: string", COUNT), memory);
    kafka::delete_topic(&topic);
    peak
}

/// Sends a request, and leaves the answer to the caller.
fn request(address: &str, path: &str) -> TcpStream {
    let mut connection = TcpStream::connect(address).unwrap();
    write!(connection, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    connection
}

fn unread_taps(memory: u64) -> f64 {
    let topic = kafka::unique_topic("input", PARTITIONS);
    let run = Run::new(&topic, INTERVAL);
    let mut daemon = run.tine(&topology("text: string", COUNT), &format!("\"$@\" --memory {memory}MiB"));
    let address = daemon.wait_for("Listening on http://");
    daemon.wait_for("Running");
    let taps: Vec<_> = (0..6).map(|_| request(&address, "/v1/tap/input?rate=10000")).collect();
    for _ in 0..10 {
        send_texts(&topic, scaled(30_000), 2000);
    }
    let peak = daemon.peak_mib();
    for mut tap in taps {
        let mut start = [0; 4096];
        tap.read_exact(&mut start).unwrap();
        assert!(String::from_utf8_lossy(&start).contains(r#""text":"#), "a tap has had no rows");
    }
    kafka::delete_topic(&topic);
    peak
}

#[derive(Clone, Copy)]
enum Reader {
    Http,
    Verify,
}

fn large_state(memory: u64, reader: Reader) -> f64 {
    let topic = kafka::unique_topic("input", PARTITIONS);
    send_texts(&topic, scaled(2000), 100_000);
    let rest = "streams:\n  table: {from: input, steps: [{partition_persist: {state: texts, key: [k]}}]}";
    let topology = topology("k: int, text: string", rest);
    let run = Run::new(&topic, INTERVAL);
    let loading = peak_until_idle(&run, &topology, memory);
    let line = format!("\"$@\" --memory {memory}MiB");
    let reading = match reader {
        Reader::Verify => run.command("state verify", &line).run_to_end().peak_mib,
        Reader::Http => {
            let mut daemon = run.tine(&topology, &line);
            let address = daemon.wait_for("Listening on http://");
            daemon.wait_for("Running");
            let readers = Vec::from_iter((0..32).map(|_| request(&address, "/v1/state/texts")));
            for mut reader in readers {
                let mut answer = String::new();
                reader.read_to_string(&mut answer).unwrap();
                assert!(answer.contains(r#""rows":[{"k":0,"#));
            }
            daemon.peak_mib()
        }
    };
    kafka::delete_topic(&topic);
    loading.max(reading)
}
