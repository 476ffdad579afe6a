//! The event-time clocks that each batch starts with, kept as batches are cut.
//!
//! Each spout with event time has a [`SpoutClock`]. A spout that is all idle follows the same spout on other shards,
//! and the spouts that it is merged with. So it holds no window up, and its next rows are late where their windows have
//! fired meanwhile.

use super::{
    spout_clock::{NOTICED, SpoutClock, Track},
    stamping,
};
use crate::{
    base::Result,
    data::{NO_WATERMARK, Origin},
    engine::exchange::Announcer,
    plan::Plan,
    runtime::EventClock,
    spout::{Cut, Part, Supply},
    state::{Exchanged, Watermarks},
};
use std::{collections::BTreeMap, time::Duration};

pub(crate) struct Watermarker<'a> {
    plan: &'a Plan,
    /// In the plan's order. A spout without event time has no clock.
    spouts: Vec<Option<SpoutClock>>,
    /// A batch's list of clocks, with those past exchange depth 0 as the shards' progress has set them.
    past_exchange: Vec<EventClock>,
    /// Each shard's clocks of depth 0, as it last announced them. The list is empty where there is only one shard.
    shards_own: Vec<Vec<EventClock>>,
}

impl<'a> Watermarker<'a> {
    pub fn new(plan: &'a Plan, stored: &BTreeMap<String, Watermarks>) -> Self {
        let mut spouts = Vec::new();
        for node in &plan.spouts {
            let stored = stored.get(&*node.name).cloned().unwrap_or_default();
            spouts.push(node.time.map(|time| SpoutClock::new(time, stored)));
        }
        Self { plan, spouts, past_exchange: vec![EventClock::default(); plan.clocks], shards_own: Vec::new() }
    }

    /// Takes in the clocks that the shards have announced.
    pub fn hear(&mut self, announcer: &Announcer<'_>, heard: &Exchanged) {
        self.shards_own = announcer.shards_own_clocks(heard);
        announcer.hear(heard, &mut self.past_exchange);
    }

    /// Stamps the rows of one spout's cut. `listened` is for how long the spout waited for them.
    pub async fn stamp(&mut self, spout: usize, cut: &mut Cut, time_ms: i64, listened: Duration) -> Result<()> {
        let node = &self.plan.spouts[spout];
        let Some(clock) = &mut self.spouts[spout] else { return Ok(()) };
        let parts = stamping::decode(node, &clock.time, std::mem::take(&mut cut.parts), time_ms).await?;
        clock.begin_cut(cut, listened);
        for mut part in parts {
            part.chunk = clock.stamp(part.chunk);
            let is_only_rows = part.tombstones == 0 && part.rejected.is_empty() && node.decoder.is_none();
            cut.parts.push(if is_only_rows { Part::Rows(part.chunk) } else { Part::Decoded(part) });
        }
        clock.end_cut();
        Ok(())
    }

    /// Moves each spout's watermark as far as the cuts so far allow.
    pub fn advance(&mut self) {
        let clocks = self.clocks();
        for spout in self.spouts.iter_mut().flatten() {
            spout.advance_to(clocks[spout.time.clock].watermark);
        }
    }

    /// Notes that the end of finite input has closed every window.
    pub fn seal(&mut self) {
        for (node, clock) in self.plan.spouts.iter().zip(&mut self.spouts) {
            if let Some(clock) = clock
                && node.factory.kind().is_finite
            {
                clock.seal();
            }
        }
    }

    /// Gives a new batch its clocks, and remembers their watermarks as the earlier ones of the batch after.
    pub fn start_batch(&mut self) -> Vec<EventClock> {
        let clocks = self.clocks();
        for spout in self.spouts.iter_mut().flatten() {
            spout.earlier = clocks[spout.time.clock].watermark;
        }
        for clock in &mut self.past_exchange {
            clock.earlier = clock.watermark;
        }
        clocks
    }

    /// The clocks that a batch would start with.
    pub fn clocks(&self) -> Vec<EventClock> {
        self.clocks_with(None)
    }

