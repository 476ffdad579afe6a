//! State that grows under one key, and jobs of many partitions: what one more record costs, and that nothing has a limit.

use crate::support::{Daemon, Project, eventually, eventually_eq, json, kafka};
use nix::sys::signal::Signal;

struct Job {
    name: String,
    project: Project,
}

impl Job {
    /// A job over records of the numbers `k` and `v`, and the time `ts` in seconds.
    fn new(partitions: i32, delay: &str, streams: &str) -> Self {
        let name = kafka::unique_topic("growth", partitions);
        let topology = format!(
            "spouts:
  input:
    kafka: {{topics: ['${{JOB}}']}}
    fields: {{k: int, v: int, ts: {{type: timestamp, unit: s}}}}
    event_time: {{field: ts, delay: {delay}}}
streams:{streams}"
        );
        Self { project: Project::on_kafka(&name, &topology), name }
    }

    /// Sends each `[k, v, ts]`, and runs the job until it has them all.
    fn feed(&self, rows: impl IntoIterator<Item = [u64; 3]>, flags: &str) {
        kafka::send_all(&self.name, 0, rows.into_iter().map(record));
        self.project.tine(&format!("run job.yaml --until-idle {flags}")).succeeds();
    }

    fn rows(&self, state: &str) -> Vec<serde_json::Value> {
        self.project.tine(&format!("state dump job.yaml {state}")).succeeds().lines().map(json).collect()
    }

    /// How many cells a state has, with the hidden ones. They must be the same in the store and in the ledger.
    fn cells(&self, state: &str) -> u64 {
        let verdict = self.project.tine("state verify job.yaml").succeeds();
        let (_, rest) = verdict.split_once(&format!("  {state}: ")).unwrap();
        rest.split(' ').next().unwrap().parse().unwrap()
    }

    /// The size of the ledger's records whose keys have this after the journal's id.
    fn ledger_bytes(&self, kinds: &[&str]) -> usize {
        let mut bytes = 0;
        for record in kafka::read_committed(&format!("{}-tine-ledger", self.name)) {
            if kinds.iter().any(|kind| record.key.as_ref().unwrap()[4..].starts_with(kind.as_bytes())) {
                bytes += record.payload.map_or(0, |payload| payload.len());
            }
        }
        bytes
    }
}

