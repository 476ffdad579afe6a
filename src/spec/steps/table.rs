//! The step `partition_persist`, which keeps a table.

use super::{
    state::{HISTORY, STATE, TIME, TTL, read_state},
    syntax::{StepInput, StepSyntax},
};
use crate::{
    spec::{
        grammar::{
            NAMES, Section,
            ValueForm::{Sql, Table},
            optional, required,
        },
        node::{Node, Spec},
    },
    topology::Stream,
};

pub(super) const PARTITION_PERSIST: StepSyntax =
    StepSyntax::new("partition_persist", Table(&OPTIONS), "It keeps each key's last row, as a table", read);

const OPTIONS: Section = Section {
    name: "partition_persist",
    keys: &[
        STATE,
        required("key", NAMES, "These fields are the table's key"),
        optional("delete_when", Sql, "A row that meets this condition deletes its key"),
        TTL,
        HISTORY,
        TIME,
    ],
};

fn read(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    let options = argument.entries(&OPTIONS)?;
    let key = options.require("key")?.texts()?;
    let delete_when = options.get("delete_when").map(Node::text).transpose()?;
    Ok(input.stream.partition_persist(read_state(&options)?, &key, delete_when).new_values_stream())
}
