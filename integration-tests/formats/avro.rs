//! Avro, with bytes that Apache's library writes and reads.

use super::{Copying, from_file, round_trip};
use crate::support::{Confluent, Registry, eventually};
use apache_avro::{
    Codec, Reader, Schema, Writer,
    reader::datum::GenericDatumReader,
    types::Value::{self, *},
    writer::datum::GenericDatumWriter,
};
use serde_json::json;

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn datum(schemas: &[&str], value: Value) -> Vec<u8> {
    let all = Schema::parse_list(schemas).unwrap();
    let writer = GenericDatumWriter::builder(all.last().unwrap()).schemata(all.iter().collect()).unwrap();
    writer.build().unwrap().write_value_to_vec(value).unwrap()
}

const CARD: &str =
    r#"{"type":"record","name":"Card","namespace":"shop","fields":[{"name":"country","type":"string"}]}"#;
const OLD: &str =
    r#"{"type":"record","name":"Payment","fields":[{"name":"shop","type":"string"},{"name":"count","type":"int"}]}"#;
const NEW: &str = r#"{"type":"record","name":"Payment","fields":[
    {"name":"skipped","type":{"type":"map","values":{"type":"array","items":"double"}}},
    {"name":"merchant","type":"string","aliases":["shop"]}, {"name":"count","type":"long"},
    {"name":"amount","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":3}],"default":null},
    {"name":"state","type":{"type":"enum","name":"State","symbols":["OPEN","PAID"]},"default":"OPEN"},
    {"name":"at","type":{"type":"long","logicalType":"local-timestamp-millis"},"default":3600000},
    {"name":"either","type":["int","string","float"],"default":7}, {"name":"card","type":["null","shop.Card"],"default":null}]}"#;
const FIELDS: &str = "{merchant: string, count: int, amount: 'decimal(9,2)', state: string, at: {type: timestamp, timezone: Europe/Berlin}, \
    either: string, country: {type: string, from: card.country}, card: json}";

fn payment(thousandths: i16) -> Vec<u8> {
    let skipped = Map([("k".to_owned(), Array(vec![Double(1.0)]))].into());
    let value = record([
        ("skipped", skipped),
        ("merchant", "m1".into()),
        ("count", Long(1 << 60)),
        ("amount", Union(1, Box::new(Decimal(apache_avro::Decimal::new(thousandths.to_be_bytes()).unwrap())))),
        ("state", Enum(1, "PAID".into())),
        ("at", LocalTimestampMillis(7_200_000)),
        ("either", Union(2, Box::new(Float(0.1)))),
        ("card", Union(1, Box::new(record([("country", "DE".into())])))),
    ]);
    datum(&[CARD, NEW], value)
}

const PAID: &str = r#"{"merchant":"m1","count":1152921504606846976,"amount":-19.99,"state":"PAID","at":"1970-01-01T01:00:00Z","either":"0.1","country":"DE","card":{"country":"DE"}}"#;

#[test]
fn schemas_come_from_a_registry_with_their_references_and_evolve() {
    let job = Copying::new(
        "{avro: {registry: {url: '${REGISTRY}', ca_file: registry.crt}, schema: reader.avsc}}",
        FIELDS,
        "stdout",
    );
    let registry = Registry::start(Some(&job.project.path("")));
    let job = Copying { project: job.project.with("REGISTRY", &registry.url), ..job };
    job.project.write("reader.avsc", NEW.replace("\"shop.Card\"", CARD));
    registry.register("card", json!({"schema": CARD}));
    let old = registry.register("p", json!({"schema": OLD}));
    let new = registry
        .register("p", json!({"schema": NEW, "references": [{"name": "shop.Card", "subject": "card", "version": 1}]}));
    let other = registry.register("q", json!({"schema": "message M {}", "schemaType": "PROTOBUF"}));
    let first = [old, datum(&[OLD], record([("shop", "m0".into()), ("count", Int(2))]))].concat();
    let good = [&new[..], &payment(-19_990)].concat();
    let inexact = [&new[..], &payment(1)].concat();
    let short = good[..good.len() - 1].to_vec();
    let long = [&good[..], b"x"].concat();
    let rows = job.run(&[first, good, inexact, short, long, other, b"\0\0\0\0\x63".to_vec(), b"{}".to_vec()]);
    let defaults = r#"{"merchant":"m0","count":2,"amount":null,"state":"OPEN","at":"1970-01-01T01:00:00Z","either":"7","country":null,"card":null}"#;
    assert_eq!(rows, format!("{defaults}\n{PAID}\n"));
    job.has_set_aside(&[
        "would lose digits",
        "ends in the middle",
        "1 bytes follow",
        "PROTOBUF",
        "no schema 99",
        "zero byte",
    ]);
}

#[test]
fn a_registry_that_is_away_is_waited_for_and_one_that_refuses_stops_the_job() {
    let registry = Registry::start(None);
    let job =
        Copying::new(&format!("{{avro: {{registry: '{}'}}}}", registry.url), "{shop: string}", "{file: {path: out}}");
    let id = registry.register("p", json!({"schema": OLD}));
    let body = datum(&[OLD], record([("shop", "m0".into()), ("count", Int(2))]));
    job.send(&[[id, body].concat()]);
    job.project.edit("p%40ss", "wrong-password");
    let refusal = job.project.tine("run job.yaml");
    refusal.fails(1, &["401", "user and password"]);
    assert!(!refusal.stderr.contains("wrong-password"));
    job.project.edit("wrong-password", "p%40ss");
    registry.set_away(true);
    let mut daemon = job.project.start("");
    daemon.wait_for("answers 503");
    registry.set_away(false);
    eventually("the row", || (job.project.read("out") == "{\"shop\":\"m0\"}\n").then_some(()));
    job.has_set_aside(&[]);
}

