//! What an operation is told of its surroundings, when it is checked and when it is lowered.

use super::{
    catalog::Catalog,
    doubt::Doubt,
    properties::{ChangeKind, NodeId, Properties, RowTime},
};
use crate::{
    aggregate::UsersAggregate,
    base::Result,
    data::{Fields, Type},
    expr::{FieldTypes, Functions, Scope},
    runtime::{Late, LateRows, Time, ToSink},
    sink::Sink,
};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

/// What the names and paths in a step's arguments mean. It is fixed when the step is added.
#[derive(Clone, Default)]
pub(crate) struct Vocabulary {
    /// A program's own SQL functions.
    pub functions: Functions,
    /// A program's own SQL aggregates, each with the type of its result.
    pub aggregators: BTreeMap<String, (UsersAggregate, Type)>,
    /// Where relative paths start.
    pub base: PathBuf,
}

pub(crate) struct Context<'a> {
    pub id: NodeId,
    /// The step's name in messages and metrics.
    pub label: &'a Arc<str>,
    /// The name of its stream.
    pub stream: &'a str,
    pub vocabulary: &'a Vocabulary,
    pub inputs: Vec<&'a Properties>,
    /// The states as of this node.
    pub catalog: &'a Catalog,
    pub shards: u32,
    /// The step runs in a replay, which must have no effect outside its own store.
    pub is_replay: bool,
    pub(super) expectations: Expectations,
    pub(super) field_types: FieldTypes,
}

/// Whether a writer must give its state the fields that earlier lookups took it to have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expectations {
    Binding,
    /// They were only a guess, which the writer corrects.
    Guessed,
}

impl Context<'_> {
    /// The properties of all inputs together, under the first one's fields. Most operations change little of them.
    pub fn input(&self) -> Properties {
        // A view of constants has no input.
        let Some((&first, others)) = self.inputs.split_first() else { return Properties::new(Fields::unnamed([])) };
        others.iter().fold(first.clone(), |merged, other| merged.merged(other))
    }

    /// Whether the input may yet lack the fields of a lookup whose state is still being inferred.
    ///
    /// An operation should then pass over an argument that its output can do without, or the inference never starts.
    pub fn may_lack_fields(&self) -> bool {
        self.expectations == Expectations::Guessed
    }

    /// The fields of the first input.
    pub fn fields(&self) -> &Fields {
        &self.inputs[0].fields
    }

    /// What an expression over the first input may name.
    pub fn scope(&self) -> Scope {
        self.scope_of(self.fields())
    }

    pub fn scope_of(&self, fields: &Fields) -> Scope {
        Scope { fields: fields.clone(), functions: self.vocabulary.functions.clone(), field_types: self.field_types }
    }

    pub fn sink(&self, sink: &Sink, fields: &Fields) -> Result<ToSink> {
        ToSink::new(sink, &self.scope_of(fields), &self.vocabulary.base)
    }

    /// Fits a choice of `late` to rows of these fields.
    pub fn late_rows(&self, late: &Late, fields: &Fields) -> Result<LateRows> {
        let sink = match late {
            Late::To(sink) if !self.is_replay => Some(self.sink(sink, fields)?),
            Late::To(_) | Late::Stop | Late::Drop => None,
        };
        Ok(LateRows { fields: fields.clone(), stops: matches!(late, Late::Stop), sink })
    }

    /// The doubt of a step that chooses rows by these fields, if its input has only each key's last row of a batch.
    pub fn doubt_of_choosing_by<'n>(&self, fields: impl IntoIterator<Item = &'n str>) -> Option<Doubt> {
        let input = self.input();
        (input.changes == ChangeKind::RestatesLast && !input.are_of_key(fields)).then(Doubt::of_skipped_values)
    }

    /// Notes that this step holds rows back until `time` has passed them. By event time, its output has its own clock.
    pub fn held_back(&self, rows: Properties, time: Time) -> Properties {
        match time {
            Time::Event => Properties { time: RowTime::Event([self.id].into()), ..rows },
            Time::Processing => Properties { time: RowTime::Absent, ..rows.per_batch(self.label) },
        }
    }
}
