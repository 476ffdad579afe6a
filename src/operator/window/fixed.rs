//! Tumbling and sliding windows of time.
//!
//! A new bucket sets a timer, so a key may have any number of windows open. A tumbling window fires on that timer.
//!
//! For sliding windows, that timer comes a moment before the bucket's first window ends, and enters the bucket among
//! the key's open slices. The key's own timer then fires window after window.

use super::{
    buckets::{Buckets, Firing},
    slices::OpenSlices,
    slicing::assign_slots,
    slots::Bucket,
    state::WindowPlan,
};
use crate::{
    base::{Result, put_signed},
    data::Chunk,
    runtime::{Batch, Calendar, Grid, Operator, Output, Span, Task, Time, Timer},
    state::Reader,
};
use async_trait::async_trait;
use std::sync::Arc;

pub(super) struct TimeWindow {
    windows: TimeGrid,
    buckets: Buckets,
}

/// Where windows lie in time.
struct TimeGrid {
    grid: Grid,
    calendar: Calendar,
    time: Time,
}

/// A key that is woken. They sort by key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Woken {
    group: u32,
    /// The bucket whose timer has come. `None` for the key's own timer.
    bucket: Option<Span>,
}

impl TimeGrid {
    fn slides(&self) -> bool {
        self.grid.slide < self.grid.length
    }

    /// The firing of the window that ends at a position, but for its members.
    fn firing(&mut self, group: u32, end: i64) -> Firing {
        let bounds = self.calendar.instant(end - self.grid.length)..self.calendar.instant(end);
        let stamp = self.time.stamp_at(bounds.end - 1);
        Firing { group, members: 0..0, end, bounds: Some(bounds), stamp }
    }
}

/// The note of a bucket's timer.
fn encode_span(span: Span) -> Vec<u8> {
    let mut note = Vec::new();
    put_signed(&mut note, span.first.into());
    put_signed(&mut note, (span.last - span.first).into());
    note
}

/// A key's own timer has no note.
fn decode_span(note: &[u8]) -> Result<Option<Span>> {
    if note.is_empty() {
        return Ok(None);
    }
    let mut reader = Reader(note);
    let first = reader.time()?;
    Ok(Some(Span { first, last: first.wrapping_add(reader.time()?) }))
}

impl TimeWindow {
    pub fn new(plan: &Arc<WindowPlan>, batch: &Batch) -> Result<Self> {
        let (grid, zone) = plan.stored_shape.grid(&batch.manifest);
        let windows = TimeGrid { grid, calendar: Calendar::new(grid, zone), time: plan.time };
        Ok(Self { windows, buckets: Buckets::new(plan, batch)? })
    }

    /// Gives the timers that have come, and the new buckets that are due at once. The other new buckets get a timer.
    fn wake(&mut self, new_slots: Vec<usize>, task: &mut Task) -> Result<Vec<Woken>> {
        let mut woken = Vec::new();
        for timer in std::mem::take(&mut task.due.timers) {
            woken.push(Woken { group: self.buckets.keys.intern(&timer.key), bucket: decode_span(&timer.note)? });
        }
        let head_start = if self.windows.slides() { 1 } else { 0 };
        for slot in new_slots {
            let Bucket { group, span } = self.buckets.slots.all[slot];
            let time = self.windows.calendar.instant(span.first) - head_start;
            if time <= task.due.reach {
                woken.push(Woken { group, bucket: Some(span) });
            } else {
                let key = self.buckets.keys.key(group as usize);
                task.effects.timers.push(Timer::with_note(time, key, &encode_span(span)));
            }
        }
        Ok(woken)
    }

    /// Each bucket is one window.
    fn tumble(&mut self, woken: Vec<Woken>) {
        let buckets = &mut self.buckets;
        for Woken { group, bucket } in woken {
            let Some(span) = bucket else { continue };
            let slot = buckets.slots.intern(group, span);
            let members = buckets.members.len()..buckets.members.len() + 1;
            buckets.firings.push(Firing { members, ..self.windows.firing(group, span.first) });
            buckets.members.push(slot);
            buckets.retired.push(slot);
        }
    }

    async fn slide(&mut self, mut woken: Vec<Woken>, task: &mut Task) -> Result<()> {
        woken.sort_unstable();
        let by_key: Vec<&[Woken]> = woken.chunk_by(|a, b| a.group == b.group).collect();
        let plan = self.buckets.plan.clone();
        let open = plan.collections.open_windows.open(&task.batch.manifest)?;
        let cells = by_key.iter().map(|woken| open.cell(self.buckets.keys.key(woken[0].group as usize))).collect();
        let mut cells = task.batch.cells.load(cells).await?;
        for (index, mut slices) in OpenSlices::read_all(&cells)?.into_iter().enumerate() {
            self.slide_key(by_key[index], &mut slices, task);
            let key = self.buckets.keys.key(by_key[index][0].group as usize);
            plan.state.set(&mut cells, index, key, slices.encode().as_deref())?;
        }
        task.batch.cells.store(cells)
    }

    /// Enters one key's woken buckets among its slices, fires its windows that have ended, and keeps its timer set.
    fn slide_key(&mut self, woken: &[Woken], slices: &mut OpenSlices, task: &mut Task) {
        let group = woken[0].group;
        let had_timer = !slices.spans.is_empty();
        slices.spans.extend(woken.iter().filter_map(|woken| woken.bucket));
        slices.spans.sort_unstable();
        if !had_timer && let Some(span) = slices.spans.first() {
            slices.done = span.first - 1;
        }
        let grid = self.windows.grid;
        let if_ended = |end, _| {
            let has_ended = self.windows.calendar.instant(end) <= task.due.reach;
            has_ended.then(|| self.windows.firing(group, end))
        };
        let has_fired = slices.fire(grid, group, &mut self.buckets, if_ended);
        let needs_timer = has_fired || !had_timer;
        if needs_timer && let Some(end) = slices.next_end(grid) {
            let key = self.buckets.keys.key(group as usize);
            task.effects.timers.push(Timer::new(self.windows.calendar.instant(end), key));
        }
    }
}

#[async_trait]
impl Operator for TimeWindow {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.buckets.push(chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        for input in &mut self.buckets.input {
            assign_slots(&input.chunk, &mut input.groups, &mut self.buckets.slots);
        }
        let new_slots = self.buckets.fill(|span| self.windows.calendar.instant(span.first), out.task).await?;
        let woken = self.wake(new_slots, out.task)?;
        if self.windows.slides() {
            self.slide(woken, out.task).await?;
        } else {
            self.tumble(woken);
        }
        self.buckets.firings.sort_by_key(|firing| firing.end);
        self.buckets.finish(out).await
    }
}
