//! Changes that Debezium's own engine captures from a real PostgreSQL.

use super::from_file;
use crate::support::{Daemon, KillOnDrop, Postgres, Project, eventually, kafka, output_of};
use rdkafka::producer::BaseRecord;
use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const COLUMNS: &str = "(id int PRIMARY KEY, name text, price numeric(10,2), weight numeric, day date, at timestamp, zoned timestamptz, tags jsonb, ok bool)";
const JOB: &str = "spouts:
  changes:
    kafka: {topics: ['${JOB}']}
    envelope: debezium
    fields:
      op: {type: string, from: $op}
      id: int
      name: string
      price: decimal(10,2)
      weight: decimal(20,5)
      day: date
      at: {type: timestamp, unit: us}
      zoned: timestamp
      tags: json
      ok: bool
streams:
  copy:
    from: changes
    to:
      postgres: {url: '${PG}', table: '${JOB}', key: [id], delete_when: op = 'd'}";

/// Starts Debezium's engine on the Postgres at `port`, and passes what it captures on to a topic.
fn start_capture(port: u16, is_wrapped: bool, topic: &str) -> KillOnDrop {
    let jars = String::from_utf8(output_of(&mut Command::new(format!("{ROOT}/scripts/test-tools")), b"")).unwrap();
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", jars.trim())]);
    java.arg(format!("{ROOT}/integration-tests/formats/Capture.java"));
    java.args([port.to_string(), is_wrapped.to_string()]);
    let mut child = java.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let sender = kafka::Sender::new(&[]);
    let topic = topic.to_owned();
    std::thread::spawn(move || {
        for line in lines.map_while(Result::ok) {
            let record = BaseRecord::to(&topic).key(&b"k"[..]);
            sender.send_record(if line == "null" { record } else { record.payload(line.as_bytes()) });
        }
    });
    KillOnDrop(child)
}

/// A capture and a job that keep the table `name` equal to the source, for as long as this lives.
struct Replica {
    _capture: KillOnDrop,
    _daemon: Daemon,
    name: String,
    _project: Project,
}

#[test]
fn inserts_updates_and_deletes_leave_a_second_table_equal_to_the_first() {
    let postgres = Postgres::start(24_001);
    let insert = |range: &str| {
        format!(
            "INSERT INTO source SELECT n, nullif('é' || n, 'é7'), n * -12.34, n / 8.0, date '1969-12-01' + n, \
             timestamp '1965-01-01 10:00:00.123456' + n * interval '200 days', now(), jsonb_build_object('n', n), n % 2 = 0 FROM generate_series({range}) n;"
        )
    };
    postgres.sql(&format!(
        "CREATE TABLE source {COLUMNS}; CREATE PUBLICATION changes FOR TABLE source; {}",
        insert("1, 50")
    ));
    let port = postgres.sql("SHOW port").parse().unwrap();
    let copies = [true, false].map(|is_wrapped| {
        let name = kafka::unique_topic("copy", 1);
        postgres.sql(&format!("CREATE TABLE \"{name}\" {COLUMNS}; ALTER TABLE \"{name}\" ADD op text"));
        let project = Project::on_kafka(&name, JOB).with("PG", &postgres.url);
        let capture = start_capture(port, is_wrapped, &name);
        let daemon = project.start("");
        Replica { _capture: capture, _daemon: daemon, name, _project: project }
    });
    let changes = "UPDATE source SET price = price + 0.01, name = NULL WHERE id % 3 = 0; DELETE FROM source WHERE id % 5 = 0; UPDATE source SET id = 1000 WHERE id = 1;";
    for sql in ["SELECT".to_owned(), format!("{}{changes}{}", insert("51, 200"), insert("5, 5"))] {
        postgres.sql(&sql);
        for Replica { name, .. } in &copies {
            let copy = format!("SELECT id, name, price, weight, day, at, zoned, tags, ok FROM \"{name}\"");
            let differences = format!(
                "SELECT count(*) FROM ((TABLE source EXCEPT {copy}) UNION ALL ({copy} EXCEPT TABLE source)) AS d"
            );
            eventually("equal tables", || (postgres.sql(&differences) == "0").then_some(()));
        }
    }
}

#[test]
fn the_envelope_itself_can_be_read_and_what_changes_no_row_is_a_bad_record() {
    let fields = "{v: string, old: {type: 'decimal(9,2)', from: $before.n}, at: {type: timestamp, from: $source.ts_ms}}\n    envelope: debezium";
    let project = from_file("json", fields, "stdout");
    project.write("in", r#"{"op":"u","before":{"n":"B88="},"after":{"v":"a"},"source":{"ts_ms":1000}}"#);
    assert_eq!(project.tine("run job.yaml").succeeds().trim(), r#"{"v":"a","old":19.99,"at":"1970-01-01T00:00:01Z"}"#);
    let unavailable = r#"{"op":"u","after":{"v":"__debezium_unavailable_value"}}"#;
    for (record, cause) in
        [(r#"{"op":"t"}"#, "truncated"), (r#"{"v":"a"}"#, "Remove `envelope`"), (unavailable, "REPLICA IDENTITY")]
    {
        let project = from_file("json", fields, "stdout");
        project.write("in", record);
        project.tine("run job.yaml").fails(1, &[cause]);
    }
}
