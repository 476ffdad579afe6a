//! Kafka's odd days: logs with gaps, topics that change under the job, and records that do not fit.

use crate::{
    crashes::next_commit,
    support::{Daemon, Payments, Project, eventually, json, kafka},
};
use nix::sys::signal::Signal;
use rdkafka::producer::{BaseRecord, Producer};

/// Copies the lines of the topic JOB to JOB-out.
fn copier(spout: &str, input: &[(&str, &str)], output: &[(&str, &str)]) -> (Project, String) {
    let name = kafka::unique("odd");
    kafka::create_topic_with(&name, 3, input);
    kafka::create_topic_with(&format!("{name}-out"), 1, output);
    let topology = format!(
        "spouts:\n  lines:\n    kafka: {{{spout}}}\n    format: text\n\
         streams:\n  copy:\n    from: lines\n    to: {{kafka: {{topic: '${{JOB}}-out', format: text}}}}\n"
    );
    (Project::on_kafka(&name, &topology), name)
}

const TOPIC: &str = "topics: ['${JOB}']";

fn lines(topic: &str) -> Vec<String> {
    let mut lines = kafka::read_texts(topic);
    lines.sort();
    lines
}

#[track_caller]
fn assert_copied(name: &str, expected: &str) {
    let expected: Vec<_> = expected.split_whitespace().collect();
    let found =
        eventually("the output", || Some(lines(&format!("{name}-out"))).filter(|all| all.len() >= expected.len()));
    assert_eq!(found, expected);
}

fn send(topic: &str, partition: i32, words: &str) {
    kafka::send_all(topic, partition, words.split(' '));
}

#[test]
fn every_codec_beside_empty_partitions_and_a_marker_as_the_last_offset() {
    let (project, name) = copier(TOPIC, &[], &[]);
    let mut expected = Vec::new();
    for codec in ["gzip", "lz4", "none", "snappy", "zstd"] {
        let sender = kafka::Sender::in_transaction(&name, &[("compression.type", codec)]);
        // A producer sends plain bytes unless compressing makes them fewer.
        expected.push(codec.repeat(200));
        sender.send(&name, 1, codec.repeat(200));
        sender.producer.commit_transaction(kafka::TIMEOUT).unwrap();
    }
    eventually("the markers", || (lines(&name) == expected).then_some(()));
    let mut daemon = project.start("");
    assert_copied(&name, &expected.join(" "));
    eventually("no lag", || (daemon.metric(r#"tine_spout_lag_records{spout="lines"}"#) == Some(0.0)).then_some(()));
    drop(daemon);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, &expected.join(" "));
}

const COMPACTS: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];

/// Sends `key=value` records to partition 0.
fn send_keyed(topic: &str, records: &str) {
    let sender = kafka::Sender::new(&[]);
    for record in records.split(' ') {
        sender.send_record(BaseRecord::to(topic).partition(0).key(&record.as_bytes()[..1]).payload(record.as_bytes()));
    }
    sender.flush();
}

/// The newest segment is never compacted, so each look first starts another.
fn compact_away(topic: &str, record: &str) {
    eventually("compaction", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        send_keyed(topic, "z=0");
        (!lines(topic).iter().any(|line| line == record)).then_some(())
    });
}

#[test]
fn gaps_from_compaction() {
    let (project, name) = copier(TOPIC, &COMPACTS, &[]);
    send_keyed(&name, "a=1");
    project.tine("run job.yaml --until-idle").succeeds();
    send_keyed(&name, "b=1 c=1 b=2 d=1 c=2");
    compact_away(&name, "b=1");
    project.tine("run job.yaml --until-idle").succeeds();
    assert!(lines(&format!("{name}-out")).join(" ").starts_with("a=1 b=2 c=2 d=1 z=0"));
}

