//! Aggregates over a key: what they take and give, and the step that works out their arguments.

use crate::{
    aggregate::{Aggregate, Kind},
    base::{Error, Result, excerpt},
    data::{Chunk, Field, Fields, Type, Value},
    expr::Expression,
    format::write_json,
    runtime::{Operator, Output, RowLimit},
    state::key,
};
use std::{ops::Range, sync::Arc};

pub(crate) enum Argument {
    Column(usize),
    Computed(Expression),
}

/// One aggregate. Several in one step are Trident's chained aggregators.
pub(crate) struct Member {
    pub names: Vec<String>,
    /// How the manifest knows it.
    pub call: String,
    /// That call without the cast of its value to a decimal, if it has one.
    pub uncast: Option<String>,
    /// For a sum of ints, the call that adds them up in 38 digits, as a user would write it.
    pub wider_call: Option<String>,
    pub arguments: Vec<Argument>,
    pub filter: Option<Expression>,
    pub aggregate: Aggregate,
}

pub(crate) struct Aggregation {
    pub key: Fields,
    /// The key's fields, then the aggregates'.
    pub fields: Fields,
    /// What [`Prepare`] emits: the key's fields, then each member's arguments and filter.
    pub prepared: Fields,
    pub members: Vec<Member>,
    /// The kind of its least capable member.
    pub kind: Kind,
    key_columns: Vec<usize>,
    /// Where each member's arguments stand in `prepared`. Its filter, if it has one, comes next.
    pub arguments: Vec<Range<usize>>,
}

impl Aggregation {
    pub fn new(input: &Fields, key: &[String], members: Vec<Member>) -> Result<Arc<Self>> {
        let (key, key_columns) = input.select(key)?;
        let (mut types, mut arguments): (Vec<Type>, _) =
            (key.iter().map(|field| field.ty.clone()).collect(), Vec::new());
        for member in &members {
            arguments.push(types.len()..types.len() + member.arguments.len());
            types.extend(member.arguments.iter().map(|argument| match argument {
                Argument::Column(index) => input[*index].ty.clone(),
                Argument::Computed(expression) => expression.ty.clone(),
            }));
            types.extend(member.filter.as_ref().map(|_| Type::Bool));
        }
        let outputs = members.iter().flat_map(|member| member.names.iter().zip(&member.aggregate.outputs));
        let fields = key.with(outputs.map(|(name, ty)| Field::new(name, ty.clone())))?;
        let kind = members.iter().map(|member| member.aggregate.kind).max().unwrap_or(Kind::Reducer);
        Ok(Arc::new(Self { key, fields, prepared: Fields::unnamed(types), members, kind, key_columns, arguments }))
    }

    /// Whether partitions can aggregate apart, before the repartition.
    pub fn combines(&self) -> bool {
        self.kind <= Kind::Collection
    }

    pub(crate) fn blame(&self, member: usize, error: Error) -> Error {
        error.within(format!("field `{}`", self.members[member].names.join("`, `")))
    }

    pub(crate) fn blame_key(&self, state: Option<&str>, encoded: &[u8], error: Error) -> Error {
        let mut values = Vec::new();
        key::decode_row(encoded, &self.key, &mut values).ok();
        let mut json = Vec::new();
        write_json(&mut json, &Value::List(values), false);
        error.within(match state {
            Some(state) => format!("state `{state}`, key {}", excerpt(json)),
            None => format!("key {}", excerpt(json)),
        })
    }

    /// Converts bytes that a member saved when its input was of the narrower type `from`.
    pub(crate) fn widen(&self, member: usize, saved: &[u8], from: &Type) -> Result<Vec<u8>> {
        let to = &self.prepared[self.arguments[member].start].ty;
        self.members[member].aggregate.keeps.widen(saved, from, to).map_err(|error| self.blame(member, error))
    }
}

#[derive(Clone)]
pub(crate) struct Prepare {
    pub aggregation: Arc<Aggregation>,
    /// Columns of the input that follow the prepared ones.
    pub extra: Range<usize>,
    /// Where the rows are for a state.
    pub limit: Option<RowLimit>,
}

impl Operator for Prepare {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        // Each argument joins the chunk, so that a row which fails in one is left out of all.
        let mut selected = self.aggregation.key_columns.clone();
        for member in &self.aggregation.members {
            let arguments = member.arguments.iter().map(|argument| match argument {
                Argument::Column(index) => Err(*index),
                Argument::Computed(expression) => Ok(expression),
            });
            for argument in arguments.chain(member.filter.as_ref().map(Ok)) {
                selected.push(argument.err().unwrap_or(chunk.columns.len()));
                if let Ok(expression) = argument {
                    let values;
                    (chunk, values) = out.evaluate(expression, chunk)?;
                    chunk.columns.push(values);
                }
            }
        }
        selected.extend(self.extra.clone());
        let mut prepared = chunk.select(&selected);
        if let Some(limit) = &self.limit {
            prepared = limit.keep(&chunk, prepared, out)?;
        }
        out.emit(prepared)
    }
}
