//! `ttl`, and what an edit of it does.

use super::{brief, feed, job};
use crate::support::{Project, eventually, kafka};

const TOTALS: &str = "persistent_aggregate: {state: s, ttl: 1m, fields: {n: count(*), kinds: count(distinct v)}}";

fn keys(project: &Project) -> String {
    brief(&project.tine("state dump job.yaml s").succeeds())
}

#[test]
fn a_key_starts_afresh_after_its_ttl_and_takes_its_distinct_values_with_it() {
    let project = job("", &["group_by: [k]", TOTALS]);
    assert_eq!(feed(&project, "in1", "a=1@0 a=2@50 b=1@55"), "a,2,2 b,1,1");
    assert_eq!(feed(&project, "in2", "a=1@100 a=1@160 a=3@161 a=1@300 c@301"), "a,1,1 a,2,2 a,3,2 c,1,1");
    assert_eq!(keys(&project), "a,1,1 c,1,1");
    assert_eq!(feed(&project, "in3", "a=2@302 b=1@303"), "a,2,2 b,1,1");
}

#[test]
fn duplicates_do_not_prolong_a_ttl() {
    let project = job("", &["dedup: {state: s, key: [k], ttl: 1m}"]);
    assert_eq!(feed(&project, "in", "a=1@0 a=2@59 b=3@59 a=4@60 a=5@119"), "a,1,00:00 a,4,01:00 b,3,00:59");
    assert_eq!(keys(&project), "a");
}

#[test]
fn a_table_and_a_count_window_expire_too() {
    let table = job("", &["partition_persist: {state: s, key: [k], ttl: 1m, delete_when: v = 0}"]);
    feed(&table, "in", "a=1@0 b=2@30 c=3@31 c=0@32 d=4@60");
    assert_eq!(keys(&table), "b,2,00:30 d,4,01:00");
    let window = job("", &["group_by: [k]", "window: {state: s, tumbling: 2, ttl: 1m, fields: {v: sum(v)}}"]);
    assert_eq!(feed(&window, "in1", "a=1@0 a=2@1 a=4@2 b=1@3 a=8@70 a=16@71"), "a,24 a,3");
    assert_eq!(feed(&window, "in2", "b=2@72 b=4@73"), "b,6");
}

#[test]
fn a_ttl_can_be_added_changed_and_removed() {
    let project = job("", &["group_by: [k]", &TOTALS.replace("ttl: 1m, ", "")]);
    project.edit("name: t", "name: t\nbatch: {max_records: 2}");
    feed(&project, "in1", "a@0 b@0 c@0 d@0 e@0");
    project.edit("state: s,", "state: s, ttl: 1h,");
    feed(&project, "in2", "f@100");
    assert_eq!(keys(&project).split(' ').count(), 6);
    // The keys that are older than the ttl count from when it was added.
    project.edit("ttl: 1h", "ttl: 1m");
    feed(&project, "in3", "a@130 g@160");
    assert_eq!(keys(&project), "a,2,1 g,1,1");
    project.edit("ttl: 1m,", "");
    feed(&project, "in4", "h@3000");
    assert_eq!(keys(&project), "a,2,1 g,1,1 h,1,1");
}

#[test]
fn by_processing_time_keys_expire_with_no_input() {
    let name = kafka::unique_topic("ttl", 1);
    let project = Project::on_kafka(
        &name,
        "spouts: {input: {kafka: {topics: ['${JOB}']}, format: text}}
streams: {out: {from: input, steps: [{dedup: {state: s, key: [line], ttl: 2s}}]}}",
    );
    let mut daemon = project.start("");
    let sender = kafka::Sender::new(&[]);
    sender.send(&name, 0, "a");
    daemon.wait_for("Committed batch 1: 1 records");
    daemon.wait_for("Committed batch 2: 0 records");
    eventually("no key", || daemon.get("/v1/state/s").body.contains(r#""rows":[]"#).then_some(()));
}
