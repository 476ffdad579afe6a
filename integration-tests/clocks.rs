//! Runs whose clock is ahead, by libfaketime.

use crate::support::{Outcome, Payments, Project, kafka};

/// The loader fills in `$LIB`. The `faketime` command would find the library too, but it fails if an earlier process
/// with its id has left a semaphore behind.
const LIBFAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";

/// `ahead` is as `faketime -f` takes it.
fn run_ahead(project: &Project, ahead: &str, arguments: &str) -> Outcome {
    let mut command = project.command(arguments);
    command.env("LD_PRELOAD", LIBFAKETIME).env("FAKETIME", ahead);
    Outcome::of(command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

const DEDUP: &str = "name: t
parallelism: 1
spouts: {input: {file: {path: in*}, format: text}}
streams: {firsts: {from: input, steps: [{dedup: {state: seen, key: [line], ttl: 1m}}], to: {file: {path: out, format: text}}}}";

#[test]
fn after_a_run_that_was_ahead_the_job_stops_and_a_reset_sets_its_clock_back() {
    let project = Project::new(DEDUP);
    project.write("in1", "a\nb\n");
    run_ahead(&project, "+30d", "run job.yaml").succeeds();
    project.write("in2", "a\nc\n");
    let stopped = project.tine("run job.yaml");
    stopped.fails(1, &["ahead of this machine's clock", "the state `seen`", "`tine reset job.yaml --clock`"]);
    assert!(project.tine(&stopped.named_reset()).succeeds().contains("processing time: goes back"));
    project.tine("run job.yaml").succeeds();
    assert_eq!(project.read("out"), "a\nb\nc\n");

    // The keys of the run that was ahead expire as if it had run at the reset.
    project.write("in3", "b\nc\n");
    run_ahead(&project, "+30m", "run job.yaml").succeeds();
    assert_eq!(project.read("out"), "a\nb\nc\nb\nc\n");

    project.tine("reset job.yaml --all --yes").succeeds();
    project.tine("run job.yaml").succeeds();
    assert_eq!(project.read("out"), "a\nb\nc\nb\nc\na\nb\nc\n");
}

#[test]
fn sliding_windows_and_sessions_must_be_dropped_before_the_clock_goes_back() {
    for window in ["sliding: {length: 2h, slide: 1h}", "session: {gap: 1h}"] {
        let project = Project::new(DEDUP);
        let step = format!("{{window: {{state: open, {window}, fields: {{n: count(*)}}}}}}");
        project.edit("{dedup: {state: seen, key: [line], ttl: 1m}}", &step);
        project.edit(", format: text}}}}", "}}}}");
        project.write("in1", "a\n");
        run_ahead(&project, "+30d", "run job.yaml").succeeds();
        std::fs::remove_file(project.path("out")).unwrap();

        project.write("in2", "b\nc\n");
        let set_back = project.tine("run job.yaml").named_reset();
        let refused = project.tine(&set_back);
        refused.fails(2, &["can't go back in time", "--state open`"]);
        project.tine(&refused.named_reset()).succeeds();
        project.tine(&set_back).succeeds();
        project.tine("run job.yaml").succeeds();
        let out = project.read("out");
        assert!(!out.is_empty() && out.lines().all(|row| row.ends_with("\"n\":2}")), "{window}: {out}");
    }
}

#[test]
fn a_job_waits_for_a_clock_that_is_a_little_behind_and_says_so() {
    let project = Project::new(DEDUP);
    project.write("in1", "a\n");
    run_ahead(&project, "+5m", "run job.yaml").succeeds();
    let mut daemon = project.start("");
    daemon.wait_for("ahead of this machine's clock");
    assert_eq!(daemon.status()["phase"], "waiting");
}

#[test]
fn a_job_that_does_not_go_by_processing_time_follows_the_clock() {
    let project = Project::new(DEDUP);
    project.edit("{dedup: {state: seen, key: [line], ttl: 1m}}", "{map: {year: \"date_part('year', now())\"}}");
    project.edit(", format: text}}}}", "}}}}");
    project.write("in1", "a\n");
    run_ahead(&project, "+10y", "run job.yaml").succeeds();
    project.write("in2", "b\n");
    project.tine("run job.yaml").succeeds();
    let out = project.read("out");
    let lines: Vec<&str> = out.lines().collect();
    assert!(lines[1] < lines[0], "{out}");
}

/// librdkafka's waits don't bear libfaketime. So the topic's limit is moved in place of the clock,
/// which gives the same refusal.
#[test]
fn a_job_whose_clock_kafka_refuses_stops_and_says_why() {
    let job = Payments::new("opaque");
    let settings = [("cleanup.policy", "compact"), ("message.timestamp.before.max.ms", "0")];
    kafka::create_topic_with(&job.ledger(), 1, &settings);
    let daemon = job.project.start("");
    daemon.end().fails(1, &["clock is too far from the broker's"]);
}
