//! Feeds each format's reader mutations of good records. None may panic, or lose a record.

use super::run_of;
use crate::{
    base::fuzz,
    data::{Fields, Type},
    format::*,
};
use prost_reflect::{
    prost::Message,
    prost_types::{
        DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet,
        field_descriptor_proto::{Label, Type as ProtoType},
    },
};
use std::io::Read;

const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"s","type":["null","string"]},{"name":"n","type":"long"},
    {"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
    {"name":"t","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"l","type":{"type":"array","items":"int"}},
    {"name":"j","type":{"type":"map","values":["null","R","float"]}}]}"#;
const AVRO: &[u8] = b"\x02\x02a\x04\x02\x7F\x06\x04\x02\x04\0\x02\x02k\x04\0\0\x80\x3F\0";

/// Fuzzes a format with one field of each common type. `files` are the names and contents of its schemas.
fn run(mut format: Format, files: &[(&str, &[u8])], samples: &[&[u8]]) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let types =
        [("s", "string"), ("n", "int"), ("d", "decimal(9,2)"), ("t", "timestamp"), ("l", "list<int>"), ("j", "json")];
    for (name, ty) in types {
        format = format.field(name, ty.parse().unwrap());
    }
    let decoder = Decoder::new(&format, folder.path(), false).unwrap();
    fuzz(samples, |payload| {
        // The two good records teach any fast path.
        let records = run_of(&[samples[0], samples[0], payload]);
        let Decoded { chunk, rejected, .. } = decoder.decode(&records, 0).unwrap();
        assert_eq!(chunk.len() + rejected.len(), 3);
        let last = chunk.views(&decoder.fields).into_iter().map(|column| column.get(chunk.len() - 1));
        JsonEncoder::new(&decoder.fields, false).write(&mut Vec::new(), last);
        rejected.is_empty()
    });
}

#[test]
fn fuzz_json() {
    let nested = br#"{"s":"\u00e9","n":"1e3","d":1.5,"t":"2025-03-01 10:00:00+01:00","l":[1,null],"j":{"a":[true]}}"#;
    run(Format::json(), &[], &[br#"{"s":"a","n":-12,"d":19.99,"t":"2025-03-01T10:00:05.25Z","x":null}"#, nested]);
}

#[test]
fn fuzz_csv() {
    run(
        Format::csv(Csv::default().header(true)),
        &[],
        &[b"s,n,d,t,l,j\n\"a\"\"\xE9\",1,\"1.234,5\",1740823205000,\"[1,2]\",{}"],
    );
}

#[test]
fn fuzz_debezium() {
    let wrapped = br#"{"schema":{"fields":[{"field":"after","fields":[{"field":"d","name":"x.Decimal","parameters":{"scale":"2"}},
        {"field":"t","name":"x.MicroTimestamp"}]}]},"payload":{"op":"u","after":{"d":"B88=","t":17,"n":{"scale":0,"value":"AQ=="}}}}"#;
    run(
        Format::json().debezium(),
        &[],
        &[br#"{"op":"d","before":{"s":"a","d":"B88=","j":"{}","l":[1]},"after":null}"#, wrapped],
    );
}

#[test]
fn fuzz_mongodb() {
    let change = br#"{"op":"c","source":{"connector":"mongodb"},"after":"{\"s\":{\"$oid\":\"0a\"},\"n\":{\"$numberLong\":\"7\"},\"d\":{\"$numberDecimal\":\"1.5\"},\"t\":{\"$date\":17}}"}"#;
    run(Format::json().debezium(), &[], &[change]);
}

#[test]
fn fuzz_connect() {
    let wrapped = br#"{"schema":{"type":"struct","fields":[{"field":"t","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"},
        {"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
        {"field":"j","type":"array","items":{"type":"int32","name":"io.debezium.time.Date"}}]},"payload":{"d":"B88=","t":17,"j":[3]}}"#;
    run(Format::json().connect(), &[], &[wrapped]);
}

#[test]
fn fuzz_json_documents() {
    fuzz(&[b"[{\"a\": \"]\\\"\"},\n 1, [2]]\n{\n}"], |file| {
        Documents::new(file).and_then(|mut lines| lines.read_to_end(&mut Vec::new())).is_ok()
    });
}

#[test]
fn fuzz_json_headers() {
    fuzz(&[br#"[{"key":"a","value":"b"},{"key":"c","value_base64":"/w=="}]"#], |json| {
        str::from_utf8(json).is_ok_and(|json| put_json_headers(&mut Vec::new(), json, |_| true).is_ok())
    });
}

#[test]
fn fuzz_avro() {
    run(Format::avro(Avro::default().schema("s")), &[("s", SCHEMA.as_bytes())], &[AVRO]);
}

#[test]
fn fuzz_avro_files() {
    let fields = Fields::declared([("n", Type::Int)]).unwrap();
    let encoder =
        Encoder::new(&Encoding::Avro(Avro::default()), Content::rows(&fields), false, None, "".as_ref()).unwrap();
    let mut file = encoder.file_header();
    encoder.put_run(&mut file, 2, b"\x02\x04\0");
    fuzz(&[&file], |file| {
        let opened = Container::open(Box::new(std::io::Cursor::new(file.to_vec())));
        opened.and_then(|mut records| records.read_to_end(&mut Vec::new())).is_ok()
    });
}

#[test]
fn fuzz_protobuf() {
    let field = |number, name: &str, ty: ProtoType| FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(Label::Optional.into()),
        r#type: Some(ty.into()),
        ..Default::default()
    };
    let message_field = |number, name, type_name: &str| FieldDescriptorProto {
        type_name: Some(type_name.into()),
        ..field(number, name, ProtoType::Message)
    };
    let fields = vec![
        field(1, "s", ProtoType::String),
        field(2, "n", ProtoType::Sint64),
        field(3, "d", ProtoType::Double),
        message_field(4, "t", ".google.protobuf.Timestamp"),
        FieldDescriptorProto { label: Some(Label::Repeated.into()), ..field(5, "l", ProtoType::Int32) },
        message_field(6, "j", ".R"),
    ];
    let file = FileDescriptorProto {
        name: Some("r.proto".into()),
        dependency: vec!["google/protobuf/timestamp.proto".into()],
        message_type: vec![DescriptorProto { name: Some("R".into()), field: fields, ..Default::default() }],
        ..Default::default()
    };
    let descriptor = FileDescriptorSet { file: vec![file] }.encode_to_vec();
    let plain = b"\x0A\x01a\x10\x03\x19\0\0\0\0\0\0\xF8\x3F\x22\x02\x08\x01\x2A\x02\x01\x02\x32\x05\x0A\x01b\x32\0";
    run(Format::protobuf(Protobuf::new("d", "R")), &[("d", &descriptor)], &[plain, b"\0\0\0\0\x01\0\x10\x03"]);
}
