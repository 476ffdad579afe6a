//! Aggregates over a key, fitted to a stream's fields: what they take, what they give and what they store.

use crate::{
    aggregate::{Aggregate, Keeps, Kind},
    base::{Error, Result},
    data::{Field, Fields, Type},
    expr::Expression,
    logical::{Digest, Meaning},
    runtime::{RowLimit, show_key},
    state::{AggregateShape, stored_form},
};
use std::{collections::BTreeMap, ops::Range};

/// Where an aggregate gets one of its arguments from.
pub(crate) enum Argument {
    Column(usize),
    Computed(Expression),
}

/// Which of its rows show in an aggregate's result. That tells what a row does to it which a later one has replaced.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RowsUsed {
    /// As in a sum.
    Each,
    /// As in a distinct count.
    EachValue,
    /// The least, the greatest or the first.
    Extreme,
    Last,
}

/// One aggregate of a step.
pub(crate) struct AggregateField {
    /// The names of its result's fields. Only a general aggregator has more than one.
    pub names: Vec<String>,
    /// How the manifest knows it.
    pub call: String,
    /// That call without the cast of its value to a decimal, if it has one.
    pub uncast: Option<String>,
    /// The call that its meaning goes by, which lacks a cast that only widens.
    pub meant_call: String,
    /// For a sum of ints, the call that adds them up in 38 digits, as a user would write it.
    pub wider_call: Option<String>,
    pub arguments: Vec<Argument>,
    pub filter: Option<Expression>,
    pub aggregate: Aggregate,
    pub uses: RowsUsed,
    /// Its result depends on the order in which rows arrive.
    pub goes_by_arrival: bool,
}

/// All the aggregates of a step, which are its **members**.
pub(crate) struct Aggregation {
    pub key: Fields,
    pub key_columns: Vec<usize>,
    pub members: Vec<AggregateField>,
    /// The fields of the output: the key's, then the members'.
    pub fields: Fields,
    /// The fields of a prepared row: the key's, then each member's arguments and filter.
    pub prepared: Fields,
    /// Where each member's arguments stand in a prepared row. Its filter, if it has one, comes next.
    pub arguments: Vec<Range<usize>>,
    /// The kind of the least capable member.
    pub kind: Kind,
    /// The state of Tine's own that it is for, to name in errors.
    pub state: Option<String>,
    /// That state stores the prepared rows and not their totals, as some windows must.
    pub stores_rows: bool,
}

impl Aggregation {
    pub(super) fn new(input: &Fields, key: &[String], members: Vec<AggregateField>) -> Result<Self> {
        let (key, key_columns) = input.select(key)?;
        let mut prepared: Vec<Type> = key.iter().map(|field| field.ty.clone()).collect();
        let mut arguments = Vec::new();
        let mut outputs = Vec::new();
        for member in &members {
            arguments.push(prepared.len()..prepared.len() + member.arguments.len());
            for argument in &member.arguments {
                prepared.push(match argument {
                    Argument::Column(column) => input[*column].ty.clone(),
                    Argument::Computed(expression) => expression.ty.clone(),
                });
            }
            if member.filter.is_some() {
                prepared.push(Type::Bool);
            }
            for (name, ty) in member.names.iter().zip(&member.aggregate.outputs) {
                outputs.push(Field::new(name, ty.clone()));
            }
        }
        Ok(Self {
            fields: key.with(outputs)?,
            key,
            key_columns,
            prepared: Fields::unnamed(prepared),
            arguments,
            kind: members.iter().map(|member| member.aggregate.kind).max().expect("an aggregation has a member"),
            members,
            state: None,
            stores_rows: false,
        })
    }

    /// Whether partitions can aggregate apart, before the repartition.
    pub fn combines(&self) -> bool {
        self.kind <= Kind::Collection
    }

    /// Fails unless every member has a value that can be stored and gone on with.
    pub fn check_storable(&self) -> Result<()> {
        if self.kind == Kind::General {
            return Err(Error::invalid("a general aggregator has no value to store. Use a combiner or a reducer"));
        }
        Ok(())
    }

