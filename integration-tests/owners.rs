//! Two daemons, one shard.

use crate::{
    crashes::{BATCHES, busy_job, kill_until_undone, next_commit},
    support::{Daemon, Feed, Payments, eventually, eventually_eq, kafka},
};
use nix::sys::signal::Signal;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::time::Duration;

fn stands_by(daemon: &mut Daemon) {
    daemon.wait_for("Standing by: another daemon");
    eventually_eq("the phase", || daemon.status()["phase"].take(), "standing_by");
    assert_eq!(daemon.get("/readyz").status, 200);
    eventually("the owner's answer", || (daemon.get("/v1/state/totals").status == 200).then_some(()));
}

fn drain(mut job: Payments, feed: Feed, mut owner: Daemon, flags: &str) {
    while next_commit(&mut owner) < BATCHES {}
    job.finish(feed);
    let dump = format!("state dump job.yaml totals {flags}");
    eventually("the last payment", || (job.project.tine(&dump).stdout == job.expected()).then_some(()));
    owner.end_with(Signal::SIGTERM).succeeds();
    job.check(flags);
}

#[test]
fn a_second_daemon_waits_and_takes_over() {
    let mut job = Payments::new("opaque");
    let feed = job.feed();
    let mut first = kill_until_undone(job.project.start(""), || job.project.start(""));
    let mut second = job.project.start("--data-dir second");
    stands_by(&mut second);
    first.catch_up();
    next_commit(&mut first);
    assert_eq!(first.log.matches("Running job-").count(), 1, "the newcomer disturbed the owner");
    drop(first);
    next_commit(&mut second);

    // The first comes back behind, and a clean end hands over to it.
    let mut first = job.project.start("");
    stands_by(&mut first);
    first.wait_until_logged("As a standby: Rolling the store forward");
    second.end_with(Signal::SIGTERM).succeeds();
    first.wait_for("Running job-");
    drain(job, feed, first, "");
}

/// Stops the daemon inside a transaction.
fn stall(daemon: &mut Daemon) {
    daemon.catch_up();
    daemon.wait_for("Wrote batch");
    daemon.signal(Signal::SIGSTOP);
}

#[test]
fn a_stalled_daemon_that_is_still_the_owner_goes_on() {
    let flags = "--transaction-timeout 2s --failover-timeout 60s";
    let (job, feed, mut owner) = busy_job(flags);
    let mut standby = job.project.start(&format!("--data-dir second {flags}"));
    stands_by(&mut standby);
    // A stop can come too late, after the commit was sent.
    eventually("a transaction that timed out", || {
        stall(&mut owner);
        std::thread::sleep(Duration::from_secs(4));
        owner.catch_up();
        owner.signal(Signal::SIGCONT);
        next_commit(&mut owner);
        next_commit(&mut owner);
        owner.log.contains("Undid batch").then_some(())
    });
    assert!(!standby.catch_up().contains("Running job-"));
    drop(standby);
    drain(job, feed, owner, "");
}

#[test]
fn a_stalled_daemon_that_was_replaced_waits() {
    let mut job = Payments::new("transactional");
    let feed = job.feed();
    let mut first = kill_until_undone(job.project.start(""), || job.project.start("--transaction-timeout 2s"));
    let mut second = job.project.start("--data-dir second");
    stands_by(&mut second);
    stall(&mut first);
    next_commit(&mut second);
    first.signal(Signal::SIGCONT);
    stands_by(&mut first);
    second.catch_up();
    next_commit(&mut second);
    assert_eq!(second.log.matches("Running job-").count(), 1, "the former owner fenced the new one");
    drop(first);
    drain(job, feed, second, "--data-dir second");
}

#[test]
fn a_stray_request_to_join_is_survived_and_a_copied_data_folder_is_not() {
    let (mut job, feed, mut owner) = busy_job("");
    let member = job.project.read(&format!("tine-data/{}/member", job.name));
    let properties = [
        ("group.id", &*format!("{}-tine-owners", job.name)),
        ("group.instance.id", &format!("{member}-format-2")),
        ("partition.assignment.strategy", "cooperative-sticky"),
    ];
    let stray: BaseConsumer = kafka::config(&properties).create().unwrap();
    stray.subscribe(&[&job.ledger()]).unwrap();
    eventually("the stray member's end", || {
        let _event = stray.poll(Duration::from_millis(50))?;
        stray.client().fatal_error()
    });
    owner.wait_for("Running job-");
    next_commit(&mut owner);

    job.project.write(&format!("copy/{}/member", job.name), member);
    let mut copy = job.project.start("--data-dir copy");
    let has_ended = |daemon: &mut Daemon| daemon.catch_up().contains("runs on a copy of this data folder");
    eventually("a refusal", || (has_ended(&mut owner) || has_ended(&mut copy)).then_some(()));
    drop(owner);
    drop(copy);
    job.finish(feed);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}
