//! The registry as Confluent's clients use it, with bytes that its Python client writes and reads.

use super::Copying;
use crate::support::{Confluent, Project, kafka, output_of, values_only};
use serde_json::json;
use std::process::Command;

const PAYMENT: &str = r#"syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "card.proto";
message Payment {
  message Line { string sku = 1; sint32 count = 2; }
  string merchant = 1; int64 cents = 2; Card card = 3; repeated Line lines = 4; map<int32, string> notes = 5;
  google.protobuf.Timestamp at = 6;
}
message Key { string merchant = 1; }"#;
const CARD: &str = r#"syntax = "proto3"; package shop; message Card { string country = 1; }"#;
const REFUND: &str = r#"syntax = "proto3"; package shop; message Refund { string payment = 1; int64 cents = 2; }"#;

/// A job whose formats may have `${REGISTRY}`, and whose folder has the messages above for Python and as `shop.desc`.
fn job(confluent: &Confluent, format: &str, fields: &str, to: &str) -> Copying {
    let Copying { name, project } = Copying::new(format, fields, to);
    for (file, text) in [("payment.proto", PAYMENT), ("card.proto", CARD), ("refund.proto", REFUND)] {
        project.write(file, text);
    }
    let arguments =
        "--python_out=. --include_imports --descriptor_set_out=shop.desc payment.proto card.proto refund.proto";
    output_of(Command::new("protoc").args(arguments.split(' ')).current_dir(project.path("")), b"");
    Copying { name, project: project.with("REGISTRY", &confluent.registry.url) }
}

#[test]
fn json_and_avro_are_read_with_their_ids_before_them_or_in_headers() {
    let confluent = Confluent::start();
    let of_json = job(&confluent, "json\n    key_format: json", "{n: int, id: {type: int, from: $key.n}}", "stdout");
    let avro = "{avro: {registry: '${REGISTRY}'}}";
    let of_avro = job(
        &confluent,
        &format!("{avro}\n    key_format: {avro}"),
        "{n: int, id: {type: int, from: $key.n}}",
        "stdout",
    );
    let serializers = [
        "JSONSerializer(json.dumps({'title': 'N', 'type': 'object'}), registry, conf=conf)",
        "AvroSerializer(registry, json.dumps({'type': 'record', 'name': 'N', 'fields': [{'name': 'n', 'type': 'long'}]}), conf=conf)",
    ];
    for (job, serializer) in [of_json, of_avro].iter().zip(serializers) {
        let code = format!(
            "for n, conf in enumerate([{{}}, IN_HEADER]): send({serializer}, {{'n': n}}, {serializer}, {{'n': n + 10}})"
        );
        confluent.run(&job.project, &code);
        assert_eq!(values_only(&job.run(&[])), "0,10 1,11");
    }
}

#[test]
fn protobuf_goes_by_each_records_own_schema() {
    let confluent = Confluent::start();
    let code = "from payment_pb2 import Payment\nfrom refund_pb2 import Refund
for conf in [{}, IN_HEADER]:
    send(ProtobufSerializer(Payment, registry, conf), Payment(merchant='m1', cents=5, card={'country': 'DE'}))
    send(ProtobufSerializer(Refund, registry, conf), Refund(payment='p1', cents=7))";
    let fields = "{cents: int, country: {type: string, from: card.country}}";
    for options in ["descriptor: shop.desc, message: shop.Payment", "message: shop.Payment"] {
        let job = job(&confluent, &format!("{{protobuf: {{registry: '${{REGISTRY}}', {options}}}}}"), fields, "stdout");
        confluent.run(&job.project, code);
        assert_eq!(values_only(&job.run(&[])), "5,DE 5,DE");
        job.has_set_aside(&["it is a shop.Refund"; 2]);
    }
    for (options, rows, warning) in [
        ("registry: '${REGISTRY}'", "5,DE 7,null 5,DE 7,null", "set `message`"),
        ("descriptor: shop.desc, message: shop.Payment", "5,DE 7,null 5,DE 7,null", "Give the format its `registry`"),
    ] {
        let job = job(&confluent, &format!("{{protobuf: {{{options}}}}}"), fields, "stdout");
        confluent.run(&job.project, code);
        let outcome = job.project.tine("run job.yaml --until-idle");
        assert!(outcome.stderr.contains(warning), "{}", outcome.stderr);
        assert_eq!(values_only(&outcome.succeeds()), rows);
    }
}

