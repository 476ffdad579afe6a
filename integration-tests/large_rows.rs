//! Rows that are too large for a state's cell.

use crate::support::{Project, json, kafka};

const FIELDS: &str = "fields: {k: string, text: string, ts: {type: timestamp, unit: s}}, event_time: {field: ts}";
const LIMIT: usize = 900 << 10;

/// A record whose key and text have so many bytes.
fn record(key: usize, text: usize, second: u32) -> String {
    format!("{{\"k\":\"{}\",\"text\":\"{}\",\"ts\":{second}}}\n", "k".repeat(key), "t".repeat(text))
}

/// The steps see a small record, and on line 2 one of these sizes. The input ends a batch later, so rows wait.
fn job(steps: &str, key: usize, text: usize) -> Project {
    let project = Project::new(&format!(
        "name: large
batch: {{max_records: 2}}
spouts:
  input: {{file: {{path: in.jsonl}}, {FIELDS}}}
streams:
  keys: {{from: input, steps: [{{filter: ts < to_timestamp(2)}}, {{map: {{k: k, one: 1}}}}]}}
  table: {{from: keys, steps: [{{partition_persist: {{state: table, key: [k], history: true}}}}]}}
  out: {{from: input, on_error: stop, steps: [{{filter: ts < to_timestamp(3)}}, {steps}, {{map: {{passed: 1}}}}], to: stdout}}"
    ));
    project.write("in.jsonl", record(1, 1, 1) + &record(key, text, 2) + &record(1, 1, 3));
    project
}

fn persistent(fields: &str) -> String {
    format!("{{group_by: [k]}}, {{persistent_aggregate: {{state: s, ttl: 1h, fields: {{{fields}}}}}}}")
}

fn window(kind: &str, call: &str) -> String {
    format!("{{group_by: [k]}}, {{window: {{state: s, {kind}, fields: {{x: {call}}}}}}}")
}

const TABLE: &str = "{partition_persist: {state: s, key: [k], history: true}}";
const JOIN: &str = "{join: {with: keys, key: [k], within: 1m, type: left, state: s}}";
const DEDUP: &str = "{dedup: {state: s, key: [k], ttl: 1h}}";

#[test]
fn a_row_that_no_cell_can_hold_follows_on_error() {
    let large = 1_000_000;
    let cases = [
        (persistent("n: count(*)"), large, 1),
        (persistent("a: min(text), b: last_value(text)"), 2, large / 2),
        (persistent("n: count(distinct text)"), 2, large),
        (window("tumbling: 1m", "max(text)"), 2, large),
        (window("session: {gap: 1m}", "array_agg(text)"), 2, large),
        (window("tumbling: 1", "count(*)"), large, 1),
        (TABLE.to_owned(), large / 2, large / 2),
        (DEDUP.to_owned(), large, 1),
        (JOIN.to_owned(), 1, large),
        ("{state_query: {state: table, key: [k], as_of: ts}}".to_owned(), 1, large),
    ];
    for (steps, key, text) in cases {
        let project = job(&steps, key, text);
        project.tine("run job.yaml").fails(1, &["file in.jsonl, line 2", "the limit is 921600", "on_error"]);
        project.edit("on_error: stop", "on_error: {dead_letter: {file: {path: bad.jsonl}}}");
        assert_eq!(project.tine("run job.yaml").succeeds().lines().count(), 1, "{steps}");
        let letter = json(project.read("bad.jsonl"));
        let row = json(letter["payload"].as_str().unwrap());
        assert_eq!(letter["offset"], 2, "{steps}");
        assert_eq!(row["text"].as_str().map(str::len), Some(text), "{steps}");
    }
}

#[test]
fn a_row_at_the_limit_fits_and_what_is_not_stored_has_none() {
    // A text is stored with 3 more bytes, and a time in 9.
    let cases = [
        (persistent("n: count(*), sketch: approx_distinct(text)"), LIMIT - 3, 1),
        (window("tumbling: 1m", "count(distinct text)"), 2, LIMIT - 8),
        (window("session: {gap: 1m}", "count(*)"), LIMIT - 3, 1),
        (TABLE.to_owned(), LIMIT - 16, 1),
        (DEDUP.to_owned(), LIMIT - 3, 2 * LIMIT),
        (JOIN.to_owned(), LIMIT - 16, 1),
        (persistent("n: count(text)"), 2, 2 * LIMIT),
        (persistent("short: 'max(text) FILTER (WHERE length(text) < 9)'"), 2, 2 * LIMIT),
        (persistent("a: count(distinct text), b: count(distinct upper(text))"), 2, LIMIT - 8),
        ("{group_by: [k]}, {aggregate: {x: max(text)}}".to_owned(), 2 * LIMIT, 2 * LIMIT),
        ("{partition_persist: {state: s, key: [k], delete_when: length(text) > 1}}".to_owned(), 2, 2 * LIMIT),
    ];
    for (steps, key, text) in cases {
        assert_eq!(job(&steps, key, text).tine("run job.yaml").succeeds().lines().count(), 2, "{steps}");
    }
}

#[test]
fn with_shards_a_key_that_is_too_large_never_enters_the_exchange() {
    let name = kafka::unique_topic("large", 2);
    let topology = format!(
        "shards: 2
spouts:
  input: {{kafka: {{topics: [{name}]}}, {FIELDS}}}
streams:
  out: {{from: input, on_error: stop, steps: [{{group_by: [k]}}, {{persistent_aggregate: {{state: s, fields: {{n: count(*)}}}}}}]}}"
    );
    let project = Project::on_kafka(&name, &topology);
    let sender = kafka::Sender::new(&[]);
    for key in [1, 950_000, 1] {
        sender.send(&name, 1, record(key, 1, 1));
    }
    sender.flush();
    project.tine("run job.yaml --until-idle").fails(1, &["partition 1, offset 1", "the key would take 950003 bytes"]);
    project.edit("on_error: stop", "on_error: skip");
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(project.tine("state dump job.yaml s").succeeds(), "{\"k\":\"k\",\"n\":2}\n");
}
