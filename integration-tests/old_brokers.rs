//! Brokers that give topics no id, and their upgrade.

use crate::support::{Node, Project, eventually, kafka};
use nix::sys::signal::Signal;

fn counter(shards: u32) -> (Project, String) {
    let name = kafka::unique_topic("old", 2);
    let topology = format!(
        "shards: {shards}\nspouts:\n  lines: {{kafka: {{topics: ['${{JOB}}']}}, format: text}}\n\
         streams:\n  count: {{from: lines, steps: [{{persistent_aggregate: {{state: count, fields: {{n: count(*)}}}}}}]}}"
    );
    (Project::on_kafka(&name, &topology).with("TINE_FAILOVER_TIMEOUT", "3s"), name)
}

fn send(topic: &str, records: u32) {
    kafka::send_all(topic, 0, vec!["x"; records as usize]);
}

fn make_again(topic: &str, records: u32) {
    kafka::delete_topic(topic);
    // With ZooKeeper, a topic is deleted some time after the broker has said yes.
    eventually("the old topic's end", || kafka::try_create_topic(topic, 2, &[]).ok());
    send(topic, records);
}

#[track_caller]
fn assert_counts(project: &Project, count: u32) {
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(project.tine("state dump job.yaml count").succeeds(), format!("{{\"n\":{count}}}\n"));
}

#[track_caller]
fn follow_the_reset(project: &Project) {
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &["is not the one that was read before"]);
    project.tine(&stopped.named_reset()).succeeds();
}

#[test]
fn a_topic_that_is_made_again_is_noticed_and_an_upgrade_of_the_broker_is_not() {
    let node = Node::start_version(21_092, "2.7.2", "");
    let (project, name) = counter(1);
    send(&name, 10);
    assert_counts(&project, 10);
    make_again(&name, 25);
    follow_the_reset(&project);
    assert_counts(&project, 35);

    // The new topic has records at the old position before the daemon next fetches.
    let mut daemon = project.start("--failover-timeout 60s");
    send(&name, 1);
    daemon.await_records("lines", 1);
    daemon.signal(Signal::SIGSTOP);
    make_again(&name, 30);
    daemon.signal(Signal::SIGCONT);
    daemon.end().fails(1, &["is not the one that was read before"]);
    follow_the_reset(&project);
    assert_counts(&project, 66);

    kafka::delete_records(&name, 20);
    send(&name, 4);
    assert_counts(&project, 70);

    let (sharded, sharded_input) = counter(2);
    send(&sharded_input, 3);
    assert_counts(&sharded, 3);
    node.upgrade("3.9.1");
    send(&name, 5);
    assert_counts(&project, 75);
    send(&sharded_input, 3);
    assert_counts(&sharded, 6);
    make_again(&name, 50);
    follow_the_reset(&project);
    assert_counts(&project, 125);
}