#[test]
fn a_registrys_text_of_protobuf_is_read_with_its_references_options_and_built_in_imports() {
    let confluent = Confluent::start();
    let job = job(
        &confluent,
        "{protobuf: {registry: '${REGISTRY}'}}",
        "{card: json, amount: 'decimal(9,2)', state: string}",
        "stdout",
    );
    confluent.registry.register("cards", json!({"schemaType": "PROTOBUF", "schema": CARD}));
    let text = r#"syntax = "proto3"; package shop; option java_package = "shop";
        import "cards/card.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        message Sale {
          enum State { option allow_alias = true; OPEN = 0; NEW = 0; }
          Card card = 1; confluent.type.Decimal amount = 2 [(confluent.field_meta) = { params: [{key: "scale", value: "2"}] }];
          optional State state = 3;
        }"#;
    let references = json!([{"name": "cards/card.proto", "subject": "cards", "version": 1}]);
    let id = confluent
        .registry
        .register("sales", json!({"schemaType": "PROTOBUF", "schema": text, "references": references}));
    let sale = [&id[..], b"\0\x0A\x04\x0A\x02DE\x12\x06\x0A\x02\x07\xCF\x18\x02"].concat();
    assert_eq!(values_only(&job.run(&[sale])), "DE,19.99,null");
}

#[test]
fn a_message_that_is_nested_beside_a_map_is_warned_of() {
    let confluent = Confluent::start();
    for (map, is_warned_of) in [("map<string, string> tags = 1;", true), ("", false)] {
        let job = job(&confluent, "{protobuf: {registry: '${REGISTRY}'}}", "{cents: int}", "stdout");
        let text = format!("syntax = 'proto3'; message Event {{ {map} message Paid {{ int64 cents = 1; }} }}");
        let id = confluent.registry.register("events", json!({"schemaType": "PROTOBUF", "schema": text}));
        job.send(&[[&id[..], b"\x04\0\0\x08\x05"].concat()]);
        let outcome = job.project.tine("run job.yaml --until-idle");
        assert_eq!(outcome.stderr.contains("count a map too"), is_warned_of, "{}", outcome.stderr);
        assert_eq!(values_only(&outcome.succeeds()), "5");
    }
}

#[test]
fn a_schema_is_found_in_its_context_and_is_read_however_lax_it_is_or_else_stops_the_job() {
    let confluent = Confluent::start();
    let job = job(&confluent, "{avro: {registry: '${REGISTRY}'}}", "{s: string, n: int}", "stdout");
    let subject = format!(":.staging:{}-value", job.name);
    let lax = json!({"type": "record", "name": "R", "namespace": "my-shop", "fields": [
        {"name": "s", "type": "string", "default": null},
        {"name": "u", "type": {"type": "string", "logicalType": "uuid"}, "default": ""},
        {"name": "n", "type": "long"}]});
    // The default context has another schema under the same id.
    confluent.registry.register("other", json!({"schema": "\"boolean\""}));
    let id = confluent.registry.register(&subject, json!({"schema": lax.to_string()}));
    let good = [&id[..], b"\x02a\0\x04"].concat();
    assert_eq!(values_only(&job.run(std::slice::from_ref(&good))), "a,2");

    let unreadable = confluent.registry.register(&subject, json!({"schema": "\"Unknown\""}));
    job.send(&[unreadable, good]);
    let refusal = job.project.tine("run job.yaml --until-idle");
    refusal.fails(1, &["the schema 2", "does not define the type `Unknown`"]);
    job.project.tine(&refusal.named_reset().replace("POSITION", "0:2")).succeeds();
    assert_eq!(values_only(&job.run(&[])), "a,2");
    job.has_set_aside(&[]);
}

#[test]
fn junk_that_looks_like_a_guid_is_a_bad_record_also_to_an_old_registry() {
    let confluent = Confluent::start();
    let job = job(&confluent, "{avro: {registry: '${REGISTRY}'}}", "{n: {type: int, from: $value}}", "stdout");
    let id = confluent.registry.register("numbers", json!({"schema": "\"long\""}));
    confluent.registry.drop_guids();
    assert_eq!(values_only(&job.run(&[vec![1; 20], [&id[..], b"\x04"].concat()])), "2");
    job.has_set_aside(&["the registry has no schema 01010101-"]);
}

const NESTED: &str = r#"{"merchant":"m1","cents":1999,"card":{"country":"DE"},"lines":[{"sku":"a","count":-2}],"notes":{"7":"x"},"at":"2025-03-01T10:00:05Z"}"#;
const NESTED_FIELDS: &str = "{merchant: string, cents: int, card: json, lines: json, notes: json, at: timestamp}";

/// Writes [`NESTED`] and then a row that does not fit. Gives what Python prints of each `key` and `value`.
fn written(confluent: &Confluent, sink: &str, prepare: impl Fn(&Project), readers: &str, shown: &str) -> String {
    let job = job(confluent, "json", NESTED_FIELDS, &format!("{{kafka: {{topic: '${{JOB}}-out', {sink}}}}}"));
    prepare(&job.project);
    job.run(&[NESTED.into(), NESTED.replace("country", "county").into()]);
    kafka::read_committed(&format!("{}-out", job.name));
    let code = format!("from payment_pb2 import *\nfor key, value in read(JOB + '-out', {readers}): print({shown})");
    confluent.run(&job.project, &code)
}

