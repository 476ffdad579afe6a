//! Reads the windows that are open, each as the row that it would give if it fired now. Nothing is changed.

use super::{
    buckets::{Buckets, Firing},
    open_sessions::OpenSessions,
    session::{fire_ended, hand_over},
    shape::{SessionLimits, WindowShape},
    slices::OpenSlices,
    state::WindowPlan,
};
use crate::{
    aggregate::Groups,
    base::Result,
    data::{CHUNK_ROWS, Chunk},
    runtime::{Batch, Calendar, Grid, RowScan, Span, StateKey, Timelines, ValueCells, Wanted},
    state::{Key, Loaded, RangePages, Snapshot},
};
use async_trait::async_trait;
use chrono_tz::Tz;
use std::{collections::VecDeque, sync::Arc};

/// The most keys of sessions that are read at a time. Each may have many.
const SESSION_KEYS: usize = 256;

pub(super) struct OpenRows {
    plan: Arc<WindowPlan>,
    wanted: Wanted,
    /// For sessions and counts, the cells that list what each key has open.
    heads: Option<RangePages>,
    /// For windows of time, the slices that are being read.
    slices: Vec<SliceKeys>,
    /// Sorts after the cells of all slices so far.
    after: Option<Key>,
}

/// The keys that have a bucket in one slice of time, in order.
struct SliceKeys {
    span: Span,
    pages: RangePages,
    keys: VecDeque<Key>,
}

/// How many keys make about a chunk of windows, at most.
fn keys_a_chunk(grid: Grid) -> usize {
    (CHUNK_ROWS / (grid.length as usize).div_ceil(grid.slide as usize)).max(1)
}

impl OpenRows {
    pub fn new(plan: Arc<WindowPlan>, wanted: Wanted) -> Self {
        Self { plan, wanted, heads: None, slices: Vec::new(), after: None }
    }

    /// Gives `buckets` the next keys that have a head. Gives false if there are no more.
    async fn next_keys(&mut self, most: usize, buckets: &mut Buckets, batch: &Batch) -> Result<bool> {
        let cells = self.plan.collections.open_windows.open(&batch.manifest)?;
        let heads = self.heads.get_or_insert_with(|| RangePages::new(cells.prefix(), self.wanted.keys.clone()));
        let Some(page) = heads.next(&*batch.cells.before().await?, most).await? else { return Ok(false) };
        buckets.keys = cells.keys_among(&page, &self.plan.state.key)?;
        Ok(true)
    }

    async fn load_heads(&self, keys: &Groups, batch: &Batch) -> Result<Loaded> {
        self.plan.collections.open_windows.open(&batch.manifest)?.look_up(keys, &batch.cells).await
    }

    async fn fire_counts(&mut self, grid: Grid, buckets: &mut Buckets, batch: &Batch) -> Result<bool> {
        let has_more = self.next_keys(keys_a_chunk(grid), buckets, batch).await?;
        for (group, mut slices) in (0..).zip(OpenSlices::read_all(&self.load_heads(&buckets.keys, batch).await?)?) {
            slices.fire(grid, group, buckets, |end, _| {
                Some(Firing { group, members: 0..0, end, bounds: None, stamp: None })
            });
        }
        Ok(has_more)
    }

    async fn fire_sessions(&mut self, limits: SessionLimits, buckets: &mut Buckets, batch: &Batch) -> Result<bool> {
        let has_more = self.next_keys(SESSION_KEYS, buckets, batch).await?;
        let mut stored = Timelines::new(self.load_heads(&buckets.keys, batch).await?, batch).await?;
        stored.want_of_all(&[], i64::MIN..=i64::MAX);
        for (group, mut open) in (0..).zip(stored.read_all::<OpenSessions>(batch).await?) {
            if let Some(bucket) = &open.inline {
                hand_over(buckets, group, bucket);
            }
            fire_ended(buckets, limits, group, &mut open, i64::MAX);
        }
        Ok(has_more)
    }

