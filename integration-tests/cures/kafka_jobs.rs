//! Topologies that a Kafka spout or sink does not allow, and records that need a schema.

use super::{RUN, Sums, advice};
use crate::support::{Project, Registry, kafka, values_only};
use serde_json::json;

#[test]
fn what_waits_for_the_end_of_a_topic_runs_after_its_cure() {
    let job = Sums::new("");
    job.send("a=1 a=2");
    job.project.edit(
        "n: int}",
        "n: int, at: {type: timestamp, from: $timestamp}}\n    event_time: {field: at, delay: until_end}",
    );
    job.project.edit("state: sums,", "state: sums, emit: final,");
    job.project.edit(
        "streams:",
        "streams:\n  days: {from: input, steps: [window: {state: w, tumbling: 1d, fields: {n: sum(n)}}]}",
    );
    job.project.edit("until_end", advice(&job.run(""), "Give a delay, such as "));
    job.project.edit("1d,", &format!("1d, {},", advice(&job.run(""), "Add `")));
    job.run("").fails(2, &["`emit: final` waits for the end", "Remove it"]);
    job.project.edit("emit: final,", "");
    job.goes_on("", "a=3");
}

#[test]
fn sinks_and_dead_letters_run_in_the_form_that_is_named() {
    let job = Sums::new("ledger: local");
    job.send("a=1 b=0.5");
    let output = format!("{}-out", job.name);
    kafka::create_topic(&output, 1);
    job.project.edit("from: input", "from: input\n    to: kafka");
    job.project.edit("to: kafka", &format!("to: {{{}}}", advice(&job.run(""), "Write `").replace("NAME", &output)));
    job.project.edit("    fields:", "    on_error: dead_letter\n    fields:");
    job.project.edit("on_error: dead_letter", &advice(&job.run(""), "Write `").replace("NAME", &output));
    job.project.edit("ledger: local", advice(&job.run(""), "so it needs `"));
    job.goes_on("", "a=1");
    assert_eq!(kafka::read_committed(&output).len(), 2);
}

#[test]
fn a_record_whose_dead_letter_does_not_fit_is_set_aside_once_the_topic_takes_it() {
    let job = Sums::new("");
    job.send("a=1 b=0.5");
    let letters = format!("{}-dead", job.name);
    kafka::create_topic_with(&letters, 1, &[("max.message.bytes", "200")]);
    job.project.edit("    fields:", "    on_error: {dead_letter: {kafka: {topic: '${JOB}-dead'}}}\n    fields:");
    job.run("").fails(1, &["Its dead letter does not fit", "Raise that topic's max.message.bytes"]);
    kafka::configure_topic(&letters, &[("max.message.bytes", "100000")]);
    job.goes_on("", "a=1");
    assert_eq!(kafka::read_committed(&letters).len(), 1);
}

/// Prints the field `n` of one Avro record.
fn avro_reader(format: &str, record: &[u8]) -> Project {
    let name = kafka::unique_topic("cure", 1);
    kafka::send_all(&name, 0, [record]);
    let topology = format!(
        "spouts: {{input: {{kafka: {{topics: [{name}]}}, format: {format}, fields: {{n: int}}}}}}
streams: {{out: {{from: input, to: stdout}}}}"
    );
    Project::on_kafka(&name, &topology)
}

/// Avro writes this one's `n` of 7 as the byte 14.
const NUMBER: &str = r#"{"type":"record","name":"Number","fields":[{"name":"n","type":"int"}]}"#;

#[test]
fn plain_avro_is_read_by_a_schema_file() {
    let registry = Registry::start(None);
    let project = avro_reader("avro", &[14]);
    project.tine(RUN).fails(2, &["Write `avro: {registry: URL}` or `avro: {schema: FILE}`"]);
    let framed = format!("registry: '{}'", registry.url);
    project.edit("format: avro", &format!("format: {{avro: {{{framed}}}}}"));
    project.tine(RUN).fails(1, &["For plain Avro, give a `schema` and no `registry`"]);
    project.write("n.avsc", NUMBER);
    project.edit(&framed, "schema: n.avsc");
    assert_eq!(values_only(&project.tine(RUN).succeeds()), "7");
}

#[test]
fn framed_avro_is_read_by_its_registry_once_that_has_every_reference() {
    let registry = Registry::start(None);
    let outer =
        r#"{"type":"record","name":"Outer","fields":[{"name":"n","type":"int"},{"name":"inner","type":"Number"}]}"#;
    let references = json!([{"name": "Number", "subject": "number", "version": 1}]);
    let id = registry.register("outer", json!({"schema": outer, "references": references}));
    let project = avro_reader("{avro: {schema: n.avsc}}", &[&id[..], &[14, 2]].concat());
    project.write("n.avsc", NUMBER);
    project.tine(RUN).fails(1, &["whether records start with a registry's id"]);
    project.edit("schema: n.avsc", &format!("registry: '{}'", registry.url));
    project.tine(RUN).fails(1, &["which the registry lacks. Register it"]);
    registry.register("number", json!({"schema": NUMBER}));
    assert_eq!(values_only(&project.tine(RUN).succeeds()), "7");
}
