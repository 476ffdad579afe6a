//! What each format stored opens whole. The fixtures under `migrations` are never written again.

use crate::support::{Project, json, kafka, values_only};
use base64::{Engine, engine::general_purpose::STANDARD};
use rdkafka::producer::BaseRecord;

/// A job that was stopped after its third batch.
struct Fixture {
    folder: &'static str,
    records_left: usize,
}

const FIXTURES: [Fixture; 2] = [
    Fixture { folder: "migrations/format-1", records_left: 31 },
    Fixture { folder: "migrations/format-2", records_left: 59 },
];

impl Fixture {
    fn project(&self) -> Project {
        let project = Project::new("");
        project.copy(self.folder);
        project
    }

    /// The run must go on from the stored batch, and end as one that was never stopped does.
    fn goes_on(&self, project: &Project, flags: &str) {
        let log = project.tine(&format!("run job.yaml {flags}")).stderr;
        let read = format!("read {} records", self.records_left);
        assert!(log.contains("from batch 4\n") && log.contains(&read), "{}: {log}", self.folder);
        assert_eq!(states(project, flags), project.read("expected.jsonl"), "{}", self.folder);
    }
}

fn states(project: &Project, flags: &str) -> String {
    ["seen", "totals", "table", "results"]
        .map(|state| project.tine(&format!("state dump job.yaml {state} {flags}")).succeeds())
        .concat()
}

#[test]
fn a_run_from_nothing_gives_what_the_fixtures_must() {
    for fixture in FIXTURES {
        let project = fixture.project();
        project.tine("run job.yaml").succeeds();
        assert_eq!(states(&project, ""), project.read("expected.jsonl"), "{}", fixture.folder);
    }
}

#[test]
fn a_store_of_each_format_opens() {
    for fixture in FIXTURES {
        fixture.goes_on(&fixture.project(), "--data-dir store");
    }
}

#[test]
fn a_backup_of_each_format_opens() {
    for fixture in FIXTURES {
        let project = fixture.project();
        project.tine("restore job.yaml backup").succeeds();
        fixture.goes_on(&project, "");
    }
}

/// Restores a fixture's backup and runs its job, which must read only the records that were left.
fn restored_and_run(folder: &str, records_left: usize) -> Project {
    let project = Project::new("");
    project.copy(folder);
    project.tine("restore job.yaml backup").succeeds();
    let log = project.tine("run job.yaml").stderr;
    assert!(log.contains(&format!("read {records_left} records")), "{log}");
    project
}

#[test]
fn rows_that_a_join_has_stored_in_its_heads_still_match() {
    let project = restored_and_run("migrations/format-2-joins", 4);
    let totals = project.tine("state dump job.yaml totals").succeeds();
    let expected =
        [r#"{"k":"a","x":70,"noted":1}"#, r#"{"k":"b","x":210,"noted":205}"#, r#"{"k":"c","x":199000,"noted":199}"#];
    assert_eq!(Vec::from_iter(totals.lines()), expected);
}

#[test]
fn totals_that_sessions_have_stored_in_their_heads_still_count() {
    let project = restored_and_run("migrations/format-2-sessions", 4);
    let totals = project.tine("state dump job.yaml totals").succeeds();
    let expected = [
        r#"{"k":"a","sessions":1,"largest":11,"total":11}"#,
        r#"{"k":"b","sessions":1,"largest":25,"total":25}"#,
        r#"{"k":"c","sessions":201,"largest":1001,"total":21301}"#,
    ];
    assert_eq!(Vec::from_iter(totals.lines()), expected);
}

#[test]
fn stored_tables_and_views_take_further_changes() {
    let project = restored_and_run("migrations/format-2-views", 3);
    let dump = |view| values_only(&project.tine(&format!("state dump job.yaml {view}")).succeeds());
    assert_eq!(dump("groups"), "big,98,4851.00,98.00,98,800.25 small,3,15.00,5.00,1,0.0");
    assert_eq!(dump("top"), "97,97.00 98,98.00");
    assert_eq!(dump("lonely"), "big small small small");
}

#[test]
fn stored_views_over_time_take_further_rows_and_close() {
    let project = restored_and_run("migrations/format-2-closing", 3);
    let dump =
        |view| values_only(&project.tine(&format!("state dump job.yaml {view}")).succeeds()).replace("2025-03-01T", "");
    assert!(dump("running").contains("big,10:57:00Z,115 big,10:57:10Z,1115 big,10:57:30Z,1116"), "{}", dump("running"));
    assert_eq!(dump("halves"), "10:30:00Z,2,1168 11:00:00Z,2,101");
    assert_eq!(dump("sessions"), "big,11:12:00Z,1121 small,10:15:30Z,5 small,11:11:00Z,208");
    assert_eq!(dump("steps"), "10:05:30Z,45 10:50:30Z,8 10:58:30Z,42 11:01:00Z,null");
    assert_eq!(dump("lone"), "10:05:30Z 11:01:00Z");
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

/// Has Tine make the ledger's topic, and then appends the fixture's records to it.
fn fill_ledger(project: &Project, topic: &str) {
    // A ledger names its own cluster and topic, and a run that stops at once finds out those of this one.
    let events = project.read("events.jsonl");
    project.write("events.jsonl", "");
    project.tine("run job.yaml --data-dir first").succeeds();
    project.write("events.jsonl", events);
    let first_checkpoint = kafka::read_committed(topic).remove(0).payload.unwrap();
    let ids = ledger_ids(&first_checkpoint);

    let sender = kafka::Sender::new(&[]);
    let records: Vec<_> = project.read("ledger.jsonl").lines().map(json).collect();
    // A checkpoint names the offset at which a rebuild starts, so the records must not stand before theirs.
    for _ in 0..records[0]["offset"].as_u64().unwrap_or(0) {
        sender.send_record(BaseRecord::<_, [u8]>::to(topic).key(&b"\0\0\0\x10compacted"[..]));
    }
    for record in records {
        let decode = |part: &str| record[part].as_str().map(|text| STANDARD.decode(text).unwrap());
        let key = decode("key");
        let mut value = decode("value");
        if let Some(checkpoint) = &mut value
            && key.as_ref().unwrap().ends_with(b"\0checkpoint")
        {
            *checkpoint = with_ledger_ids(checkpoint, &ids);
        }
        sender.send_record(BaseRecord { key: key.as_deref(), payload: value.as_deref(), ..BaseRecord::to(topic) });
    }
    sender.flush();
}

#[test]
fn a_ledger_of_each_format_opens() {
    for fixture in FIXTURES {
        let name = kafka::unique("fixture");
        let project =
            fixture.project().with("JOB", &name).with("LEDGER", "kafka").with("TINE_BROKERS", &kafka::brokers());
        fill_ledger(&project, &format!("{name}-tine-ledger"));
        fixture.goes_on(&project, "");
    }
}
