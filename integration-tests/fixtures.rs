//! What format 1 stored opens whole. The files under `migrations/format-1` are never written again.

use crate::support::{Project, json, kafka};
use base64::{Engine, engine::general_purpose::STANDARD};
use rdkafka::producer::BaseRecord;

fn fixture() -> Project {
    let project = Project::new("");
    project.copy("migrations/format-1");
    project
}

/// The run must go on from the stored batch, and end as one that was never stopped does.
fn goes_on(project: &Project, flags: &str) {
    let run = project.tine(&format!("run job.yaml {flags}"));
    assert!(run.stderr.contains("from batch 4\n") && run.stderr.contains("read 31 records"), "{}", run.stderr);
    assert_eq!(states(project, flags), project.read("expected.jsonl"));
}

fn states(project: &Project, flags: &str) -> String {
    ["seen", "totals", "table", "results"]
        .map(|state| project.tine(&format!("state dump job.yaml {state} {flags}")).succeeds())
        .concat()
}

#[test]
fn a_run_from_nothing_gives_what_the_fixtures_must() {
    let project = fixture();
    project.tine("run job.yaml").succeeds();
    assert_eq!(states(&project, ""), project.read("expected.jsonl"));
}

#[test]
fn a_store_of_format_1_opens() {
    goes_on(&fixture(), "--data-dir store");
}

#[test]
fn a_backup_of_format_1_opens() {
    let project = fixture();
    project.tine("restore job.yaml backup").succeeds();
    goes_on(&project, "");
}

/// The ids of the cluster and the topic that a checkpoint names as its own.
fn ledger_ids(checkpoint: &[u8]) -> serde_json::Value {
    json(checkpoint)["manifest"]["identity"]["ledger"]["kafka"].take()
}

/// The checkpoint with other ids, and otherwise byte for byte the same.
fn with_ledger_ids(checkpoint: &[u8], new: &serde_json::Value) -> Vec<u8> {
    let old = ledger_ids(checkpoint);
    let mut text = String::from_utf8(checkpoint.to_vec()).unwrap();
    for id in ["cluster", "topic"] {
        text = text.replace(&old[id].to_string(), &new[id].to_string());
    }
    text.into()
}

#[test]
fn a_ledger_of_format_1_opens() {
    let name = kafka::unique("fixture");
    let project = fixture().with("JOB", &name).with("LEDGER", "kafka").with("TINE_BROKERS", &kafka::brokers());
    // A ledger names its own cluster and topic, and a run that stops at once finds out those of this one.
    let topic = format!("{name}-tine-ledger");
    let events = project.read("events.jsonl");
    project.write("events.jsonl", "");
    project.tine("run job.yaml --data-dir first").succeeds();
    project.write("events.jsonl", events);
    let first_checkpoint = kafka::read_committed(&topic).remove(0).payload.unwrap();
    let ids = ledger_ids(&first_checkpoint);
    let sender = kafka::Sender::new(&[]);
    for record in project.read("ledger.jsonl").lines().map(json) {
        let decode = |part: &str| record[part].as_str().map(|text| STANDARD.decode(text).unwrap());
        let key = decode("key");
        let mut value = decode("value");
        if let Some(checkpoint) = &mut value
            && key.as_ref().unwrap().ends_with(b"\0checkpoint")
        {
            *checkpoint = with_ledger_ids(checkpoint, &ids);
        }
        sender.send_record(BaseRecord { key: key.as_deref(), payload: value.as_deref(), ..BaseRecord::to(&topic) });
    }
    sender.flush();
    goes_on(&project, "");
}
