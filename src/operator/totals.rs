//! The accumulators of an aggregation, and their saved form: each one's bytes with their length.

use super::{Aggregation, StateDef};
use crate::{
    aggregate::{Accumulator, Groups},
    data::{Chunk, Column, Result, Value},
    state::{Manifest, Reader, StateId, key, put_bytes},
};
use arrow::array::AsArray;
use std::sync::Arc;

/// What a step that aggregates is given.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Feed {
    /// As [`Prepare`](super::Prepare) emits them.
    Rows,
    /// As [`Combine`](super::Combine) emits them: an encoded key, and its saved accumulators.
    Partials,
}

pub(crate) struct Totals {
    pub(super) aggregation: Arc<Aggregation>,
    /// In the members' order, which partial results have too.
    pub(super) accumulators: Vec<Box<dyn Accumulator>>,
    /// For each part of a cell, its accumulator. The manifest fixes that order.
    parts: Vec<usize>,
    scratch: Vec<u8>,
}

impl Totals {
    pub fn new(aggregation: &Arc<Aggregation>) -> Self {
        let accumulators: Vec<_> = aggregation.members.iter().map(|member| member.aggregate.start()).collect();
        Self {
            aggregation: aggregation.clone(),
            parts: (0..accumulators.len()).collect(),
            accumulators,
            scratch: Vec::new(),
        }
    }

    /// For the cells of a state.
    pub fn stored(def: &StateDef, manifest: &Manifest) -> Result<(StateId, Self)> {
        let (stored, members) = (manifest.state(&def.name)?, &def.aggregation.members);
        let member = |field: &String| members.iter().position(|member| member.names.first() == Some(field));
        let parts = stored.shape.aggregates.iter().filter_map(|part| member(&part.field)).collect();
        Ok((stored.id, Self { parts, ..Self::new(&def.aggregation) }))
    }

    pub(super) fn resize(&mut self, groups: usize) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.resize(groups));
    }

    /// Leaves one group, empty.
    pub(super) fn reset(&mut self) {
        self.resize(0);
        self.resize(1);
    }

    pub(super) fn memory(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.memory()).sum()
    }

    /// The group of each row.
    pub(super) fn assign(&self, feed: Feed, chunk: &Chunk, groups: &mut Groups) -> Vec<u32> {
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
    pub(super) fn fold(&mut self, feed: Feed, chunk: &Chunk, groups: &[u32]) -> Result<()> {
        if feed == Feed::Partials {
            let mut partials = groups.iter().zip(chunk.columns[1].as_binary::<i32>());
            return partials
                .try_for_each(|(&group, saved)| self.merge_parts(group as usize, saved.unwrap_or_default(), false));
        }
        for (index, (member, range)) in self.aggregation.members.iter().zip(&self.aggregation.arguments).enumerate() {
            let (accumulator, arguments) =
                (&mut self.accumulators[index], chunk.select(&range.clone().collect::<Vec<_>>()));
            let updated = match member.filter.as_ref().map(|_| chunk.columns[range.end].as_boolean()) {
                None => accumulator.update(groups, &arguments),
                Some(keep) => {
                    let kept = groups.iter().zip(keep).filter(|(_, keep)| *keep == Some(true)).map(|(group, _)| *group);
                    accumulator.update(&kept.collect::<Vec<_>>(), &arguments.filter(keep)?)
                }
            };
            updated.map_err(|error| self.aggregation.blame(index, error))?;
        }
        Ok(())
    }

    /// Takes in a cell's value. One from before a field was added lacks that field's part, which so starts empty.
    pub(super) fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        self.merge_parts(group, saved, true)
    }

    pub(super) fn merge_parts(&mut self, group: usize, saved: &[u8], is_cell: bool) -> Result<()> {
        let mut reader = Reader(saved);
        for part in 0..self.parts.len() {
            let index = if is_cell { self.parts[part] } else { part };
            if !reader.is_empty() {
                self.accumulators[index]
                    .merge(group, reader.bytes()?)
                    .map_err(|error| self.aggregation.blame(index, error))?;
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

    /// Appends the group's values to `row`. No member may be a general aggregator.
    pub(super) fn values(&mut self, group: usize, row: &mut Vec<Value<'static>>) -> Result<()> {
        let mut accumulators = self.accumulators.iter_mut().enumerate();
        accumulators
            .try_for_each(|(index, each)| each.answer(group, row).map_err(|error| self.aggregation.blame(index, error)))
    }

    /// Gives `each` the group's rows, after the values in `row`: every row of each member with every row of the others.
    pub(super) fn rows(
        &mut self,
        group: usize,
        row: &mut Vec<Value<'static>>,
        mut each: impl FnMut(&[Value<'static>]) -> Result<()>,
    ) -> Result<()> {
        if self.aggregation.kind < crate::aggregate::Kind::General {
            return self.values(group, row).and_then(|()| each(row));
        }
        let mut answers = Vec::new();
        for (index, accumulator) in self.accumulators.iter_mut().enumerate() {
            let mut values = Vec::new();
            accumulator.answer(group, &mut values).map_err(|error| self.aggregation.blame(index, error))?;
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
    pub(super) fn read_values(&mut self, saved: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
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