#[test]
fn new_partitions_and_topics_are_read_from_their_first_record() {
    let (project, name) = copier("pattern: '${JOB}(-more.)?', start: latest", &[], &[]);
    send(&name, 0, "before");
    let mut daemon = project.start("");
    daemon.wait_for("Running");
    let add = |partitions: usize, topic: &str, words: [&str; 2]| {
        kafka::grow_topic(&name, partitions);
        send(&name, partitions as i32 - 1, words[0]);
        kafka::create_topic(&format!("{name}-{topic}"), 2);
        send(&format!("{name}-{topic}"), 1, words[1]);
    };
    add(4, "more1", ["a b", "c d"]);
    assert_copied(&name, "a b c d");
    daemon.end_with(Signal::SIGTERM).succeeds();
    add(5, "more2", ["e f", "g h"]);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, "a b c d e f g h");
}

#[test]
fn retention_that_passes_the_position_stops_the_job_and_names_the_reset() {
    let (project, name) = copier(TOPIC, &[], &[]);
    send(&name, 0, "a b");
    send(&name, 1, "c");
    project.tine("run job.yaml --until-idle").succeeds();
    send(&name, 0, "lost lost lost d");
    kafka::delete_records(&name, 5);
    let loss = format!("topic {name}, partition 0: retention took offsets 2 to 4 unread");
    project.tine("validate job.yaml --connect").fails(1, &[&loss]);
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &[&loss, "`tine reset job.yaml --spout lines --to 0:5`"]);
    assert!(project.tine(&stopped.named_reset()).succeeds().contains("past records that were never read"));
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, "a b c d");
}

fn make_again(topic: &str, words: &str) {
    kafka::delete_topic(topic);
    kafka::create_topic(topic, 3);
    send(topic, 0, words);
}

#[test]
fn a_topic_that_was_made_again_stops_the_job_and_names_the_reset() {
    let (project, name) = copier("pattern: '${JOB}(-b)?'", &[], &[]);
    kafka::create_topic(&format!("{name}-b"), 1);
    send(&format!("{name}-b"), 0, "a");
    send(&name, 0, "b");
    let daemon = project.start("--failover-timeout 60s");
    assert_copied(&name, "a b");
    // The new topic has records at the old position before the daemon next fetches.
    daemon.signal(Signal::SIGSTOP);
    make_again(&name, "c d e");
    daemon.signal(Signal::SIGCONT);
    let made_again = format!("`{name}` is not the one that was read before");
    daemon.end().fails(1, &[&made_again]);
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &[&made_again, &format!("--spout lines --to {name}:0:0`")]);
    project.tine(&stopped.named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, "a b c d e");

    make_again(&name, "f");
    make_again(&format!("{name}-b"), "g");
    project.tine(&project.tine("run job.yaml --until-idle").named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, "a b c d e f g");
}

/// Leaves a transactional batch of these records recorded and not committed: the sink refuses its output.
fn with_recorded_batch(input: &[(&str, &str)]) -> (Project, String) {
    let (project, name) = copier("topics: ['${JOB}'], mode: transactional", input, &[("cleanup.policy", "compact")]);
    send_keyed(&name, "a=1 b=1 a=2");
    project.tine("run job.yaml --until-idle").fails(1, &["A compacted topic needs a key"]);
    kafka::set_cleanup_policy(&format!("{name}-out"), "delete");
    (project, name)
}

#[test]
fn a_replay_that_compaction_has_thinned_stops_the_job() {
    let (project, name) = with_recorded_batch(&COMPACTS);
    compact_away(&name, "a=1");
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &["batch 1 had 3 records, and 2 are there now", "--to committed"]);
    assert_copied(&name, "");
    assert!(project.tine(&stopped.named_reset()).succeeds().contains("batch 1 was recorded and not committed"));
    project.tine("run job.yaml --until-idle").succeeds();
    assert!(lines(&format!("{name}-out")).join(" ").starts_with("a=2 b=1 z=0"));
}

#[test]
fn a_replay_that_retention_has_passed_stops_the_job() {
    let (project, name) = with_recorded_batch(&[]);
    kafka::delete_records(&name, 1);
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &["retention took offsets 0 to 0 unread"]);
    assert_copied(&name, "");
    project.tine(&stopped.named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, "a=2 b=1");
}

