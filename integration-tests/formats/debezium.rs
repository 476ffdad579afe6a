//! Changes that Debezium's own engine captures from a real PostgreSQL.

use super::from_file;
use crate::support::{Capture, Daemon, KillOnDrop, Postgres, Project, eventually, kafka};

const COLUMNS: &str = "(id int PRIMARY KEY, name text, price numeric(10,2), weight numeric, day date, at timestamp, zoned timestamptz, tags jsonb, ok bool, prices numeric(10,2)[], days date[], at3 timestamp(3))";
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
      prices: {type: 'list<decimal(10,2)>', encoding: base64}
      days: list<date>
      at3: timestamp
streams:
  copy:
    from: changes
    to:
      postgres: {url: '${PG}', table: '${JOB}', key: [id], delete_when: op = 'd'}";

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
             timestamp '1965-01-01 10:00:00.123456' + n * interval '200 days', now(), jsonb_build_object('n', n), n % 2 = 0, \
             ARRAY[n * 1.01, NULL], ARRAY[date '2025-03-01' + n], '2025-03-01 10:00:00.123' FROM generate_series({range}) n;"
        )
    };
    postgres.sql(&format!(
        "CREATE TABLE source {COLUMNS}; CREATE PUBLICATION changes FOR TABLE source; {}",
        insert("1, 50")
    ));
    let copies = [true, false].map(|is_wrapped| {
        let name = kafka::unique_topic("copy", 1);
        postgres.sql(&format!("CREATE TABLE \"{name}\" {COLUMNS}; ALTER TABLE \"{name}\" ADD op text"));
        let project = Project::on_kafka(&name, JOB).with("PG", &postgres.url);
        let capture = Capture { is_wrapped, ..Capture::default() }.start(&postgres, &name);
        let daemon = project.start("");
        Replica { _capture: capture, _daemon: daemon, name, _project: project }
    });
    let changes = "UPDATE source SET price = price + 0.01, name = NULL WHERE id % 3 = 0; DELETE FROM source WHERE id % 5 = 0; UPDATE source SET id = 1000 WHERE id = 1;";
    for sql in ["SELECT".to_owned(), format!("{}{changes}{}", insert("51, 200"), insert("5, 5"))] {
        postgres.sql(&sql);
        for Replica { name, .. } in &copies {
            let copy =
                format!("SELECT id, name, price, weight, day, at, zoned, tags, ok, prices, days, at3 FROM \"{name}\"");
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
    let unavailable_ints = format!(r#"{{"op":"u","after":{{"v":{:?}}}}}"#, b"__debezium_unavailable_value");
    for (record, cause) in [
        (r#"{"op":"t"}"#, "truncated"),
        (r#"{"v":"a"}"#, "Remove `envelope`"),
        (unavailable, "REPLICA IDENTITY"),
        (&unavailable_ints, "REPLICA IDENTITY"),
        (r#"{"op":"u","after":{"v":["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]}}"#, "REPLICA IDENTITY"),
    ] {
        let project = from_file("json", fields, "stdout");
        project.write("in", record);
        project.tine("run job.yaml").fails(1, &[cause]);
    }
}

#[test]
fn a_column_that_is_gone_is_warned_of_however_late() {
    let event = |row: &str| format!("{{\"op\":\"c\",\"after\":{row}}}\n");
    for earlier in [0, 1500] {
        let project = from_file("json", "{amount: int}\n    envelope: debezium", "stdout");
        project.write("in", event(r#"{"amount":null}"#).repeat(earlier) + &event(r#"{"amounts":1}"#));
        let log = project.tine("run job.yaml").stderr;
        assert!(log.contains("a row lacks the column `amount`") && log.contains("Did you mean `amounts`?"), "{log}");
        assert_eq!(log.matches("`amount`").count(), 1, "{log}");
    }
}

#[test]
fn a_field_follows_a_renamed_column_and_one_is_added_with_no_reset() {
    let project = Project::new(
        "name: t
spouts: {t: {file: {path: in}, envelope: debezium, primary_key: [id], fields: {id: int, n: int}}}
views: {v: {sql: SELECT sum(n) AS n FROM t}}",
    );
    project.write("in", "{\"op\":\"c\",\"after\":{\"id\":1,\"n\":1}}\n");
    project.tine("run job.yaml").succeeds();
    project.write("in", project.read("in") + r#"{"op":"c","after":{"id":2,"cents":2,"tax":1}}"#);
    project.edit("n: int", "n: {type: int, from: cents}, tax: int");
    project.tine("run job.yaml").succeeds();
    assert_eq!(project.tine("state dump job.yaml v").succeeds(), "{\"n\":3}\n");
}
