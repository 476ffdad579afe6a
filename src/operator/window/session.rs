//! Sessions: runs of a key's rows with no long gap.

use super::{
    buckets::{Buckets, Firing},
    lateness::Lateness,
    open_sessions::OpenSessions,
    shape::SessionLimits,
    state::WindowPlan,
};
use crate::{
    base::Result,
    data::{Chunk, NO_WATERMARK},
    runtime::{Batch, GroupedChunk, LateRows, Operator, Output, Span, Task, Timelines, Timer},
};
use async_trait::async_trait;
use std::sync::Arc;

/// Where late rows go to a sink, its input has the stream's own columns after the prepared ones.
pub(super) struct SessionWindow {
    limits: SessionLimits,
    /// A row before this time is late, since the end of an earlier run's input closed its key's sessions.
    closed: i64,
    late: LateRows,
    buckets: Buckets,
}

/// A session's bucket is in one window, and its number stands in for that.
fn span_of(bucket: i64) -> Span {
    Span { first: bucket, last: bucket }
}

impl SessionWindow {
    pub fn new(plan: &Arc<WindowPlan>, limits: SessionLimits, lateness: &Lateness, batch: &Batch) -> Result<Self> {
        Ok(Self {
            limits,
            closed: lateness.closed(batch).unwrap_or(i64::MIN),
            late: lateness.rows.clone(),
            buckets: Buckets::new(plan, batch)?,
        })
    }

    /// Asks for the stored sessions that the batch's rows may join, and for those that may have ended.
    fn want_sessions(&self, stored: &mut Timelines, task: &Task) -> Result<()> {
        for GroupedChunk { chunk, groups } in &self.buckets.input {
            let stamps = self.buckets.plan.time.stamps(chunk, task.batch.time_ms)?;
            for (row, &group) in groups.iter().enumerate() {
                let time = stamps.get(row).time;
                stored.want(group as usize, &[], time..=time + self.limits.gap);
            }
        }
        stored.want_of_all(&[], i64::MIN..=task.due.reach);
        Ok(())
    }

    /// Puts each row in a session of its key. Gives the rows that are not late, each with its slot.
    fn place(&mut self, input: GroupedChunk, keys: &mut [OpenSessions], out: &mut Output<'_>) -> Result<GroupedChunk> {
        let GroupedChunk { mut chunk, groups } = input;
        let stamps = self.buckets.plan.time.stamps(&chunk, out.task.batch.time_ms)?;
        let mut slots = Vec::new();
        let mut late = Vec::new();
        for (row, group) in groups.into_iter().enumerate() {
            let stamp = stamps.get(row);
            let bucket = if stamp.time < self.closed { None } else { keys[group as usize].add(stamp, self.limits) };
            match bucket {
                Some(bucket) => slots.push(self.buckets.slots.intern(group, span_of(bucket))),
                None => late.push(row as u32),
            }
        }
        if !late.is_empty() {
            let mut keep = vec![true; chunk.len()];
            for &row in &late {
                keep[row as usize] = false;
            }
            let own_columns: Vec<usize> = (self.buckets.plan.aggregation.prepared.len()..chunk.columns.len()).collect();
            self.late.handle(&chunk.select(&own_columns), late, out)?;
            chunk = chunk.filter(&keep.into())?;
        }
        Ok(GroupedChunk { chunk, groups: slots })
    }

    /// Fires a key's sessions that have ended by `reach`. Gives whether any had.
    fn fire_ended(&mut self, group: u32, open: &mut OpenSessions, reach: i64) -> bool {
        let buckets = &mut self.buckets;
        let firings_before = buckets.firings.len();
        for (_, session) in open.sessions.extract_if(.., |_, session| session.end(self.limits) <= reach) {
            let first_member = buckets.members.len();
            for &bucket in &session.buckets {
                let slot = buckets.slots.intern(group, span_of(bucket));
                buckets.members.push(slot);
                buckets.retired.push(slot);
            }
            let end = session.end(self.limits);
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

    /// Fires a key's sessions that have ended, and sets the timers of the rest.
    fn settle(&mut self, group: u32, open: &mut OpenSessions, task: &mut Task) {
        let reach = task.due.reach;
        let has_fired = self.fire_ended(group, open, reach);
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
        let batch = out.task.batch.clone();
        let plan = self.buckets.plan.clone();
        for timer in std::mem::take(&mut out.task.due.timers) {
            self.buckets.keys.intern(&timer.key);
        }
        let heads = plan.collections.open_windows.open(&batch.manifest)?.load(&self.buckets.keys, &batch.cells).await?;
        let mut stored = Timelines::new(heads, &batch).await?;
        self.want_sessions(&mut stored, out.task)?;
        let mut keys: Vec<OpenSessions> = stored.read(&batch).await?;

        for input in std::mem::take(&mut self.buckets.input) {
            let placed = self.place(input, &mut keys, out)?;
            self.buckets.input.push(placed);
        }
        for (group, open) in keys.iter_mut().enumerate() {
            self.settle(group as u32, open, out.task);
            stored.set(group, open).map_err(|error| plan.state.blame_key(self.buckets.keys.key(group), error))?;
        }
        stored.store(&batch).await?;
        self.buckets.fill(|span| span.first, out.task).await?;
        self.buckets.firings.sort_by_key(|firing| firing.bounds.as_ref().map(|bounds| bounds.end));
        self.buckets.finish(out).await
    }
}
