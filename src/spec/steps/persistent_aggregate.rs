//! The step `persistent_aggregate`.

use super::{
    state::{AGGREGATES, STATE, TIME, TTL, read_state},
    syntax::{Grouping, StepInput, StepSyntax},
};
use crate::{
    spec::{
        grammar::{
            Section,
            ValueForm::{Table, Word},
            optional,
        },
        node::{Node, Spec},
    },
    topology::Stream,
};

pub(super) const PERSISTENT_AGGREGATE: StepSyntax = StepSyntax::new(
    "persistent_aggregate",
    Table(&OPTIONS),
    "It aggregates across batches, and passes on the new totals",
    read,
)
.grouping(Grouping::Uses);

const OPTIONS: Section = Section {
    name: "persistent_aggregate",
    keys: &[
        STATE,
        AGGREGATES,
        optional(
            "emit",
            Word(&["updates", "final"]),
            "`updates` passes on each key that a batch touched, and `final` every key once the files have ended. \
             Default: `updates`",
        ),
        TTL,
        TIME,
    ],
};

fn read(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    let options = argument.entries(&OPTIONS)?;
    let is_final = match options.get("emit") {
        Some(emit) => emit.choice(&[("updates", false), ("final", true)])?,
        None => false,
    };
    let state = input.grouped().persistent_aggregate(read_state(&options)?, options.require("fields")?.named_texts()?);
    Ok(if is_final { state.final_values_stream() } else { state.new_values_stream() })
}
