//! The accumulators of an aggregation, and their saved form: each one's bytes with their length.

use super::aggregation::Aggregation;
use crate::{
    aggregate::{Accumulator, Groups},
    base::{Error, Result},
    data::{Chunk, Column, Type, Value},
    runtime::StateDef,
    state::{AggregateShape, Manifest, Reader, Role, StateId, key, put_bytes},
};
use arrow::array::AsArray;
use std::sync::Arc;

/// What a step that aggregates is given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Feed {
    /// As [`Prepare`](super::aggregation::Prepare) emits them.
    Rows,
    /// As [`Combine`](super::combine::Combine) emits them: an encoded key, and its saved accumulators.
    Partials,
}

/// What becomes of one part of a saved value. Each number is a member's.
#[derive(Clone)]
pub(crate) enum SavedPart {
    Live(usize),
    /// It was saved when the member's input was of this type.
    Widened(usize, Type),
    Removed,
}

impl SavedPart {
    pub fn new(shape: &AggregateShape, aggregation: &Aggregation) -> Result<Self> {
        let (field, _) = shape.origin();
        let member = aggregation.members.iter().position(|member| member.names[0] == field);
        Ok(match (shape.role(), member) {
            (Role::Live, Some(member)) => Self::Live(member),
            (Role::Widened, Some(member)) => Self::Widened(member, shape.ty.parse()?),
            (Role::Removed, _) | (_, None) => Self::Removed,
        })
    }
}

pub(crate) struct Totals {
    pub(crate) aggregation: Arc<Aggregation>,
    /// In the members' order, which partial results have too.
    pub(crate) accumulators: Vec<Box<dyn Accumulator>>,
    /// The parts of a cell. The manifest fixes their order.
    parts: Vec<SavedPart>,
    /// The state that they are for, to name in errors.
    state: Option<Arc<StateDef>>,
    /// They add up a window whose rows have all committed, so no filter can cure an overflow.
    pub(crate) is_firing: bool,
    /// The group whose total was too large, if that is why the last call failed.
    pub(crate) overflowed: Option<usize>,
    scratch: Vec<u8>,
}

impl Totals {
    pub fn new(aggregation: &Arc<Aggregation>) -> Self {
        let accumulators: Vec<_> = aggregation.members.iter().map(|member| member.aggregate.start()).collect();
        Self {
            aggregation: aggregation.clone(),
            parts: (0..accumulators.len()).map(SavedPart::Live).collect(),
            state: None,
            is_firing: false,
            overflowed: None,
            accumulators,
            scratch: Vec::new(),
        }
    }

    /// For partial results that are on their way to a state.
    pub fn partial(def: &Arc<StateDef>) -> Self {
        Self { state: Some(def.clone()), ..Self::new(&def.aggregation) }
    }

    /// For the cells of a state.
    pub fn stored(def: &Arc<StateDef>, manifest: &Manifest) -> Result<(StateId, Self)> {
        let stored = manifest.state(&def.name)?;
        let parts =
            stored.shape.aggregates.iter().map(|part| SavedPart::new(part, &def.aggregation)).collect::<Result<_>>()?;
        Ok((stored.id, Self { parts, ..Self::partial(def) }))
    }

    /// Names the member in its accumulator's error, and for an overflow the cure.
    fn blame(&mut self, member: usize, error: Error) -> Error {
        let error = self.aggregation.blame(member, error);
        self.overflowed = self.accumulators[member].take_overflow();
        // A window that stores rows stores their types too, so its calls can't change.
        let can_widen = self.state.as_ref().is_none_or(|def| def.keeps_totals());
        match &self.aggregation.members[member].wider_call {
            _ if self.overflowed.is_none() => error,
            Some(call) if can_widen => {
                let quoted = serde_json::Value::from(call.as_str());
                error.advise(&format!("To go on with the exact total, change its call to {quoted}"))
            }
            _ if self.is_firing => error,
            _ => error.advise("Filter out the values at fault, or remove the field"),
        }
    }

