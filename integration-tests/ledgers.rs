//! A ledger that is unsafe, is made again, or is shared with a copy of the topology.

use crate::support::{Node, Payments, Project, eventually, kafka};
use nix::sys::signal::Signal;
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::Value as Json;
use std::time::Duration;

#[test]
fn the_ledger_is_created_safe_and_an_unsafe_one_gets_warnings_whose_cures_work() {
    // These are the defaults of some hosted clusters.
    let node = Node::start_three(20_092, "unclean.leader.election.enable=true\nmin.insync.replicas=1");
    let mut created = Payments::new("opaque");
    let given = Payments::new("opaque");
    let thin = Payments::new("opaque");
    let given_ledger = given.ledger();
    kafka::create_topic_with(&given_ledger, 1, &[("cleanup.policy", "compact")]);
    let create = "tool TopicCommand --create --partitions 1 --config cleanup.policy=compact";
    node.script(&format!("{create} --replication-factor 2 --topic {}-tine-ledger", thin.name));
    created.send(10);

    let warnings = |job: &Payments| job.project.tine("validate job.yaml --connect").stderr;
    assert!(warnings(&thin).contains("warning[unsafe-topic]") && warnings(&thin).contains("replication factor of 2"));
    let mut daemon = given.project.start("");
    daemon.wait_for("Running");
    assert!(daemon.log.contains("has min.insync.replicas=1") && daemon.log.contains("unclean"), "{}", daemon.log);
    assert_eq!(daemon.status()["warnings"][0]["name"], "unsafe-topic");
    drop(daemon);
    let told = warnings(&given);
    assert_eq!(told.lines().count(), 2, "{told}");
    for line in told.lines() {
        let (_, arguments) = line.split_once("kafka-configs.sh ").unwrap();
        node.script(&format!("tool ConfigCommand {arguments}"));
    }
    eventually("no more warnings", || warnings(&given).is_empty().then_some(()));

    node.script("signal 3 KILL");
    eventually("two brokers", || (kafka::live_brokers() == 2).then_some(()));
    created.project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(warnings(&created), "");
    let described = node.script(&format!("tool TopicCommand --describe --topic {}-tine-ledger", created.name));
    for safe in ["ReplicationFactor: 3", "min.insync.replicas=2", "unclean.leader.election.enable=false"] {
        assert!(described.contains(safe), "{described}");
    }
}

/// Makes the ledger again under a running job, which then gets `payments` more.
fn make_the_ledger_again(payments: u64) {
    let mut job = Payments::new("opaque");
    let ledger = job.ledger();
    let mut daemon = job.project.start("--failover-timeout 60s --transaction-timeout 3s");
    job.send(50);
    daemon.await_records("payments", 50);
    daemon.signal(Signal::SIGSTOP);
    kafka::delete_topic(&ledger);
    kafka::create_topic_with(&ledger, 1, &[("cleanup.policy", "compact")]);
    job.send(payments);
    daemon.signal(Signal::SIGCONT);
    let parts = ["the ledger topic was deleted and made again", "each daemon's data folder"];
    daemon.end().fails(2, &parts);
    assert!(kafka::read_committed(&ledger).is_empty());
    job.project.tine("run job.yaml").fails(2, &parts);

    kafka::delete_topic(&ledger);
    std::fs::remove_dir_all(job.project.path("tine-data")).unwrap();
    job.project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(job.project.tine("state dump job.yaml totals").succeeds(), job.expected());
}

#[test]
fn a_ledger_that_is_made_again_under_a_busy_job_stops_it() {
    make_the_ledger_again(500);
}

#[test]
fn a_ledger_that_is_made_again_under_an_idle_job_stops_it() {
    make_the_ledger_again(0);
}

#[test]
fn a_ledger_whose_checkpoints_were_meant_for_another_is_not_believed() {
    let mut job = Payments::new("opaque");
    let ledger = job.ledger();
    job.send(50);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let last = kafka::read_committed(&ledger).pop().unwrap();
    kafka::delete_topic(&ledger);
    kafka::create_topic_with(&ledger, 1, &[("cleanup.policy", "compact")]);
    let sender = kafka::Sender::new(&[]);
    let record = rdkafka::producer::BaseRecord::to(&ledger);
    sender.send_record(record.key(&last.key.unwrap()[..]).payload(&last.payload.unwrap()[..]));
    sender.flush();

    let cure = format!("delete the topic `{ledger}`");
    for command in ["run job.yaml", "state dump job.yaml totals", "validate job.yaml --connect"] {
        job.project.tine(&format!("{command} --data-dir new")).fails(2, &["so it may lack state", &cure]);
    }
    kafka::delete_topic(&ledger);
    job.project.tine("run job.yaml --until-idle --data-dir new").succeeds();
    assert_eq!(job.project.tine("state dump job.yaml totals --data-dir new").succeeds(), job.expected());
}