#[test]
fn a_sink_registers_its_schema_and_sets_aside_rows_that_do_not_fit_one() {
    let registry = Registry::start(None);
    let to = format!("{{kafka: {{topic: '${{JOB}}-out'}}, format: {{avro: {{registry: '{}'}}}}}}", registry.url);
    let job = Copying::new("json", "{shop: string, count: int}", &to);
    job.run(&[br#"{"shop":"m0"}"#.to_vec()]);
    job.project.write("old.avsc", OLD);
    job.project.edit("{registry:", "{schema: old.avsc, registry:");
    job.run(
        &[&br#"{"shop":"m1","count":2}"#[..], br#"{"count":2}"#, br#"{"shop":"m1","count":3000000000}"#].map(Vec::from),
    );
    job.has_set_aside(&["field `shop`: `null` does not fit", "which takes an int of 32 bits"]);
    let read = |payload: Vec<u8>| {
        let (subject, registered) = registry.schema(payload[4].into());
        assert_eq!(subject, format!("{}-out-value", job.name));
        let schema = Schema::parse_str(registered["schema"].as_str().unwrap()).unwrap();
        GenericDatumReader::builder(&schema).build().unwrap().read_value(&mut &payload[5..]).unwrap()
    };
    let nullable = record([("shop", Union(1, Box::new("m0".into()))), ("count", Union(0, Box::new(Null)))]);
    assert_eq!(
        job.written().into_iter().map(read).collect::<Vec<_>>(),
        [nullable, record([("shop", "m1".into()), ("count", Int(2))])]
    );
}

#[test]
fn a_number_takes_the_branch_of_a_union_that_holds_it() {
    let schema = r#"{"type": "record", "name": "R", "fields": [{"name": "n", "type": ["int", "long"]},
        {"name": "x", "type": ["float", "double"]}, {"name": "inner", "type": {"type": "array", "items": ["float", "double"]}}]}"#;
    let to = "{kafka: {topic: '${JOB}-out'}, format: {avro: {schema: s.avsc}}}";
    let job = Copying::new("json", "{n: int, x: float, inner: json}", to);
    job.project.write("s.avsc", schema);
    job.run(&[br#"{"n":3000000000,"x":123456.78,"inner":[123456.78]}"#.to_vec()]);
    let double = || Union(1, Box::new(Double(123_456.78)));
    let row =
        record([("n", Union(1, Box::new(Long(3_000_000_000)))), ("x", double()), ("inner", Array(vec![double()]))]);
    assert_eq!(job.written(), [datum(&[schema], row)]);
}

#[test]
fn plain_records_take_a_schema_file() {
    let job = Copying::new("{avro: {schema: s.avsc}}", FIELDS, "stdout");
    job.project.write("s.avsc", NEW.replace("\"shop.Card\"", CARD));
    assert_eq!(job.run(&[payment(-19_990)]).trim(), PAID);
}

#[test]
fn files_are_avros_own() {
    let written = round_trip("avro", &[]);
    let rows: Vec<_> = Reader::new(&written[..]).unwrap().map(Result::unwrap).collect();
    let Record(fields) = &rows[1] else { panic!("{rows:?}") };
    let (_name, decimal) = &fields[7];
    assert_eq!(*decimal, Union(1, Box::new(Decimal(apache_avro::Decimal::new([0x80]).unwrap()))));

    let schema = Schema::parse_str(OLD).unwrap();
    let project = from_file("avro", "{count: int}", "stdout");
    let mut writer = Writer::with_codec(&schema, Vec::new(), Codec::Deflate(Default::default())).unwrap();
    for count in 0..9000 {
        writer.append_value(record([("shop", "m".into()), ("count", Int(count))])).unwrap();
    }
    project.write("in", writer.into_inner().unwrap());
    assert_eq!(
        project.tine("run job.yaml").succeeds(),
        (0..9000).map(|count| format!("{{\"count\":{count}}}\n")).collect::<std::string::String>()
    );
}

#[test]
fn a_record_in_the_single_object_encoding_is_read_by_just_its_own_schema() {
    let schema = Schema::parse_str(OLD).unwrap();
    let mut bytes = Vec::new();
    let mut writer = apache_avro::GenericSingleObjectWriter::new_with_capacity(&schema, 64).unwrap();
    writer.write_value(record([("shop", "m0".into()), ("count", Int(2))]), &mut bytes).unwrap();
    let mut of_another = bytes.clone();
    of_another[2] ^= 1;
    let job = Copying::new("{avro: {schema: s.avsc}}", "{shop: string, count: int}", "stdout");
    job.project.write("s.avsc", OLD);
    assert_eq!(job.run(&[bytes, of_another]), "{\"shop\":\"m0\",\"count\":2}\n");
    job.has_set_aside(&["single-object encoding"]);
}

#[test]
fn files_of_single_values_are_read_whole_in_every_codec() {
    let confluent = Confluent::start();
    for codec in ["bzip2", "xz"] {
        let project = from_file("avro", "{n: int}", "stdout").with("JOB", "none");
        confluent.run(
            &project,
            &format!("import fastavro\nfastavro.writer(open('in', 'wb'), 'long', [1, -2], codec='{codec}')"),
        );
        project.tine("run job.yaml").fails(1, &["`from: $value`"]);
        project.edit("n: int", "n: {type: int, from: $value}");
        assert_eq!(project.tine("run job.yaml").succeeds(), "{\"n\":1}\n{\"n\":-2}\n");
    }
}
