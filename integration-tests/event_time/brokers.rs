//! Watermarks of real Kafka partitions.

use super::{brief, records};
use crate::support::{Project, eventually, json, kafka};
use nix::sys::signal::Signal;
use std::collections::{BTreeMap, HashSet};

struct Job {
    name: String,
    project: Project,
    sender: kafka::Sender,
}

impl Job {
    fn new(partitions: i32, top: &str, steps: &str) -> Self {
        let name = kafka::unique_topic("timed", partitions);
        kafka::create_topic(&format!("{name}-out"), 1);
        let topology = format!(
            "{top}
spouts:
  input:
    kafka: {{topics: ['${{JOB}}']}}
    fields: {{k: string, v: int, ts: {{type: timestamp, unit: s}}}}
    event_time: {{field: ts}}
streams:
  out: {{from: input, steps: [{steps}], to: {{kafka: {{topic: '${{JOB}}-out'}}}}}}"
        );
        Self { project: Project::on_kafka(&name, &topology), name, sender: kafka::Sender::new(&[]) }
    }

    fn send(&self, partition: i32, rows: &str) {
        for line in records(rows).lines() {
            self.sender.send(&self.name, partition, line);
        }
    }

    fn output(&self) -> String {
        kafka::read_texts(&format!("{}-out", self.name)).into_iter().map(|line| line + "\n").collect()
    }

    /// The key of each cell in the ledger's blocks, and whether it has a value. `migrations/README.md` has their bytes.
    fn changelog(&self) -> Vec<(Vec<u8>, bool)> {
        let mut changes = Vec::new();
        for record in kafka::read_committed(&format!("{}-tine-ledger", self.name)) {
            if !record.key.unwrap()[4..].starts_with(b"block") {
                continue;
            }
            let Some(mut rest) = record.payload.as_deref() else { continue };
            let mut key = Vec::new();
            let _txid = varint(&mut rest);
            while !rest.is_empty() {
                key.truncate(varint(&mut rest));
                let suffix = varint(&mut rest);
                key.extend_from_slice(rest.split_off(..suffix).unwrap());
                let value = varint(&mut rest).checked_sub(1);
                if let Some(length) = value {
                    rest = &rest[length..];
                    let _age = varint(&mut rest);
                }
                changes.push((key.clone(), value.is_some()));
            }
        }
        changes
    }

    /// The size of the records of the ledger that compaction has left so far.
    fn ledger_bytes(&self) -> usize {
        let records = kafka::read_committed(&format!("{}-tine-ledger", self.name));
        records.iter().flat_map(|record| [&record.key, &record.payload]).flatten().map(Vec::len).sum()
    }
}

fn varint(bytes: &mut &[u8]) -> usize {
    prost_reflect::prost::encoding::decode_varint(bytes).unwrap() as usize
}

const MINUTES: &str = "{window: {state: w, tumbling: 1m, late: drop, fields: {n: count(*)}}}";