    /// What the rows of its results mean. `how` stands for the step, which says which rows of a key go together.
    pub fn meaning(&self, input: &Meaning, input_fields: &Fields, how: Digest) -> Meaning {
        let mut evaluated = input.clone();
        let mut results = BTreeMap::new();
        for member in &self.members {
            let mut result = Digest::of(&member.meant_call);
            for argument in &member.arguments {
                result = result.and(match argument {
                    Argument::Column(column) => input.field(&input_fields[*column].name),
                    Argument::Computed(expression) => {
                        evaluated.evaluate(expression);
                        input.of_inputs(expression)
                    }
                });
            }
            if let Some(filter) = &member.filter {
                result = result.and(evaluated.evaluate(filter));
            }
            results.extend(member.names.iter().map(|name| (name.clone(), result)));
        }
        let mut meaning = evaluated.keeping(&self.key).choosing_by(how.and(input.of_fields(self.key.names())));
        meaning.fields.extend(results);
        meaning
    }

    /// The name by which the manifest knows each member.
    pub fn member_names(&self) -> Vec<&str> {
        self.members.iter().map(|member| member.names[0].as_str()).collect()
    }

    /// What the manifest records of each member's part of a cell.
    pub fn parts(&self) -> Vec<AggregateShape> {
        (0..self.members.len()).map(|member| self.part(member)).collect()
    }

    fn part(&self, index: usize) -> AggregateShape {
        let member = &self.members[index];
        let mut forms = self.prepared[self.arguments[index].clone()].iter().map(|argument| stored_form(&argument.ty));
        let (input, compared) = match member.aggregate.keeps {
            Keeps::Nothing => (None, Vec::new()),
            Keeps::Total | Keeps::Value | Keeps::Items => (forms.next(), forms.collect()),
            Keeps::Hashes | Keeps::Elements => (None, forms.collect()),
        };
        let types: Vec<String> = member.aggregate.outputs.iter().map(Type::to_string).collect();
        AggregateShape {
            field: member.names[0].clone(),
            call: member.call.clone(),
            ty: types.join(", "),
            input,
            compared,
            uncast: member.uncast.clone(),
        }
    }

    /// The limit on what a prepared row brings to the state's cells. `input` has the stream's own fields.
    pub(super) fn row_limit(&self, input: &Fields) -> Option<RowLimit> {
        let mut limit = RowLimit::new(self.state.as_ref()?, input, (0..self.key.len()).collect(), Vec::new());
        limit.measured = self.prepared.clone();
        if self.stores_rows {
            limit.cells[0].extend(0..self.prepared.len());
            return Some(limit);
        }
        for (member, arguments) in self.members.iter().zip(&self.arguments) {
            if member.filter.is_some() {
                limit.filtered.push(arguments.clone());
            }
            match member.aggregate.keeps {
                Keeps::Value | Keeps::Items => limit.cells[0].extend(arguments.clone()),
                Keeps::Elements => limit.cells.push(arguments.clone().collect()),
                Keeps::Nothing | Keeps::Total | Keeps::Hashes => {}
            }
        }
        Some(limit)
    }

    /// Names a member in an error.
    pub(super) fn blame(&self, member: usize, error: Error) -> Error {
        error.within(format!("field `{}`", self.members[member].names.join("`, `")))
    }

    /// Names a key in an error, and the state if there is one.
    pub fn blame_key(&self, encoded: &[u8], error: Error) -> Error {
        let key = show_key(&self.key, encoded);
        match &self.state {
            Some(state) => error.within(format!("state `{state}`, key {key}")),
            None => error.within(format!("key {key}")),
        }
    }

    /// Converts bytes that a member saved when its input was of the narrower type `from`.
    pub(super) fn widen(&self, member: usize, saved: &[u8], from: &Type) -> Result<Vec<u8>> {
        let to = &self.prepared[self.arguments[member].start].ty;
        self.members[member].aggregate.keeps.widen(saved, from, to).map_err(|error| self.blame(member, error))
    }
}
