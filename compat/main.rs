//! What a released Tine began goes on exactly under this one.
//!
//! `scripts/compat` builds the release, and runs these tests.

mod expressions;
mod job;
mod model;
#[allow(dead_code, unused_imports, reason = "the integration tests use the rest")]
#[path = "../integration-tests/support/mod.rs"]
mod support;

use job::{Job, released};
use model::EVENTS;
use nix::sys::signal::Signal;
use support::{Daemon, Project, eventually, eventually_eq};

/// Waits until the daemon answers with the totals of so many events, from all shards.
#[track_caller]
fn has_counted(daemon: &mut Daemon, events: i64) {
    let count = || {
        let answer = serde_json::from_str::<serde_json::Value>(&daemon.get("/v1/state/totals").body).ok()?;
        answer["rows"].as_array()?.iter().map(|row| row["n"].as_i64()).sum::<Option<i64>>()
    };
    eventually_eq("the count of events", count, Some(events));
}

/// Kills the daemon in the middle of some more events, as soon as it has written a batch.
fn kill_midway(mut daemon: Daemon, job: &Job, ids: std::ops::Range<i64>) {
    daemon.catch_up();
    std::thread::scope(|scope| {
        scope.spawn(|| job.send(ids));
        daemon.wait_for("Wrote batch");
        drop(daemon);
    });
}

/// The released binary begins a job, and is killed with open windows, and with rows and dead letters in the outbox.
fn begin(job: &Job, meanwhile: impl FnOnce()) {
    job.send(0..400);
    let mut daemon = job.project.start("");
    has_counted(&mut daemon, 400);
    meanwhile();
    job.postgres.script(&["crash"]);
    job.send(400..610);
    has_counted(&mut daemon, 610);
    eventually("rows in the outbox", || daemon.metric("tine_outbox_rows").filter(|&rows| rows > 0.0));
    kill_midway(daemon, job, 610..800);
    job.postgres.script(&["start"]);
}

/// The checkout's binary takes the rest of the input, in two runs so that it also reads what it wrote.
///
/// Gives the first run's log.
fn finish(job: &Job, flags: &str) -> String {
    job.send(800..1000);
    let log = job.run(flags);
    assert!(log.contains(" from batch ") && !log.contains(" from batch 0\n"), "it began afresh: {log}");
    job.send(1000..EVENTS);
    job.run(flags);
    job.check(flags);
    job.project.tine(&format!("state verify job.yaml {flags}")).succeeds();
    log
}

fn goes_on_from_its_store(ledger: &str, mode: &str) {
    let mut job = Job::new(ledger, mode, 1);
    begin(&job, || ());
    job.upgrade();
    let log = finish(&job, "");
    assert!(!log.contains("Rebuilding"), "{log}");
}

#[test]
fn a_job_on_the_kafka_ledger_goes_on() {
    goes_on_from_its_store("kafka", "transactional");
}

#[test]
fn a_job_on_the_local_ledger_goes_on() {
    goes_on_from_its_store("local", "opaque");
}

#[test]
fn a_job_is_killed_as_it_leaves_format_1() {
    for moment in ["Moving from format 1", "Wrote batch", "Committed batch"] {
        let mut job = Job::new("kafka", "opaque", 1);
        begin(&job, || ());
        job.upgrade();
        job.project.start("").wait_for(moment);
        finish(&job, "");
        job.check("--data-dir none");
    }
}

#[test]
fn a_lost_store_is_rebuilt_from_the_released_ledger() {
    let mut job = Job::new("kafka", "opaque", 1);
    begin(&job, || ());
    job.upgrade();
    assert!(finish(&job, "--data-dir new").contains("Rebuilding the store"));
}

#[test]
fn a_backup_is_restored_and_rolls_forward_through_the_released_ledger() {
    let mut job = Job::new("kafka", "opaque", 1);
    begin(&job, || {
        job.project.tine("backup job.yaml backup").succeeds();
    });
    job.upgrade();
    job.project.tine("restore job.yaml backup --data-dir new").succeeds();
    let log = finish(&job, "--data-dir new");
    assert!(log.contains("Rolling the store forward") && !log.contains("Rebuilding"), "{log}");
}

#[test]
fn a_backup_of_the_local_ledger_is_restored() {
    let mut job = Job::new("local", "transactional", 1);
    begin(&job, || ());
    job.project.tine("backup job.yaml backup").succeeds();
    job.upgrade();
    job.project.tine("restore job.yaml backup --data-dir new").succeeds();
    finish(&job, "--data-dir new");
}

/// Waits until each daemon runs an equal share of the two shards.
#[track_caller]
fn share_out(daemons: &mut [&mut Daemon]) {
    let running = |daemon: &mut &mut Daemon| {
        let status = daemon.status();
        status["shards"].as_array().unwrap().iter().filter(|shard| shard["phase"] == "running").count()
    };
    let even = vec![2 / daemons.len(); daemons.len()];
    eventually_eq("the spread of shards", || daemons.iter_mut().map(running).collect::<Vec<_>>(), even);
}

/// The daemons share the shards, take more events, and each answers for all shards.
#[track_caller]
fn work(job: &Job, daemons: &mut [&mut Daemon], ids: std::ops::Range<i64>) {
    share_out(daemons);
    job.send(ids.clone());
    for daemon in daemons {
        has_counted(daemon, ids.end);
    }
}

#[test]
fn two_shards_are_upgraded_one_daemon_at_a_time() {
    let mut job = Job::new("kafka", "opaque", 2);
    let mut a = job.project.start("--data-dir a");
    let mut b = job.project.start("--data-dir b");
    work(&job, &mut [&mut a, &mut b], 0..200);

    job.upgrade();
    a.end_with(Signal::SIGTERM).succeeds();
    let mut a = job.project.start("--data-dir a");
    work(&job, &mut [&mut a, &mut b], 200..400);

    assert!(!a.catch_up().contains("Moving from format 1"), "the released daemon could not take over");

    // The released daemon takes over a shard that the new one wrote, and then hands one back.
    kill_midway(a, &job, 400..600);
    work(&job, &mut [&mut b], 600..700);
    let mut a = job.project.start("--data-dir a");
    work(&job, &mut [&mut a, &mut b], 700..900);

    b.end_with(Signal::SIGTERM).succeeds();
    let mut b = job.project.start("--data-dir b");
    work(&job, &mut [&mut a, &mut b], 900..EVENTS);
    a.end_with(Signal::SIGTERM).succeeds();
    b.end_with(Signal::SIGTERM).succeeds();
    job.run("--data-dir a");
    job.check("--data-dir a");
    job.check("--data-dir none");

    // By now the job has the new format, which the release must not misread.
    job.project.binary = released().join("tine");
    job.project.tine("run job.yaml --until-idle --data-dir old").fails(2, &["has format 2", "Nothing was changed"]);
}

#[test]
fn the_released_tests_of_config_pass() {
    let mut project = Project::new("");
    std::os::unix::fs::symlink(released().join("config"), project.path("config")).unwrap();
    let now = project.tine("test config").succeeds();
    project.binary = released().join("tine");
    let then = project.tine("test config").succeeds();
    assert_eq!(now.lines().last(), then.lines().last(), "{now}");
}
