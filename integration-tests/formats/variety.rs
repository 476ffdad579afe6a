//! Files as people, Windows and spreadsheets write them, and input past the limits.

use super::{Copying, from_file, round_trip};
use crate::support::{Project, json};
use base64::{Engine, engine::general_purpose::STANDARD};

const FIELDS: &str = "{store_id: int, name: string, amount: 'decimal(9,2)'}";
const CLEAN: &str = "store_id,name,amount\n1,Café,1234.50\n2,\"a \"\"b\"\"\nc\",\n";
const ROWS: &str = "{\"store_id\":1,\"name\":\"Café\",\"amount\":1234.50}\n{\"store_id\":2,\"name\":\"a \\\"b\\\"\\nc\",\"amount\":null}\n";

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(order).collect()
}

#[test]
fn csv_reads_the_same_in_any_ordinary_dialect() {
    let variants: [Vec<u8>; 11] = [
        CLEAN.into(),
        format!("\u{FEFF}{}", CLEAN.replace("50\n", "50\r\n\r\n,,\r\n").replace("amount\n", "amount\r\n").trim_end())
            .into(),
        CLEAN.replace(',', ";").replace("1234.50", "1.234,5").into(),
        CLEAN.replace(',', "\t").replace("1234.50", "1.2345e3").into(),
        CLEAN.replace("store_id,name", " Store ID , NAME ").replace("1234.50", "\"1,234.50\"").into(),
        format!("Sales by name, 2025\n\nsep=,\n{CLEAN}").into(),
        CLEAN.replace("amount\n", "amount,,\n").replace("50\n", "50,,\n").into(),
        "amount|extra|name|store_id\n1234,5|x|Café|1\n||\"a \"\"b\"\"\nc\"|2".into(),
        utf16(CLEAN, u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        CLEAN.chars().map(|character| character as u8).collect(),
    ];
    for variant in variants {
        let project = from_file("csv", FIELDS, "stdout");
        project.edit("name: t", "name: t\nbatch: {max_records: 1}");
        project.write("in", &variant);
        assert_eq!(project.tine("run job.yaml").succeeds(), ROWS, "{}", variant.escape_ascii());
    }
}

#[test]
fn a_later_run_reads_appended_rows_by_the_same_header_and_counts_their_lines() {
    let project = from_file("csv", FIELDS, "stdout");
    project.write("in", utf16(CLEAN, u16::to_le_bytes));
    project.tine("run job.yaml").succeeds();
    project.write("in", utf16(&format!("{CLEAN}3,x,\"1,234\"\n"), u16::to_le_bytes));
    project.tine("run job.yaml").fails(1, &["file in, line 5", "field `amount`", "`decimal_comma: true`"]);
    project.edit("format: csv", "format: {csv: {decimal_comma: false}}");
    assert_eq!(project.tine("run job.yaml").succeeds(), "{\"store_id\":3,\"name\":\"x\",\"amount\":1234.00}\n");
}

#[test]
fn a_header_that_does_not_fit_is_named() {
    let project = from_file("csv", FIELDS, "stdout");
    for (content, cause) in
        [("1,a,2\n", "header: false"), ("name,name,store_id\n", "several columns are called `name`")]
    {
        project.write("in", content);
        project.tine("run job.yaml").fails(1, &["file in", cause]);
    }
    project.write("in", "store_id,name,amont\n1,a,2\n");
    assert!(project.tine("run job.yaml").stderr.contains("no column `amount`, so it is null. Did you mean `amont`?"));
}

#[test]
fn csv_is_written_with_one_header_and_reads_back() {
    let written = String::from_utf8(round_trip("{csv: {delimiter: ';', decimal_comma: true}}", &[])).unwrap();
    assert!(
        written.starts_with("b;n;f;s;y;day;ts;d;l\ntrue;-9007199254740993;0,1;\" é,\"\"\n\";")
            && written.matches("day").count() == 1
    );
    let project = from_file("csv", FIELDS, "{stdout: , format: csv}");
    project.write("in", CLEAN);
    assert_eq!(project.tine("run job.yaml").succeeds(), CLEAN);
}

#[test]
fn a_field_that_no_record_has_and_seconds_read_as_milliseconds_get_one_warning_each() {
    let project = from_file(
        "json",
        "{country: {type: string, from: card.contry}, rare: int, ts: timestamp}",
        "{file: {path: out}}",
    );
    project.write(
        "in",
        "{\"rare\":null}\n".to_owned() + &"{\"card\":{\"country\":\"DE\"},\"ts\":1740823205}\n".repeat(3000),
    );
    let log = project.tine("run job.yaml").stderr;
    assert!(
        log.contains("first 1000 records has the field `country`, so it is null in them. Did you mean `country`?"),
        "{log}"
    );
    assert!(log.contains("`unit: s`") && log.matches("WARN").count() == 2, "{log}");
}

#[test]
fn a_topology_may_come_from_windows_with_anchors_and_fields_called_no_and_on() {
    let topology = "\u{FEFF}name: t\nspouts:\n  a:\n    file: {path: in}\n    fields: {no: &n int, on: *n}\nstreams:\n  b:\n    from: a\n    steps: [{project: [on, no]}]\n    to: stdout\n";
    let project = Project::new(&topology.replace('\n', "\r\n"));
    project.write("in", utf16("{\"no\":\"1\",\"on\":2e0}\r\n\r\n", u16::to_le_bytes));
    assert_eq!(project.tine("run job.yaml").succeeds(), "{\"on\":2,\"no\":1}\n");
}

#[test]
fn one_broken_record_in_a_hundred_is_a_dead_letter_with_its_exact_bytes() {
    let job = Copying::new("json", "{n: int}", "stdout");
    let broken = |n: usize| [&b"{\"n\":"[..], &[(n / 100) as u8, 0xFF][..1 + n / 100 % 2]].concat();
    let payloads: Vec<_> =
        (0..20_000).map(|n| if n % 100 == 7 { broken(n) } else { format!("{{\"n\":{n}}}").into() }).collect();
    assert_eq!(job.run(&payloads).lines().count(), 19_800);
    let bytes = |letter: serde_json::Value| match letter["payload"].as_str() {
        Some(text) => Vec::from(text),
        None => STANDARD.decode(letter["payload_base64"].as_str().unwrap()).unwrap(),
    };
    assert!(job.project.read("bad").lines().map(json).map(bytes).eq((7..20_000).step_by(100).map(broken)));
}

#[test]
fn input_past_a_limit_is_refused() {
    let cases = [
        ("json", "", format!("{{\"x\":{}", "[".repeat(100_000)), "recursion limit"),
        ("csv", "", format!("n,s\n1,\"{}", "x\n".repeat(9 << 20)), "Close the quote"),
        ("json", "each: {i: unnest(range(n))}", "{\"n\":9000000000000}".to_owned(), "the limit is 1000000"),
        ("json", "each: {r: \"repeat(s, n)\"}", "{\"n\":999999,\"s\":\"ab\"}".to_owned(), "the limit is 1000000"),
        ("json", "each: {r: \"lpad(s, n)\"}", "{\"n\":2000000000,\"s\":\"ab\"}".to_owned(), "the limit is 1000000"),
    ];
    for (format, step, input, cause) in cases {
        let project = from_file(format, "{n: int, s: string}", &format!("stdout\n    steps: [{step}]"));
        project.write("in", input);
        project.tine("run job.yaml --memory 64MiB").fails(1, &["in, line", cause]);
    }
}

#[test]
fn csv_that_could_be_misread_is_refused() {
    for (content, cause) in
        [("store_id,amount,x\r1,2,3\r", "carriage return alone"), ("store_id;amount\n1;1.000", "`decimal_comma")]
    {
        let project = from_file("csv", FIELDS, "stdout");
        project.write("in", content);
        project.tine("run job.yaml").fails(1, &["file in", cause]);
    }
}

#[test]
fn a_json_key_may_be_written_with_escapes() {
    let project = from_file("json", "{café: int}", "stdout");
    project.write("in", "{\"caf\\u00e9\": 1}\n".repeat(3));
    assert_eq!(project.tine("run job.yaml").succeeds(), "{\"café\":1}\n".repeat(3));
}