    /// The clocks as they would be if the spouts without an `idle_after` had this one.
    fn clocks_with(&self, default_idle_after: Option<Duration>) -> Vec<EventClock> {
        let mut clocks = self.past_exchange.clone();
        // Each spout's clock over all shards. An idle spout follows that.
        let mut overall = self.past_exchange.clone();
        for spout in self.spouts.iter().flatten() {
            let id = spout.time.clock;
            clocks[id] = spout.clock(default_idle_after);
            overall[id] = clock_to_follow(self.shards_own.iter().map(|shard| shard[id]).chain([clocks[id]]));
            if clocks[id].is_idle {
                clocks[id].watermark = clocks[id].watermark.max(overall[id].watermark);
            }
        }
        // A spout that is idle on all shards follows the spouts that it is merged with.
        for merged in &self.plan.merged_spouts {
            let ids = merged.iter().filter_map(|&spout| self.spouts[spout].as_ref()).map(|spout| spout.time.clock);
            let followed = clock_to_follow(ids.clone().map(|id| overall[id]));
            for id in ids {
                if overall[id].is_idle {
                    clocks[id].watermark = clocks[id].watermark.max(followed.watermark);
                }
            }
        }
        for spout in self.spouts.iter().flatten() {
            let clock = &mut clocks[spout.time.clock];
            clock.watermark = clock.watermark.min(spout.limit());
        }
        clocks
    }

    /// What the checkpoint keeps of each spout, by name.
    pub fn stored(&self) -> BTreeMap<String, Watermarks> {
        let spouts = self.plan.spouts.iter().zip(&self.spouts);
        spouts.filter_map(|(node, clock)| Some((node.name.to_string(), clock.as_ref()?.stored.clone()))).collect()
    }

    /// A spout's Kafka partitions that are far ahead of one that is still catching up, or has yet to begin.
    pub fn paused(&self, spout: usize) -> Vec<Origin> {
        let Some(clock) = &self.spouts[spout] else { return Vec::new() };
        let Some(limit) = self.pace_for(spout) else { return Vec::new() };
        let is_ahead = |track: &&Track| track.supply == Supply::Some && track.greatest > limit;
        clock.tracks().iter().filter(is_ahead).map(|track| track.origin.clone()).collect()
    }

    /// The pace of the slowest origin that a spout should keep pace with.
    fn pace_for(&self, spout: usize) -> Option<i64> {
        let others = self.plan.paced_spouts.iter().filter(|paced| paced.contains(&spout)).flatten();
        let clocks = others.filter_map(|&other| self.spouts[other].as_ref());
        // Only a spout that fills batches holds others up, so a partition that does not answer never does for long.
        let tracks = clocks.filter(|clock| clock.is_full).flat_map(SpoutClock::tracks);
        let (_, pace) = tracks.filter_map(|track| Some((track.greatest, track.pace()?))).min()?;
        Some(pace)
    }

    /// For each spout, the quiet partition without which a timer would be due, in words.
    pub fn holders(&self, has_timers_due: impl Fn(Vec<EventClock>) -> bool) -> Vec<Option<String>> {
        let held = self.clocks();
        let freed = self.clocks_with(Some(NOTICED));
        let may_timers_wait = if self.shards_own.is_empty() {
            has_timers_due(freed.clone()) && !has_timers_due(held.clone())
        } else {
            // The timers that wait may be on any shard.
            !self.plan.clock_names.is_empty()
        };
        let holder = |spout: &SpoutClock| {
            let id = spout.time.clock;
            let would_move = freed[id].watermark > held[id].watermark || freed[id].is_idle;
            if may_timers_wait && would_move { spout.describe_quiet_origin() } else { None }
        };
        self.spouts.iter().map(|spout| spout.as_ref().and_then(holder)).collect()
    }
}

/// The clock that the idle ones among `clocks` follow: the slowest busy one, or the furthest if all are idle.
fn clock_to_follow(clocks: impl Iterator<Item = EventClock> + Clone) -> EventClock {
    let slowest_busy = clocks.clone().filter(|clock| !clock.is_idle).map(|clock| clock.watermark).min();
    match slowest_busy {
        Some(watermark) => EventClock { watermark, is_idle: false, ..EventClock::default() },
        None => {
            let watermark = clocks.map(|clock| clock.watermark).max().unwrap_or(NO_WATERMARK);
            EventClock { watermark, is_idle: true, ..EventClock::default() }
        }
    }
}

#[cfg(test)]
mod tests;
