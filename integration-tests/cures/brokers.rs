//! Limits of the broker, of its topics and of the daemon's memory.

use super::{RUN, Sums, advice};
use crate::support::{Project, kafka, values_only};

/// Copies lines to the topic that it gives, which has these settings.
fn copier(spout: &str, settings: &[(&str, &str)]) -> (Project, String) {
    let name = kafka::unique("cure");
    kafka::create_topic_with(&name, 1, settings);
    let topology = format!(
        "spouts: {{lines: {{{spout}, format: text}}}}
streams: {{copy: {{from: lines, to: {{kafka: {{topic: {name}, format: text}}}}}}}}"
    );
    (Project::on_kafka(&name, &topology), name)
}

#[test]
fn timeouts_at_the_brokers_limits_are_taken() {
    let job = Sums::begun("");
    job.run("--transaction-timeout 16m").fails(1, &["Lower --transaction-timeout to the broker's transaction.max"]);
    job.goes_on("--transaction-timeout 15m", "a=11 b=2");
    job.send("b=20");
    job.run("--failover-timeout 31m").fails(1, &["Keep --failover-timeout within the broker's limits"]);
    job.goes_on("--failover-timeout 30m", "a=11 b=22");
}

#[test]
fn a_ledger_topic_is_fit_once_it_has_the_settings_that_are_named() {
    let job = Sums::begun("");
    let ledger = job.topic("ledger");
    kafka::configure_topic(&ledger, &[("cleanup.policy", "compact,delete"), ("max.message.bytes", "5000")]);
    let policy = advice(&job.run(""), "would delete state. Set it to ").to_owned();
    kafka::configure_topic(&ledger, &[("cleanup.policy", &policy), ("max.message.bytes", "5000")]);
    let bytes = advice(&job.run(""), "too little for a cell. Set it to ").to_owned();
    kafka::configure_topic(&ledger, &[("cleanup.policy", &policy), ("max.message.bytes", &bytes)]);
    job.goes_on("", "a=11 b=2");
}

#[test]
fn an_exchange_topic_is_fit_once_it_has_the_policy_that_is_named() {
    let job = Sums::begun("shards: 2");
    kafka::set_cleanup_policy(&job.topic("exchange"), "compact");
    kafka::set_cleanup_policy(&job.topic("exchange"), advice(&job.run(""), "Set it to "));
    job.goes_on("", "a=11 b=2");
}

#[test]
fn a_topic_that_is_missing_is_created_or_its_name_corrected() {
    let job = Sums::new("");
    job.send("a=1");
    job.project.edit(&job.name, &format!("{}s", job.name));
    job.project.edit(&format!("{}s", job.name), advice(&job.run(""), "correct the name. Did you mean `"));
    job.project.edit("from: input", "from: input\n    to: {kafka: {topic: '${JOB}-out'}}");
    let refused = job.run("");
    refused.fails(1, &["Create it"]);
    let output = advice(&refused, "the topic `");
    kafka::create_topic(output, 1);
    job.goes_on("", "a=1");
    assert_eq!(values_only(&kafka::read_texts(output).concat()), "a,1");
}

#[test]
fn a_large_record_is_written_once_its_topic_takes_it() {
    let (project, output) = copier("file: {path: in}", &[]);
    let line: String = std::iter::repeat_with(fastrand::alphanumeric).take(2_000_000).collect();
    project.write("in", format!("a\n{line}\n"));
    project.tine(RUN).fails(1, &["Raise that topic's max.message.bytes"]);
    kafka::configure_topic(&output, &[("max.message.bytes", "3000000")]);
    project.tine(RUN).succeeds();
    assert!(kafka::read_texts(&output) == ["a", &line]);
}

#[test]
fn a_compacted_topic_takes_a_sink_with_a_key() {
    let (project, output) = copier("file: {path: in}", &[("cleanup.policy", "compact")]);
    project.write("in", "a\nb\n");
    project.tine(RUN).fails(1, &["Give the sink a `key` that is never null"]);
    project.edit("format: text}}}}", "format: text, key: [line]}}}}");
    project.tine(RUN).succeeds();
    assert_eq!(kafka::read_texts(&output), ["a", "b"]);
}

#[test]
fn a_recorded_batch_that_outgrows_the_memory_commits_with_more() {
    let input = kafka::unique_topic("cure", 1);
    kafka::send_all(&input, 0, vec!["x".repeat(100_000); 100]);
    // The sink refuses the batch for one run, which leaves it recorded and not committed.
    let spout = format!("kafka: {{topics: [{input}], mode: transactional}}");
    let (project, output) = copier(&spout, &[("cleanup.policy", "compact")]);
    project.edit("spouts:", "batch: {max_records: 100, interval: 4s}\nspouts:");
    project.tine(RUN).fails(1, &["A compacted topic needs a key"]);
    kafka::set_cleanup_policy(&output, "delete");
    project.tine(&format!("{RUN} --memory 16MiB")).fails(1, &["Its input is recorded in the ledger", "Raise --memory"]);
    project.tine(&format!("{RUN} --memory 256MiB")).succeeds();
    assert_eq!(kafka::read_texts(&output).len(), 100);
}
