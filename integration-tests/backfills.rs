//! Backfills, in which the watermark stays far behind the rows that have been read.

use crate::support::{Project, json, kafka};

const DAY: u64 = 86_400;

/// A job whose watermark stands still until the input ends, so a key's head comes to list all its rows.
///
/// Even days come first and odd days after them, as if from two partitions.
fn held_back(rows: u64, streams: &str) -> Project {
    let project = Project::new(&format!(
        "name: backfill
batch: {{max_records: {}}}
spouts:
  input:
    file: {{path: in.jsonl}}
    fields: {{k: int, day: int, ts: {{type: timestamp, unit: s}}}}
    event_time: {{field: ts, delay: until_end}}
streams:{streams}",
        rows * 19 / 20
    ));
    let mut lines = String::new();
    for day in (0..rows).step_by(2).chain((1..rows).step_by(2)) {
        lines += &format!("{{\"k\":1,\"day\":{day},\"ts\":{}}}\n", day * DAY);
    }
    project.write("in.jsonl", lines);
    project
}

/// Runs the job to its end, and gives the `n` and `sum` of its state `result`.
fn result(project: &Project) -> (u64, u64) {
    project.tine("run job.yaml --until-idle").succeeds();
    let row = json(project.tine("state dump job.yaml result").succeeds());
    (row["n"].as_u64().unwrap(), row["sum"].as_u64().unwrap())
}

const TOTAL: &str = "{persistent_aggregate: {state: result, fields: {n: count(*), sum: sum(day)}}}";

#[test]
fn a_join_holds_more_rows_of_a_key_than_one_cell_lists() {
    let streams = format!(
        "
  few: {{from: input, steps: [{{filter: day % 1000 = 999}}, {{map: {{k: k, other: day}}}}]}}
  pairs: {{from: input, steps: [{{join: {{with: few, key: [k], within: 1d, state: waiting}}}}, {TOTAL}]}}"
    );
    let rows = 130_000;
    let days = (999..rows).step_by(1000).flat_map(|other| other - 1..rows.min(other + 2));
    assert_eq!(result(&held_back(rows, &streams)), (days.clone().count() as u64, days.sum()));
}

#[test]
fn a_key_has_more_open_sessions_than_one_cell_lists() {
    let window = "{window: {state: visits, session: {gap: 1h}, fields: {day: max(day)}}}";
    let streams = format!("\n  visits: {{from: input, steps: [{window}, {TOTAL}]}}");
    let rows = 65_000;
    assert_eq!(result(&held_back(rows, &streams)), (rows, (0..rows).sum()));
}

#[test]
fn a_key_has_a_longer_history_than_one_cell_lists() {
    let streams = format!(
        "
  table: {{from: input, steps: [{{partition_persist: {{state: days, key: [k], history: true}}}}]}}
  asked:
    from: input
    steps: [{{filter: day % 1000 = 999}}, {{project: [k, ts]}}, {{state_query: {{state: days, key: [k], as_of: ts, fields: [day]}}}}, {TOTAL}]"
    );
    let rows = 170_000;
    let days = (999..rows).step_by(1000);
    assert_eq!(result(&held_back(rows, &streams)), (days.clone().count() as u64, days.sum()));
}

#[test]
fn a_few_rows_make_more_pairs_than_memory_holds() {
    let streams = format!(
        "
  others: {{from: input, steps: [{{map: {{k: k, other: day}}}}]}}
  pairs: {{from: input, steps: [{{join: {{with: others, key: [k], within: 1000d, state: waiting}}}}, {TOTAL}]}}"
    );
    let project = held_back(600, &streams);
    let run = project.tine("run job.yaml --memory 16MiB");
    assert!(!run.stderr.contains("Trying again with less"), "{}", run.stderr);
    assert_eq!(result(&project), (600 * 600, 600 * (0..600).sum::<u64>()));
}

/// The ids of one key's records, in order.
#[derive(Default)]
struct Ids {
    orders: Vec<u64>,
    payments: Vec<u64>,
}

/// Orders and their payments share a topic of 6 partitions. One record in five has the hottest key, which so gets
/// 1,200 rows a minute.
#[test]
fn a_join_catches_up_with_a_million_and_a_half_records() {
    const RECORDS: u64 = 1_500_000;
    let topic = kafka::unique_topic("backfill", 6);
    let sender = kafka::Sender::new(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut by_key = std::collections::HashMap::<u64, Ids>::new();
    for id in 0..RECORDS {
        let key = if id % 5 == 0 { 0 } else { random.u64(1..5000) };
        let is_payment = random.u8(..200) == 0;
        let record = format!("{{\"k\":{key},\"day\":{id},\"paid\":{is_payment},\"ts\":{}}}", id * 10);
        sender.send(&topic, random.i32(0..6), record);
        let ids = by_key.entry(key).or_default();
        if is_payment {
            ids.payments.push(id);
        } else {
            ids.orders.push(id);
        }
    }
    sender.flush();
    let mut pairs = 0;
    let mut sum = 0;
    for Ids { orders, payments } in by_key.values() {
        for payment in payments {
            let first = orders.partition_point(|order| order + 6000 < *payment);
            let near = &orders[first..orders.partition_point(|order| *order <= payment + 6000)];
            pairs += near.len() as u64;
            sum += near.iter().sum::<u64>();
        }
    }
    let topology = format!(
        "spouts:
  input:
    kafka: {{topics: [{topic}]}}
    fields: {{k: int, day: int, paid: bool, ts: {{type: timestamp, unit: ms}}}}
    event_time: {{field: ts}}
streams:
  payments: {{from: input, steps: [{{filter: paid}}, {{map: {{k: k, payment: day}}}}]}}
  pairs:
    from: input
    steps: [{{filter: NOT paid}}, {{join: {{with: payments, key: [k], within: 1m, state: waiting}}}}, {TOTAL}]"
    );
    let project = Project::on_kafka(&kafka::unique("backfill"), &topology);
    assert_eq!(result(&project), (pairs, sum));
}
