//! Windows of so many rows of a key.

use super::{
    buckets::{Buckets, Firing},
    config::WindowShape,
    grid::Grid,
    slices::Slices,
};
use crate::{
    base::Result,
    data::Chunk,
    operator::aggregate::Feed,
    runtime::{Batch, GroupStamps, Operator, Output, StateDef, TtlTracker},
};
use async_trait::async_trait;
use std::sync::Arc;

pub(crate) struct CountWindow {
    grid: Grid,
    buckets: Buckets,
    /// By slot. A window takes that of its last slice.
    stamps: GroupStamps,
}

impl CountWindow {
    pub fn new(def: &Arc<StateDef>, grid: Grid, batch: &Batch) -> Result<Self> {
        let buckets = Buckets::new(def, WindowShape::Count(grid), Feed::Rows, batch)?;
        Ok(Self { grid, buckets, stamps: GroupStamps::default() })
    }

    /// Fires the windows that a key's rows have filled. With `is_last`, the rest of its rows are forgotten.
    fn settle(&mut self, group: u32, slices: &mut Slices, rows: i64, is_last: bool) {
        let stamp = |slot: u32| self.stamps.get(slot as usize);
        let ended =
            |end, slot| (end <= rows).then(|| Firing { group, members: 0..0, end, bounds: None, stamp: stamp(slot) });
        slices.fire(self.grid, group, &mut self.buckets, ended);
        slices.done = rows;
        if is_last {
            let Buckets { slots, retired, .. } = &mut self.buckets;
            retired.extend(slices.spans.drain(..).map(|span| slots.intern(group, span)));
            slices.done = self.grid.first_end(rows);
        }
    }
}

#[async_trait]
impl Operator for CountWindow {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.buckets.push(chunk, out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, ttl) = (out.task.batch.clone(), self.buckets.def.ttl.clone());
        let lives = match &ttl {
            Some(ttl) => Some(TtlTracker::load(ttl, &mut self.buckets.groups, &self.buckets.input, out.task).await?),
            None => None,
        };
        let mut heads = batch.cells.load(self.buckets.head_keys()).await?;
        let mut all = Slices::read_all(&heads)?;
        // Each key's rows so far, and which of its lives in this batch it is in.
        let mut keys: Vec<(i64, usize)> = all.iter().map(|slices| (slices.done, 0)).collect();
        let mut input = std::mem::take(&mut self.buckets.input);
        for (chunk, assigned) in &mut input {
            let stamps = ttl.as_ref().map(|ttl| ttl.time.stamps(chunk, &batch)).transpose()?;
            for (row, group) in assigned.iter_mut().enumerate() {
                let (slices, (rows, life)) = (&mut all[*group as usize], &mut keys[*group as usize]);
                let rows_life =
                    lives.as_ref().zip(stamps).map(|(lives, stamps)| lives.life_at(*group, stamps.get(row).time));
                if let Some(later) = rows_life.filter(|later| later > life) {
                    self.settle(*group, slices, *rows, true);
                    (*rows, *life) = (slices.done, later);
                }
                let span = (self.grid.first_end(*rows), self.grid.last_end(*rows));
                slices.spans.extend((slices.spans.last() != Some(&span)).then_some(span));
                (*rows, *group) = (*rows + 1, self.buckets.slots.intern(*group, span));
                chunk.stamps().inspect(|stamps| self.stamps.note(*group, stamps.get(row)));
            }
        }
        self.buckets.input = input;
        for (group, (slices, (rows, _))) in all.iter_mut().zip(keys).enumerate() {
            self.settle(group as u32, slices, rows, lives.as_ref().is_some_and(|lives| lives.has_expired(group)));
            self.buckets.set(&mut heads, group, group as u32, slices.encode().as_deref())?;
        }
        if let Some(lives) = lives {
            lives.store(&self.buckets.groups, |group| heads.value(group).is_some(), out.task)?;
        }
        batch.cells.store(heads)?;
        self.buckets.fill(|(end, _)| end, out.task).await?;
        self.buckets.finish(out).await
    }
}
