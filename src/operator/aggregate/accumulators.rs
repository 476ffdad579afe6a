//! The accumulators of an aggregation, for many groups at once. Their saved form is each one's bytes, after its length.

use super::aggregation::Aggregation;
use crate::{
    aggregate::{Accumulator, Groups, Kind},
    base::{Error, Result},
    data::{Chunk, Fields, Type, Value},
    runtime::{StoredPart, ValueDecoder},
    state::{Reader, StateShape, put_bytes},
};
use arrow::array::AsArray;
use std::sync::Arc;

/// What a step that aggregates is given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AggregateInput {
    /// Prepared rows: the key's fields, then the arguments.
    Rows,
    /// Partial results: an encoded key, then its saved accumulators.
    Partials,
}

impl AggregateInput {
    /// The fields of such input.
    pub fn fields(self, aggregation: &Aggregation) -> Fields {
        match self {
            Self::Rows => aggregation.prepared.clone(),
            Self::Partials => Fields::unnamed([Type::Bytes, Type::Bytes]),
        }
    }

    /// Gives the group of each row.
    pub fn assign(self, aggregation: &Aggregation, chunk: &Chunk, keys: &mut Groups) -> Vec<u32> {
        match self {
            Self::Rows => {
                let mut groups = Vec::with_capacity(chunk.len());
                keys.assign(&chunk.views(&aggregation.key), chunk.len(), &mut groups);
                groups
            }
            Self::Partials => {
                let encoded = chunk.columns[0].as_binary::<i32>();
                encoded.iter().map(|key| keys.intern(key.unwrap_or_default())).collect()
            }
        }
    }
}

pub(crate) struct Accumulators {
    pub aggregation: Arc<Aggregation>,
    /// One for each member, in the members' order. Partial results have that order too.
    pub members: Vec<Box<dyn Accumulator>>,
    /// The parts of a saved value. For a cell, the manifest fixes their order.
    parts: Vec<StoredPart>,
    /// They add up a window whose rows have all committed, so no filter can cure an overflow.
    pub is_firing: bool,
    /// The group whose total was too large, if that is why the last call failed.
    pub overflowed: Option<usize>,
    scratch: Vec<u8>,
}

impl Accumulators {
    /// Makes accumulators for results that stay within a batch, or are on their way to a state.
    pub fn new(aggregation: &Arc<Aggregation>) -> Self {
        Self {
            aggregation: aggregation.clone(),
            members: aggregation.members.iter().map(|member| member.aggregate.start()).collect(),
            parts: (0..aggregation.members.len()).map(StoredPart::Live).collect(),
            is_firing: false,
            overflowed: None,
            scratch: Vec::new(),
        }
    }

    /// Makes accumulators for the cells of a state of this shape.
    pub fn stored(aggregation: &Arc<Aggregation>, shape: &StateShape) -> Result<Self> {
        Ok(Self { parts: StoredPart::all(shape, &aggregation.member_names())?, ..Self::new(aggregation) })
    }

    /// Names the member in its accumulator's error, and for an overflow the cure.
    fn blame(&mut self, member: usize, error: Error) -> Error {
        let error = self.aggregation.blame(member, error);
        self.overflowed = self.members[member].take_overflow();
        if self.overflowed.is_none() {
            return error;
        }
        // A window that stores rows stores their types too, so its calls can't change.
        if let Some(call) = &self.aggregation.members[member].wider_call
            && !self.aggregation.stores_rows
        {
            let quoted = serde_json::Value::from(call.as_str());
            return error.advise(&format!("To go on with the exact total, change its call to {quoted}"));
        }
        if self.is_firing { error } else { error.advise("Filter out the values at fault, or remove the field") }
    }