#[test]
fn a_quiet_partition_is_named_and_idle_after_lets_the_watermark_go_on() {
    let job = Job::new(2, "", MINUTES);
    job.send(0, "a@10 a@70");
    job.send(1, "a@20");
    let mut daemon = job.project.start("");
    let warning = daemon.wait_for("The watermark of spout input is held back: ");
    let status = eventually("the warning in the status", || {
        Some(daemon.status()["spouts"]["input"].take()).filter(|spout| spout["watermark_held_by"].is_string())
    });
    assert!(
        warning.contains("partition 1 is quiet at 1970-01-01T00:00:20Z") && warning.contains("idle_after"),
        "{warning}"
    );
    assert_eq!((&status["watermark"], &status["watermark_held_by"]), (&"1970-01-01T00:00:20Z".into(), &warning.into()));
    assert_eq!((daemon.metric(r#"tine_watermark_timestamp_seconds{spout="input"}"#), &*job.output()), (Some(20.0), ""));
    daemon.end_with(Signal::SIGTERM).succeeds();

    job.project.edit("field: ts", "field: ts, idle_after: 1s");
    let mut daemon = job.project.start("");
    eventually("the window", || (brief(&job.output()) == "00:00,01:00,2").then_some(()));
    // It is in time for its own partition, but its window has fired.
    job.send(1, "a@21 a@130");
    eventually("the next window", || brief(&job.output()).ends_with(" 01:00,02:00,1").then_some(()));
    eventually("a late row", || {
        daemon.metric(r#"tine_late_rows_total{step="out.1.window"}"#).filter(|&late| late == 1.0)
    });
    assert_eq!(job.output().lines().count(), 2);
}

#[test]
fn each_window_comes_out_once_through_kills_and_a_second_copy_of_the_input() {
    let steps = "{dedup: {state: seen, key: [v], ttl: 90d}}, {group_by: [k]},
      {window: {state: w, tumbling: 1h, late: stop, fields: {n: count(*), kinds: count(distinct v % 10)}}}";
    let job = Job::new(6, "batch: {max_records: 200}", steps);
    let mut random = fastrand::Rng::with_seed(1);
    let mut expected = BTreeMap::<_, Vec<i64>>::new();
    let mut rows = Vec::new();
    for id in 0..12_000 {
        let partition = random.i32(0..6);
        let key = random.u8(..5);
        let time = id * 6;
        rows.push((partition, key, id, time));
        expected.entry((time / 3600, format!("k{key}"))).or_default().push(id % 10);
    }
    expected.retain(|(hour, _), _| *hour < 19);
    for _copy in 0..2 {
        for (partition, key, id, time) in &rows {
            job.send(*partition, &format!("k{key}={id}@{time}"));
        }
        job.sender.flush();
        for _kill in 0..4 {
            let mut daemon = job.project.start("");
            for _ in 0..random.u8(3..9) {
                daemon.wait_for("Wrote batch");
            }
        }
        job.project.tine("run job.yaml --until-idle").succeeds();
        let hour = |row: &serde_json::Value| row["window_start"].as_str().unwrap()[11..13].parse::<i64>().unwrap();
        let row = |row: serde_json::Value| {
            ((hour(&row), row["k"].as_str().unwrap().to_owned()), row["n"].as_u64(), row["kinds"].as_u64())
        };
        let mut found: Vec<_> = job.output().lines().map(json).map(row).collect();
        found.sort();
        let distinct = |values: &[i64]| values.iter().collect::<HashSet<_>>().len() as u64;
        let expected =
            expected.iter().map(|(key, values)| (key.clone(), Some(values.len() as u64), Some(distinct(values))));
        assert_eq!(found, expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_partition_that_is_far_ahead_waits_so_that_few_windows_are_open() {
    let job = Job::new(2, "batch: {max_records: 2000}", MINUTES);
    // One has a row a window, and the other a hundred. Their records are large, so that a fetch has few.
    let padding = "x".repeat(400);
    for row in 0..60_000 {
        job.send(0, &format!("{padding}@{}", row * 6 / 10));
    }
    for row in 0..30_000 {
        job.send(1, &format!("{padding}@{}", row * 60));
    }
    job.send(0, "z@9999999");
    job.sender.flush();
    job.project.tine("run job.yaml --until-idle").succeeds();
    let counts: Vec<u64> = job.output().lines().map(|line| json(line)["n"].as_u64().unwrap()).collect();
    assert_eq!((counts.len(), counts.iter().sum::<u64>()), (29_999, 89_999));
    let mut live = HashSet::new();
    let mut most = 0;
    for (key, is_put) in job.changelog() {
        if is_put {
            live.insert(key);
        } else {
            live.remove(&key);
        }
        most = most.max(live.len());
    }
    assert!(most < 10_000, "{most} cells were live at once");
}

#[test]
fn with_ever_new_keys_the_cells_the_store_and_the_ledger_level_off() {
    let steps = "{dedup: {state: seen, key: [k], ttl: 1m}}, {group_by: [k]}, {persistent_aggregate: {state: s, ttl: 1m, fields: {v: count(distinct v)}}},
      {group_by: [k]}, {window: {state: x, session: {gap: 30s}, late: stop, fields: {v: sum(v)}}},
      {group_by: [k]}, {window: {state: y, sliding: {length: 20s, slide: 10s}, late: stop, fields: {v: sum(v)}}},
      {window: {state: z, tumbling: 1m, late: stop, fields: {n: count(distinct k)}}}";
    let job = Job::new(1, "batch: {max_records: 300}", steps);
    let short = [
        ("segment.ms", "200"),
        ("delete.retention.ms", "2000"),
        ("min.cleanable.dirty.ratio", "0"),
        ("cleanup.policy", "compact"),
    ];
    kafka::create_topic_with(&format!("{}-tine-ledger", job.name), 1, &short);
    let mut daemon = job.project.start("--memory 16MiB");
    let mut next = 0;
    let mut feed = |rows: u64| {
        for row in next..next + rows {
            job.send(0, &format!("{:016x}@{}", fastrand::u64(..), row / 5));
        }
        next += rows;
        eventually("the rows", || {
            daemon.metric(r#"tine_records_in_total{spout="input"}"#).filter(|&read| read == next as f64)
        });
        daemon.metric("tine_state_bytes").unwrap()
    };
    // The size rises with each flush and falls with each compaction, so every batch is sampled. If no cell were
    // dropped, the second half would average three times the first.
    let sizes: Vec<f64> = (0..160).map(|_| feed(300)).collect();
    let mean = |sizes: &[f64]| sizes.iter().sum::<f64>() / sizes.len() as f64;
    assert!(mean(&sizes[80..]) < 1.5 * mean(&sizes[..80]), "{sizes:?}");
    // A minute has 300 keys, each with about ten cells. In all, half a million were written, which take 15 MB.
    let verdict = job.project.tine("state verify job.yaml").succeeds();
    let counts =
        verdict.lines().filter_map(|line| line.split_once(" cells, all")?.0.rsplit(' ').next()?.parse::<u64>().ok());
    assert!((1000..4000).contains(&counts.sum::<u64>()), "{verdict}");
    eventually("a short ledger", || {
        feed(5);
        (job.ledger_bytes() < 1_000_000).then_some(())
    });
}

#[test]
fn a_reset_that_goes_back_starts_the_watermark_afresh() {
    let job = Job::new(1, "", MINUTES);
    job.send(0, "a@10 a@70 a@80");
    job.sender.flush();
    job.project.tine("run job.yaml --until-idle").succeeds();
    assert!(
        job.project
            .tine("reset job.yaml --spout input --to earliest --yes")
            .succeeds()
            .contains("watermark starts afresh")
    );
    job.project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(brief(&job.output()), "00:00,01:00,1 00:00,01:00,1");
}