fn noise(bytes: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

#[test]
fn a_row_or_dead_letter_too_large_for_its_topic() {
    let small = [("max.message.bytes", "2000")];
    let (project, name) = copier(TOPIC, &[], &small);
    kafka::create_topic_with(&format!("{name}-dead"), 1, &small);
    // Each of these fits, and together they would not.
    let mut fitting: Vec<_> = (0..50).map(|seed| noise(1500, seed)).collect();
    send(&name, 0, &format!("{} {}", fitting.join(" "), noise(5000, 50)));
    let parts = ["partition 0, offset 50: its record takes 5000 bytes", "max.message.bytes", "on_error"];
    project.tine("run job.yaml --until-idle").fails(1, &parts);

    project.edit("from: lines", "from: lines\n    on_error: {dead_letter: {kafka: {topic: '${JOB}-dead'}}}");
    project.tine("run job.yaml --until-idle").succeeds();
    fitting.sort();
    assert_copied(&name, &fitting.join(" "));
    let letter = json(eventually("the dead letter", || lines(&format!("{name}-dead")).pop()));
    assert_eq!((&letter["offset"], &letter["truncated_from"]), (&50.into(), &5011.into()));
    assert!(letter["payload"].as_str().unwrap().contains(&noise(500, 50)));
}

#[test]
fn a_topic_that_takes_large_records_gets_them() {
    let large = [("max.message.bytes", "5000000")];
    let (project, name) = copier(TOPIC, &large, &large);
    let line = noise(3_000_000, 1);
    let sender = kafka::Sender::new(&[("message.max.bytes", "5000000")]);
    sender.send(&name, 0, &line);
    sender.flush();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, &line);
}

#[test]
fn a_ledger_topic_that_is_not_fit_for_state() {
    let cases = [
        (&[("cleanup.policy", "compact,delete")][..], "Set it to compact"),
        (&[("cleanup.policy", "compact"), ("max.message.bytes", "5000")], "too little for a cell"),
    ];
    for (settings, cure) in cases {
        let (project, name) = copier(TOPIC, &[], &[]);
        kafka::create_topic_with(&format!("{name}-tine-ledger"), 1, settings);
        project.tine("run job.yaml").fails(1, &[cure]);
        project.tine("validate job.yaml --connect").fails(1, &[cure]);
    }
}

#[test]
fn a_sink_topic_that_is_deleted_under_the_job_loses_nothing() {
    let mut job = Payments::new("opaque");
    let mut daemon: Daemon = job.project.start("--transaction-timeout 2s");
    job.send(1);
    next_commit(&mut daemon);
    kafka::delete_topic(&job.output);
    job.send(200);
    daemon.end().fails(1, &[&format!("`{}` does not exist", job.output)]);
    kafka::create_topic(&job.output, 3);
    job.project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(job.project.tine("state dump job.yaml totals").succeeds(), job.expected());
}

#[test]
fn a_null_key_for_a_compacted_topic_follows_on_error() {
    let (project, name) = copier(TOPIC, &[], &[("cleanup.policy", "compact")]);
    project.edit("from: lines", "from: lines\n    steps: [{each: {k: \"nullif(line, 'null')\"}}]");
    project.edit("format: text}", "key: [k]}");
    send(&name, 0, "a null b");
    project.tine("run job.yaml --until-idle").fails(1, &["partition 0, offset 1: its key `k` is null", "`on_error`"]);
    project.edit("from: lines", "from: lines\n    on_error: skip");
    project.tine("run job.yaml --until-idle").succeeds();
    assert_copied(&name, r#"{"line":"a","k":"a"} {"line":"b","k":"b"}"#);
}

#[test]
fn a_partition_with_an_open_transaction_is_caught_up_again_after_full_batches_of_another() {
    let (project, name) = copier(TOPIC, &[], &[]);
    project.edit("spouts:", "batch: {max_records: 2}\nspouts:");
    let open = kafka::Sender::in_transaction(&name, &[("transaction.timeout.ms", "600000")]);
    open.send(&name, 0, "open");
    open.flush();
    let words: Vec<String> = (100..200).map(|word| word.to_string()).collect();
    send(&name, 1, &words.join(" "));
    project.start("--until-idle").end().succeeds();
    assert_copied(&name, &words.join(" "));
}
