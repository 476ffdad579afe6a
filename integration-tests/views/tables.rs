//! What makes a table's rows: keys, tombstones, versions and `delete_when`.

use super::{dump, send_keyed};
use crate::support::{Project, kafka, values_only};
use apache_avro::writer::datum::GenericDatumWriter;

fn table(options: &str) -> (String, Project) {
    let name = kafka::unique_topic("table", 2);
    let project = Project::on_kafka(&name, &format!("spouts:\n  t: {{kafka: {{topics: ['${{JOB}}']}}, {options}}}"));
    (name, project)
}

fn run(project: &Project) -> String {
    project.tine("run job.yaml --until-idle").succeeds();
    dump(project, "t")
}

#[test]
fn a_tombstone_deletes_by_a_key_in_any_format() {
    let wrapped = r#"{"schema":{"type":"struct","fields":[{"type":"int32","field":"id"}]},"payload":{"id":1}}"#;
    let keys: [(&str, &[u8]); 6] = [
        ("text", b"1"),
        ("json", b"1"),
        ("json", br#"{"id":1}"#),
        ("json", wrapped.as_bytes()),
        ("int32", &1_i32.to_be_bytes()),
        ("int64", &1_i64.to_be_bytes()),
    ];
    for (format, key) in keys {
        let fields = "fields: {id: int, v: {type: int, required: true}}";
        let (name, project) = table(&format!("key_format: {format}, primary_key: [id], {fields}"));
        send_keyed(&name, &[(key, r#"{"id":1,"v":1}"#), (key, r#"{"id":2,"v":2}"#), (key, "")]);
        assert_eq!(run(&project), "2,2", "{format}");
    }
}

#[test]
fn fields_are_read_from_inside_a_key_of_avro() {
    let fields = "fields: {id: {type: int, from: $key.id}, shop: {type: string, from: $key.shop}, v: int}";
    let (name, project) =
        table(&format!("key_format: {{avro: {{schema: key.avsc}}}}, primary_key: [shop, id], {fields}"));
    let schema =
        r#"{"type":"record","name":"Key","fields":[{"name":"id","type":"long"},{"name":"shop","type":"string"}]}"#;
    project.write("key.avsc", schema);
    let key = |id: i64| {
        let record = apache_avro::types::Value::Record(vec![("id".into(), id.into()), ("shop".into(), "a".into())]);
        let schema = apache_avro::Schema::parse_str(schema).unwrap();
        GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(record).unwrap()
    };
    send_keyed(&name, &[(key(1), r#"{"v":1}"#), (key(2), r#"{"v":2}"#), (key(1), ""), (key(2), r#"{"v":3}"#)]);
    assert_eq!(run(&project), "a,2,3");
}

#[test]
fn a_tombstone_whose_key_is_not_the_primary_key_stops_the_job_until_it_is_skipped() {
    let (name, project) = table("primary_key: [id], fields: {id: int}");
    send_keyed(&name, &[("user-1", r#"{"id":1}"#), ("user-1", "")]);
    project.tine("run job.yaml --until-idle").fails(1, &["field `id`", "tombstone", "`tombstones: skip`"]);
    project.edit("primary_key", "tombstones: skip, primary_key");
    assert_eq!(run(&project), "1");
}

#[test]
fn a_null_primary_key_is_a_bad_record() {
    let (name, project) = table("primary_key: [id], fields: {id: int, v: int}");
    send_keyed(&name, &[("1", r#"{"v":1}"#), ("1", r#"{"id":1,"v":2}"#)]);
    project.tine("run job.yaml --until-idle").fails(1, &["offset 0", "field `id`: it is part of the primary key"]);
    project.edit("primary_key", "on_error: skip, primary_key");
    assert_eq!(run(&project), "1,2");
}

#[test]
fn the_greatest_version_wins_and_outlives_its_row() {
    let (name, project) =
        table("primary_key: [id], version: v, delete_when: s = 'gone', fields: {id: int, v: int, s: string}");
    let row = |id: u32, v: u32, s: &str| (id.to_string(), format!(r#"{{"id":{id},"v":{v},"s":"{s}"}}"#));
    send_keyed(
        &name,
        &[row(1, 2, "a"), row(1, 1, "b"), row(2, 5, "a"), row(2, 5, "b"), row(3, 4, "gone"), row(4, 7, "a")],
    );
    send_keyed(&name, &[("4", "")]);
    assert_eq!(run(&project), "1,2,a 2,5,b");
    send_keyed(&name, &[row(1, 1, "gone"), row(3, 3, "old"), row(4, 6, "old")]);
    assert_eq!(run(&project), "1,2,a 2,5,b");
    send_keyed(&name, &[row(3, 4, "new"), row(4, 8, "new")]);
    assert_eq!(run(&project), "1,2,a 2,5,b 3,4,new 4,8,new");
}

#[test]
fn a_key_that_moves_to_another_partition_is_counted_and_warned_of() {
    let (name, project) = table("primary_key: [id], fields: {id: int}");
    let mut daemon = project.start("");
    for (partition, sent) in [(0, 1), (1, 2)] {
        kafka::send_all(&name, partition, [r#"{"id":1}"#]);
        daemon.await_records("t", sent);
    }
    daemon.wait_until_logged("Give the spout a `version`");
    assert!(
        daemon.get("/metrics").body.lines().any(|line| line.starts_with("tine_moved_keys") && line.ends_with(" 1"))
    );
}

#[test]
fn an_update_of_debezium_that_changes_another_key_than_its_own_is_refused() {
    let spout = "{file: {path: in}, envelope: debezium, primary_key: [mail], fields: {id: int, mail: string}}";
    let project = Project::new(&format!("name: job\nspouts: {{t: {spout}}}"));
    project.write("in", r#"{"op":"u","before":{"id":1,"mail":"a"},"after":{"id":1,"mail":"b"}}"#);
    project.tine("run job.yaml").fails(1, &["field `mail`: an update changes it", "`primary_key`"]);
}

#[test]
fn a_stream_gets_a_tables_changes_with_the_old_row_first() {
    let spout = "{file: {path: in}, primary_key: [id], delete_when: v IS NULL, fields: {v: int, id: int}}";
    let streams = "streams: {s: {from: {changes: t}, to: stdout}}";
    let project = Project::new(&format!("name: job\nbatch: {{max_records: 1}}\nspouts: {{t: {spout}}}\n{streams}"));
    project.write("in", "{\"id\":1,\"v\":5}\n{\"id\":1,\"v\":5}\n{\"id\":1,\"v\":6}\n{\"id\":1}\n{\"id\":1}\n");
    assert_eq!(values_only(&project.tine("run job.yaml").succeeds()), "5,1,1 5,1,-1 6,1,1 6,1,-1");
}

#[test]
fn delete_when_sees_the_stored_value_of_a_field_that_an_update_leaves_out() {
    let spout = "{file: {path: in}, envelope: debezium, primary_key: [id], delete_when: s IS NULL OR length(s) = k, \
                 fields: {k: int, id: int, s: string}}";
    let project = Project::new(&format!("name: job\nspouts: {{t: {spout}}}"));
    let event =
        |id: u32, s: &str, k: u32| format!("{{\"op\":\"u\",\"after\":{{\"id\":{id},\"s\":\"{s}\",\"k\":{k}}}}}\n");
    let unchanged = "__debezium_unavailable_value";
    project.write("in", [event(1, "a", 0), event(1, unchanged, 2), event(2, "b", 0), event(2, unchanged, 1)].concat());
    project.tine("run job.yaml").succeeds();
    assert_eq!(dump(&project, "t"), "1,2,a");
}

#[test]
fn keys_that_would_have_a_tombstone_delete_another_row_are_warned_of() {
    for (key, is_warned_of) in [("1", false), ("2", true)] {
        let (name, project) = table("primary_key: [id], fields: {id: int}");
        send_keyed(&name, &[(key, r#"{"id":1}"#)]);
        let log = project.tine("run job.yaml --until-idle").stderr;
        assert_eq!(log.contains("a tombstone would delete another row"), is_warned_of, "{log}");
    }
}
