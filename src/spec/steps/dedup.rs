//! The step `dedup`.

use super::{
    state::{STATE, TIME, TTL, read_state},
    syntax::{StepInput, StepSyntax},
};
use crate::{
    spec::{
        grammar::{NAMES, Section, ValueForm::Table, required},
        node::{Node, Spec},
    },
    topology::Stream,
};

pub(super) const DEDUP: StepSyntax = StepSyntax::new("dedup", Table(&OPTIONS), "It passes each key's first row", read);

const OPTIONS: Section = Section {
    name: "dedup",
    keys: &[STATE, required("key", NAMES, "Rows that agree in these fields are repeats"), TTL, TIME],
};

fn read(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    let options = argument.entries(&OPTIONS)?;
    Ok(input.stream.dedup(read_state(&options)?, &options.require("key")?.texts()?))
}
