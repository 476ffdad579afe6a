//! The step `join`.

use super::{
    state::{LATE, TIME, read_state},
    syntax::{StepInput, StepSyntax},
};
use crate::{
    operator::JoinSide,
    spec::{
        grammar::{
            NAMES, Section,
            ValueForm::{Duration, Table, Text, Word},
            optional, required,
        },
        node::{Entries, Node, Spec},
    },
    topology::Stream,
};

pub(super) const JOIN: StepSyntax =
    StepSyntax::new("join", Table(&OPTIONS), "It joins another stream, in one batch or within a time", read);

const OPTIONS: Section = Section {
    name: "join",
    keys: &[
        required("with", Text, "It names the other spout or stream"),
        required("key", NAMES, "These fields are this stream's key"),
        optional("with_key", NAMES, "These fields are the other stream's key. Default: the same names"),
        optional(
            "type",
            Word(&["inner", "left", "right", "full"]),
            "It says whose rows come out even with no match. Default: `inner`",
        ),
        optional("as", NAMES, "These are new names for all the joined fields"),
        optional(
            "within",
            Duration,
            "It makes an interval join: rows of any batches meet if their times are at most so far apart",
        ),
        optional("state", Text, "With `within`, rows wait in this state"),
        LATE,
        TIME,
    ],
};

/// [`JoinSide::inner`], or [`JoinSide::outer`] for a side that a joined row may lack.
type NewSide = fn(&Stream, &[&str]) -> JoinSide;

/// By type, how this stream's side and the other's are made.
const TYPES: [(&str, (NewSide, NewSide)); 4] = [
    ("inner", (JoinSide::inner, JoinSide::inner)),
    ("left", (JoinSide::inner, JoinSide::outer)),
    ("right", (JoinSide::outer, JoinSide::inner)),
    ("full", (JoinSide::outer, JoinSide::outer)),
];

fn read(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    let options = argument.entries(&OPTIONS)?;
    let sides = read_sides(input, &options)?;
    let names = options.get("as").map(Node::texts).transpose()?.unwrap_or_default();
    let topology = &input.reading.topology;
    if let Some(within) = options.get("within") {
        return Ok(topology.join_within(read_state(&options)?, within.duration()?, &sides, &names));
    }
    for key in ["state", "late", "time"] {
        if let Some(option) = options.get(key) {
            return Err(option.fault("this is for a join across batches. Add `within`, such as `within: 10m`"));
        }
    }
    Ok(topology.join(&sides, &names))
}

fn read_sides(input: &StepInput<'_>, options: &Entries<'_>) -> Spec<[JoinSide; 2]> {
    let key = options.require("key")?;
    let other = input.reading.stream(options.require("with")?)?;
    let other_key = options.get("with_key").unwrap_or(key);
    let (own_side, other_side) = match options.get("type") {
        Some(node) => node.choice(&TYPES)?,
        None => (JoinSide::inner as NewSide, JoinSide::inner as NewSide),
    };
    Ok([own_side(&input.stream, &key.texts()?), other_side(other, &other_key.texts()?)])
}
