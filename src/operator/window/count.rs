//! Windows of so many rows of a key. A row's position is how many rows of its key came before it.

use super::{
    buckets::{Buckets, Firing},
    slices::OpenSlices,
    state::WindowPlan,
};
use crate::{
    base::Result,
    data::Chunk,
    runtime::{Batch, Expiry, Grid, GroupStamps, GroupedChunk, Operator, Output, Span, TtlSegments},
};
use async_trait::async_trait;
use std::sync::Arc;

pub(super) struct CountWindow {
    grid: Grid,
    buckets: Buckets,
    /// By slot. A window takes the stamp of its last slice.
    stamps: GroupStamps,
}

/// How far one key has come.
struct KeyCount {
    slices: OpenSlices,
    /// The position of its next row.
    rows: i64,
    /// How many times it has started afresh in this batch.
    restarts: usize,
}

impl CountWindow {
    pub fn new(plan: &Arc<WindowPlan>, grid: Grid, batch: &Batch) -> Result<Self> {
        Ok(Self { grid, buckets: Buckets::new(plan, batch)?, stamps: GroupStamps::default() })
    }

    /// Counts a chunk's rows, and replaces the group of each by its slot.
    fn place(&mut self, input: &mut GroupedChunk, keys: &mut [KeyCount], segments: &TtlSegments) -> Result<()> {
        let restarts = segments.restarts(input)?;
        let stamps = input.chunk.stamps();
        for (row, number) in input.groups.iter_mut().enumerate() {
            let group = *number;
            let key = &mut keys[group as usize];
            if restarts[row] > key.restarts {
                self.fire_full(group, key);
                self.forget(group, key);
                key.restarts = restarts[row];
            }
            let span = Span { first: self.grid.first_end(key.rows), last: self.grid.last_end(key.rows) };
            if key.slices.spans.last() != Some(&span) {
                key.slices.spans.push(span);
            }
            key.rows += 1;
            *number = self.buckets.slots.intern(group, span);
            if let Some(stamps) = stamps {
                self.stamps.note(*number, stamps.get(row));
            }
        }
        Ok(())
    }

    /// Fires the windows that a key's rows have filled.
    fn fire_full(&mut self, group: u32, key: &mut KeyCount) {
        let if_ended = |end, last_slot: u32| {
            let stamp = self.stamps.get(last_slot as usize);
            (end <= key.rows).then_some(Firing { group, members: 0..0, end, bounds: None, stamp })
        };
        key.slices.fire(self.grid, group, &mut self.buckets, if_ended);
        key.slices.done = key.rows;
    }

    /// Drops the rows of a key whose `ttl` is over. Its count goes on from the next slide, so no bucket is used twice.
    fn forget(&mut self, group: u32, key: &mut KeyCount) {
        for span in key.slices.spans.drain(..) {
            self.buckets.retired.push(self.buckets.slots.intern(group, span));
        }
        key.rows = self.grid.first_end(key.rows);
        key.slices.done = key.rows;
    }
}

#[async_trait]
impl Operator for CountWindow {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.buckets.push(chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let plan = self.buckets.plan.clone();
        let mut input = std::mem::take(&mut self.buckets.input);
        let (expiry, segments) = Expiry::load(&plan.state, &mut self.buckets.keys, &input, out.task).await?;
        let mut open =
            plan.collections.open_windows.open(&batch.manifest)?.load(&self.buckets.keys, &batch.cells).await?;
        let stored = OpenSlices::read_all(&open)?.into_iter();
        let mut keys: Vec<KeyCount> =
            stored.map(|slices| KeyCount { rows: slices.done, slices, restarts: 0 }).collect();

        for chunk in &mut input {
            self.place(chunk, &mut keys, &segments)?;
        }
        self.buckets.input = input;
        for (group, key) in keys.iter_mut().enumerate() {
            self.fire_full(group as u32, key);
            if expiry.has_expired(group) {
                self.forget(group as u32, key);
            }
            plan.state.set(&mut open, group, self.buckets.keys.key(group), key.slices.encode().as_deref())?;
        }
        expiry.store(&plan.state, &self.buckets.keys, &open, out.task)?;
        batch.cells.store(open)?;
        self.buckets.fill(|span| span.first, out.task).await?;
        self.buckets.finish(out).await
    }
}
