//! The steps `state_query` and `state_scan`, which read a state.

use super::syntax::{Grouping, StepInput, StepSyntax};
use crate::{
    operator::{OnMiss, StateQuery},
    spec::{
        grammar::{
            Key, NAMES, Section,
            ValueForm::{Either, Named, Table, Text, Word},
            optional, required,
        },
        node::{Node, Spec},
    },
    topology::Stream,
};

const STATE_TO_READ: Key = required("state", Text, "It names the state to read");

pub(super) const STATE_QUERY: StepSyntax =
    StepSyntax::new("state_query", Table(&QUERY_OPTIONS), "It appends a state's values for the row's key", read_query)
        .grouping(Grouping::Uses);

const QUERY_OPTIONS: Section = Section {
    name: "state_query",
    keys: &[
        STATE_TO_READ,
        optional("key", NAMES, "These fields match the state's key by position. Default: those of the `group_by`"),
        optional(
            "fields",
            Either(&[NAMES, Named(&Text)]),
            "These fields of the state are appended. `{new_name: field}` renames them. Default: all",
        ),
        optional(
            "on_miss",
            Word(&["keep", "drop", "error"]),
            "It says what becomes of a row whose key the state lacks. Default: `keep`, with nulls",
        ),
        optional("as_of", Text, "The lookup reads the row that held at the time in this timestamp field"),
    ],
};

fn read_query(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    let options = argument.entries(&QUERY_OPTIONS)?;
    let key = match options.get("key") {
        Some(key) => key.texts()?,
        None => input.group_key.to_vec(),
    };
    let mut query = StateQuery::new(options.require("state")?.text()?, &key);
    if let Some(fields) = options.get("fields") {
        for (name, field) in read_fields(fields)? {
            query = query.field(field, name);
        }
    }
    if let Some(field) = options.get("as_of") {
        query = query.as_of(field.text()?);
    }
    if let Some(node) = options.get("on_miss") {
        query =
            query.on_miss(node.choice(&[("keep", OnMiss::Keep), ("drop", OnMiss::Drop), ("error", OnMiss::Error)])?);
    }
    Ok(input.stream.lookup(query))
}

/// Each new field's name, with its name in the state.
fn read_fields(node: &Node) -> Spec<Vec<(&str, &str)>> {
    match node.named_texts() {
        Ok(renamed) => Ok(renamed),
        Err(_) => Ok(node.texts()?.into_iter().map(|name| (name, name)).collect()),
    }
}

pub(super) const STATE_SCAN: StepSyntax = StepSyntax::new(
    "state_scan",
    Table(&SCAN_OPTIONS),
    "It appends every row of a state whose key hashes to the partition",
    read_scan,
);

const SCAN_OPTIONS: Section = Section { name: "state_scan", keys: &[STATE_TO_READ] };

fn read_scan(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    Ok(input.stream.scan_by_name(argument.entries(&SCAN_OPTIONS)?.require("state")?.text()?))
}
