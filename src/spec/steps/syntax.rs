//! What a topology file must know of a kind of step.

use crate::{
    spec::{
        grammar::{Key, ValueForm, optional},
        node::{Node, Spec},
        reading::Reading,
    },
    topology::{GroupedStream, Stream, owned},
};

/// A step's grammar, with its reader. A step can't be in the grammar and lack a reader.
#[derive(Clone, Copy)]
pub(super) struct StepSyntax {
    pub key: Key,
    pub reader: StepReader,
    pub grouping: Grouping,
}

/// Adds a step to a stream, by a call of the builder.
#[derive(Clone, Copy)]
pub(super) enum StepReader {
    /// The step takes no argument.
    Bare(fn(&Stream) -> Stream),
    WithArgument(ReadArgument),
}

type ReadArgument = fn(&StepInput<'_>, &Node) -> Spec<Stream>;

/// What a step is added to.
pub(super) struct StepInput<'a> {
    pub stream: Stream,
    /// The fields of the `group_by` that is in force. There are none if no `group_by` is.
    pub group_key: &'a [&'a str],
    pub reading: &'a Reading<'a>,
}

/// What a step does with the `group_by` before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grouping {
    /// The step ends the grouping, so an earlier step must have used it.
    Ends,
    /// The grouping holds for the next step.
    Keeps,
    /// The step works by the grouping, and ends it.
    Uses,
    /// The step works by the grouping, which also holds for the next step.
    UsesAndKeeps,
    /// The step ends the grouping, and its argument is the next one.
    Starts,
}

impl StepSyntax {
    pub const fn new(name: &'static str, form: ValueForm, meaning: &'static str, read: ReadArgument) -> Self {
        Self { key: optional(name, form, meaning), reader: StepReader::WithArgument(read), grouping: Grouping::Ends }
    }

    pub const fn bare(name: &'static str, meaning: &'static str, add: fn(&Stream) -> Stream) -> Self {
        let key = optional(name, ValueForm::Nothing, meaning);
        Self { key, reader: StepReader::Bare(add), grouping: Grouping::Ends }
    }

    pub const fn grouping(self, grouping: Grouping) -> Self {
        Self { grouping, ..self }
    }
}

impl StepInput<'_> {
    pub fn grouped(&self) -> GroupedStream {
        self.stream.grouped(&owned(self.group_key))
    }
}

/// A map from the names of new fields to their SQL.
pub(super) const EXPRESSIONS: ValueForm = ValueForm::Named(&ValueForm::Sql);

/// An `ORDER BY` list, as one text or as a YAML list.
pub(super) const ORDER: ValueForm = ValueForm::List(&ValueForm::Sql);

pub(super) fn read_order(node: &Node) -> Spec<String> {
    Ok(node.texts()?.join(", "))
}