#[test]
fn nested_avro_and_its_keys_are_read_back() {
    let schema = json!({"type": "record", "name": "Payment", "fields": [
        {"name": "cents", "type": "long"},
        {"name": "card", "type": ["null", {"type": "record", "name": "Card", "fields": [
            {"name": "country", "type": "string"}, {"name": "debit", "type": "boolean", "default": true}]}]},
        {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [
            {"name": "sku", "type": "string"},
            {"name": "count", "type": ["string", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}]}]}}},
        {"name": "notes", "type": {"type": "map", "values": "string"}},
        {"name": "at", "type": "string"}]});
    let sink = "key: merchant, key_format: {avro: {registry: '${REGISTRY}'}}, format: {avro: {registry: '${REGISTRY}', schema: s.avsc}}";
    let prepare = |project: &Project| project.write("s.avsc", schema.to_string());
    assert_eq!(
        written(
            &Confluent::start(),
            sink,
            prepare,
            "AvroDeserializer(registry), AvroDeserializer(registry)",
            "key, value"
        ),
        "{'merchant': 'm1'} {'cents': 1999, 'card': {'country': 'DE', 'debit': True}, 'lines': [{'sku': 'a', 'count': \
         Decimal('-2.00')}], 'notes': {'7': 'x'}, 'at': '2025-03-01T10:00:05Z'}\n"
    );
}

#[test]
fn nested_protobuf_and_its_keys_are_read_back() {
    let confluent = Confluent::start();
    let sink = "key: merchant, key_format: {protobuf: {registry: '${REGISTRY}', message: shop.Key}}, format: {protobuf: {registry: '${REGISTRY}'}}";
    let register = "from payment_pb2 import *
for message, field in [(Key, MessageField.KEY), (Payment, MessageField.VALUE)]:
    ProtobufSerializer(message, registry)(message(), SerializationContext(JOB + '-out', field))";
    let prepare = |project: &Project| drop(confluent.run(project, register));
    let readers = "ProtobufDeserializer(Key, {}, registry), ProtobufDeserializer(Payment, {}, registry)";
    assert_eq!(
        written(&confluent, sink, prepare, readers, "*f'{key} {value}'.split()"),
        "merchant: \"m1\" merchant: \"m1\" cents: 1999 card { country: \"DE\" } lines { sku: \"a\" count: -2 } \
         notes { key: 7 value: \"x\" } at { seconds: 1740823205 }\n"
    );
}

#[test]
fn json_with_its_schema_and_keys_of_numbers_are_read_back() {
    let sink = "key: cents, key_format: int32, format: {json: {registry: '${REGISTRY}'}}";
    let readers = "IntegerDeserializer(), JSONDeserializer(None, schema_registry_client=registry)";
    let printed = written(&Confluent::start(), sink, |_| {}, readers, "key, json.dumps(value, separators=(',', ':'))");
    assert_eq!(printed.lines().next().unwrap(), format!("1999 {NESTED}"));
}

#[test]
fn init_reads_a_topic_of_each_format() {
    let confluent = Confluent::start();
    let fields = "[{'name': 'merchant', 'type': 'string'}, {'name': 'cents', 'type': 'long'}]";
    let senders = [
        "send(JSONSerializer('{\"title\": \"P\"}', registry), row)".to_owned(),
        format!(
            "send(AvroSerializer(registry, json.dumps({{'type': 'record', 'name': 'P', 'fields': {fields}}})), row)"
        ),
        "send(ProtobufSerializer(Payment, registry, IN_HEADER), Payment(**row))".to_owned(),
    ];
    for sender in senders {
        let Copying { name, project } = job(&confluent, "json", "{}", "stdout");
        let code =
            format!("from payment_pb2 import Payment\nfor row in [{{'merchant': 'm1', 'cents': 5}}] * 2: {sender}");
        confluent.run(&project, &code);
        let project = project.with("REGISTRY_URL", &confluent.registry.url);
        project.tine(&format!("init new --topic {name} --registry {}", confluent.registry.url)).succeeds();
        assert!(!project.read("new/job.yaml").contains("p%40ss"));
        project.tine("test new").succeeds();
        project.tine("run new/job.yaml --until-idle").succeeds();
        assert_eq!(values_only(&project.tine("state dump new/job.yaml totals").succeeds()), "m1,2,10");
    }
}

#[test]
fn init_takes_the_most_frequent_of_a_topics_messages_and_names_the_others() {
    let confluent = Confluent::start();
    let Copying { name, project } = job(&confluent, "json", "{}", "stdout");
    let code = "from payment_pb2 import Payment, Key\nfrom refund_pb2 import Refund
for row in [Key(merchant='m'), Refund(cents=1)] * 2 + [Payment(merchant='m1', cents=5)] * 3:
    send(ProtobufSerializer(type(row), registry), row)";
    confluent.run(&project, code);
    let project = project.with("REGISTRY_URL", &confluent.registry.url);
    let said = project.tine(&format!("init new --topic {name} --registry {}", confluent.registry.url)).succeeds();
    assert!(said.contains("also has shop.Key, shop.Refund"), "{said}");
    project.tine("run new/job.yaml --until-idle").succeeds();
    assert_eq!(values_only(&project.tine("state dump new/job.yaml totals").succeeds()), "m1,3,15");
}
