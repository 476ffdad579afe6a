//! What a daemon says of its lag, of its shards' owners and of Kafka.

use crate::support::{Daemon, Node, Payments, Postgres, Project, Relay, eventually, kafka};
use nix::sys::signal::Signal;
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
};

/// Waits until the records that are committed and the lag add up to `sent`, while the lag is not 0. Gives that lag.
#[track_caller]
fn await_true_lag(daemon: &mut Daemon, sent: u64) -> u64 {
    eventually("the true lag", || {
        let status = daemon.status();
        let lag = status["spouts"]["input"]["lag"].as_u64()?;
        (lag > 0 && status["spouts"]["input"]["records"] == sent - lag).then_some(lag)
    })
}

fn send_to_each(topic: &str, partitions: i32, records: u64) {
    let sender = kafka::Sender::new(&[]);
    for partition in 0..partitions {
        for _ in 0..records {
            sender.send(topic, partition, format!("{{\"s\":\"{:200}\"}}", ""));
        }
    }
    sender.flush();
}

#[test]
fn lag_counts_every_partition_while_a_locked_table_stalls_the_job() {
    let postgres = Postgres::start(24_811);
    let name = kafka::unique_topic("lag", 3);
    let topology = "batch: {max_records: 1000}
spouts: {input: {kafka: {topics: ['${JOB}']}, fields: {s: string}}}
streams: {out: {from: input, to: {postgres: {url: '${PG}', table: t}}}}";
    let project = Project::on_kafka(&name, topology).with("PG", &postgres.url);
    let mut daemon = project.start("--memory 16MiB");
    send_to_each(&name, 3, 1);
    eventually("the first rows", || (daemon.status()["spouts"]["input"]["lag"] == 0).then_some(()));
    daemon.await_records("input", 3);

    let lock = postgres.lock("t");
    send_to_each(&name, 3, 10_000);
    daemon.wait_for("Output waits in the outbox");
    // Commits go on until the outbox is full.
    eventually("a full outbox", || (daemon.status()["outbox_rows"].as_u64() > Some(4000)).then_some(()));
    assert!(await_true_lag(&mut daemon, 30_003) > 20_000);
    daemon.wait_for("lock timeout");
    assert!(daemon.status()["reason"].as_str().unwrap().contains("the sink postgres:postgres/t"));
    send_to_each(&name, 3, 100);
    let lag = await_true_lag(&mut daemon, 30_303);
    assert_eq!(daemon.metric(r#"tine_spout_lag_records{spout="input"}"#), Some(lag as f64));

    let ended = daemon.end_with(Signal::SIGTERM);
    assert!(ended.status == 0 && ended.stderr.contains("committed rows in the outbox"), "{}", ended.stderr);
    drop(lock);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(postgres.sql("SELECT count(*) FROM t"), "30303");

    // Nor does a job that can't even recover hide it.
    postgres.script(&["crash"]);
    let mut daemon = project.start("");
    daemon.wait_for("Postgres is away");
    send_to_each(&name, 3, 2);
    assert_eq!(await_true_lag(&mut daemon, 6), 6);
    drop(daemon);

    postgres.script(&["start"]);
    project.tine("run job.yaml --until-idle").succeeds();
    send_to_each(&name, 1, 1);
    project.tine("run job.yaml --until-idle").succeeds();
    postgres.script(&["crash"]);
    let mut daemon = project.start("");
    daemon.wait_for("Postgres is away");
    assert_eq!(daemon.status()["outbox_rows"], 1);
}

#[test]
fn a_table_that_is_never_quiet_counts_as_loaded_once_it_has_caught_up() {
    let mut job = Payments::new("opaque");
    let lines = format!("{}-lines", job.name);
    kafka::create_topic(&lines, 1);
    send_to_each(&lines, 1, 1);
    let spout =
        format!("spouts:\n  lines: {{kafka: {{topics: [{lines}]}}, format: text}}\n  payments:\n    load_first: true");
    job.project.edit("spouts:\n  payments:", &spout);
    job.project.edit("streams:", "streams:\n  unread: {from: lines, steps: [{filter: 'false'}], to: stdout}");
    let feed = job.feed();
    job.project.start("").await_records("lines", 1);
    job.finish(feed);
}

#[test]
fn daemons_name_each_other_as_owners_on_a_busy_job_and_their_group_has_no_offsets() {
    let mut job = Payments::new("opaque");
    job.project.edit("interval: 20ms}", "interval: 50ms}\nshards: 4");
    let feed = job.feed();
    let mut first = job.project.start("--data-dir a");
    eventually("a batch of each shard", || {
        let status = first.status();
        (0..4).all(|shard| status["shards"][shard]["committed_txid"].as_u64() > Some(0)).then_some(())
    });
    let mut second = job.project.start("--data-dir b");
    let first_address = first.address();
    let second_address = second.address();
    let mut standing_by = Vec::new();
    eventually("the right owners", || {
        let status = first.status();
        let shards = status["shards"].as_array().unwrap();
        standing_by = (0..4).filter(|&shard| shards[shard]["phase"] == "standing_by").collect();
        let owner = |shard: usize| if standing_by.contains(&shard) { &second_address } else { &first_address };
        let is_right = |shard: usize| shards[shard]["owner"] == *owner(shard);
        (standing_by.len() == 2 && (0..4).all(is_right)).then_some(())
    });
    let followed = |daemon: &mut Daemon| daemon.status()["shards"][standing_by[0]]["committed_txid"].as_u64().unwrap();
    let before = followed(&mut first);
    eventually("a standby that keeps up", || (followed(&mut first) > before + 10).then_some(()));
    job.finish(feed);

    let group: BaseConsumer = kafka::config(&[("group.id", &format!("{}-tine-owners", job.name))]).create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&job.ledger(), 0, 3);
    let committed = group.committed_offsets(partitions, kafka::TIMEOUT).unwrap();
    assert!(committed.elements().iter().all(|partition| partition.offset() == Offset::Invalid), "{committed:?}");
}

#[test]
fn a_standby_says_that_kafka_is_away() {
    let _node = Node::start(19_092, "");
    let relay = Relay::start(19_392, 19_292);
    let job = Payments::new("opaque");
    let mut owner = job.project.start("");
    owner.wait_for("Running");
    let mut standby = job.project.start("--data-dir second --brokers 127.0.0.1:19392 --failover-timeout 120s");
    standby.wait_for("Standing by");
    relay.cut_until(|| {
        assert!(standby.wait_for("Waiting, and unable to take over").contains("can't reach Kafka"));
        assert_eq!(standby.status()["phase"], "waiting");
        assert_eq!(standby.get("/readyz").status, 503);
    });
    standby.wait_for("Standing by");
    assert_eq!(standby.status()["failures"], 0);
}
