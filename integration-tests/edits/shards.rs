//! Edits of a job with two shards, while rows of the old form wait in the exchange.

use super::{HUGE, dump, follow_advice, job, records, retype, totals};
use crate::support::{Project, kafka};

const RUN: &str = "run job.yaml --until-idle";

/// The job, on a topic of its own and two shards.
fn sharded(x: &str, steps: &str) -> (Project, String) {
    let name = kafka::unique_topic("edited", 2);
    let topology = job(x, steps)
        .read("job.yaml")
        .replace("name: edited", "shards: 2")
        .replace("file: {path: in*}", &format!("kafka: {{topics: [{name}]}}"))
        .replace(", to: stdout", "");
    (Project::on_kafka(&name, &topology), name)
}

/// Sends the rows to each partition.
fn send(topic: &str, rows: &str) {
    let sender = kafka::Sender::new(&[]);
    for partition in 0..2 {
        for line in records(rows).lines() {
            sender.send(topic, partition, line);
        }
    }
    sender.flush();
}

#[test]
fn a_sum_that_overflows_past_the_exchange_is_widened_with_no_drain() {
    let combined = totals("n: count(*), total: sum(x)");
    // With a `ttl` by event time, whole rows cross.
    let uncombined = combined.replace("state: s", "state: s, ttl: 1h");
    for steps in [combined, uncombined] {
        let (project, topic) = sharded("int", &steps);
        send(&topic, &format!("a={HUGE} b=1 c=2"));
        let stopped = project.tine(RUN);
        stopped.fails(1, &["state `s`, key", "too large for int"]);
        follow_advice(&project, &stopped.stderr, "sum(x)");
        send(&topic, "a=1");
        project.tine(RUN).succeeds();
        assert_eq!(dump(&project), "a,4,18000000000000000002 b,2,2 c,2,4", "{steps}");
    }
}

#[test]
fn partial_results_from_before_an_edit_are_converted_or_left_out() {
    let (project, topic) = sharded("int", &totals("total: sum(x), hi: max(x), n: count(*)"));
    send(&topic, &format!("a={HUGE} b=1"));
    project.tine(RUN).fails(1, &["too large for int"]);
    project.edit("total: sum(x), hi: max(x)", "hi: 'max(x::decimal(21,2))'");
    project.tine(RUN).succeeds();
    let rows = format!("a,{HUGE}.00,2 b,1.00,2");
    assert_eq!(dump(&project), rows);
    project.tine("reshard job.yaml --to 3").succeeds();
    project.edit("shards: 2", "shards: 3");
    assert_eq!(dump(&project), rows);
}

#[test]
fn a_type_that_changes_the_bytes_of_partial_results_needs_a_drain() {
    let (project, topic) = sharded("int", &totals("total: sum(x)"));
    send(&topic, "a=1 b=2");
    project.tine(RUN).succeeds();
    retype(&project, "int", "decimal(20,0)");
    project.tine(RUN).succeeds();
    project.write("old.yaml", project.read("job.yaml"));
    retype(&project, "decimal(20,0)", "decimal(20,1)");
    project.tine(RUN).fails(2, &["partial results of `total`", "`tine reshard` with `--to 2`"]);
    project.tine("reshard old.yaml --to 2").succeeds();
    send(&topic, "a=0.5");
    project.tine(RUN).succeeds();
    assert_eq!(dump(&project), "a,3.0 b,4.0");
}
