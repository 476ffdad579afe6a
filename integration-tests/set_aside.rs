//! A sharded job that fails on rows which are in the exchange already.

use crate::support::{Project, json, kafka};

const SUMS: &str = "shards: 2
spouts:
  input: {kafka: {topics: ['${JOB}']}, fields: {k: string, n: int}}
streams:
  sums:
    from: input
    steps:
      - group_by: [k]
      - persistent_aggregate: {state: sums, fields: {rows: count(*), n: sum(n)}}";

/// The job, and the name of its input topic.
fn summer() -> (Project, String) {
    let name = kafka::unique_topic("aside", 2);
    let project = Project::on_kafka(&name, SUMS).with("TINE_FAILOVER_TIMEOUT", "3s");
    (project, name)
}

/// A job whose key `a` overflows on its next run.
fn overflowed() -> (Project, String) {
    let (project, name) = summer();
    send(&name, &[("a", 5), ("b", 1)]);
    project.tine("run job.yaml --until-idle").succeeds();
    send(&name, &[("a", i64::MAX), ("b", 2), ("c", 3)]);
    (project, name)
}

fn send(topic: &str, rows: &[(&str, i64)]) {
    let sender = kafka::Sender::new(&[("linger.ms", "1000")]);
    for (key, number) in rows {
        sender.send(topic, 0, format!(r#"{{"k":"{key}","n":{number}}}"#));
    }
    sender.flush();
}

fn sums(project: &Project) -> String {
    project.tine("state dump job.yaml sums").succeeds().replace(['"', '\n'], "")
}

#[test]
fn only_the_row_that_fails_is_set_aside_and_only_once() {
    let (project, name) = overflowed();
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &["too large for int", "`tine reset job.yaml --set-aside`"]);
    project.tine("reshard job.yaml --to 2").fails(1, &["--set-aside"]);
    assert!(project.tine(&stopped.named_reset()).succeeds().contains("the reshard that did not end is given up"));

    kafka::create_topic(&format!("{name}-dead"), 1);
    project.edit("from: input", "from: input\n    on_error: {dead_letter: {kafka: {topic: '${JOB}-dead'}}}");
    send(&name, &[("a", 7)]);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(sums(&project), "{k:a,rows:2,n:12}{k:b,rows:2,n:3}{k:c,rows:1,n:3}");
    let letters = kafka::read_committed(&format!("{name}-dead"));
    assert_eq!(letters.len(), 1);
    let letter = json(letters[0].payload.as_ref().unwrap());
    assert_eq!(letter["payload"], format!(r#"{{"k":"a","rows":1,"n":{}}}"#, i64::MAX));

    send(&name, &[("b", i64::MAX)]);
    project.tine("run job.yaml --until-idle").fails(1, &["--set-aside"]);
}

#[test]
fn a_combined_row_that_overflows_by_itself_keeps_its_amount() {
    let (project, name) = summer();
    project.edit("shards: 2", "shards: 2\nparallelism: 1");
    send(&name, &[("a", 9_000_000_000_000_000_000); 2]);
    project.tine(&project.tine("run job.yaml --until-idle").named_reset()).succeeds();
    let run = project.tine("run job.yaml --until-idle");
    assert!(run.stderr.contains(r#"{"k":"a","rows":2,"n":18000000000000000000}"#), "{}", run.stderr);
}

#[test]
fn with_no_dead_letters_the_log_has_the_row_and_a_reshard_goes_on() {
    let (project, _) = overflowed();
    project.tine(&project.tine("run job.yaml --until-idle").named_reset()).succeeds();
    let reshard = project.tine("reshard job.yaml --to 1");
    assert!(reshard.stderr.contains(r#"Setting aside the row {"k":"a","rows":1"#), "{}", reshard.stderr);
    reshard.succeeds();
    project.edit("shards: 2", "shards: 1");
    assert_eq!(sums(&project), "{k:a,rows:1,n:5}{k:b,rows:2,n:3}{k:c,rows:1,n:3}");
}

#[test]
fn a_reset_of_all_works_after_a_reshard_that_failed() {
    let (project, _) = overflowed();
    project.tine("run job.yaml --until-idle").fails(1, &["too large for int"]);
    project.tine("reshard job.yaml --to 2").fails(1, &["too large for int"]);
    project.tine("reset job.yaml --all --yes").succeeds();
    project.edit("- group_by", "- filter: n < 100\n      - group_by");
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(sums(&project), "{k:a,rows:1,n:5}{k:b,rows:2,n:3}{k:c,rows:1,n:3}");
}

#[test]
fn a_sharded_job_has_a_way_on_when_its_input_or_its_exchange_is_gone() {
    let (project, name) = summer();
    send(&name, &[("a", 1), ("a", 1)]);
    project.tine("run job.yaml --until-idle").succeeds();
    send(&name, &[("lost", 1), ("a", 10)]);
    kafka::delete_records(&name, 3);
    project.tine(&project.tine("run job.yaml --until-idle").named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();

    kafka::delete_topic(&name);
    kafka::create_topic(&name, 2);
    send(&name, &[("a", 100)]);
    let reset = project.tine("run job.yaml --until-idle").named_reset();
    project.tine(&reset).fails(2, &["`tine reshard` with `--to 2`"]);
    project.tine("reshard job.yaml --to 2").succeeds();
    project.tine(&reset).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(sums(&project), "{k:a,rows:4,n:112}");

    kafka::delete_topic(&format!("{name}-tine-exchange"));
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &["the exchange topic was deleted"]);
    project.tine(&stopped.named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(sums(&project), "{k:a,rows:1,n:100}");
}
