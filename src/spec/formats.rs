//! The `format` of a spout or a sink.

use super::{
    grammar,
    node::{Node, Spec},
};
use crate::{
    format::{Avro, Csv, Format, Protobuf, SchemaRegistry},
    sink::Sink,
};

/// A format's name, and its options if it has any.
fn named(node: &Node) -> Spec<(&str, Option<&Node>)> {
    if node.is_text() {
        return Ok((node.choice(&NAMES.map(|name| (name, name)))?, None));
    }
    match node.table(&grammar::FORMAT)?.one_of(&NAMES)? {
        ("json" | "text", options) if !options.is_empty() => Err(options.fault("this format has no options")),
        (name, options) => Ok((name, Some(options))),
    }
}

const NAMES: [&str; 5] = ["json", "text", "csv", "avro", "protobuf"];

pub(super) fn input(node: &Node) -> Spec<Format> {
    Ok(match named(node)? {
        ("csv", options) => Format::csv(csv(options)?),
        ("avro", options) => Format::avro(avro(options)?),
        ("protobuf", options) => Format::protobuf(protobuf(options.unwrap_or(node))?),
        ("text", _) => Format::text(),
        _ => Format::json(),
    })
}

pub(super) fn output(sink: Sink, node: &Node) -> Spec<Sink> {
    Ok(match named(node)? {
        ("csv", options) => sink.csv(csv(options)?),
        ("avro", options) => sink.avro(avro(options)?),
        ("protobuf", options) => sink.protobuf(protobuf(options.unwrap_or(node))?),
        ("text", _) => sink.text(),
        _ => sink,
    })
}

fn registry(node: &Node) -> Spec<SchemaRegistry> {
    if node.is_text() {
        return node.text().map(SchemaRegistry::new);
    }
    let options = node.table(&grammar::REGISTRY)?;
    let mut registry = SchemaRegistry::new(options.require("url")?.text()?);
    if options.get("user").or(options.get("password")).is_some() {
        registry = registry.login(options.require("user")?.text()?, options.require("password")?.text()?);
    }
    Ok(options.get("ca_file").map(Node::text).transpose()?.into_iter().fold(registry, SchemaRegistry::ca_file))
}

fn avro(node: Option<&Node>) -> Spec<Avro> {
    let Some(node) = node else { return Ok(Avro::default()) };
    node.table(&grammar::AVRO)?.entries().try_fold(Avro::default(), |avro, (key, value)| {
        Ok(if key == "schema" { avro.schema(value.text()?) } else { avro.registry(registry(value)?) })
    })
}

fn protobuf(node: &Node) -> Spec<Protobuf> {
    if node.is_text() {
        return Err(node.fault("Protobuf needs its message. Write `protobuf: {descriptor: FILE, message: NAME}`"));
    }
    let options = node.table(&grammar::PROTOBUF)?;
    let protobuf = Protobuf::new(options.require("descriptor")?.text()?, options.require("message")?.text()?);
    Ok(options.get("registry").map(registry).transpose()?.into_iter().fold(protobuf, Protobuf::registry))
}

fn csv(node: Option<&Node>) -> Spec<Csv> {
    let Some(node) = node else { return Ok(Csv::default()) };
    let options = node.table(&grammar::CSV)?;
    options.entries().try_fold(Csv::default(), |csv, (key, value)| {
        Ok(match key {
            "header" => csv.header(value.flag()?),
            "columns" => csv.columns(value.texts()?),
            "delimiter" => csv.delimiter(value.text()?),
            "nulls" => csv.nulls(value.texts().map_err(|fault| value.fault(fault.message + ". Put NULL in quotes"))?),
            "decimal_comma" => csv.decimal_comma(value.flag()?),
            _ => csv.encoding(value.text()?),
        })
    })
}
