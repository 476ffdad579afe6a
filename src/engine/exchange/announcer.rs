//! Turns a batch's event-time clocks into shard progress, and the progress of all shards back into clocks.
//!
//! A batch has one list of clocks: those of exchange depth 0, then as many for depth 1, and so on. In shard progress a
//! clock goes by its name, since its place in that list may change with an edit.

use crate::{
    base::planted,
    data::NO_WATERMARK,
    plan::Plan,
    runtime::{EventClock, NextTimers},
    state::{Exchanged, ShardProgress},
};

pub(crate) struct Announcer<'a> {
    plan: &'a Plan,
}

impl<'a> Announcer<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan }
    }

    /// The place in a batch's list of the clock that has the place `id` at depth 0.
    fn index(&self, depth: usize, id: usize) -> usize {
        depth * self.plan.clocks_a_depth() + id
    }

    /// Each shard's clocks of depth 0, as it last announced them.
    pub fn shards_own_clocks(&self, heard: &Exchanged) -> Vec<Vec<EventClock>> {
        let mut by_shard = Vec::new();
        for progress in heard.progress() {
            let mut clocks = vec![EventClock::default(); self.plan.clocks_a_depth()];
            for (name, id) in &self.plan.clock_names {
                clocks[*id] = announced_clock(progress, 0, name);
            }
            by_shard.push(clocks);
        }
        by_shard
    }

    /// Sets each clock past depth 0 to the least that any shard has announced of it at the depth before.
    ///
    /// An idle shard is waited for too. It follows the others by itself, and so knows which of its next rows are late.
    pub fn hear(&self, heard: &Exchanged, clocks: &mut [EventClock]) {
        for depth in 0..self.plan.program.depth() {
            for (name, id) in &self.plan.clock_names {
                let announced = || heard.progress().map(|progress| announced_clock(progress, depth, name));
                let watermarks = announced().map(|clock| clock.watermark);
                let least = if planted!(FastestShardIsWatermark) { watermarks.max() } else { watermarks.min() };
                let clock = &mut clocks[self.index(depth + 1, *id)];
                clock.watermark = least.unwrap_or(NO_WATERMARK);
                clock.is_idle = announced().all(|clock| clock.is_idle);
            }
        }
    }

    /// The progress that follows `sent`: a batch's `draft`, completed with its clocks and the timers that it has left.
    pub fn announce(
        &self,
        sent: &ShardProgress,
        mut draft: ShardProgress,
        mut clocks: Vec<EventClock>,
        next_timers: &NextTimers,
        time_ms: i64,
    ) -> ShardProgress {
        for timers in self.plan.timers.iter() {
            let horizon = timers.horizon(&clocks, next_timers, time_ms);
            match next_timers.get(&timers.keyspace) {
                // A due timer is left, and may yet send rows. So the step's clock stays behind it, and the shard can't
                // say that what it received is drained, or that it has paused.
                Some(next_timer) if next_timer <= horizon => {
                    timers.pass_on(&mut clocks, next_timer.saturating_sub(1));
                    for progress in draft.depths.iter_mut().skip(1) {
                        progress.drained = 0;
                    }
                    for progress in &mut draft.depths {
                        progress.paused = 0;
                    }
                }
                Some(_) | None => timers.pass_on(&mut clocks, horizon),
            }
        }
        // No exchange follows the deepest stages, so no shard needs their clocks.
        for (depth, progress) in draft.depths.iter_mut().enumerate().take(self.plan.program.depth()) {
            for (name, id) in &self.plan.clock_names {
                let clock = clocks[self.index(depth, *id)];
                if clock.watermark != NO_WATERMARK || clock.is_idle {
                    progress.set_clock(name, clock.watermark, clock.is_idle);
                }
            }
        }
        let mut progress = sent.clone();
        progress.absorb(draft);
        progress
    }
}

/// A clock that a shard has not announced has no watermark, and is not idle.
fn announced_clock(progress: &ShardProgress, depth: usize, name: &str) -> EventClock {
    match progress.depths.get(depth).and_then(|depth| depth.clocks.get(name)) {
        Some(clock) => EventClock { watermark: clock.watermark, is_idle: clock.is_idle, ..EventClock::default() },
        None => EventClock::default(),
    }
}
