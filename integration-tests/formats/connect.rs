//! Kafka Connect's logical types as Avro, and MongoDB's documents. The events follow the manuals of those connectors.

use super::Copying;
use crate::support::{
    Confluent,
    kafka::{self, Record},
    values_only,
};
use serde_json::{Value as Json, json};

#[test]
fn avros_connect_names_decide_and_a_readers_schema_applies() {
    let confluent = Confluent::start();
    let named = |ty: &str, name: &str| json!({"type": ty, "connect.name": format!("io.debezium.time.{name}")});
    let envelope = |columns: Json| {
        json!({"type": "record", "name": "Envelope", "fields": [
            {"name": "op", "type": "string"},
            {"name": "after", "type": ["null", {"type": "record", "name": "Value", "fields": columns}]}]})
    };
    let written = envelope(json!([
        {"name": "at", "type": named("long", "Timestamp")},
        {"name": "days", "type": {"type": "array", "items": named("int", "Date")}},
        {"name": "opens", "type": named("long", "MicroTime")},
        {"name": "old", "type": "int"},
        {"name": "local", "type": {"type": "long", "logicalType": "timestamp-millis", "connect.name": "org.apache.kafka.connect.data.Timestamp"}}]));
    let read = envelope(
        json!([{"name": "paid", "type": "int", "aliases": ["old"]}, {"name": "added", "type": "int", "default": 7}]),
    );
    let fields = "{at: {type: timestamp, unit: us}, millis: {type: int, from: at}, days: list<date>, opens: string, paid: bool, added: int, \
        local: {type: timestamp, timezone: Europe/Berlin}}";
    let format =
        format!("{{avro: {{registry: '{}', schema: s.avsc}}}}\n    envelope: debezium", confluent.registry.url);
    let job = Copying::new(&format, fields, "stdout");
    job.project.write("s.avsc", read.to_string());
    let after = "{'at': 1740823205123, 'days': [20148], 'opens': 36000500000, 'old': 1, 'local': 1735725600000}";
    confluent
        .run(&job.project, &format!("send(AvroSerializer(registry, '{written}'), {{'op': 'c', 'after': {after}}})"));
    assert_eq!(
        values_only(&job.run(&[])),
        "2025-03-01T10:00:05.123Z,1740823205123,[2025-03-01],10:00:00.5,true,7,2025-01-01T09:00:00Z"
    );
}

#[test]
fn documents_make_a_table_whose_deletes_go_by_their_keys() {
    let fields =
        "{_id: string, n: int, total: 'decimal(22,2)', at: timestamp, city: {type: string, from: address.city}}";
    let job = Copying::new("json\n    envelope: debezium\n    primary_key: _id", fields, "stdout");
    let topology = job.project.read("job.yaml");
    job.project.write(
        "job.yaml",
        format!("{}views: {{copy: {{sql: SELECT * FROM input}}}}", topology.split("streams:").next().unwrap()),
    );
    let event = |id: u8, op: Option<&str>| {
        let id = json!({"$oid": format!("{id:024x}")});
        let document = json!({"_id": id, "n": {"$numberLong": "9007199254740993"}, "at": {"$date": 1_740_823_205_000_i64},
            "total": {"$numberDecimal": "12345678901234567890.10"}, "address": {"city": "Bonn"}});
        let after = (op == Some("c")).then(|| document.to_string());
        let payload =
            op.map(|op| json!({"op": op, "before": null, "after": after, "source": {"connector": "mongodb"}}));
        let key = json!({"id": id.to_string()});
        Record {
            key: Some(key.to_string().into()),
            payload: payload.map(|json| json.to_string().into()),
            ..Record::default()
        }
    };
    let create = |id| event(id, Some("c"));
    kafka::send_whole(
        &job.name,
        &[create(1), create(2), create(3), event(2, Some("d")), event(3, None), event(1, Some("u"))],
    );
    job.run(&[]);
    assert_eq!(
        values_only(&job.project.tine("state dump job.yaml copy").succeeds()),
        "000000000000000000000001,9007199254740993,12345678901234567890.10,2025-03-01T10:00:05Z,Bonn"
    );
    job.has_set_aside(&["change_streams_update_full"]);
}