    /// Names the state and the key in an error, if it is of an overflow. `key_of` gives a group's encoded key.
    pub(crate) fn locate<'k>(&mut self, error: Error, key_of: impl FnOnce(usize) -> &'k [u8]) -> Error {
        let Some(group) = self.overflowed.take() else { return error };
        self.aggregation.blame_key(self.state.as_ref().map(|def| def.name.as_str()), key_of(group), error)
    }

    pub(crate) fn resize(&mut self, groups: usize) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.resize(groups));
    }

    /// Leaves one group, empty.
    pub(crate) fn reset(&mut self) {
        self.resize(0);
        self.resize(1);
    }

    pub(crate) fn memory(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.memory()).sum()
    }

    /// The group of each row.
    pub(crate) fn assign(&self, feed: Feed, chunk: &Chunk, groups: &mut Groups) -> Vec<u32> {
        if feed == Feed::Partials {
            return chunk.columns[0]
                .as_binary::<i32>()
                .iter()
                .map(|key| groups.intern(key.unwrap_or_default()))
                .collect();
        }
        let (keys, mut assigned): (Vec<Column<'_>>, _) =
            (chunk.views(&self.aggregation.key), Vec::with_capacity(chunk.len()));
        groups.assign(&keys, chunk.len(), &mut assigned);
        assigned
    }

    /// Folds each row into its group, which must exist.
    pub(crate) fn fold(&mut self, feed: Feed, chunk: &Chunk, groups: &[u32]) -> Result<()> {
        if feed == Feed::Partials {
            let mut partials = groups.iter().zip(chunk.columns[1].as_binary::<i32>());
            return partials
                .try_for_each(|(&group, saved)| self.merge_partial(group as usize, saved.unwrap_or_default()));
        }
        let aggregation = self.aggregation.clone();
        for (index, (member, range)) in aggregation.members.iter().zip(&aggregation.arguments).enumerate() {
            let (accumulator, arguments) =
                (&mut self.accumulators[index], chunk.select(&range.clone().collect::<Vec<_>>()));
            let updated = match member.filter.as_ref().map(|_| chunk.columns[range.end].as_boolean()) {
                None => accumulator.update(groups, &arguments),
                Some(keep) => {
                    let kept = groups.iter().zip(keep).filter(|(_, keep)| *keep == Some(true)).map(|(group, _)| *group);
                    accumulator.update(&kept.collect::<Vec<_>>(), &arguments.filter(keep)?)
                }
            };
            updated.map_err(|error| self.blame(index, error))?;
        }
        Ok(())
    }

    /// Takes in a cell's value. One from before a field was added lacks that field's part, which so starts empty.
    pub(crate) fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        for part in 0..self.parts.len() {
            if reader.is_empty() {
                break;
            }
            let bytes = reader.bytes()?;
            match &self.parts[part] {
                &SavedPart::Live(member) => self.merge_member(member, group, bytes)?,
                &SavedPart::Widened(member, ref from) if !bytes.is_empty() => {
                    let widened = self.aggregation.widen(member, bytes, from)?;
                    self.merge_member(member, group, &widened)?;
                }
                SavedPart::Widened(..) | SavedPart::Removed => {}
            }
        }
        Ok(())
    }

    /// Takes in a partial result, which has a part for each member.
    pub(crate) fn merge_partial(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        for member in 0..self.accumulators.len() {
            self.merge_member(member, group, reader.bytes()?)?;
        }
        Ok(())
    }

    fn merge_member(&mut self, member: usize, group: usize, saved: &[u8]) -> Result<()> {
        self.accumulators[member].merge(group, saved).map_err(|error| self.blame(member, error))
    }

    pub(crate) fn save(&mut self, group: usize, out: &mut Vec<u8>) {
        for part in &self.parts {
            self.scratch.clear();
            if let SavedPart::Live(member) = part {
                self.accumulators[*member].save(group, &mut self.scratch);
            }
            put_bytes(out, &self.scratch);
        }
    }

    /// Appends the group's values to `row`. No member may be a general aggregator.
    pub(crate) fn values(&mut self, group: usize, row: &mut Vec<Value<'static>>) -> Result<()> {
        for member in 0..self.accumulators.len() {
            self.accumulators[member].answer(group, row).map_err(|error| self.blame(member, error))?;
        }
        Ok(())
    }

    /// Gives `each` the group's rows, after the values in `row`: every row of each member with every row of the others.
    pub(crate) fn rows(
        &mut self,
        group: usize,
        row: &mut Vec<Value<'static>>,
        mut each: impl FnMut(&[Value<'static>]) -> Result<()>,
    ) -> Result<()> {
        if self.aggregation.kind < crate::aggregate::Kind::General {
            return self.values(group, row).and_then(|()| each(row));
        }
        let mut answers = Vec::new();
        for index in 0..self.accumulators.len() {
            let mut values = Vec::new();
            self.accumulators[index].answer(group, &mut values).map_err(|error| self.blame(index, error))?;
            answers.push((values, self.aggregation.members[index].names.len()));
        }
        product(&answers, row, &mut each)
    }

    /// A stored value as a row of the state's fields.
    pub fn read(&mut self, cell_key: &[u8], saved: &[u8]) -> Result<Vec<Value<'static>>> {
        let mut row = Vec::with_capacity(self.aggregation.fields.len());
        key::decode_row(&cell_key[StateId::LEN..], &self.aggregation.key, &mut row)?;
        self.read_values(saved, &mut row).map(|()| row)
    }

    /// Appends the values of a stored value to `row`.
    pub(crate) fn read_values(&mut self, saved: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        self.reset();
        self.merge(0, saved)?;
        self.values(0, row)
    }
}

fn product(
    answers: &[(Vec<Value<'static>>, usize)],
    row: &mut Vec<Value<'static>>,
    each: &mut impl FnMut(&[Value<'static>]) -> Result<()>,
) -> Result<()> {
    let Some(((values, width), rest)) = answers.split_first() else { return each(row) };
    values.chunks(*width).try_for_each(|part| {
        row.extend_from_slice(part);
        product(rest, row, each).map(|()| row.truncate(row.len() - width))
    })
}