fn record([k, v, ts]: [u64; 3]) -> String {
    format!(r#"{{"k":{k},"v":{v},"ts":{ts}}}"#)
}

#[test]
fn one_more_row_of_a_key_that_has_very_many_writes_little() {
    let steps = [
        "{partition_persist: {state: s, key: [k], history: true}}",
        "{join: {with: none, key: [k], within: 1s, state: s}}",
        "{group_by: [k]}, {window: {state: s, session: {gap: 1s}, late: stop, fields: {n: count(*)}}}",
        "{group_by: [k]}, {persistent_aggregate: {state: s, fields: {n: count(*), items: array_agg(v)}}}",
        "{group_by: [k]}, {persistent_aggregate: {state: s, fields: {items: array_agg(v), times: array_agg(ts)}}}",
    ];
    for step in steps {
        let streams = format!(
            "
  none: {{from: input, steps: [{{filter: v < 0}}, {{map: {{k: k, other: v}}}}]}}
  kept: {{from: input, steps: [{step}]}}"
        );
        let job = Job::new(1, "30d", &streams);
        job.feed((0..30_000).map(|number| [1, number, 10 * number]), "");
        let before = job.ledger_bytes(&["block"]);
        job.feed([[1, 0, 300_000]], "");
        let written = job.ledger_bytes(&["block"]) - before;
        let lists = step.matches("array_agg").count().max(1);
        assert!((1..5000 * lists).contains(&written), "{step} wrote {written} bytes");
    }
}

#[test]
fn an_array_outgrows_a_cell_and_every_reader_has_all_of_it() {
    let streams = "
  arrays:
    from: input
    steps: [{filter: k > 0}, {group_by: [k]}, {persistent_aggregate: {state: arrays, ttl: 1h, fields: {items: array_agg(v)}}}]
  looked_up:
    from: input
    steps:
      - filter: k = 0
      - map: {k: v}
      - state_query: {state: arrays, key: [k]}
      - persistent_aggregate: {state: looked_up, fields: {sum: 'sum(CAST(array_sum(items) AS BIGINT))'}}
  scanned:
    from: input
    steps:
      - filter: k = 0
      - map: {asked: v}
      - broadcast
      - state_scan: {state: arrays}
      - persistent_aggregate: {state: scanned, fields: {rows: count(*), sum: 'sum(CAST(array_sum(items) AS BIGINT))'}}";
    let job = Job::new(1, "0s", streams);
    job.feed((0..100_000).map(|number| [1, number, 0]).chain([[2, 7, 0]]), "");
    job.feed((100_000..120_000).map(|number| [1, number, 0]).chain([[0, 1, 0]]), "");
    let sum: u64 = (0..120_000).sum();
    assert_eq!(job.rows("looked_up")[0]["sum"], sum);
    assert_eq!(job.rows("scanned"), [serde_json::json!({"rows": 2, "sum": sum + 7})]);
    let rows = job.rows("arrays");
    assert_eq!(rows.len(), 2);
    assert!(rows[0]["items"].as_array().unwrap().iter().map(|item| item.as_u64().unwrap()).eq(0..120_000));

    job.feed([[3, 1, 7200]], "");
    assert_eq!(job.rows("arrays").len(), 1);
    assert!(job.cells("arrays") < 10, "the pieces have not expired");
}

const EXPIRING_DISTINCT_COUNT: &str = "
  counts:
    from: input
    steps: [{group_by: [k]}, {persistent_aggregate: {state: s, ttl: 1m, fields: {n: count(distinct v)}}}]
    allow: [forgets-totals]";

#[test]
fn more_distinct_values_expire_than_memory_holds_while_their_key_starts_afresh() {
    let job = Job::new(1, "0s", EXPIRING_DISTINCT_COUNT);
    job.feed((0..150_000).map(|number| [1, number, 0]), "");
    // The last of the old values is still stored when it comes again.
    job.project.edit("spouts:", "batch: {max_records: 1000}\nspouts:");
    let others = (0..3000).map(|_| [2, 0, 100]);
    job.feed(others.chain([[1, 149_999, 100], [1, 0, 100], [1, 149_999, 100]]), "--memory 16MiB");
    assert_eq!(job.rows("s"), [serde_json::json!({"k": 1, "n": 2}), serde_json::json!({"k": 2, "n": 1})]);
    assert!(job.cells("s") < 20, "{} cells are left", job.cells("s"));
    job.feed([[1, 149_999, 101]], "");
    assert_eq!(job.rows("s")[0]["n"], 2);
}

#[test]
fn a_ttl_is_removed_while_the_distinct_values_of_an_expired_key_are_being_deleted() {
    let job = Job::new(1, "0s", EXPIRING_DISTINCT_COUNT);
    job.feed((0..60_000).map(|number| [1, number, 0]), "");
    job.project.edit("spouts:", "batch: {max_records: 10}\nspouts:");
    kafka::send_all(&job.name, 0, [record([2, 0, 100])]);
    job.project.start("").wait_for("Committed batch");

    job.project.edit("ttl: 1m, ", "");
    job.project.edit("    allow: [forgets-totals]", "");
    job.feed([[1, 59_999, 100], [1, 0, 100]], "");
    assert_eq!(job.rows("s"), [serde_json::json!({"k": 1, "n": 2}), serde_json::json!({"k": 2, "n": 1})]);
}

#[test]
fn the_expired_keys_of_dedup_are_gone_before_the_sweep_meets_them() {
    let streams = "
  first: {from: input, steps: [{filter: v = 0}, {dedup: {state: seen, key: [k], ttl: 1h}}]}
  known:
    from: input
    steps:
      - filter: v = 1
      - state_query: {state: seen, key: [k], on_miss: drop}
      - persistent_aggregate: {state: known, fields: {n: count(*)}}
  passed: {from: first, steps: [{persistent_aggregate: {state: passed, fields: {n: count(*)}}}]}";
    let job = Job::new(1, "0s", streams);
    // The early keys sort last, and are too few to pay for a sweep of them all.
    job.feed((9000..9010).map(|k| [k, 0, 0]), "");
    job.feed((0..5000).map(|k| [k, 0, 3000]), "");
    job.feed([[0, 2, 3600]], "");
    assert!(job.cells("seen") > 5010, "the sweep has met them");
    assert_eq!(job.rows("seen").len(), 5000);

    // A longer `ttl` brings none back, and a row that is behind the old floor is kept all the same.
    job.project.edit("ttl: 1h", "ttl: 2h");
    job.feed([[9000, 1, 3600], [1, 1, 3600], [9001, 0, 3600], [2, 0, 3600]], "");
    assert_eq!(job.rows("known")[0]["n"], 1);
    assert_eq!(job.rows("passed")[0]["n"], 5011);
    assert_eq!(job.rows("seen").len(), 5001);

    job.project.tine("reshard job.yaml --to 2").succeeds();
    job.project.edit("spouts:", "shards: 2\nspouts:");
    assert_eq!(job.rows("seen").len(), 5001);
    job.project.edit("delay: 0s", "delay: 0s, idle_after: 1ms");
    let mut daemon = job.project.start("");
    kafka::send_all(&job.name, 0, [record([0, 2, 20_000])]);
    eventually("no key", || daemon.get("/v1/state/seen").body.contains(r#""rows":[]"#).then_some(()));
}

#[test]
fn dedup_expires_though_the_keys_of_many_batches_have_partly_expired() {
    let job = Job::new(1, "1h", "\n  first: {from: input, steps: [{dedup: {state: seen, key: [k], ttl: 1m}}]}");
    job.project.edit("spouts:", "parallelism: 1\nbatch: {max_records: 2}\nspouts:");
    job.feed((0..130).flat_map(|minute| [[minute, 0, 60 * minute], [1000 + minute, 0, 60 * (minute + 30)]]), "");
    // The watermark is at minute 99, so the keys of the minutes from 99 on are left.
    assert_eq!(job.rows("seen").len(), 31 + 61);
}

#[test]
fn a_store_is_verified_though_the_changelog_has_been_copied_since_its_last_batch() {
    let streams = "
  sums: {from: input, steps: [{group_by: [k]}, {persistent_aggregate: {state: s, fields: {n: count(*)}}}]}";
    let job = Job::new(1, "0s", streams);
    job.feed([[0, 0, 0]], "");
    job.project.edit("spouts:", "batch: {max_records: 2000}\nspouts:");
    job.feed((0..100_000).map(|number| [number % 2000, 0, 0]), "--data-dir other --memory 16MiB");
    assert_eq!(job.cells("s"), 2000);
    assert!(job.project.tine("run job.yaml --until-idle").stderr.contains("Rebuilding"), "no copy has ended");
}

#[test]
fn a_job_of_many_partitions_commits_little_more_than_what_moved() {
    const PARTITIONS: i32 = 300;
    let streams = "\n  count: {from: input, steps: [{persistent_aggregate: {state: s, fields: {n: count(*)}}}]}";
    let job = Job::new(PARTITIONS, "0s", streams);
    let sender = kafka::Sender::new(&[]);
    for partition in 0..PARTITIONS {
        sender.send(&job.name, partition, record([0, 0, 1]));
    }
    sender.flush();
    let count = |daemon: &mut Daemon| json(daemon.get("/v1/state/s").body)["rows"][0]["n"].as_i64();
    let mut owner = job.project.start("");
    eventually_eq("the first records", || count(&mut owner), Some(300));
    let mut standby = job.project.start("--data-dir standby");
    let before = job.ledger_bytes(&["checkpoint", "base"]);
    for partition in 0..30 {
        sender.send(&job.name, partition, record([0, 0, 2]));
        sender.flush();
        eventually_eq("the next record", || count(&mut owner), Some(301 + i64::from(partition)));
    }
    let whole = kafka::read_committed(&format!("{}-tine-ledger", job.name));
    let whole = whole.iter().filter_map(|record| Some(record.payload.as_ref()?.len())).max().unwrap();
    let written = job.ledger_bytes(&["checkpoint", "base"]) - before;
    assert!(written < 30 * whole / 4, "30 batches wrote {written} bytes, and a checkpoint has {whole}");

    let last = json(owner.get("/v1/state/s").body)["txid"].clone();
    standby.wait_until_logged(&format!("A standby has reached batch {last}"));
    owner.end_with(Signal::SIGTERM).succeeds();
    sender.send(&job.name, 299, record([0, 0, 2]));
    sender.flush();
    standby.wait_until_logged("Running");
    eventually_eq("the standby's count", || count(&mut standby), Some(331));
    standby.end_with(Signal::SIGTERM).succeeds();
    assert_eq!(json(job.project.tine("state dump job.yaml s --data-dir none").succeeds())["n"], 331);
}

#[test]
fn shards_send_each_other_no_more_rows_at_once_than_their_memory_takes() {
    let streams = "
  counts:
    from: input
    steps:
      - group_by: [k]
      - persistent_aggregate:
          state: s
          ttl: 1h
          fields: {a: count(distinct v), b: count(distinct v + 1), c: count(distinct v + 2), d: count(distinct v + 3)}
    allow: [forgets-totals]";
    let job = Job::new(1, "0s", streams);
    job.project.edit("spouts:", "shards: 2\nbatch: {interval: 2s}\nspouts:");
    job.feed((0..40_000).map(|number| [0, number, 0]), "--memory 24MiB");
    assert_eq!(job.rows("s")[0]["d"], 40_000);
}

#[test]
fn large_rows_of_several_shards_are_listed_in_order_up_to_a_size() {
    let streams = "
  texts:
    from: input
    steps: [{map: {k: k, text: \"repeat('x', 100000)\"}}, {partition_persist: {state: s, key: [k]}}]";
    let job = Job::new(1, "0s", streams);
    job.project.edit("spouts:", "shards: 3\nspouts:");
    job.feed((0..100).map(|k| [k, 0, 0]), "");
    let keys = |rows: &[serde_json::Value]| rows.iter().map(|row| row["k"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(keys(&job.rows("s")), Vec::from_iter(0..100));
    let mut daemon = job.project.start("");
    let answer =
        eventually("an answer", || Some(json(daemon.get("/v1/state/s").body)).filter(|all| all["rows"].is_array()));
    assert_eq!(keys(answer["rows"].as_array().unwrap()), Vec::from_iter(0..84));
    assert_eq!(answer["truncated"], true);
}
