//! A state of aggregates: its definition, and how its cells read as rows.

use crate::{
    aggregate::{Accumulator, Aggregate},
    data::{Error, Field, Fields, Result, Value, excerpt},
    expr::{Expression, Sql},
    format::write_json,
    state::{AggregateShape, Manifest, Reader, StateId, StateShape, key, put_bytes},
};
use std::sync::Arc;

/// One field of a `persistent_aggregate`.
pub(crate) struct AggregateField {
    name: String,
    call: String,
    pub(super) argument: Option<Expression>,
    aggregate: Aggregate,
}

impl AggregateField {
    pub fn new(name: &str, text: &str, input: &Fields) -> Result<Self> {
        let call = Sql::parse(text, input)?.aggregate_call()?;
        let argument = call.argument.map(|argument| Expression::new(&argument, input)).transpose()?;
        let aggregate = Aggregate::builtin(&call.function, argument.as_ref().map(|argument| &argument.ty));
        Ok(Self {
            name: name.to_owned(),
            call: call.canonical,
            argument,
            aggregate: aggregate.map_err(|error| error.about(text))?,
        })
    }
}

pub(crate) struct StateDef {
    pub name: String,
    pub key: Fields,
    /// The key's fields, then the aggregates.
    pub fields: Fields,
    pub(super) aggregates: Vec<AggregateField>,
}

impl StateDef {
    pub fn new(name: &str, key: Fields, aggregates: Vec<AggregateField>) -> Result<Self> {
        if aggregates.is_empty() {
            return Err(Error::invalid("it needs at least one field, such as `count: count(*)`"));
        }
        let fields =
            key.with(aggregates.iter().map(|field| Field::new(&field.name, field.aggregate.output.clone())))?;
        Ok(Self { name: name.to_owned(), key, fields, aggregates })
    }

    pub fn shape(&self) -> StateShape {
        let aggregate = |field: &AggregateField| AggregateShape {
            field: field.name.clone(),
            call: field.call.clone(),
            ty: field.aggregate.output.to_string(),
        };
        StateShape {
            key: self.key.iter().map(|field| (field.name.clone(), field.ty.to_string())).collect(),
            aggregates: self.aggregates.iter().map(aggregate).collect(),
        }
    }
}

/// A state's accumulators. A cell's value is their saved forms, each with its length, in the manifest's order.
pub(crate) struct Totals {
    pub id: StateId,
    pub(super) def: Arc<StateDef>,
    /// In the definition's order.
    pub(super) accumulators: Vec<Box<dyn Accumulator>>,
    /// For each part of a cell, its accumulator.
    parts: Vec<usize>,
    scratch: Vec<u8>,
}

impl Totals {
    pub fn new(def: &Arc<StateDef>, manifest: &Manifest) -> Result<Self> {
        let stored = manifest.state(&def.name)?;
        let index = |part: &AggregateShape| def.fields.index_of(&part.field).map(|index| index - def.key.len());
        Ok(Self {
            id: stored.id,
            def: def.clone(),
            accumulators: def.aggregates.iter().map(|field| field.aggregate.start()).collect(),
            parts: stored.shape.aggregates.iter().map(index).collect::<Result<_>>()?,
            scratch: Vec::new(),
        })
    }

    pub(super) fn resize(&mut self, groups: usize) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.resize(groups));
    }

    /// Leaves one group, empty.
    pub(super) fn reset(&mut self) {
        self.resize(0);
        self.resize(1);
    }

    /// A cell from before a field was added lacks that field's part, which so starts empty.
    pub(super) fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        for &index in &self.parts {
            if !reader.is_empty() {
                self.accumulators[index].merge(group, reader.bytes()?).map_err(|error| self.blame(index, error))?;
            }
        }
        Ok(())
    }

    pub(super) fn save(&mut self, group: usize, out: &mut Vec<u8>) {
        for &index in &self.parts {
            self.scratch.clear();
            self.accumulators[index].save(group, &mut self.scratch);
            put_bytes(out, &self.scratch);
        }
    }

    /// Replaces `row` with a cell's key and the values of the first group.
    pub(super) fn row(&self, cell_key: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        row.clear();
        key::decode_row(&cell_key[StateId::LEN..], &self.def.key, row)?;
        for (index, accumulator) in self.accumulators.iter().enumerate() {
            row.push(accumulator.value(0).map_err(|error| self.blame(index, error))?);
        }
        Ok(())
    }

    /// A stored value as a row of the state's fields.
    pub fn read(&mut self, cell_key: &[u8], saved: &[u8]) -> Result<Vec<Value<'static>>> {
        let mut row = Vec::with_capacity(self.def.fields.len());
        self.reset();
        self.merge(0, saved)?;
        self.row(cell_key, &mut row).map(|()| row)
    }

    pub(super) fn blame(&self, aggregate: usize, error: Error) -> Error {
        error.within(format!("field `{}`", self.def.aggregates[aggregate].name))
    }

    pub(super) fn blame_key(&self, cell_key: &[u8], error: Error) -> Error {
        let (mut values, mut json) = (Vec::new(), Vec::new());
        key::decode_row(&cell_key[StateId::LEN..], &self.def.key, &mut values).ok();
        write_json(&mut json, &Value::List(values), false);
        error.within(format!("state `{}`, key {}", self.def.name, excerpt(json)))
    }
}
