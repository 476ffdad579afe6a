mod csv;
mod fuzz;

use super::*;
use crate::data::{Origin, Type};

/// Each payload as the JSON of its row, then the cause of each bad one.
fn decode(format: &Format, payloads: &[&[u8]]) -> (Vec<String>, Vec<String>) {
    let decoder = Decoder::new(format, "".as_ref(), false).unwrap();
    let mut records = Records::new(Origin { source: "t".into(), partition: Some(0) });
    (0..).zip(payloads).for_each(|(offset, payload)| records.push(offset, Some(payload)));
    let Decoded { chunk, rejected, .. } = decoder.decode(&records, 0).unwrap();
    let (encoder, columns) = (JsonEncoder::new(&decoder.fields, false), chunk.views(&decoder.fields));
    let rows = (0..chunk.len()).map(|row| {
        let mut json = Vec::new();
        encoder.write(&mut json, columns.iter().map(|column| column.get(row)));
        String::from_utf8(json).unwrap()
    });
    (rows.collect(), rejected.into_iter().map(|bad| bad.cause).collect())
}

fn read(field: InputField, json: &str) -> Result<String, String> {
    let (rows, causes) = decode(&Format::json().with(field), &[format!(r#"{{"x": {json}}}"#).as_bytes()]);
    rows.first().map(|row| row[5..row.len() - 1].to_owned()).ok_or_else(|| causes[0].clone())
}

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
    let (rows, causes) = decode(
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
    let (rows, causes) =
        decode(&format, &[br#"{"card": 5}"#, br#"{"card": {"country":"DE"}, "items": [{"sku": 1}, {"sku": 2}]}"#]);
    assert_eq!(rows, [r#"{"card":{"country":"DE"},"country":"DE","sku":2,"at":1}"#]);
    assert_eq!(causes, ["field `country`: its path runs into a number. Check `from`"]);
}

#[test]
fn short_cuts_agree_with_the_general_reader() {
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
        match random.choice(*b"0123456789-.:TZ e").filter(|_| random.u8(..4) > 0) {
            Some(byte) => text[index] = byte,
            None => drop(text.drain(index..)),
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
    let format =
        types.iter().zip('a'..).fold(Format::json(), |format, (ty, name)| format.field(name, ty.parse().unwrap()));
    let sample = br#"{"a": "some text", "an unread key of some length":-0.5,"b":-120,"c":"19.90","d":1.5,"e":true,"f":"2024-02-29T23:59:59Z","g":"2024-02-29","h":null,"z":"x"} "#;
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20_000 {
        let mut record = sample.to_vec();
        for _ in 0..random.usize(1..3) {
            let (index, byte) =
                (random.usize(..record.len()), random.choice(*b"\"\\{}[],:.-+e0159 \n\0\xC3\x7Fnt").unwrap());
            match random.u8(..3) {
                0 => record[index] = byte,
                1 => record.insert(index, byte),
                _ => drop(record.remove(index)),
            }
        }
        let (alone, (mut rows, causes)) = (decode(&format, &[&record]), decode(&format, &[sample, sample, &record]));
        assert_eq!((rows.split_off(2), causes), alone, "{}", String::from_utf8_lossy(&record));
    }
}

#[test]
fn text_is_one_field() {
    let (rows, causes) = decode(&Format::text(), &[b" a b ", b"", b"\xFF"]);
    assert_eq!(rows, [r#"{"line":" a b "}"#, r#"{"line":""}"#]);
    assert_eq!(causes, ["field `line`: not UTF-8 text, at byte 1"]);
}

#[test]
fn deep_nesting_is_a_bad_record() {
    assert!(read(x("json"), &"[".repeat(100_000)).unwrap_err().contains("recursion limit"));
}
