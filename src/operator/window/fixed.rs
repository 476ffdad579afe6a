//! Tumbling and sliding windows of time.
//!
//! A new bucket sets a timer, so a key may have any number of windows open. A tumbling window fires on that timer. A sliding
//! one's comes a moment before the end and enters the slice in the key's head, whose own timer then fires window after window.

use super::{
    buckets::{Buckets, Firing},
    config::WindowShape,
    grid::{Calendar, Grid},
    slices::Slices,
    slicing::place,
    slots::Span,
};
use crate::{
    base::Result,
    data::{Chunk, Stamp},
    operator::aggregate::Feed,
    runtime::{Batch, Operator, Output, StateDef, Task, Time, Timer},
    state::{Reader, put_signed},
};
use async_trait::async_trait;
use chrono_tz::Tz;
use std::sync::Arc;

pub(crate) struct TimeWindow {
    grid: Grid,
    calendar: Calendar,
    time: Time,
    buckets: Buckets,
}

impl TimeWindow {
    pub fn new(
        def: &Arc<StateDef>,
        grid: Grid,
        zone: Option<Tz>,
        time: Time,
        feed: Feed,
        batch: &Batch,
    ) -> Result<Self> {
        let buckets = Buckets::new(def, WindowShape::Time(grid, zone), feed, batch)?;
        Ok(Self { grid, calendar: Calendar::new(grid, zone), time, buckets })
    }

    fn slides(&self) -> bool {
        self.grid.slide < self.grid.length
    }

    /// The buckets whose timers have come, and the keys whose heads' have. New buckets that are not due get a timer.
    fn due(&mut self, new: Vec<usize>, task: &mut Task) -> Result<Vec<(u32, Option<Span>)>> {
        let (mut due, mut note, early) = (Vec::new(), Vec::new(), i64::from(self.slides()));
        for timer in std::mem::take(&mut task.due.timers) {
            let mut reader = Reader(&timer.note);
            let first = (!reader.is_empty()).then(|| reader.time()).transpose()?;
            let span = first.map(|first| reader.time().map(|more| (first, first.wrapping_add(more)))).transpose()?;
            due.push((self.buckets.groups.intern(&timer.key), span));
        }
        for (group, (first, last)) in new.into_iter().map(|slot| self.buckets.slots.all[slot]) {
            let time = self.calendar.instant(first) - early;
            if time <= task.due.reach {
                due.push((group, Some((first, last))));
            } else {
                note.clear();
                [first, last - first].into_iter().for_each(|number| put_signed(&mut note, number.into()));
                task.effects.timers.push(Timer::with_note(time, self.buckets.groups.key(group as usize), &note));
            }
        }
        Ok(due)
    }

    fn firing(calendar: &mut Calendar, grid: Grid, time: Time, group: u32, end: i64) -> Firing {
        let bounds = [end - grid.length, end].map(|position| calendar.instant(position));
        let stamp = (time == Time::Event).then_some(Stamp::at(bounds[1] - 1));
        Firing { group, members: 0..0, end, bounds: Some(bounds), stamp }
    }

    fn tumble(&mut self, due: Vec<(u32, Option<Span>)>) {
        let Buckets { slots, members, firings, retired, .. } = &mut self.buckets;
        for (group, span) in due.into_iter().filter_map(|(group, span)| Some((group, span?))) {
            let firing = Self::firing(&mut self.calendar, self.grid, self.time, group, span.0);
            firings.push(Firing { members: members.len()..members.len() + 1, ..firing });
            members.push(slots.intern(group, span));
        }
        retired.clone_from(members);
    }

    async fn slide(&mut self, mut due: Vec<(u32, Option<Span>)>, task: &mut Task) -> Result<()> {
        due.sort_unstable();
        let (keys, id) = (due.chunk_by(|a, b| a.0 == b.0), self.buckets.id);
        let head = |due: &[(u32, _)]| id.key_of(&[super::WINDOW_HEAD, self.buckets.groups.key(due[0].0 as usize)]);
        let mut heads = task.batch.cells.load(keys.clone().map(head).collect()).await?;
        for (index, (mut slices, due)) in Slices::read_all(&heads)?.into_iter().zip(keys).enumerate() {
            let (group, had_timer) = (due[0].0, !slices.spans.is_empty());
            slices.spans.extend(due.iter().filter_map(|(_, span)| *span));
            slices.spans.sort_unstable();
            if let (false, Some((first, _))) = (had_timer, slices.spans.first()) {
                slices.done = first - 1;
            }
            let ended = |end, _| {
                let has_ended = self.calendar.instant(end) <= task.due.reach;
                has_ended.then(|| Self::firing(&mut self.calendar, self.grid, self.time, group, end))
            };
            let has_fired = slices.fire(self.grid, group, &mut self.buckets, ended);
            if let Some(end) = slices.next_end(self.grid).filter(|_| has_fired || !had_timer) {
                task.effects
                    .timers
                    .push(Timer::new(self.calendar.instant(end), self.buckets.groups.key(group as usize)));
            }
            self.buckets.set(&mut heads, index, group, slices.encode().as_deref())?;
        }
        task.batch.cells.store(heads)
    }
}

#[async_trait]
impl Operator for TimeWindow {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.buckets.push(chunk, out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let Buckets { input, slots, .. } = &mut self.buckets;
        input.iter_mut().for_each(|(chunk, assigned)| place(chunk, assigned, slots));
        let new = self.buckets.fill(|(end, _)| self.calendar.instant(end), out.task).await?;
        let due = self.due(new, out.task)?;
        if self.slides() {
            self.slide(due, out.task).await?;
        } else {
            self.tumble(due);
        }
        self.buckets.firings.sort_by_key(|firing| firing.end);
        self.buckets.finish(out).await
    }
}
