//! What a shard makes of the others' marks, and which it sends.
//!
//! A shard's level 0 speaks for its own spouts. Its level n + 1 is the least of all shards' level n. So one level above the
//! plan's deepest says that every shard has committed all that came of some input.

use crate::{
    base::planted,
    data::{NO_WATERMARK, millis},
    plan::Plan,
    runtime::{EventClock, NextTimers},
    state::{DepthProgress, Exchanged, ShardProgress},
};
use std::time::Duration;

/// Spouts wait while a shard is behind by this part of the exchange's retention.
const LONGEST_BEHIND: u32 = 4;
/// A shard says how far it has read each time that has moved by this part of it.
const HEARTBEAT: u32 = 16;

/// One shard's part in the rounds, from one recovery to the next.
pub(crate) struct Rounds {
    /// The one that this shard started when it first ran in this process, or 0.
    pub asked: i64,
    /// The latest.
    pub current: i64,
    /// The last in which its own spouts had caught up: those with `load_first`, and all.
    pub loaded: i64,
    pub drained: i64,
    pub keeps_parcels: Duration,
}

impl Rounds {
    /// Gives whether a new round has begun.
    pub fn hear(&mut self, heard: &Exchanged) -> bool {
        let latest = heard.marks().map(|marks| marks.round).fold(self.current, i64::max);
        std::mem::replace(&mut self.current, latest) < latest
    }

    /// The marks to send, but for their clocks.
    pub fn marks(&self, plan: &Plan, heard: &Exchanged, read_until_ms: i64) -> ShardProgress {
        let passed_on = (0..plan.program.depth()).map(|level| DepthProgress {
            loaded: heard.least(level, |level| level.loaded),
            drained: heard.least(level, |level| level.drained),
            ..DepthProgress::default()
        });
        let own = DepthProgress { loaded: self.loaded, drained: self.drained, ..DepthProgress::default() };
        let step = millis(self.keeps_parcels / HEARTBEAT).max(1);
        let read_until_ms = read_until_ms - read_until_ms % step;
        ShardProgress { round: self.current, read_until_ms, levels: [own].into_iter().chain(passed_on).collect() }
    }

    /// Whether each shard that has no idle spout has caught up. One that has must first follow their watermarks.
    pub fn have_leaders_drained(&self, heard: &Exchanged) -> bool {
        let is_done =
            |own: &DepthProgress| own.drained >= self.current || own.clocks.values().any(|(_, is_idle)| *is_idle);
        heard.marks().all(|marks| marks.round >= self.current && marks.levels.first().is_some_and(is_done))
    }

    /// A shard that has left parcels unread for so long that no more should be sent.
    pub fn laggard(&self, heard: &Exchanged, now_ms: i64) -> Option<usize> {
        let oldest = now_ms.saturating_sub(millis(self.keeps_parcels / LONGEST_BEHIND));
        heard.marks().position(|marks| marks.read_until_ms < oldest)
    }
}

/// Turns clocks into marks and back.
pub(crate) struct Announcer<'a>(pub &'a Plan);

impl Announcer<'_> {
    fn clock(marks: &ShardProgress, level: usize, name: &str) -> EventClock {
        let said = marks.levels.get(level).and_then(|level| level.clocks.get(name));
        let (watermark, is_idle) = said.copied().unwrap_or((NO_WATERMARK, false));
        EventClock { watermark, is_idle, ..EventClock::default() }
    }

    /// Each shard's clocks of level 0.
    pub fn peers(&self, heard: &Exchanged) -> Vec<Vec<EventClock>> {
        let clocks = |marks| {
            let mut clocks = vec![EventClock::default(); self.0.clocks_a_level()];
            self.0.clock_names.iter().for_each(|(name, id)| clocks[*id] = Self::clock(marks, 0, name));
            clocks
        };
        heard.marks().map(clocks).collect()
    }

    /// Sets the clocks above level 0. An idle shard is waited for too: it follows the others by itself, and so knows which
    /// of its next rows are late.
    pub fn hear(&self, heard: &Exchanged, clocks: &mut [EventClock]) {
        for level in 0..self.0.program.depth() {
            for (name, id) in &self.0.clock_names {
                let each = || heard.marks().map(|marks| Self::clock(marks, level, name));
                let watermarks = each().map(|clock| clock.watermark);
                let clock = &mut clocks[(level + 1) * self.0.clocks_a_level() + id];
                let least = if planted!(FastestShardIsWatermark) { watermarks.max() } else { watermarks.min() };
                (clock.watermark, clock.is_idle) = (least.unwrap_or(NO_WATERMARK), each().all(|clock| clock.is_idle));
            }
        }
    }

    /// The marks after `sent`, given a batch's draft of them, its clocks, and the timers that it has left.
    pub fn announce(
        &self,
        sent: &ShardProgress,
        mut draft: ShardProgress,
        mut clocks: Vec<EventClock>,
        fronts: &NextTimers,
        time_ms: i64,
    ) -> ShardProgress {
        for timed in self.0.timed.iter() {
            let (horizon, front) = (timed.horizon(&clocks, fronts, time_ms), fronts.get(&timed.state));
            timed.pass_on(&mut clocks, front.map_or(horizon, |front| horizon.min(front.saturating_sub(1))));
            if front.is_some_and(|front| front <= horizon) {
                draft.levels.iter_mut().skip(1).for_each(|level| level.drained = 0);
            }
        }
        for (index, level) in draft.levels.iter_mut().enumerate().take(self.0.program.depth()) {
            let clock = |id: usize| clocks[index * self.0.clocks_a_level() + id];
            let named =
                self.0.clock_names.iter().map(|(name, id)| (name.clone(), (clock(*id).watermark, clock(*id).is_idle)));
            level.clocks = named.filter(|(_, clock)| *clock != (NO_WATERMARK, false)).collect();
        }
        let mut marks = sent.clone();
        marks.absorb(draft);
        marks
    }
}
