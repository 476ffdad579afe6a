//! Whole records: keys, headers and timestamps, in and out.

use super::Copying;
use crate::support::{
    Postgres, Project, java, json,
    kafka::{self, Record},
    output_of,
};
use std::time::{SystemTime, UNIX_EPOCH};

const RUN: &str = "run job.yaml --until-idle";
const FORWARD: &str = include_str!("../../config/forwarding/job.yaml");
const RESEND: &str = include_str!("../../config/resending/job.yaml");

fn record(key: Option<&[u8]>, payload: Option<&[u8]>) -> Record {
    let headers = [("trace", Some(&b"a"[..])), ("raw", Some(b"\xFF\0")), ("trace", Some(b"")), ("none", None)];
    Record {
        partition: 0,
        key: key.map(Vec::from),
        payload: payload.map(Vec::from),
        headers: headers.map(|(name, value)| (name.to_owned(), value.map(Vec::from))).into(),
        timestamp_ms: Some(1_740_823_205_123),
    }
}

/// A recipe, with a name and topics of its own. Those are its topics' names after the prefix that is given back.
fn recipe(text: &str, topics: &[&str]) -> (Project, String) {
    let prefix = kafka::unique("recipe");
    let mut text = text.replacen("name: ", &format!("name: {prefix}-"), 1);
    for topic in topics {
        kafka::create_topic(&format!("{prefix}-{topic}"), 1);
        text = text.replace(topic, &format!("{prefix}-{topic}"));
    }
    (Project::new(&text).with("TINE_BROKERS", &kafka::brokers()), prefix)
}

#[test]
fn a_filter_forwards_records_byte_for_byte() {
    let (project, prefix) = recipe(FORWARD, &["shop.payments", "large.payments"]);
    let large = [
        record(Some(b"\0\xFF"), Some(b" { \"amount\":1000.00,\n \"x\": 1e3 } ")),
        record(Some(b""), Some(b"\0\0\0\0\x07{\"amount\":2000}")),
        Record { headers: Vec::new(), ..record(None, Some(b"{\"amount\":3000}")) },
        record(Some(b"gone"), None),
    ];
    kafka::send_whole(
        &format!("{prefix}-shop.payments"),
        &[&[record(None, Some(b"{\"amount\":1}"))], &large[..]].concat(),
    );
    project.tine(RUN).succeeds();
    assert_eq!(kafka::read_committed(&format!("{prefix}-large.payments")), large);
}

