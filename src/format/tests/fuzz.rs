use crate::{base::fuzz, data::Origin, format::*};
use prost_reflect::{
    prost::Message,
    prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet},
};
use std::io::Read;

const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"s","type":["null","string"]},{"name":"n","type":"long"},
    {"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
    {"name":"t","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"l","type":{"type":"array","items":"int"}},
    {"name":"j","type":{"type":"map","values":["null","R","float"]}}]}"#;
const AVRO: &[u8] = b"\x02\x02a\x04\x02\x7F\x06\x04\x02\x04\0\x02\x02k\x04\0\0\x80\x3F\0";

fn run(format: Format, files: &[(&str, &[u8])], samples: &[&[u8]]) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
    let types =
        [("s", "string"), ("n", "int"), ("d", "decimal(9,2)"), ("t", "timestamp"), ("l", "list<int>"), ("j", "json")];
    let format = types.into_iter().fold(format, |format, (name, ty)| format.field(name, ty.parse().unwrap()));
    let decoder = Decoder::new(&format, folder.path(), false).unwrap();
    fuzz(samples, |payload| {
        let mut records = Records::new(Origin { source: "t".into(), partition: Some(0) });
        // Those before it teach any short cut.
        [samples[0], samples[0], payload].into_iter().for_each(|payload| records.push(0, Some(payload)));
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
fn fuzz_avro() {
    run(Format::avro(Avro::default().schema("s")), &[("s", SCHEMA.as_bytes())], &[AVRO]);
}

#[test]
fn fuzz_avro_files() {
    let fields = crate::data::Fields::declared([("n", crate::Type::Int)]).unwrap();
    let encoder = Encoder::new(&Encoding::Avro(Avro::default()), &fields, false, None, "".as_ref()).unwrap();
    let mut file = encoder.file_header();
    encoder.put_run(&mut file, 2, b"\x02\x04\0");
    fuzz(&[&file], |file| {
        let opened = Container::open(Box::new(std::io::Cursor::new(file.to_vec())));
        opened.and_then(|mut records| records.read_to_end(&mut Vec::new())).is_ok()
    });
}

#[test]
fn fuzz_protobuf() {
    let kinds = [
        ("s", 9, ""),
        ("n", 18, ""),
        ("d", 1, ""),
        ("t", 11, ".google.protobuf.Timestamp"),
        ("l", 5, ""),
        ("j", 11, ".R"),
    ];
    let field = |(number, (name, kind, message)): (i32, (&str, i32, &str))| FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(if name == "l" { 3 } else { 1 }),
        r#type: Some(kind),
        type_name: (!message.is_empty()).then(|| message.into()),
        ..Default::default()
    };
    let message =
        DescriptorProto { name: Some("R".into()), field: (1..).zip(kinds).map(field).collect(), ..Default::default() };
    let (name, dependency) = (Some("r.proto".into()), vec!["google/protobuf/timestamp.proto".into()]);
    let file = FileDescriptorProto { name, dependency, message_type: vec![message], ..Default::default() };
    let descriptor = FileDescriptorSet { file: vec![file] }.encode_to_vec();
    let plain = b"\x0A\x01a\x10\x03\x19\0\0\0\0\0\0\xF8\x3F\x22\x02\x08\x01\x2A\x02\x01\x02\x32\x05\x0A\x01b\x32\0";
    run(Format::protobuf(Protobuf::new("d", "R")), &[("d", &descriptor)], &[plain, b"\0\0\0\0\x01\0\x10\x03"]);
}
