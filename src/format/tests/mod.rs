//! Tests of decoding, from a payload's bytes to its row as JSON.

mod csv;
mod fuzz;

use super::*;
use crate::{
    base::ErrorKind,
    data::{Origin, Type},
};

/// What some payloads were decoded to.
#[derive(Debug, PartialEq)]
struct Outcome {
    /// The JSON of each good payload's row.
    rows: Vec<String>,
    /// The cause of each bad payload.
    causes: Vec<String>,
}

impl Outcome {
    /// For one payload and the one field `x`: the JSON of its value, or why the payload is bad.
    fn value_of_x(&self) -> Result<String, String> {
        match self.rows.first() {
            Some(row) => Ok(row[r#"{"x":"#.len()..row.len() - 1].to_owned()),
            None => Err(self.causes[0].clone()),
        }
    }
}

fn run_of(payloads: &[&[u8]]) -> Records {
    let mut records = Records::new(Origin { source: "t".into(), partition: Some(0) });
    for (offset, payload) in (0..).zip(payloads) {
        records.push(offset, Some(payload));
    }
    records
}

fn decode(format: &Format, payloads: &[&[u8]]) -> Outcome {
    let decoder = Decoder::new(format, "".as_ref(), false).unwrap();
    let Decoded { chunk, rejected, .. } = decoder.decode(&run_of(payloads), 0).unwrap();
    let encoder = JsonEncoder::new(&decoder.fields, false);
    Outcome {
        rows: encoder.objects(&chunk, &decoder.fields).map(|json| String::from_utf8(json).unwrap()).collect(),
        causes: rejected.into_iter().map(|bad| bad.cause).collect(),
    }
}

/// Reads a JSON value as the field `x`.
fn read(field: InputField, json: &str) -> Result<String, String> {
    let payload = format!(r#"{{"x": {json}}}"#);
    decode(&Format::json().with(field), &[payload.as_bytes()]).value_of_x()
}

/// The field `x`, of a type.
fn x(ty: &str) -> InputField {
    InputField::new("x", ty.parse().unwrap())
}

#[test]
fn every_type_reads_and_writes() {
    let cases = [
        ("bool", r#""TRUE""#, "true"),
        ("int", "9007199254740993", "9007199254740993"),
        ("int", r#"" 12 ""#, "12"),
        ("int", "1.5e3", "1500"),
        ("int", "-9223372036854775808", "-9223372036854775808"),
        ("float", "0.1", "0.1"),
        ("float", r#""NaN""#, r#""NaN""#),
        ("string", r#""a\"\u00e9\n""#, r#""a\"é\n""#),
        ("string", "364", r#""364""#),
        ("bytes", r#""AP8=""#, r#""AP8=""#),
        ("date", r#""2025-03-01""#, r#""2025-03-01""#),
        ("timestamp", r#""2025-03-01T11:00:05.25+01:00""#, r#""2025-03-01T10:00:05.250Z""#),
        ("timestamp", r#""2025-03-01 10:00:05""#, r#""2025-03-01T10:00:05Z""#),
        ("timestamp", "1740823205000", r#""2025-03-01T10:00:05Z""#),
        ("decimal(18,2)", "19.9", "19.90"),
        ("decimal(18,2)", r#""-0.05""#, "-0.05"),
        ("json", "{\"a\":\n[1.50]}", r#"{"a": [1.50]}"#),
        ("list<list<int>>", "[[1, null], null, []]", "[[1,null],null,[]]"),
        ("int", "null", "null"),
    ];
    for (ty, json, expected) in cases {
        assert_eq!(read(x(ty), json).as_deref(), Ok(expected), "{json} as {ty}");
    }
}

#[test]
fn a_value_that_does_not_fit_names_its_field_and_cause() {
    let cases = [
        ("int", "1.9", "would lose digits"),
        ("int", "9223372036854775808", "too large"),
        ("int", "true", "found a boolean"),
        ("int", r#""""#, "not a number"),
        ("float", "1e999", "too large"),
        ("float", "9007199254740993", "would lose digits"),
        ("decimal(18,2)", "12.345", "round: true"),
        ("decimal(4,2)", "100", "too large"),
        ("string", "{}", "found an object"),
        ("list<int>", "1", "found a number"),
        ("date", r#""03/04/2025""#, "`format`"),
        ("date", "20250304", "`format`"),
        ("timestamp", r#""2025-02-30T00:00:00Z""#, "not a timestamp"),
        ("timestamp", "1740823205000000", "`unit`"),
        ("int", r#"1, "x": 2"#, "twice"),
    ];
    for (ty, json, expected) in cases {
        let cause = read(x(ty), json).unwrap_err();
        assert!(cause.starts_with("field `x`: ") && cause.contains(expected), "{json} as {ty}: {cause}");
    }
    assert!(read(x("int").required(), "null").unwrap_err().contains("required"));
}

#[test]
fn times_follow_their_options() {
    let berlin = || x("timestamp").timezone("Europe/Berlin");
    let cases = [
        (x("timestamp").unit(EpochUnit::Seconds), "1740823205.5", "2025-03-01T10:00:05.500Z"),
        (x("timestamp").format("%d/%m/%Y"), r#""03/04/2025""#, "2025-04-03T00:00:00Z"),
        (x("date").format("%Y%m%d"), "20250304", "2025-03-04"),
        (x("date").timezone("Asia/Tokyo"), r#""2025-03-01T20:00:00Z""#, "2025-03-02"),
        (berlin(), r#""2025-10-26 02:30:00""#, "2025-10-26T00:30:00Z"),
        (berlin(), r#""2025-03-30 02:30:00""#, "2025-03-30T01:30:00Z"),
        (berlin(), r#""2025-03-30T02:30:00Z""#, "2025-03-30T02:30:00Z"),
    ];
    for (field, json, expected) in cases {
        assert_eq!(read(field, json), Ok(format!("\"{expected}\"")), "{json}");
    }
}

#[test]
fn a_bad_record_leaves_no_trace_in_its_neighbours() {
    let format =
        Format::json().field("a", Type::String).field("l", "list<string>".parse().unwrap()).field("b", Type::Int);
    let Outcome { rows, causes } = decode(
        &format,
        &[
            b"\xEF\xBB\xBF{\"b\": 1, \"other\": [{}]}",
            br#"{"a": "lost", "l": ["lost"], "b": "?"}"#,
            br#"{"a": "lost"} {"a": "lost"}"#,
            b"{\"a\": \"\xFF\"}",
            b"",
            b"[1]",
            br#"{"a": "kept", "l": ["kept"]}"#,
        ],
    );
    assert_eq!(rows, [r#"{"a":null,"l":null,"b":1}"#, r#"{"a":"kept","l":["kept"],"b":null}"#]);
    assert_eq!(causes.len(), 5);
}

#[test]
fn paths_reach_into_objects_and_arrays() {
    let format = Format::json()
        .field("card", Type::Json)
        .with(InputField::new("country", Type::String).from("card.country"))
        .with(InputField::new("sku", Type::Int).from("items[1].sku"))
        .with(InputField::new("at", Type::Int).from("$offset"));
    let Outcome { rows, causes } =
        decode(&format, &[br#"{"card": 5}"#, br#"{"card": {"country":"DE"}, "items": [{"sku": 1}, {"sku": 2}]}"#]);
    assert_eq!(rows, [r#"{"card":{"country":"DE"},"country":"DE","sku":2,"at":1}"#]);
    assert_eq!(causes, ["field `country`: its path runs into a number. Check `from`"]);
}

#[test]
fn fast_paths_agree_with_the_general_reader() {
    let mut random = fastrand::Rng::with_seed(4);
    let samples = [
        ("timestamp", "2024-02-29T23:59:59.125Z"),
        ("timestamp", "1740823205000"),
        ("int", "-120"),
        ("decimal(5,2)", "-199.90"),
    ];
    for (ty, sample) in samples.into_iter().cycle().take(4000) {
        let mut text = sample.as_bytes().to_vec();
        let index = random.usize(..text.len());
        let byte = random.choice(*b"0123456789-.:TZ e").unwrap();
        if random.u8(..4) > 0 {
            text[index] = byte;
        } else {
            text.truncate(index);
        }
        let text = String::from_utf8(text).unwrap();
        let general = Scalar::of(&ty.parse().unwrap()).unwrap().read(&text).map(|value| {
            let mut json = Vec::new();
            write_json(&mut json, &value, false);
            String::from_utf8(json).unwrap()
        });
        assert_eq!(read(x(ty), &format!("{text:?}")).ok(), general.ok(), "{text} as {ty}");
    }
}

#[test]
fn a_learnt_layout_agrees_with_the_tokenizer() {
    let types = ["string", "int", "decimal(6,2)", "float", "bool", "timestamp", "date", "json"];
    let mut format = Format::json();
    for (name, ty) in ('a'..).zip(types) {
        format = format.field(name, ty.parse().unwrap());
    }
    let sample = br#"{"a": "some text", "an unread key of some length":-0.5,"b":-120,"c":"19.90","d":1.5,"e":true,"f":"2024-02-29T23:59:59Z","g":"2024-02-29","h":null,"z":"x"} "#;
    assert_layout_agrees(&format, sample);
}

#[test]
fn a_layout_of_nested_values_agrees_with_the_tokenizer() {
    let format = Format::json()
        .with(InputField::new("a", Type::String).from("m.a"))
        .with(InputField::new("b", Type::Int).from("m.n.b"))
        .with(InputField::new("c", Type::Int).from("none.c"))
        .with(InputField::new("d", Type::Int).from("empty.d"))
        .field("l", "list<int>".parse().unwrap())
        .field("j", Type::Json);
    let sample = r#"{"m":{"a":"é\n","u":{"x":[1, {"y": []}],"z":{}},"n":{"b":5}},"none":null,"empty":{},"v":["é",1e3],"l":[1,2],"j":{"k":[null]}}"#;
    assert_layout_agrees(&format, sample.as_bytes());
}

/// Changes a few bytes of a sample, again and again, and reads each result with the sample's layout and without.
fn assert_layout_agrees(format: &Format, sample: &[u8]) {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20_000 {
        let mut record = sample.to_vec();
        for _ in 0..random.usize(1..3) {
            let index = random.usize(..record.len());
            let byte = random.choice(*b"\"\\{}[],:.-+e0159 \n\0\xC3\x7Fnt").unwrap();
            match random.u8(..3) {
                0 => record[index] = byte,
                1 => record.insert(index, byte),
                _ => {
                    record.remove(index);
                }
            }
        }
        let alone = decode(format, &[&record]);
        // Two samples teach the layout.
        let mut after_samples = decode(format, &[sample, sample, &record]);
        after_samples.rows.drain(..2);
        assert_eq!(after_samples, alone, "{}", String::from_utf8_lossy(&record));
    }
}

#[test]
fn text_is_one_field() {
    let Outcome { rows, causes } = decode(&Format::text(), &[b" a b ", b"", b"\xFF"]);
    assert_eq!(rows, [r#"{"line":" a b "}"#, r#"{"line":""}"#]);
    assert_eq!(causes, ["field `line`: not UTF-8 text, at byte 1"]);
}

#[test]
fn deep_nesting_is_a_bad_record() {
    assert!(read(x("json"), &"[".repeat(100_000)).unwrap_err().contains("recursion limit"));
}

#[test]
fn a_record_whose_schema_is_not_fetched_fails_the_run_and_is_not_rejected() {
    // Decoding never calls the registry, so nothing needs to listen at this address.
    let avro = Avro::default().registry(SchemaRegistry::new("http://registry.invalid"));
    let decoder = Decoder::new(&Format::avro(avro).with(x("int")), "".as_ref(), false).unwrap();
    let Err(error) = decoder.decode(&run_of(&[b"\0\0\0\0\x07\x02"]), 0) else { panic!("the run was decoded") };
    assert_eq!(error.kind(), ErrorKind::Unavailable);

    let without_id = decoder.decode(&run_of(&[b"\x02"]), 0).unwrap();
    assert_eq!(without_id.rejected.len(), 1);
}

#[test]
fn connects_json_with_no_schema_is_never_guessed_to_be_base64() {
    let read =
        |ty: &str, payload: &str| decode(&Format::json().connect().with(x(ty)), &[payload.as_bytes()]).value_of_x();
    for text in ["B88=", "null"] {
        assert!(read("decimal(9,2)", &format!(r#"{{"x": "{text}"}}"#)).unwrap_err().contains("`encoding: base64`"));
    }
    assert_eq!(read("list<decimal(9,2)>", r#"{"x": ["1999", "2500"]}"#).unwrap(), "[1999.00,2500.00]");
    for text in ["1234", "1e10", "+100"] {
        assert!(read("decimal(9,2)", &format!(r#"{{"x": "{text}"}}"#)).unwrap_err().contains("digits or base64"));
    }
    for payload in ["null", r#"{"schema": null, "payload": null}"#] {
        assert!(read("int", payload).unwrap_err().contains("is no row"));
    }
}
