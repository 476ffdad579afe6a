//! Sessions: runs of a key's rows with no long gap.

use super::{
    buckets::{Buckets, Firing},
    lateness::Lateness,
    open_sessions::{InlineBucket, OpenSessions},
    rows_by_key::RowsByKey,
    shape::SessionLimits,
    state::WindowPlan,
};
use crate::{
    base::{HeldMemory, Result},
    data::{Arena, Chunk, NO_WATERMARK},
    runtime::{Batch, GroupedChunk, LateRows, Operator, Output, Span, Task, Timeline, Timelines, Timer},
    state::Bytes,
};
use async_trait::async_trait;
use std::sync::Arc;

/// Where late rows go to a sink, its input has the stream's own columns after the prepared ones.
pub(super) struct SessionWindow {
    limits: SessionLimits,
    /// A row before this time is late, since the end of an earlier run's input closed its key's sessions.
    closed: i64,
    late: LateRows,
    may_inline: bool,
    /// Some aggregate goes by the order in which rows arrive.
    keeps_order: bool,
    buckets: Buckets,
    waiting: WaitingHeads,
}

/// The heads that can be set only once the batch's rows are folded into their inline buckets.
#[derive(Default)]
struct WaitingHeads {
    /// The slot of each one's inline bucket.
    slots: Vec<u32>,
    /// Each in its compact form, which takes far less memory than its decoded one.
    encoded: Arena,
}

/// A session's bucket is in one window, and its number stands in for that.
fn span_of(bucket: i64) -> Span {
    Span { first: bucket, last: bucket }
}

/// Gives the buckets an inline one's totals, since it has no cell to read them from. Gives its slot.
pub(super) fn hand_over(buckets: &mut Buckets, group: u32, bucket: &InlineBucket) -> u32 {
    let slot = buckets.slots.intern(group, span_of(bucket.number));
    let totals = if bucket.totals.is_empty() { None } else { Some(&bucket.totals[..]) };
    buckets.values.set_inline(slot as usize, totals);
    slot
}

/// Fires a key's sessions that have ended by `reach`. Gives whether any had.
pub(super) fn fire_ended(
    buckets: &mut Buckets,
    limits: SessionLimits,
    group: u32,
    open: &mut OpenSessions,
    reach: i64,
) -> bool {
    let firings_before = buckets.firings.len();
    for (_, session) in open.sessions.extract_if(.., |_, session| session.end(limits) <= reach) {
        let first_member = buckets.members.len();
        for &bucket in &session.buckets {
            let slot = buckets.slots.intern(group, span_of(bucket));
            buckets.members.push(slot);
            buckets.retired.push(slot);
            open.inline.take_if(|inline| inline.number == bucket);
        }
        let end = session.end(limits);
        buckets.firings.push(Firing {
            group,
            members: first_member..buckets.members.len(),
            // Every member belongs to it.
            end: i64::MIN,
            bounds: Some(session.start..end),
            stamp: buckets.plan.time.stamp_at(end - 1),
        });
        open.fired = open.fired.max(end);
    }
    buckets.firings.len() > firings_before
}

impl SessionWindow {
    pub fn new(plan: &Arc<WindowPlan>, limits: SessionLimits, lateness: &Lateness, batch: &Batch) -> Result<Self> {
        // Recovery finds out the type of an untyped mean from the cells of buckets, so it must stay in those.
        let parts = &batch.manifest.state(&plan.state.name)?.shape.aggregates;
        let has_untyped_mean = parts.iter().any(|part| part.is_mean_of_unknown_type());
        let members = &plan.aggregation.members;
        let has_small_totals =
            !plan.aggregation.stores_rows && members.iter().all(|member| member.aggregate.is_small());
        Ok(Self {
            limits,
            closed: lateness.closed(batch).unwrap_or(i64::MIN),
            late: lateness.rows.clone(),
            may_inline: batch.manifest.has_format_2() && has_small_totals && !has_untyped_mean,
            keeps_order: members.iter().any(|member| member.goes_by_arrival),
            buckets: Buckets::new(plan, batch)?,
            waiting: WaitingHeads::default(),
        })
    }

    /// Gives the keys of the timers groups too, and numbers all groups in the order of their cells.
    fn gather_keys(&mut self, timers: Vec<Timer>) {
        for timer in timers {
            self.buckets.keys.intern(&timer.key);
        }
        let renumbered = self.buckets.keys.sort();
        for group in self.buckets.input.iter_mut().flat_map(|chunk| &mut chunk.groups) {
            *group = renumbered[*group as usize];
        }
    }

    /// Reads the stored sessions that the batch's rows may join, and those that may have ended.
    async fn read_sessions(&mut self, rows: &RowsByKey, task: &Task) -> Result<Timelines> {
        let Task { batch, due, .. } = task;
        let Buckets { plan, keys, .. } = &self.buckets;
        let heads = plan.collections.open_windows.open(&batch.manifest)?.load(keys, &batch.cells).await?;
        let mut stored = Timelines::new(heads, batch).await?;
        for group in 0..keys.len() {
            for row in rows.of(group) {
                stored.want(group, &[], row.stamp.time..=row.stamp.time + self.limits.gap);
            }
        }
        stored.want_of_all(&[], i64::MIN..=due.reach);
        stored.read(batch).await?;
        Ok(stored)
    }

