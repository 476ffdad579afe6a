//! `persistent_aggregate` and `partition_persist`: folds each key's input into its cell, and emits the new value.

use super::{
    elements,
    totals::{Feed, Totals},
};
use crate::{
    aggregate::Groups,
    base::Result,
    data::Chunk,
    runtime::{Batch, GroupStamps, HeldMemory, Operator, Output, StateDef, TtlTracker},
    state::{StateId, Update, key},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use foldhash::HashMap;
use std::{ops::Range, sync::Arc};

/// Each key is read once and written once. Stored values come before the batch's, so the input waits for `finish`.
pub(crate) struct Persist {
    def: Arc<StateDef>,
    id: StateId,
    feed: Feed,
    /// A column of the input that says whether a row deletes its key.
    deletes: Option<usize>,
    totals: Totals,
    groups: Groups,
    /// With each row's total. A key's first has its group's number.
    input: Vec<(Chunk, Vec<u32>)>,
    /// The further totals of the keys that expire and start afresh within the batch.
    later: HashMap<usize, Range<usize>>,
    held: HeldMemory,
}

/// What the last row of a total did.
#[derive(Clone, Copy, PartialEq)]
enum Touch {
    Nothing,
    Put,
    Delete,
}

impl Persist {
    pub fn new(def: &Arc<StateDef>, feed: Feed, deletes: Option<usize>, batch: &Batch) -> Result<Self> {
        let ((id, totals), (groups, input, later, held)) = (Totals::stored(def, &batch.manifest)?, Default::default());
        Ok(Self { def: def.clone(), id, feed, deletes, totals, groups, input, later, held })
    }

    /// Gives each new life of a key a total of its own. Gives how many totals there are.
    fn part_lives(&mut self, lives: Option<&TtlTracker>, batch: &Batch) -> Result<usize> {
        let mut count = self.groups.len();
        let Some((lives, ttl)) = lives.filter(|lives| !lives.births.is_empty()).zip(self.def.ttl.as_ref()) else {
            return Ok(count);
        };
        for (&group, births) in &lives.births {
            self.later.insert(group as usize, count..count + births.len());
            count += births.len();
        }
        for (chunk, assigned) in &mut self.input {
            let stamps = ttl.time.stamps(chunk, batch)?;
            for (row, total) in assigned.iter_mut().enumerate() {
                if let Some(life) = lives.life_at(*total, stamps.get(row).time).checked_sub(1) {
                    *total = (self.later[&(*total as usize)].start + life) as u32;
                }
            }
        }
        Ok(count)
    }

    /// A key's totals, in order.
    fn totals_of(&self, group: usize) -> impl Iterator<Item = usize> + use<> {
        std::iter::once(group).chain(self.later.get(&group).cloned().unwrap_or_default())
    }

    fn fold(&mut self, count: usize) -> Result<(Vec<Touch>, GroupStamps)> {
        let (mut touches, mut stamps) = (vec![Touch::Nothing; count], GroupStamps::default());
        for (chunk, assigned) in std::mem::take(&mut self.input) {
            let key_of = |total: usize| {
                let reborn = self.later.iter().find(|(_, totals)| totals.contains(&total));
                self.groups.key(reborn.map_or(total, |(group, _)| *group))
            };
            self.totals.fold(self.feed, &chunk, &assigned).map_err(|error| self.totals.locate(error, key_of))?;
            stamps.add(&chunk, &assigned);
            let mut deletes = self.deletes.map(|column| chunk.columns[column].as_boolean().iter());
            for &total in &assigned {
                let is_delete = deletes.as_mut().and_then(Iterator::next) == Some(Some(true));
                touches[total as usize] = if is_delete { Touch::Delete } else { Touch::Put };
            }
        }
        Ok((touches, stamps))
    }

    async fn count_elements(&mut self, has_expired: impl Fn(usize) -> bool, batch: &Batch) -> Result<()> {
        if self.def.aggregation.members.iter().all(|member| !member.aggregate.is_distinct()) {
            return Ok(());
        }
        let (mut ending, mut living) = (Vec::new(), Vec::new());
        for (group, key) in self.groups.keys().enumerate() {
            let last = self.totals_of(group).last().unwrap_or(group);
            ending.extend((last != group || has_expired(group)).then_some((group, key)));
            living.extend((!has_expired(group)).then_some((last, key)));
        }
        if !ending.is_empty() {
            elements::count_new(&self.def, &mut self.totals, &ending, false, batch).await?;
            elements::forget(&self.def, &ending.iter().map(|(_, key)| *key).collect::<Vec<_>>(), batch).await?;
        }
        elements::count_new(&self.def, &mut self.totals, &living, true, batch).await.map(drop)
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
        let lives = match &self.def.ttl {
            Some(ttl) => Some(TtlTracker::load(ttl, &mut self.groups, &self.input, out.task).await?),
            None => None,
        };
        let has_expired = |group| lives.as_ref().is_some_and(|lives| lives.has_expired(group));
        let batch = out.task.batch.clone();
        let count = self.part_lives(lives.as_ref(), &batch)?;
        let mut cells = batch.cells.load(self.groups.keys().map(|key| self.id.key(key)).collect()).await?;
        self.totals.resize(count);
        for group in 0..cells.len() {
            let merged = self.totals.merge(group, cells.value(group).unwrap_or_default());
            merged.map_err(|error| self.def.blame_key(self.groups.key(group), error))?;
        }
        let (touches, stamps) = self.fold(count)?;
        self.held.set(self.groups.memory() + self.totals.memory(), out)?;
        self.count_elements(has_expired, &batch).await?;

        let (mut rows, mut row, mut saved) = (out.rows(self.def.fields.clone()), Vec::new(), Vec::new());
        for group in 0..cells.len() {
            let (blame, mut last) = (|error| self.def.blame_key(self.groups.key(group), error), group);
            for total in self.totals_of(group).filter(|&total| touches[total] != Touch::Nothing) {
                row.clear();
                key::decode_row(self.groups.key(group), &self.def.key, &mut row)?;
                self.totals.values(total, &mut row).map_err(blame)?;
                rows.push(&row, stamps.get(total), out)?;
                last = total;
            }
            if touches[last] == Touch::Delete || has_expired(group) {
                cells.set(group, Update::Delete);
            } else if touches[last] == Touch::Put {
                saved.clear();
                self.totals.save(last, &mut saved);
                cells.set(group, Update::put(cells.key(group), &saved).map_err(blame)?);
            }
        }
        if let Some(lives) = lives {
            lives.store(&self.groups, |group| cells.value(group).is_some(), out.task)?;
        }
        batch.cells.store(cells)?;
        rows.flush(out)
    }
}
