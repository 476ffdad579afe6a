//! The `format` of a spout or a sink.

use super::{
    grammar::{
        Key, NAMES, Section,
        ValueForm::{Either, Flag, Nothing, Table, Text, Word},
        optional, required,
    },
    node::{Node, Spec},
};
use crate::{
    format::{Avro, Csv, Format, KeyFormat, Protobuf, SchemaRegistry},
    sink::Sink,
};

pub(super) const FORMAT: Section = Section {
    name: "format",
    keys: &[
        optional("json", Either(&[Nothing, Table(&JSON)]), "Each record is an object"),
        optional("text", Nothing, "Each record is the field `line`"),
        optional("csv", Either(&[Nothing, Table(&CSV)]), "Each record is a row"),
        optional("avro", Either(&[Nothing, Table(&AVRO)]), "A file has its schema inside"),
        optional("protobuf", Table(&PROTOBUF), "In a file, each message follows its length"),
    ],
};

#[derive(Clone, Copy)]
enum FormatKind {
    Json,
    Text,
    Csv,
    Avro,
    Protobuf,
}

const KINDS: [(&str, FormatKind); 5] = [
    ("json", FormatKind::Json),
    ("text", FormatKind::Text),
    ("csv", FormatKind::Csv),
    ("avro", FormatKind::Avro),
    ("protobuf", FormatKind::Protobuf),
];

pub(super) fn read_input_format(node: &Node) -> Spec<Format> {
    let (kind, options) = read_kind(node)?;
    Ok(match kind {
        FormatKind::Json if read_json(options)?.has_documents => Format::json_documents(),
        FormatKind::Json => Format::json(),
        FormatKind::Text => Format::text(),
        FormatKind::Csv => Format::csv(read_csv(options)?),
        FormatKind::Avro => Format::avro(read_avro(options)?),
        FormatKind::Protobuf => Format::protobuf(read_protobuf(options.unwrap_or(node))?),
    })
}

pub(super) fn read_output_format(sink: Sink, node: &Node) -> Spec<Sink> {
    let (kind, options) = read_kind(node)?;
    Ok(match kind {
        FormatKind::Json => match read_json(options)? {
            JsonOptions { has_documents: true, .. } => {
                return Err(options
                    .unwrap_or(node)
                    .fault("a sink writes one object to a line or a record. Remove `layout`"));
            }
            JsonOptions { registry: Some(registry), .. } => sink.json_schema(registry),
            JsonOptions { registry: None, .. } => sink,
        },
        FormatKind::Text => sink.text(),
        FormatKind::Csv => sink.csv(read_csv(options)?),
        FormatKind::Avro => sink.avro(read_avro(options)?),
        FormatKind::Protobuf => sink.protobuf(read_protobuf(options.unwrap_or(node))?),
    })
}

/// Which format it is, and its options unless its name stands alone.
fn read_kind(node: &Node) -> Spec<(FormatKind, Option<&Node>)> {
    if node.is_text() {
        return Ok((node.choice(&KINDS)?, None));
    }
    let (kind, options) = node.entries(&FORMAT)?.one_of(&KINDS)?;
    if matches!(kind, FormatKind::Text) && !options.is_empty() {
        return Err(options.fault("this format has no options"));
    }
    Ok((kind, Some(options)))
}

pub(super) const KEY_FORMAT: Section = Section {
    name: "key format",
    keys: &[
        optional("text", Nothing, "Each key is one value, as text"),
        optional(
            "json",
            Either(&[Nothing, Table(&JSON)]),
            "Each key is a JSON value, which may be beside Kafka Connect's schema. A sink writes an object of the key's fields",
        ),
        optional("avro", Table(&AVRO), "Each key is an Avro datum"),
        optional("protobuf", Table(&PROTOBUF), "Each key is a Protobuf message"),
        optional("int32", Nothing, "Each key is four bytes, as Kafka's `IntegerSerializer` writes them"),
        optional("int64", Nothing, "Each key is eight bytes, as Kafka's `LongSerializer` writes them"),
    ],
};

pub(super) fn read_key_format(node: &Node) -> Spec<KeyFormat> {
    let (name, options) = node.operation()?;
    let format = match name.text()? {
        "avro" => return Ok(KeyFormat::Avro(read_avro(options)?)),
        "protobuf" => return Ok(KeyFormat::Protobuf(read_protobuf(options.unwrap_or(name))?)),
        "json" => return Ok(read_json(options)?.registry.map_or(KeyFormat::Json, KeyFormat::JsonSchema)),
        "text" => KeyFormat::Text,
        "int32" => KeyFormat::Int32,
        "int64" => KeyFormat::Int64,
        _ => return Err(name.unknown("key format", KEY_FORMAT.names())),
    };
    options.map_or(Ok(format), |options| Err(options.fault("this format has no options")))
}

const JSON: Section = Section {
    name: "json",
    keys: &[
        optional(
            "layout",
            Word(&["lines", "documents"]),
            "With `documents`, a file's values may span lines, and an array gives a row for each item. Default: `lines`",
        ),
        optional(
            "registry",
            Either(&[Text, Table(&REGISTRY)]),
            "A sink registers a JSON Schema there, and starts each record with its id. A spout needs none",
        ),
    ],
};