    /// Puts each row in a session of its key, and settles the key. Gives each row's slot, or `None` if it is late.
    fn place_rows(&mut self, rows: &RowsByKey, stored: &mut Timelines, task: &mut Task) -> Result<Vec<Option<u32>>> {
        let mut slots = vec![None; rows.len()];
        for group in 0..self.buckets.keys.len() as u32 {
            let mut open: OpenSessions = stored.get(group as usize)?;
            let first_new = open.next_bucket();
            for row in rows.of(group as usize).iter().filter(|row| row.stamp.time >= self.closed) {
                if let Some(bucket) = open.add(row.stamp, self.limits, self.keeps_order) {
                    slots[row.position] = Some(self.buckets.slots.intern(group, span_of(bucket)));
                }
            }
            if self.may_inline && open.inline.is_none() && open.next_bucket() > first_new {
                open.inline = Some(InlineBucket { number: first_new, totals: Bytes::new() });
            }
            let inline_slot = open.inline.as_ref().map(|bucket| hand_over(&mut self.buckets, group, bucket));
            self.settle(group, &mut open, task);
            // The inline bucket is gone if its session has just fired.
            match inline_slot {
                Some(slot) if open.inline.is_some() => {
                    self.waiting.slots.push(slot);
                    self.waiting.encoded.push_with(|bytes| open.encode(bytes));
                }
                _ => self.set_head(group, &open, stored)?,
            }
            self.buckets.slots.end_group();
        }
        Ok(slots)
    }

    fn set_head(&self, group: u32, open: &OpenSessions, stored: &mut Timelines) -> Result<()> {
        let Buckets { plan, keys, .. } = &self.buckets;
        stored.set(group as usize, open).map_err(|error| plan.state.blame_key(keys.key(group as usize), error))
    }

    /// Sets the heads that have waited for their totals.
    fn set_waiting_heads(&self, stored: &mut Timelines) -> Result<()> {
        for (&slot, encoded) in self.waiting.slots.iter().zip(self.waiting.encoded.iter()) {
            let mut open = OpenSessions::decode(encoded)?;
            if let Some(bucket) = &mut open.inline {
                bucket.totals = Bytes::from_slice(self.buckets.values.get(slot as usize).unwrap_or_default());
            }
            self.set_head(self.buckets.slots.all[slot as usize].group, &open, stored)?;
        }
        Ok(())
    }

    /// Gives a chunk's rows that are not late, each with its slot.
    fn without_late(&self, mut chunk: Chunk, slots: &[Option<u32>], out: &mut Output<'_>) -> Result<GroupedChunk> {
        let late: Vec<u32> = (0..chunk.len() as u32).filter(|&row| slots[row as usize].is_none()).collect();
        if !late.is_empty() {
            let own_columns: Vec<usize> = (self.buckets.plan.aggregation.prepared.len()..chunk.columns.len()).collect();
            self.late.handle(&chunk.select(&own_columns), late, out)?;
            let keep: Vec<bool> = slots.iter().map(Option::is_some).collect();
            chunk = chunk.filter(&keep.into())?;
        }
        Ok(GroupedChunk { chunk, groups: slots.iter().flatten().copied().collect() })
    }

    /// Fires a key's sessions that have ended, and sets the timers of the rest.
    fn settle(&mut self, group: u32, open: &mut OpenSessions, task: &mut Task) {
        let reach = task.due.reach;
        let has_fired = fire_ended(&mut self.buckets, self.limits, group, open, reach);
        let key = self.buckets.keys.key(group as usize);
        for session in open.sessions.values_mut() {
            let end = session.end(self.limits);
            if session.timer.is_none_or(|time| time <= reach || time > end) {
                session.timer = Some(end);
                task.effects.timers.push(Timer::new(end, key));
            }
        }
        if !open.sessions.is_empty() {
            return;
        }
        // From a gap after the last session on, a row before its end is late by its own time. Until then it is not.
        open.is_remembered = open.fired != NO_WATERMARK && open.fired + self.limits.gap > reach;
        if open.is_remembered && has_fired {
            task.effects.timers.push(Timer::new(open.fired + self.limits.gap, key));
        }
    }
}

#[async_trait]
impl Operator for SessionWindow {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.buckets.push(chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.gather_keys(std::mem::take(&mut out.task.due.timers));
        let batch = out.task.batch.clone();
        let rows = RowsByKey::new(&self.buckets.input, self.buckets.keys.len(), self.buckets.plan.time, &batch)?;
        let mut held = HeldMemory::new(&batch.memory);
        held.add(rows.memory())?;
        let mut stored = self.read_sessions(&rows, out.task).await?;
        let all_slots = self.place_rows(&rows, &mut stored, out.task)?;
        held.add(self.waiting.encoded.memory())?;

        let mut slots = all_slots.as_slice();
        for GroupedChunk { chunk, .. } in std::mem::take(&mut self.buckets.input) {
            let (own, rest) = slots.split_at(chunk.len());
            let placed = self.without_late(chunk, own, out)?;
            self.buckets.input.push(placed);
            slots = rest;
        }
        self.buckets.fill(|span| span.first, out.task).await?;
        self.set_waiting_heads(&mut stored)?;
        stored.store(&batch).await?;
        self.buckets.firings.sort_by_key(|firing| firing.bounds.as_ref().map(|bounds| bounds.end));
        self.buckets.finish(out).await
    }
}
