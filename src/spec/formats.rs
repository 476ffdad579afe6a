//! The `format` of a spout or a sink.

use super::node::{Node, Spec};
use crate::format::{Csv, Format};

/// A format's name, and its options if it has any.
pub(super) fn named<'a>(node: &'a Node, names: &[&'a str]) -> Spec<(&'a str, Option<&'a Node>)> {
    if node.is_text() {
        return Ok((node.choice(&names.iter().map(|name| (*name, *name)).collect::<Vec<_>>())?, None));
    }
    node.table(names)?.one_of(names).map(|(name, options)| (name, Some(options)))
}

pub(super) fn input(node: &Node) -> Spec<Format> {
    Ok(match named(node, &["json", "text", "csv"])? {
        ("csv", options) => Format::csv(csv(options)?),
        (_, Some(options)) if !options.is_empty() => return Err(options.fault("this format has no options")),
        ("text", _) => Format::text(),
        _ => Format::json(),
    })
}

pub(super) fn csv(node: Option<&Node>) -> Spec<Csv> {
    let Some(node) = node else { return Ok(Csv::default()) };
    let options = node.table(&["header", "columns", "delimiter", "nulls", "decimal_comma", "encoding"])?;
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