#[derive(Default)]
struct JsonOptions {
    has_documents: bool,
    registry: Option<SchemaRegistry>,
}

fn read_json(node: Option<&Node>) -> Spec<JsonOptions> {
    let mut json = JsonOptions::default();
    let Some(node) = node else { return Ok(json) };
    let options = node.entries(&JSON)?;
    if let Some(layout) = options.get("layout") {
        json.has_documents = layout.choice(&[("lines", false), ("documents", true)])?;
    }
    if let Some(registry) = options.get("registry") {
        json.registry = Some(read_registry(registry)?);
    }
    Ok(json)
}

const CSV: Section = Section {
    name: "csv",
    keys: &[
        optional("header", Flag, "The first line names the columns. Default: true for files"),
        optional("columns", NAMES, "These name the columns where there is no header"),
        optional("delimiter", Text, "It is one character, or `whitespace`"),
        optional("nulls", NAMES, "These texts stand for null"),
        optional("decimal_comma", Flag, "Numbers are written as 1.234,56"),
        optional("encoding", Text, "The text has this encoding, such as `windows-1252`. Default: UTF-8"),
    ],
};

fn read_csv(node: Option<&Node>) -> Spec<Csv> {
    let mut csv = Csv::default();
    let Some(node) = node else { return Ok(csv) };
    let options = node.entries(&CSV)?;
    if let Some(header) = options.get("header") {
        csv = csv.header(header.flag()?);
    }
    if let Some(columns) = options.get("columns") {
        csv = csv.columns(columns.texts()?);
    }
    if let Some(delimiter) = options.get("delimiter") {
        csv = csv.delimiter(delimiter.text()?);
    }
    if let Some(nulls) = options.get("nulls") {
        csv = csv.nulls(nulls.texts().map_err(|fault| nulls.fault(fault.message).advise("Put NULL in quotes"))?);
    }
    if let Some(decimal_comma) = options.get("decimal_comma") {
        csv = csv.decimal_comma(decimal_comma.flag()?);
    }
    if let Some(encoding) = options.get("encoding") {
        csv = csv.encoding(encoding.text()?);
    }
    Ok(csv)
}

const REGISTRY_KEY: Key = optional(
    "registry",
    Either(&[Text, Table(&REGISTRY)]),
    "It is a schema registry's URL. Records then carry their schema's id",
);

const AVRO: Section =
    Section { name: "avro", keys: &[optional("schema", Text, "It is the path of a schema"), REGISTRY_KEY] };

fn read_avro(node: Option<&Node>) -> Spec<Avro> {
    let mut avro = Avro::default();
    let Some(node) = node else { return Ok(avro) };
    let options = node.entries(&AVRO)?;
    if let Some(schema) = options.get("schema") {
        avro = avro.schema(schema.text()?);
    }
    if let Some(registry) = options.get("registry") {
        avro = avro.registry(read_registry(registry)?);
    }
    Ok(avro)
}

const PROTOBUF: Section = Section {
    name: "protobuf",
    keys: &[
        optional(
            "descriptor",
            Text,
            "It is the path of a descriptor set from `protoc`. A `registry` can stand in for it",
        ),
        optional("message", Text, "It is the message's full name. A `descriptor` needs it"),
        REGISTRY_KEY,
    ],
};

fn read_protobuf(node: &Node) -> Spec<Protobuf> {
    if node.is_text() {
        return Err(node.fault("Protobuf needs its message. Write `protobuf: {descriptor: FILE, message: NAME}`, or `protobuf: {registry: URL}`"));
    }
    let options = node.entries(&PROTOBUF)?;
    if let Some(registry) = options.get("registry")
        && options.get("descriptor").is_none()
    {
        let mut protobuf = Protobuf::from_registry(read_registry(registry)?);
        if let Some(name) = options.get("message") {
            protobuf = protobuf.message(name.text()?);
        }
        return Ok(protobuf);
    }
    let mut protobuf = Protobuf::new(options.require("descriptor")?.text()?, options.require("message")?.text()?);
    if let Some(registry) = options.get("registry") {
        protobuf = protobuf.registry(read_registry(registry)?);
    }
    Ok(protobuf)
}

const REGISTRY: Section = Section {
    name: "registry",
    keys: &[
        required("url", Text, "The registry answers here"),
        optional("user", Text, "Tine logs in as this user, by basic authentication"),
        optional("password", Text, "It is best given as `${VAR}` or `${file:PATH}`"),
        optional("ca_file", Text, "This file has the certificates to trust"),
    ],
};

fn read_registry(node: &Node) -> Spec<SchemaRegistry> {
    if node.is_text() {
        return Ok(SchemaRegistry::new(node.text()?));
    }
    let options = node.entries(&REGISTRY)?;
    let mut registry = SchemaRegistry::new(options.require("url")?.text()?);
    if options.get("user").is_some() || options.get("password").is_some() {
        registry = registry.login(options.require("user")?.text()?, options.require("password")?.text()?);
    }
    if let Some(path) = options.get("ca_file") {
        registry = registry.ca_file(path.text()?);
    }
    Ok(registry)
}