    /// Buckets lie by slice, and then by key. So a key's overlapping windows come of merging the keys of all slices.
    async fn fire_timed(&mut self, grid: Grid, zone: Option<Tz>, buckets: &mut Buckets, batch: &Batch) -> Result<bool> {
        let cells = self.plan.collections.buckets.open(&batch.manifest)?;
        let snapshot = batch.cells.before().await?;
        if self.slices.is_empty() {
            while self.add_slice(cells, &*snapshot, batch).await? && !self.plan.shape.tumbles() {}
            if self.slices.is_empty() {
                return Ok(false);
            }
        }
        let mut spans_by_key = Vec::new();
        while spans_by_key.len() < keys_a_chunk(grid) {
            let Some((key, spans)) = self.take_least_key(cells, &*snapshot).await? else { break };
            buckets.keys.intern(&key);
            spans_by_key.push(spans);
        }
        let heads = OpenSlices::read_all(&self.load_heads(&buckets.keys, batch).await?)?;
        let mut calendar = Calendar::new(grid, zone);
        for ((group, head), mut spans) in (0..).zip(heads).zip(spans_by_key) {
            spans.sort_unstable();
            let done = if head.spans.is_empty() { spans[0].first - 1 } else { head.done };
            OpenSlices { done, spans }.fire(grid, group, buckets, |end, _| {
                let bounds = calendar.instant(end - grid.length)..calendar.instant(end);
                Some(Firing { group, members: 0..0, end, bounds: Some(bounds), stamp: None })
            });
        }
        Ok(true)
    }

    /// Finds the next slice that has any bucket. Gives false if there is none.
    async fn add_slice(&mut self, cells: ValueCells, snapshot: &dyn Snapshot, batch: &Batch) -> Result<bool> {
        let Some((cell, _)) = snapshot.scan(&cells.prefix(), self.after.as_deref(), 1).await?.pop() else {
            return Ok(false);
        };
        batch.memory.grow(size_of::<SliceKeys>())?;
        let span = cells.owner_of(&cell, &self.plan.state.key)?.window.expect("a bucket has a window");
        // No key starts with that byte.
        self.after = Some(cells.cell(StateKey { window: Some(span), fields: &[u8::MAX] }));
        let start = cells.cell(StateKey { window: Some(span), fields: &[] });
        self.slices.push(SliceKeys {
            span,
            pages: RangePages::new(start, self.wanted.keys.clone()),
            keys: VecDeque::new(),
        });
        Ok(true)
    }

    /// Takes the least key that any slice has left, and gives the spans of all that have it.
    async fn take_least_key(&mut self, cells: ValueCells, snapshot: &dyn Snapshot) -> Result<Option<(Key, Vec<Span>)>> {
        let page_len = CHUNK_ROWS.div_ceil(self.slices.len().max(1));
        for slice in self.slices.iter_mut().filter(|slice| slice.keys.is_empty()) {
            for (cell, _) in slice.pages.next(snapshot, page_len).await?.unwrap_or_default() {
                slice.keys.push_back(cells.owner_of(&cell, &self.plan.state.key)?.fields.into());
            }
        }
        self.slices.retain(|slice| !slice.keys.is_empty());
        let Some(least) = self.slices.iter().map(|slice| &slice.keys[0]).min().cloned() else { return Ok(None) };
        let mut spans = Vec::new();
        for slice in self.slices.iter_mut().filter(|slice| slice.keys[0] == least) {
            slice.keys.pop_front();
            spans.push(slice.span);
        }
        Ok(Some((least, spans)))
    }
}

#[async_trait]
impl RowScan for OpenRows {
    async fn next(&mut self, batch: &Batch) -> Result<Option<Chunk>> {
        let mut buckets = Buckets::new(&self.plan, batch)?;
        let has_more = match self.plan.stored_shape.in_manifest(&batch.manifest) {
            WindowShape::Count(grid) => self.fire_counts(grid, &mut buckets, batch).await?,
            WindowShape::Time(grid, zone) => self.fire_timed(grid, zone, &mut buckets, batch).await?,
            WindowShape::Session(limits) => self.fire_sessions(limits, &mut buckets, batch).await?,
        };
        if !has_more {
            return Ok(None);
        }
        Ok(Some(buckets.preview(batch).await?.select(&self.wanted.columns)))
    }
}
