//! Protobuf, with bytes that Google's compiler writes and reads.

use super::{Copying, round_trip};
use crate::support::{Project, Registry, output_of};
use serde_json::json;
use std::process::Command;

const PROTO: &str = r#"syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message All {
  bool b = 1; sint64 n = 2; double f = 3; string s = 4; bytes y = 5; string day = 6;
  google.protobuf.Timestamp ts = 7; string d = 8; repeated int32 l = 9;
}
message Payment {
  enum State { OPEN = 0; PAID = 1; }
  message Card { string country = 1; fixed64 number = 2; }
  string merchant_id = 1; int32 count = 2; optional sfixed32 rank = 3; State state = 4; Card card = 5;
  google.protobuf.Timestamp at = 6; google.protobuf.FloatValue amount = 7; repeated sint32 parts = 8; map<string, Card> cards = 9;
  bytes skipped = 500;
}
message Means { oneof by { string card = 1; string iban = 2; } uint64 big = 3; float small = 4; Means inner = 5; }"#;

/// Google's compiler, which also writes and reads messages.
fn protoc(project: &Project, argument: &str, input: &[u8]) -> Vec<u8> {
    project.write("shop.proto", PROTO);
    output_of(Command::new("protoc").args(argument.split(' ')).arg("shop.proto").current_dir(project.path("")), input)
}

fn describe(project: &Project) -> Vec<u8> {
    protoc(project, "--include_imports --descriptor_set_out=shop.desc", b"");
    std::fs::read(project.path("shop.desc")).unwrap()
}

const FORMAT: &str = "{protobuf: {descriptor: shop.desc, message: shop.Payment}}";

#[test]
fn messages_read_plain_or_framed_with_their_defaults() {
    let fields = "{merchantId: string, count: int, rank: int, state: string, country: {type: string, from: card.country}, \
        number: {type: 'decimal(20,0)', from: card.number}, at: timestamp, amount: 'decimal(9,2)', parts: list<int>, cards: json}";
    let job = Copying::new(FORMAT, fields, "stdout");
    describe(&job.project);
    let encode = |text: &str| protoc(&job.project, "--encode=shop.Payment", text.as_bytes());
    let full = encode(
        r#"merchant_id: "m1" count: -2 rank: 0 state: PAID card {number: 18446744073709551615} at {seconds: 60 nanos: 5000000}
        amount {value: 19.99} parts: [1, -2] cards {key: "k" value {country: "FR"}} skipped: "x""#,
    );
    let framed = |index: u8| [&[0, 0, 0, 0, 7, 2, 2 * index][..], &full].concat();
    // Two messages in a row read as one, in which the later wins.
    let merged = [&full[..], &encode(r#"count: 3 card {country: "DE"}"#)].concat();
    let rows = job.run(&[
        full.clone(),
        framed(1),
        merged,
        encode("count: 1"),
        framed(0),
        full[..full.len() - 1].to_vec(),
        b"{}".to_vec(),
    ]);
    let row = r#"{"merchantId":"m1","count":-2,"rank":0,"state":"PAID","country":"","number":18446744073709551615,"at":"1970-01-01T00:01:00.005Z","amount":19.99,"parts":[1,-2],"cards":{"k":{"country":"FR","number":0}}}"#;
    let empty = r#"{"merchantId":"","count":1,"rank":null,"state":"OPEN","country":null,"number":null,"at":null,"amount":null,"parts":[],"cards":{}}"#;
    let merged = row.replace(r#""count":-2"#, r#""count":3"#).replace(r#""country":"""#, r#""country":"DE""#);
    assert_eq!(rows.lines().collect::<Vec<_>>(), [row, row, &merged, empty]);
    job.has_set_aside(&["message [0] of its .proto file", "ends in the middle", "not Protobuf"]);

    job.project.edit("count: int", "cont: int");
    job.project.tine("validate job.yaml").fails(2, &["Did you mean `count`?"]);
}

#[test]
fn a_sink_writes_messages_that_googles_reader_takes() {
    let registry = Registry::start(None);
    let fields = "{count: int, state: string, at: timestamp, amount: float, parts: list<int>}";
    let format = FORMAT.replace("}}", &format!(", registry: '{}'}}}}", registry.url));
    let job = Copying::new("json", fields, &format!("{{kafka: {{topic: '${{JOB}}-out'}}, format: {format}}}"));
    describe(&job.project);
    job.project.tine("run job.yaml").fails(1, &["has no subject", "Register its schema"]);
    let id = registry.register(&format!("{}-out-value", job.name), json!({"schema": PROTO, "schemaType": "PROTOBUF"}));
    job.run(
        &[
            &br#"{"count":-2,"state":"PAID","at":-500,"amount":1.5,"parts":[1,-2]}"#[..],
            br#"{"state":"LOST"}"#,
            br#"{"count":3e9}"#,
        ]
        .map(Vec::from),
    );
    job.has_set_aside(&["field `state`", "field `count`"]);
    let written = job.written();
    let text = protoc(
        &job.project,
        "--decode=shop.Payment",
        written[0].strip_prefix(&[&id[..], &[2, 2]].concat()[..]).unwrap(),
    );
    let words = String::from_utf8(text).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        words,
        "count: -2 state: PAID at { seconds: -1 nanos: 500000000 } amount { value: 1.5 } parts: 1 parts: -2"
    );
}

#[test]
fn a_sink_writes_every_uint64_and_nothing_that_a_reader_would_drop() {
    let fields = "{card: string, iban: string, big: 'decimal(20,0)', small: float, inner: json}";
    let format = FORMAT.replace("Payment", "Means");
    let job = Copying::new("json", fields, &format!("{{kafka: {{topic: '${{JOB}}-out'}}, format: {format}}}"));
    describe(&job.project);
    let rows = [
        r#"{"card":"1","big":18446744073709551615,"inner":{"card":null,"iban":"2","big":18446744073709551614}}"#,
        r#"{"card":"1","iban":"2"}"#,
        r#"{"inner":{"card":"1","iban":"2"}}"#,
        r#"{"small":1e300}"#,
        r#"{"big":-1}"#,
    ];
    job.run(&rows.map(Vec::from));
    job.has_set_aside(&["the oneof `by`", "the oneof `by`", "a float of 32 bits", "an int of 64 bits with no sign"]);
    let text = String::from_utf8(protoc(&job.project, "--decode=shop.Means", &job.written()[0])).unwrap();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words, r#"card: "1" big: 18446744073709551615 inner { iban: "2" big: 18446744073709551614 }"#);
}

#[test]
fn in_a_file_each_message_follows_its_length() {
    let written = round_trip(&FORMAT.replace("Payment", "All"), &[("shop.desc", &describe(&Project::new("")))]);
    assert_eq!(written.len(), 2 * (usize::from(written[0]) + 1));
}
