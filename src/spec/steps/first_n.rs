//! The step `first_n`.

use super::syntax::{ORDER, StepInput, StepSyntax, read_order};
use crate::{
    spec::{
        grammar::{
            Section,
            ValueForm::{Count, Table},
            optional, required,
        },
        node::{Node, Spec},
    },
    topology::Stream,
};

pub(super) const FIRST_N: StepSyntax =
    StepSyntax::new("first_n", Table(&OPTIONS), "It keeps the first rows of each batch", read);

const OPTIONS: Section = Section {
    name: "first_n",
    keys: &[
        required("n", Count, "It keeps so many rows"),
        optional("order", ORDER, "This `ORDER BY` list says which are first. Default: the order in which they came"),
    ],
};

fn read(input: &StepInput<'_>, argument: &Node) -> Spec<Stream> {
    let options = argument.entries(&OPTIONS)?;
    let rows = options.require("n")?.count()?;
    let order = options.get("order").map(read_order).transpose()?;
    Ok(input.stream.first_n(rows, order.as_deref()))
}