#[test]
fn a_copy_of_a_topology_that_reads_another_topic_says_so_at_once() {
    let job = Payments::new("opaque");
    let other = format!("{}-other", job.name);
    kafka::create_topic(&other, 1);
    job.project.write("copy.yaml", job.project.read("job.yaml").replace(&job.input, &other));
    let mut first = job.project.start("");
    first.wait_for("Running");
    let warning = format!("has read [{}], and this topology has it read [{other}]", job.input);
    assert!(job.project.tine("validate copy.yaml --connect").stderr.contains(&warning));

    let mut copy = job.project.start_command("run copy.yaml --data-dir copy");
    copy.wait_for("Standing by");
    assert!(copy.log.contains(&warning), "{}", copy.log);
    assert_eq!(copy.status()["warnings"][0]["name"], "changed-input");
    assert!(!first.end_with(Signal::SIGTERM).stderr.contains("changed-input"));
    copy.wait_for("Running");
    copy.end_with(Signal::SIGTERM).succeeds();
    // The position has both topics by now, and going back is a change all the same.
    assert!(job.project.tine("run job.yaml --until-idle").stderr.contains("warning[changed-input]"));
    assert!(!job.project.tine("run job.yaml --until-idle").stderr.contains("warning[changed-input]"));
}

#[test]
fn a_ledger_is_created_without_the_tunings_that_a_host_refuses_and_any_other_refusal_is_passed_on() {
    let node = Node::start_hosted(17_092);
    let mut job = Payments::new("opaque");
    job.send(10);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
    let described = node.script(&format!("tool TopicCommand --describe --topic {}", job.ledger()));
    assert!(
        described.contains("unclean.leader.election.enable=false") && !described.contains("segment.ms"),
        "{described}"
    );

    let refused = Project::on_kafka(
        &kafka::unique("over-quota"),
        &format!(
            "spouts: {{s: {{kafka: {{topics: [{}]}}, format: text}}}}\nstreams: {{o: {{from: s, to: stdout}}}}",
            job.output
        ),
    );
    refused
        .tine("run job.yaml")
        .fails(1, &["Kafka says: this account has used up its partitions", "have someone create it"]);
}

#[test]
fn a_ledger_that_is_read_in_the_middle_of_a_transaction_gives_its_checkpoint() {
    let mut job = Payments::new("opaque");
    job.send(10);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let ledger = job.ledger();
    let last_checkpoint =
        || -> Json { serde_json::from_slice(&kafka::read_committed(&ledger).pop().unwrap().payload.unwrap()).unwrap() };
    let mut checkpoint = last_checkpoint();
    checkpoint["txid"] = 777.into();
    let payload = checkpoint.to_string();
    let owner = kafka::Sender::in_transaction(&ledger, &[]);
    let send = |key: &[u8]| {
        owner.send_record(BaseRecord::to(&ledger).partition(0).key(key).payload(payload.as_bytes()));
        owner.flush();
    };
    send(b"\0\0\0\0base");

    std::thread::scope(|scope| {
        scope.spawn(|| {
            // The reset waits for the transaction, with no sign of that.
            std::thread::sleep(Duration::from_secs(4));
            send(b"\0\0\0\0checkpoint");
            owner.producer.commit_transaction(kafka::TIMEOUT).unwrap();
        });
        job.project.tine("reset job.yaml --state totals --yes").succeeds();
    });
    assert!(last_checkpoint()["txid"].as_u64() >= Some(777), "the reset went by an earlier checkpoint");
}

#[test]
fn a_foreign_record_is_named_also_behind_an_aborted_transaction() {
    let mut job = Payments::new("opaque");
    job.send(10);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let ledger = job.ledger();
    let send = |sender: &kafka::Sender, records| {
        for _ in 0..records {
            sender.send_record(BaseRecord::to(&ledger).partition(0).key(&b"foreign"[..]).payload(&b"text"[..]));
        }
        sender.flush();
    };
    send(&kafka::Sender::new(&[]), 1);
    let owner = kafka::Sender::in_transaction(&ledger, &[]);
    send(&owner, 40);
    owner.producer.abort_transaction(kafka::TIMEOUT).unwrap();
    job.project.tine("reset job.yaml --state totals --yes").fails(1, &["a record that Tine did not write"]);
}
