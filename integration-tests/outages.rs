//! A broker that refuses, or is away. Each test has a Kafka of its own.

use crate::{
    crashes::next_commit,
    support::{Node, Payments, Relay, eventually, kafka},
};
use nix::sys::signal::Signal;
use std::time::Duration;

#[test]
fn with_no_right_to_create_the_ledger_it_runs_on_one_that_someone_else_made() {
    let settings = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
                    allow.everyone.if.no.acl.found=true";
    let node = Node::start(26_092, settings);
    let mut job = Payments::new("opaque");
    let ledger = job.ledger();
    let resources = format!("--cluster --topic {ledger} --operation");
    node.script(&format!("tool AclCommand --add --allow-principal User:* {resources} All"));
    node.script(&format!("tool AclCommand --add --deny-principal User:* {resources} Create"));
    job.send(20);
    let parts = [&*format!("can't create the topic `{ledger}`"), "Grant this client", "cleanup.policy=compact"];
    job.project.tine("run job.yaml").fails(1, &parts);

    node.script(&format!("tool AclCommand --remove --force --deny-principal User:* {resources} Create"));
    kafka::create_topic_with(&ledger, 1, &[("cleanup.policy", "compact")]);
    node.script(&format!("tool AclCommand --add --deny-principal User:* {resources} Create"));
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn a_broker_that_is_away_for_minutes() {
    let node = Node::start(27_092, "");
    let mut patient = Payments::new("transactional");
    let mut ending = Payments::new("opaque");
    let mut daemon = patient.project.start("--shutdown-timeout 3s");
    let mut ended = ending.project.start("--shutdown-timeout 3s");
    for (job, daemon) in [(&mut patient, &mut daemon), (&mut ending, &mut ended)] {
        job.send(3000);
        // A lone broker that is killed inside a commit can lose its marker for good. Chaos kills one of three there.
        daemon.await_records("payments", 3000);
        job.check("");
    }
    node.script("signal 1 KILL");
    // A daemon that is told to end does so within its deadline, cleanly or not.
    ended.wait_for("can't ");
    let ended = ended.end_with(Signal::SIGTERM);
    assert!([0, 1].contains(&ended.status), "status {}: {}", ended.status, ended.stderr);

    std::thread::sleep(Duration::from_secs(120));
    assert_eq!((daemon.get("/healthz").status, daemon.get("/readyz").status), (200, 503));
    let status = daemon.status();
    assert!(status["reason"].as_str().unwrap().contains("can't reach Kafka"), "{status}");
    assert!(status["failures"].as_u64() < Some(60), "it did not back off: {status}");
    assert!(daemon.catch_up().matches(" WARN ").count() < 30, "it flooded the log");

    node.script("revive 1");
    eventually("an end of its failures, with nothing to commit", || {
        daemon.metric("tine_consecutive_failures").filter(|&count| count == 0.0)
    });
    patient.send(100);
    let is_whole = || patient.project.tine("state dump job.yaml totals").stdout == patient.expected();
    eventually("the last payment", || is_whole().then_some(()));
    daemon.end_with(Signal::SIGTERM).succeeds();
    ending.project.tine("run job.yaml --until-idle").succeeds();
    patient.check("");
    ending.check("");
}

#[test]
fn no_call_waits_for_ever_after_connections_are_cut() {
    let _node = Node::start(28_092, "");
    let relay = Relay::start(28_392, 28_292);
    let mut job = Payments::new("opaque");
    let feed = job.feed();
    let mut daemon = job.project.start("--brokers 127.0.0.1:28392 --transaction-timeout 1s");
    for round in 0..10 {
        next_commit(&mut daemon);
        relay.cut(Duration::from_millis(250 * round));
        daemon.catch_up();
    }
    next_commit(&mut daemon);
    daemon.end_with(Signal::SIGTERM).succeeds();
    job.finish(feed);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn a_broker_that_denies_a_topic_for_a_while_is_waited_for() {
    let _node = Node::start(16_092, "");
    let relay = Relay::start(16_392, 16_292);
    let mut job = Payments::new("opaque");
    let mut daemon = job.project.start("--brokers 127.0.0.1:16392 --transaction-timeout 2s");
    daemon.wait_for("Running");
    for topic in [job.input.clone(), job.output.clone(), job.ledger()] {
        relay.deny(Some(&topic));
        // Only a recovery looks for the other two.
        if topic != job.input {
            relay.cut(Duration::from_secs(4));
            job.send(10);
        }
        daemon.wait_for(&format!("Kafka calls the topic `{topic}` unknown"));
        relay.deny(None);
        job.send(10);
        daemon.await_records("payments", job.sent);
    }
    daemon.end_with(Signal::SIGTERM).succeeds();
    job.check("");
}
