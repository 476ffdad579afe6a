//! What keeps a job from running, and the one message that each gets.

use crate::{
    crashes::{busy_job, next_commit},
    support::{Payments, Project, eventually, eventually_eq, kafka},
};
use nix::sys::signal::Signal;
use rdkafka::producer::Producer;
use std::{collections::BTreeMap, path::Path};

const LINES: &str = "
name: lines
spouts:
  lines: {file: {path: job.yaml}, format: text}
streams:
  all: {from: lines, to: {file: {path: out.jsonl}}}
";

#[test]
fn with_no_broker_it_waits_and_says_why() {
    let project = Project::new(include_str!("../config/payments.yaml"));
    let mut daemon = project.start("--brokers 127.0.0.1:1");
    assert!(daemon.wait_for("can't reach Kafka at 127.0.0.1:1").contains("Connection refused"));
    assert_eq!((daemon.get("/healthz").status, daemon.get("/readyz").status), (200, 503));
    eventually_eq("the phase", || daemon.status()["phase"].take(), "waiting");
    daemon.end_with(Signal::SIGTERM).succeeds();
}

#[test]
fn a_missing_topic() {
    let job = Payments::new("opaque");
    for topic in [&job.output, &job.input] {
        job.project.edit(topic, &format!("{topic}s"));
        job.project
            .tine("run job.yaml")
            .fails(1, &[&format!("`{topic}s` does not exist"), &format!("Did you mean `{topic}`?")]);
    }
}

#[test]
fn a_locked_data_folder_and_a_port_in_use() {
    let project = Project::new(LINES);
    let mut first = project.start("--stay");
    first.wait_for("Done");
    let address = first.address();
    project.tine("run job.yaml").fails(1, &["tine-data/lines is locked by another daemon", "--data-dir"]);
    project
        .tine(&format!("run job.yaml --data-dir other --listen {address}"))
        .fails(1, &[&address, "is in use", "--listen"]);
}

#[test]
fn a_full_disk() {
    // Every write to this device fails as on a full disk. The drafts of small files are the ones that can stand in.
    for draft in ["tine-data/lines/shard-0/FORMAT.new", ".out.jsonl.tine.new"] {
        let project = Project::new(LINES);
        std::fs::create_dir_all(project.path("tine-data/lines/shard-0")).unwrap();
        std::os::unix::fs::symlink("/dev/full", project.path(draft)).unwrap();
        project.tine("run job.yaml").fails(1, &["is full", "nothing is lost"]);
        std::fs::remove_file(project.path(draft)).unwrap();
        project.tine("run job.yaml").succeeds();
        assert_eq!(project.read("out.jsonl").lines().count(), LINES.lines().count());
    }
}

/// The bytes of every file in a folder and below it.
fn contents(folder: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(contents(&path));
        } else {
            files.insert(path.clone(), std::fs::read(path).unwrap());
        }
    }
    files
}

#[test]
fn a_store_of_a_newer_format_is_left_untouched() {
    let project = Project::new(LINES);
    project.tine("run job.yaml").succeeds();
    assert_eq!(project.read("tine-data/lines/shard-0/FORMAT"), "2\n");
    project.write("tine-data/lines/shard-0/FORMAT", "3\n");
    let before = contents(&project.path(""));
    project.tine("run job.yaml").fails(2, &["has format 3", "Run a newer Tine"]);
    assert!(contents(&project.path("")) == before);
}

#[test]
fn another_deployment_cannot_take_over() {
    let (mut job, feed, mut production) = busy_job("--deployment production");
    job.project.tine("run job.yaml --data-dir laptop").fails(2, &["belongs to the deployment `production`"]);
    production.catch_up();
    next_commit(&mut production);
    assert_eq!(production.metric("tine_batch_replays_total"), Some(0.0));
    job.finish(feed);
}

#[test]
fn a_store_whose_ledger_is_gone() {
    let mut job = Payments::new("opaque");
    job.send(10);
    job.project.tine("run job.yaml --until-idle").succeeds();
    kafka::delete_topic(&job.ledger());
    let refused = || Some(job.project.tine("run job.yaml --until-idle")).filter(|outcome| outcome.status != 0);
    eventually("the deletion", refused).fails(2, &["Kafka has no ledger topic for this job", "--brokers"]);
}

#[test]
fn a_shutdown_that_takes_too_long_ends_with_status_1() {
    let project = Project::new(LINES);
    let mut command = project.command("run job.yaml --shutdown-timeout 200ms --log-level debug");
    project.edit("path: job.yaml", "path: long.txt");
    project.edit("{file: {path: out.jsonl}}", "stdout");
    project.write("long.txt", "a line that nobody reads\n".repeat(20_000));
    // Nothing reads its stdout, so the batch in hand can't finish.
    let (_unread, pipe) = std::io::pipe().unwrap();
    let log = std::fs::File::create(project.path("log")).unwrap();
    let mut child = command.stdout(pipe).stderr(log).spawn().unwrap();
    eventually("the commit", || project.read("log").contains("Committed batch 1").then_some(()));
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(project.read("log").contains("did not finish within 200ms"));
    assert_eq!(project.tine("run job.yaml").succeeds().lines().count(), 20_000);
}

#[test]
fn retention_that_takes_only_markers_and_aborted_records_stops_nothing() {
    let mut job = Payments::new("opaque");
    job.send(50);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let sender = kafka::Sender::in_transaction(&job.input, &[]);
    sender.send(&job.input, 0, "aborted");
    sender.flush();
    let end = || {
        let (_start, end) = sender.producer.client().fetch_watermarks(&job.input, 0, kafka::TIMEOUT).unwrap();
        end
    };
    let before = end();
    sender.producer.abort_transaction(kafka::TIMEOUT).unwrap();
    eventually("the marker", || (end() > before).then_some(()));
    job.project.tine("run job.yaml --until-idle").succeeds();
    kafka::delete_records(&job.input, end());
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}
