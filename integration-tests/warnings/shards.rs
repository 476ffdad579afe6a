//! Topologies whose answer would depend on the number of shards.

use super::Job;
use crate::support::{Project, kafka, values_only};

/// Adds up the changes of each id's value. On two shards, the lookup of a batch may overtake the write of the one before.
const CHANGES: &str = "shards: 2
batch: {max_records: 10}
spouts:
  values: {kafka: {topics: ['${JOB}']}, fields: {id: int, v: int}}
streams:
  changes:
    from: values
    allow: [per-batch]
    steps:
      - group_by: [id]
      - aggregate: {v: last_value(v)}
      - state_query: {state: last, key: [id], fields: {old: v}}
  remember:
    from: changes
    steps:
      - project: [id, v]
      - partition_persist: {state: last, key: [id]}
  total:
    from: changes
    steps:
      - group_by: [id]
      - persistent_aggregate: {state: total, fields: {total: 'sum(v - coalesce(old, 0))'}}";

const RUN: &str = "run job.yaml --until-idle";

/// The job, with the values 1 to 200 of one id in its topic.
fn job_of_changes() -> Project {
    let name = kafka::unique_topic("values", 2);
    kafka::send_all(&name, 0, (1..=200).map(|value| format!(r#"{{"id": 1, "v": {value}}}"#)));
    Project::on_kafka(&name, CHANGES).with("TINE_FAILOVER_TIMEOUT", "3s")
}

#[test]
fn a_lookup_that_may_overtake_its_write_gets_only_one_shard() {
    let project = job_of_changes();
    project.tine(RUN).fails(2, &["changes.3.state_query", "set `shards: 1`"]);

    project.edit("shards: 2", "shards: 1");
    project.tine(RUN).succeeds();
    assert_eq!(values_only(&project.tine("state dump job.yaml total").succeeds()), "1,200");
    project.tine("reshard job.yaml --to 2").fails(2, &["changes.3.state_query"]);
    project.tine(RUN).succeeds();
}

#[test]
fn such_a_job_that_already_has_state_goes_on_with_a_warning() {
    let project = job_of_changes();
    project.edit("[per-batch]", "[per-batch, row-order]");
    project.tine(RUN).succeeds();

    project.edit(", row-order]", "]");
    for folder in ["tine-data", "lost"] {
        let outcome = project.tine(&format!("{RUN} --data-dir {folder}"));
        assert!(outcome.stderr.contains("warning[row-order]"), "{}", outcome.stderr);
        outcome.succeeds();
    }
}

#[test]
fn a_last_value_after_a_dedup_by_another_key_needs_an_order() {
    let job = Job::new(
        &[("updates", "fields: {id: int, account: int, v: int}")],
        "shards: 4
streams:
  last:
    from: updates
    steps:
      - dedup: {state: seen, key: [id]}
      - group_by: [account]
      - persistent_aggregate: {state: last, fields: {v: last_value(v)}}",
    );
    job.warns_of(&["row-order last.3.persistent_aggregate"]);

    job.edit("last_value(v)", "last_value(v ORDER BY id)");
    job.warns_of(&[]);
}

/// A job on two shards with these steps, into Postgres under a key. It may look `tiers` up.
fn on_shards(steps: &[&str], sink_key: &str) -> Job {
    let steps: String = steps.iter().map(|step| format!("      - {step}\n")).collect();
    Job::new(
        &[
            ("events", "fields: {id: int, k: int, v: int, ts: timestamp}, event_time: ts"),
            ("tiers", "fields: {n: int}"),
        ],
        &format!(
            "shards: 2
streams:
  table: {{from: tiers, steps: [partition_persist: {{state: tiers, key: [n]}}]}}
  s:
    from: events
    to: {{postgres: {{url: 'postgres://127.0.0.1/shop', table: t, key: [{sink_key}]}}}}
    steps:
{steps}"
        ),
    )
}

const DEDUP: &str = "dedup: {state: seen, key: [id], ttl: 1d}";
const BY_K: &str = "group_by: [k]";
const TOTALS: &str = "persistent_aggregate: {state: totals, fields: {v: sum(v)}}";
const TIER_OF_V: &str = "state_query: {state: tiers, key: [v]}";

#[test]
fn steps_that_make_each_keys_rows_themselves_restore_the_order() {
    let hours = "window: {state: hours, tumbling: 1h, late: drop, fields: {v: sum(v)}}";
    on_shards(&[DEDUP, BY_K, hours], "k, window_start").warns_of(&[]);
    on_shards(&[DEDUP, BY_K, hours, "partition_persist: {state: latest, key: [k]}"], "k").warns_of(&[]);
    on_shards(&[DEDUP, BY_K, TOTALS], "k").warns_of(&[]);
    on_shards(&[TIER_OF_V, DEDUP, BY_K, TOTALS], "k").warns_of(&[]);
    on_shards(&[DEDUP, BY_K, TOTALS, "map: {key: \"'k' || CAST(k AS text)\", v: v}"], "key").warns_of(&[]);
}

/// Whether `validate` says that a new job is refused for its one warning, which must be about shards.
#[track_caller]
fn is_refused(job: &Job) -> bool {
    let warnings = job.0.tine("validate job.yaml").stderr;
    assert!(warnings.starts_with("warning[row-order]") && warnings.lines().count() == 1, "{warnings}");
    warnings.contains("A job that has never run is refused")
}

#[test]
fn a_job_is_refused_only_where_a_key_is_known_to_have_several_rows() {
    assert!(is_refused(&on_shards(&[BY_K, TOTALS, TIER_OF_V], "k")));
    let tables = ["partition_persist: {state: a, key: [id]}", "partition_persist: {state: b, key: [k]}"];
    assert!(is_refused(&on_shards(&tables, "k")));
    assert!(is_refused(&on_shards(&[DEDUP, "dedup: {state: b, key: [k]}"], "k")));

    assert!(!is_refused(&on_shards(&[DEDUP, TIER_OF_V], "id")));
    assert!(!is_refused(&on_shards(&[DEDUP, "partition_persist: {state: a, key: [k], history: 1d}"], "k")));
}