    /// Names the state and the key in an error, if it is of an overflow. `key_of` gives a group's encoded key.
    pub fn locate<'k>(&mut self, error: Error, key_of: impl FnOnce(usize) -> &'k [u8]) -> Error {
        match self.overflowed.take() {
            Some(group) => self.aggregation.blame_key(key_of(group), error),
            None => error,
        }
    }

    /// Adds empty groups, or drops the last ones.
    pub fn resize(&mut self, groups: usize) {
        for member in &mut self.members {
            member.resize(groups);
        }
    }

    /// Leaves one group, empty.
    pub fn reset(&mut self) {
        self.resize(0);
        self.resize(1);
    }

    pub fn memory(&self) -> usize {
        self.members.iter().map(|member| member.memory()).sum()
    }

    /// Folds each row into its group, which must exist.
    pub fn fold(&mut self, input: AggregateInput, chunk: &Chunk, groups: &[u32]) -> Result<()> {
        match input {
            AggregateInput::Rows => {
                for member in 0..self.members.len() {
                    self.update(member, chunk, groups).map_err(|error| self.blame(member, error))?;
                }
            }
            AggregateInput::Partials => {
                for (&group, saved) in groups.iter().zip(chunk.columns[1].as_binary::<i32>()) {
                    self.merge_partial(group as usize, saved.unwrap_or_default())?;
                }
            }
        }
        Ok(())
    }

    /// Gives one member its arguments of the prepared rows that pass its filter.
    fn update(&mut self, member: usize, chunk: &Chunk, groups: &[u32]) -> Result<()> {
        let columns = self.aggregation.arguments[member].clone();
        let arguments = chunk.select(&columns.clone().collect::<Vec<_>>());
        if self.aggregation.members[member].filter.is_none() {
            return self.members[member].update(groups, &arguments);
        }
        let passes = chunk.columns[columns.end].as_boolean();
        let mut passing_groups = Vec::new();
        for (&group, verdict) in groups.iter().zip(passes) {
            if verdict == Some(true) {
                passing_groups.push(group);
            }
        }
        self.members[member].update(&passing_groups, &arguments.filter(passes)?)
    }

    /// Takes in a cell's value. One from before a field was added lacks that field's part, which so starts empty.
    pub fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        for part in 0..self.parts.len() {
            if reader.is_empty() {
                break;
            }
            let bytes = reader.bytes()?;
            match self.parts[part] {
                StoredPart::Live(member) => self.merge_member(member, group, bytes)?,
                StoredPart::Widened(member, ref from) if !bytes.is_empty() => {
                    let widened = self.aggregation.widen(member, bytes, from)?;
                    self.merge_member(member, group, &widened)?;
                }
                StoredPart::Widened(..) | StoredPart::Removed => {}
            }
        }
        Ok(())
    }

    /// Takes in a partial result, which has a part for each member.
    pub fn merge_partial(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        for member in 0..self.members.len() {
            self.merge_member(member, group, reader.bytes()?)?;
        }
        Ok(())
    }

    fn merge_member(&mut self, member: usize, group: usize, saved: &[u8]) -> Result<()> {
        self.members[member].merge(group, saved).map_err(|error| self.blame(member, error))
    }

    /// Appends the group's saved form to `out`. A part that an edit has retired is written empty.
    pub fn save(&mut self, group: usize, out: &mut Vec<u8>) {
        for part in &self.parts {
            self.scratch.clear();
            if let StoredPart::Live(member) = part {
                self.members[*member].save(group, &mut self.scratch);
            }
            put_bytes(out, &self.scratch);
        }
    }

    /// Appends the group's values to `row`. No member may be a general aggregator.
    pub fn values(&mut self, group: usize, row: &mut Vec<Value<'static>>) -> Result<()> {
        for member in 0..self.members.len() {
            self.members[member].answer(group, row).map_err(|error| self.blame(member, error))?;
        }
        Ok(())
    }

    /// Gives `emit` the group's rows, each after the values in `row`.
    ///
    /// A general aggregator answers with any number of rows. Every row of each member comes with every row of the others.
    pub fn rows(
        &mut self,
        group: usize,
        row: &mut Vec<Value<'static>>,
        mut emit: impl FnMut(&[Value<'static>]) -> Result<()>,
    ) -> Result<()> {
        if self.aggregation.kind < Kind::General {
            self.values(group, row)?;
            return emit(row);
        }
        let mut answers = Vec::new();
        for member in 0..self.members.len() {
            let mut values = Vec::new();
            self.members[member].answer(group, &mut values).map_err(|error| self.blame(member, error))?;
            answers.push(MemberRows { values, width: self.aggregation.members[member].names.len() });
        }
        emit_product(&answers, row, &mut emit)
    }
}

impl ValueDecoder for Accumulators {
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        self.reset();
        self.merge(0, stored)?;
        self.values(0, row)
    }
}

/// The rows of one member's answer, one after another.
struct MemberRows {
    values: Vec<Value<'static>>,
    width: usize,
}

fn emit_product(
    answers: &[MemberRows],
    row: &mut Vec<Value<'static>>,
    emit: &mut impl FnMut(&[Value<'static>]) -> Result<()>,
) -> Result<()> {
    let Some((first, rest)) = answers.split_first() else { return emit(row) };
    for values in first.values.chunks(first.width) {
        row.extend_from_slice(values);
        emit_product(rest, row, emit)?;
        row.truncate(row.len() - first.width);
    }
    Ok(())
}