#[test]
fn a_dead_letter_has_the_whole_record_and_goes_back_in_once_when_it_is_mended() {
    let (resender, prefix) = recipe(RESEND, &["shop.payments"]);
    let topic = format!("{prefix}-shop.payments");
    let job = Project::on_kafka(
        &prefix,
        &format!(
            "spouts:\n  input:\n    kafka: {{topics: [{topic}]}}\n    fields: {{amount: int}}\n    \
             on_error: {{dead_letter: {{file: {{path: bad}}}}}}\nstreams: {{out: {{from: input, to: stdout}}}}"
        ),
    );
    let bad = [record(Some(b"\xFF"), Some(br#"{"amount":oops}"#)), record(Some(b"m1"), Some(b"{\"amount\":oops}"))];
    kafka::send_whole(&topic, &bad);
    assert_eq!(job.tine(RUN).succeeds(), "");
    let letter = json(job.read("bad").lines().next().unwrap());
    assert_eq!(letter["key_base64"], "/w==");
    assert_eq!(letter["timestamp"], "2025-03-01T10:00:05.123Z");
    assert_eq!(letter["headers"][1], json(r#"{"key": "raw", "value_base64": "/wA="}"#));

    resender.write("mended/1.jsonl", job.read("bad").replace("oops", "5"));
    for _ in 0..2 {
        resender.tine("run job.yaml").succeeds();
    }
    let mended = bad.map(|record| Record { payload: Some(br#"{"amount":5}"#.into()), ..record });
    assert_eq!(kafka::read_committed(&topic)[2..], mended);
    assert_eq!(job.tine(RUN).succeeds(), "{\"amount\":5}\n".repeat(2));
}

#[test]
fn the_letter_of_a_tombstone_has_no_payload() {
    let job =
        Copying::new("json\n    tombstones: keep\n    key_format: int32", "{k: {type: int, from: $key}}", "stdout");
    kafka::send_whole(&job.name, &[record(Some(b"k"), None)]);
    job.run(&[]);
    let letter = json(job.project.read("bad"));
    assert_eq!(letter["key"], "k");
    assert!(letter["payload"].is_null() && letter["payload_base64"].is_null(), "{letter}");
}

#[test]
fn a_header_that_names_a_schema_goes_on_only_with_the_bytes_of_that_schema() {
    let fields = "{n: int, whole: {type: bytes, from: $value}, headers: {type: json, from: $headers}}";
    let header = ("__value_schema_id".to_owned(), Some(vec![1; 17]));
    for (value, headers) in [("whole", vec![header.clone()]), ("n", Vec::new())] {
        let to = format!("{{kafka: {{topic: '${{JOB}}-out', headers: headers, value: {value}}}}}");
        let job = Copying::new("json", fields, &to);
        kafka::send_whole(&job.name, &[Record { headers: vec![header.clone()], ..record(None, Some(br#"{"n":1}"#)) }]);
        job.run(&[]);
        assert_eq!(kafka::read_committed(&format!("{}-out", job.name))[0].headers, headers);
    }
}

#[test]
fn a_table_of_dead_letters_gets_the_columns_that_it_has() {
    let postgres = Postgres::start(24_011);
    postgres.sql(
        "CREATE TABLE old (error text, step text, source text, payload text, payload_base64 text, partition bigint, \
         \"offset\" bigint, key text, \"timestamp\" timestamptz NOT NULL DEFAULT 'epoch')",
    );
    postgres
        .sql("CREATE TABLE coarse (LIKE old); ALTER TABLE coarse DROP \"timestamp\", ADD \"timestamp\" timestamptz(0)");
    for table in ["old", "coarse", "new"] {
        let job = Copying::new("json", "{n: int}", "stdout");
        job.project.edit("{file: {path: bad}}", &format!("{{postgres: {{url: '{}', table: {table}}}}}", postgres.url));
        kafka::send_whole(&job.name, &[record(Some(b"k"), Some(b"oops"))]);
        job.run(&[]);
    }
    assert_eq!(postgres.sql("SELECT key, \"timestamp\" FROM old"), "k|1970-01-01 00:00:00+00");
    assert_eq!(postgres.sql("SELECT key, \"timestamp\" FROM coarse"), "k|");
    assert_eq!(
        postgres.sql("SELECT key, \"timestamp\", headers -> 0 ->> 'value' FROM new"),
        "k|2025-03-01 10:00:05.123+00|a"
    );
}

#[test]
fn a_row_chooses_its_topic_headers_and_timestamp_or_is_set_aside() {
    let to = "{kafka: {topic: {field: t, among: ['${JOB}-out', '${JOB}-more']}, timestamp: at, value: body, \
        headers: {half: 10 / n, note: note}}}";
    let job = Copying::new("json", "{t: string, at: timestamp, n: int, note: string, body: json}", to);
    let more = format!("{}-more", job.name);
    kafka::create_topic_with(&more, 1, &[("message.timestamp.before.max.ms", "86400000")]);
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let row = |topic: &str, at: i64, n: i64| {
        format!(r#"{{"t":"{}-{topic}","at":{at},"n":{n},"body":{{"a": 1.50}}}}"#, job.name).into_bytes()
    };
    let tomorrow = now_ms + 86_400_000;
    job.run(&[
        row("out", 5, 0),
        row("out", 5, 2),
        row("more", now_ms, 5),
        row("x", 5, 1),
        row("out", 0, 1),
        row("out", tomorrow, 1),
        row("more", 5, 1),
    ]);
    job.has_set_aside(&["zero", "is not `among`", "start of 1970", "too far ahead", "too old"]);
    let written = |half: &str, timestamp_ms| Record {
        payload: Some(br#"{"a": 1.50}"#.into()),
        headers: vec![("half".to_owned(), Some(half.into()))],
        timestamp_ms: Some(timestamp_ms),
        ..Record::default()
    };
    assert_eq!(kafka::read_committed(&format!("{}-out", job.name)), [written("5", 5)]);
    assert_eq!(kafka::read_committed(&more), [written("2", now_ms)]);
}

#[test]
fn keys_land_where_javas_producer_puts_them() {
    let mut written = Vec::new();
    for format in ["text", "json", "avro", "int32", "int64"] {
        let topic = kafka::unique_topic("keys", 7);
        let job =
            Copying::new("json", "{n: int}", &format!("{{kafka: {{topic: {topic}, key: n, key_format: {format}}}}}"));
        job.run(&Vec::from_iter((-10..10).map(|n| format!("{{\"n\":{}}}", n * 1001).into_bytes())));
        written.extend(kafka::read_committed(&topic));
    }
    let hex = |record: &Record| record.key.iter().flatten().map(|byte| format!("{byte:02x}")).collect::<String>();
    let keys = Vec::from_iter(written.iter().map(hex));
    assert!(keys.len() == 100 && ["000003e9", "fffffffffffffc17"].iter().all(|key| keys.contains(&(*key).to_owned())));
    let javas = String::from_utf8(output_of(java("Partitions.java").arg("7").args(keys), b"")).unwrap();
    assert_eq!(javas, written.iter().map(|record| format!("{}\n", record.partition)).collect::<String>());
}

#[test]
fn a_binary_key_is_warned_of_and_read_by_the_format_that_the_warning_names() {
    let job = Copying::new("json", "{k: {type: string, from: $key}}", "stdout");
    let send = || kafka::send_whole(&job.name, &[record(Some(&123_i64.to_be_bytes()), Some(b"{}"))]);
    send();
    assert!(job.project.tine(RUN).stderr.contains("`key_format: int64`"));
    job.project.edit("format: json", "key_format: int64");
    send();
    assert_eq!(job.run(&[]), "{\"k\":\"123\"}\n");
}

#[test]
fn an_array_in_a_record_gives_all_its_rows_or_none() {
    let job = Copying::new("{json: {layout: documents}}", "{n: int}", "stdout");
    let records = [r#"[{"n":1}, {"n":2}]"#, r#"[{"n":3}, {"n":"x"}]"#, "[]", r#"{"n":4}"#];
    assert_eq!(job.run(&records.map(Vec::from)), "{\"n\":1}\n{\"n\":2}\n{\"n\":4}\n");
    job.has_set_aside(&["item 2 of its array"]);
}

#[test]
fn a_key_as_bytes_is_what_was_sent_whatever_its_format() {
    let fields = "{raw: {type: bytes, from: $key}, text: {type: string, from: $key}}";
    let job = Copying::new("json\n    key_format: json", fields, "stdout");
    kafka::send_whole(&job.name, &[record(Some(br#""acct""#), Some(b"{}"))]);
    assert_eq!(job.run(&[]), "{\"raw\":\"ImFjY3Qi\",\"text\":\"acct\"}\n");
}

#[test]
fn a_key_in_quotes_is_warned_of_with_the_format_that_reads_it() {
    for fields in ["{id: string}\n    primary_key: [id]", "{id: {type: string, from: $key}}\n    primary_key: [id]"] {
        let job = Copying::new("json", fields, "stdout");
        job.project.edit("from: input", "from: {changes: input}");
        kafka::send_whole(&job.name, &[record(Some(br#""a""#), Some(br#"{"id":"a"}"#))]);
        assert!(job.project.tine(RUN).stderr.contains("`key_format: json`"), "{fields}");
    }
}

#[test]
fn a_slip_in_the_name_of_a_header_or_of_a_member_of_the_key_or_the_source_is_warned_of() {
    let fields = "{a: {type: int, from: $key.idd}, b: {type: string, from: $headers.trcae}, \
                  c: {type: int, from: $source.lsnn}, d: {type: int, from: $key.id}, day: timestamp}";
    let job = Copying::new("json\n    envelope: debezium", fields, "stdout");
    let event = br#"{"op":"c","source":{"lsn":1},"after":{"day":20090}}"#;
    kafka::send_whole(&job.name, &vec![record(Some(br#"{"id":1}"#), Some(event)); 1000]);
    let log = job.project.tine(RUN).stderr;
    for cure in ["Did you mean `id`?", "Did you mean `trace`?", "Did you mean `lsn`?", "give it the type `date`"] {
        assert!(log.contains(cure), "{log}");
    }
    assert!(!log.contains("the field `d`"), "{log}");
}
