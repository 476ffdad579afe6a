//! What the Kafka spout reads and the Kafka sink writes.

use crate::support::{Payments, Project, Total, eventually, json, kafka};
use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    message::{Header, OwnedHeaders},
    producer::{BaseRecord, Producer},
};

#[test]
fn aborted_and_open_transactions_are_not_read() {
    let mut job = Payments::new("transactional");
    job.send(50);
    let sender = kafka::Sender::new(&[("transactional.id", &job.input)]);
    sender.producer.init_transactions(kafka::TIMEOUT).unwrap();
    let send = || {
        sender.producer.begin_transaction().unwrap();
        for partition in 0..6 {
            sender.send(&job.input, partition, r#"{"merchant":"late","amount":1}"#);
        }
        sender.flush();
    };
    send();
    sender.producer.abort_transaction(kafka::TIMEOUT).unwrap();
    send();
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");

    sender.producer.commit_transaction(kafka::TIMEOUT).unwrap();
    job.totals.insert("late".to_owned(), Total { count: 6, cents: 600 });
    eventually("the commit's markers", || (kafka::read_committed(&job.input).len() == 56).then_some(()));
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn latest_is_fixed_at_the_first_start() {
    let mut job = Payments::new("opaque\n      start: latest");
    job.send(40);
    job.totals.clear();
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.send(30);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn metadata_a_pattern_and_a_start_time() {
    let name = kafka::unique("meta");
    let project = Project::on_kafka(
        &name,
        "
spouts:
  all:
    kafka: {pattern: '${JOB}-.*', start: 2020-01-01T00:00:00Z}
    format: text
    fields:
      key: {type: int, from: $key}
      at: {type: timestamp, from: $timestamp}
      trace: {type: string, from: $headers.trace}
      offset: {type: int, from: $offset}
streams:
  out: {from: all, to: stdout}",
    );
    let topic = format!("{name}-a");
    let sender = kafka::Sender::new(&[]);
    kafka::create_topic(&topic, 2);
    let record = |millis| BaseRecord::to(&topic).partition(0).timestamp(millis);
    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("t1") });
    sender.send_record(record(1_577_836_799_999).payload(b"too early"));
    sender.send_record(record(1_577_836_800_000).payload(&b"in time"[..]).key(&b"7"[..]).headers(headers));
    sender.send_record(record(1_577_836_800_001).key(b"a tombstone"));
    sender.flush();
    let expected = r#"{"line":"in time","key":7,"at":"2020-01-01T00:00:00Z","trace":"t1","offset":1}"#;
    assert_eq!(project.tine("run job.yaml --until-idle").succeeds().trim(), expected);
}

#[test]
fn the_sink_writes_keys_and_tombstones_where_java_would() {
    let name = kafka::unique("sink");
    let project = Project::on_kafka(
        &name,
        "
spouts:
  rows: {file: {path: in.jsonl}, fields: {id: string, amount: 'decimal(6,2)'}}
streams:
  out:
    from: rows
    to:
      - kafka: {topic: ${JOB}-one, key: [id], delete_when: amount = 0}
      - kafka: {topic: ${JOB}-two, key: [id, amount], decimals: string}",
    );
    project.write("in.jsonl", "{\"id\":\"foobar\",\"amount\":1.5}\n{\"id\":\"foobar\",\"amount\":0}\n");
    kafka::create_topic(&format!("{name}-one"), 7);
    kafka::create_topic(&format!("{name}-two"), 1);
    project.tine("run job.yaml").succeeds();
    let read = |topic: &str| {
        let text = |bytes: Option<Vec<u8>>| bytes.map_or("null".to_owned(), |bytes| String::from_utf8(bytes).unwrap());
        let records = eventually("both records", || {
            Some(kafka::read_committed(&format!("{name}-{topic}"))).filter(|all| all.len() == 2)
        });
        records
            .into_iter()
            .map(|record| (record.partition, text(record.key) + " " + &text(record.payload)))
            .collect::<Vec<_>>()
    };
    // Java's murmur2 of "foobar" is -790332482.
    let partition = (-790_332_482 & i32::MAX) % 7;
    assert_eq!(
        read("one"),
        [(partition, r#"foobar {"id":"foobar","amount":1.50}"#.into()), (partition, "foobar null".into())]
    );
    let (_partition, first) = read("two").remove(0);
    assert_eq!(first, r#"["foobar","1.50"] {"id":"foobar","amount":"1.50"}"#);
}

#[test]
fn lag_tools_see_the_groups_offsets_under_either_ledger() {
    for ledger in ["kafka", "local"] {
        let mut job = Payments::new("transactional");
        job.project.edit("spouts:", &format!("ledger: {ledger}\nspouts:"));
        job.project.edit(&format!("kafka: {{topic: {}, key: [merchant]}}", job.output), "file: {path: out.jsonl}");
        job.send(100);
        let mut daemon = job.project.start("");
        let consumer: BaseConsumer = kafka::config(&[("group.id", &job.name)]).create().unwrap();
        eventually("offsets for all 100 records", || {
            let mut partitions = TopicPartitionList::new();
            partitions.add_partition_range(&job.input, 0, 5);
            let offsets = consumer.committed_offsets(partitions, kafka::TIMEOUT).ok()?.to_topic_map().into_values();
            (offsets.filter_map(Offset::to_raw).sum::<i64>() == 100).then_some(())
        });
        assert_eq!(daemon.status()["ledger"], ledger);
        assert_eq!(job.project.tine("state dump job.yaml totals").succeeds(), job.expected());
    }
}

#[test]
fn a_backlog_keeps_its_order_its_bad_records_and_its_tombstones() {
    let name = kafka::unique("runs");
    let project = Project::on_kafka(
        &name,
        "
spouts:
  numbers:
    kafka: {topics: ['${JOB}'], mode: transactional}
    fields: {n: int}
    on_error: {dead_letter: {file: {path: dead.jsonl}}}
streams:
  out: {from: numbers, to: {stdout: {format: text}}}",
    );
    let sender = kafka::Sender::new(&[]);
    let mut expected = String::new();
    kafka::create_topic(&name, 1);
    // Several full chunks, of which one has a bad record and one a tombstone.
    for n in 0..30_000 {
        match n {
            100 => sender.send_record(BaseRecord::to(&name).key(&b"gone"[..])),
            9000 => sender.send(&name, 0, "{"),
            _ => {
                sender.send(&name, 0, format!(r#"{{"n":{n}}}"#));
                expected += &format!("{n}\n");
            }
        }
    }
    sender.flush();
    let run = project.tine("run job.yaml --until-idle");
    assert!(run.stderr.contains("read 30000 records") && run.succeeds() == expected);
    assert_eq!(json(project.read("dead.jsonl"))["offset"], 9000);
}
