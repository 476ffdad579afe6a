//! `persistent_aggregate` and `partition_persist`: folds each key's input into its cell, and emits the new value.

use super::{Batch, Feed, Held, Operator, Output, StateDef, Totals};
use crate::{
    aggregate::Groups,
    data::{Chunk, Result},
    state::{StateId, Update, key},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::{collections::HashSet, sync::Arc};

/// Each key is read once and written once. Stored values come before the batch's, so the input waits for `finish`.
pub(crate) struct Persist {
    def: Arc<StateDef>,
    id: StateId,
    feed: Feed,
    /// A column of the input that says whether a row deletes its key.
    deletes: Option<usize>,
    totals: Totals,
    groups: Groups,
    input: Vec<(Chunk, Vec<u32>)>,
    held: Held,
}

impl Persist {
    pub fn new(def: &Arc<StateDef>, feed: Feed, deletes: Option<usize>, batch: &Batch) -> Result<Self> {
        let ((id, totals), (groups, input, held)) = (Totals::stored(def, &batch.manifest)?, Default::default());
        Ok(Self { def: def.clone(), id, feed, deletes, totals, groups, input, held })
    }

    /// Moves the elements of distinct counts into cells of their own, and counts those that were not there.
    async fn store_elements(&mut self, batch: &Batch) -> Result<()> {
        for (member, accumulator) in self.def.aggregation.members.iter().zip(&mut self.totals.accumulators) {
            let Some(name) = self.def.elements_of(member) else { continue };
            let (id, mut keys, mut owners) = (batch.manifest.state(&name)?.id, Vec::new(), Vec::new());
            for group in 0..self.groups.len() {
                for element in accumulator.take_elements(group) {
                    keys.push(id.key(&[self.groups.key(group), &element].concat()));
                    owners.push(group);
                }
            }
            let mut cells = batch.cells.load(keys).await?;
            for (index, &group) in owners.iter().enumerate() {
                if cells.value(index).is_none() {
                    let update = Update::put(cells.key(index), &[]);
                    cells.set(index, update.map_err(|error| self.def.blame_key(self.groups.key(group), error))?);
                    accumulator.count_element(group);
                }
            }
            batch.cells.store(cells)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Operator for Persist {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let before = self.groups.memory();
        let assigned = self.totals.assign(self.feed, &chunk, &mut self.groups);
        self.held.add(self.groups.memory() - before + chunk.memory() + size_of_val(&*assigned), out)?;
        self.input.push((chunk, assigned));
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, count) = (out.task.batch.clone(), self.groups.len());
        let mut cells = batch.cells.load((0..count).map(|group| self.id.key(self.groups.key(group))).collect()).await?;
        self.totals.resize(count);
        (0..count).try_for_each(|group| self.totals.merge(group, cells.value(group).unwrap_or_default()))?;
        let mut deleted = HashSet::new();
        for (chunk, assigned) in std::mem::take(&mut self.input) {
            self.totals.fold(self.feed, &chunk, &assigned)?;
            for (group, deletes) in
                self.deletes.iter().flat_map(|&column| assigned.iter().zip(chunk.columns[column].as_boolean()))
            {
                if deletes == Some(true) {
                    deleted.insert(*group)
                } else {
                    deleted.remove(group)
                };
            }
        }
        self.held.set(self.groups.memory() + self.totals.memory(), out)?;
        self.store_elements(&batch).await?;

        let (mut rows, mut row, mut saved) = (out.rows(self.def.fields.clone()), Vec::new(), Vec::new());
        for group in 0..count {
            let blame = |error| self.def.blame_key(self.groups.key(group), error);
            row.clear();
            saved.clear();
            key::decode_row(self.groups.key(group), &self.def.key, &mut row)?;
            self.totals.values(group, &mut row).map_err(blame)?;
            self.totals.save(group, &mut saved);
            let is_deleted = !deleted.is_empty() && deleted.contains(&(group as u32));
            cells.set(
                group,
                if is_deleted { Update::Delete } else { Update::put(cells.key(group), &saved).map_err(blame)? },
            );
            rows.push(&row, out)?;
        }
        batch.cells.store(cells)?;
        rows.flush(out)
    }
}
