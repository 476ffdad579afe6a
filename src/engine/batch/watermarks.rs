//! The spouts' watermarks, kept as batches are cut.
//!
//! A spout's is the least of those of its Kafka partitions or unfinished files, but for the idle ones. A spout that is all
//! idle follows those that it is merged with, so its next rows are late where their windows have fired meanwhile.

use super::stamping;
use crate::{
    base::Result,
    data::{NO_WATERMARK, Origin, show_time},
    plan::Plan,
    runtime::EventClock,
    spout::{Cut, Part, SpoutTime, Supply},
    state::Watermarks,
};
use std::{collections::BTreeMap, time::Duration};

/// A partition that has been quiet for so long is named, if something waits for it.
const NOTICED: Duration = Duration::from_secs(10);
/// A partition is paused only if it is this far ahead, and further than the slowest would get in so many batches.
const LEAD: i64 = 60_000_000;
const LEAD_BATCHES: i64 = 4;
/// Others wait for a partition's first record until so many batches have run dry. Then it counts as not answering.
const MOST_MISSED: u32 = 3;

struct Track {
    origin: Origin,
    supply: Supply,
    greatest: i64,
    /// How far it came in the last batch that it had rows in.
    stride: i64,
    quiet: Duration,
    /// How many batches ran dry after a full one. Until the partition's first record, each was a wait for it in vain.
    missed: u32,
}

impl Track {
    /// The time past which other partitions wait for this one. `None` if none should.
    fn pace(&self) -> Option<i64> {
        match known(self.greatest) {
            _ if self.supply != Supply::Some => None,
            Some(greatest) => Some(greatest.saturating_add(self.stride.saturating_mul(LEAD_BATCHES).max(LEAD))),
            // Its first record may have any time, and no watermark moves until that has come.
            None if self.missed < MOST_MISSED => Some(NO_WATERMARK),
            None => None,
        }
    }
}

struct SpoutClock {
    time: SpoutTime,
    stored: Watermarks,
    /// The watermark of the last batch.
    earlier: i64,
    /// `None` before its first cut.
    tracks: Option<Vec<Track>>,
    is_full: bool,
}

fn stored_name(origin: &Origin) -> String {
    origin.partition.map_or_else(|| origin.source.to_string(), |partition| format!("{}:{partition}", origin.source))
}

fn known(time: i64) -> Option<i64> {
    (time != NO_WATERMARK).then_some(time)
}

impl SpoutClock {
    /// The tracks that hold the watermark back, if they count as idle after so long.
    fn holding(&self, idle_after: Option<Duration>) -> impl Iterator<Item = &Track> {
        let is_idle = move |track: &Track| {
            track.supply == Supply::CaughtUp && idle_after.is_some_and(|limit| track.quiet >= limit)
        };
        self.tracks.iter().flatten().filter(move |track| track.supply != Supply::Ended && !is_idle(track))
    }

    fn clock(&self, patience: Option<Duration>) -> EventClock {
        let least = self.holding(self.time.idle_after.or(patience)).map(|track| track.greatest).min();
        let reached = self.tracks.as_ref().and(least.or(self.stored.greatest)).zip(self.time.delay);
        let own = reached.map(|(time, delay)| time.saturating_sub(delay));
        EventClock {
            watermark: own.max(self.stored.watermark).unwrap_or(NO_WATERMARK),
            earlier: self.earlier,
            closed: self.stored.closed,
            is_idle: self.tracks.is_some() && least.is_none(),
        }
    }

    /// Takes on the cut's origins, in order.
    fn track(&mut self, cut: &Cut, elapsed: Duration) -> &mut [Track] {
        let only = [(Origin { source: "".into(), partition: None }, cut.supply)];
        let earlier = self.tracks.take().unwrap_or_default().into_iter().map(|track| (track.origin.clone(), track));
        let mut earlier: BTreeMap<_, _> = earlier.collect();
        let ran_dry = self.is_full && cut.supply != Supply::Plenty;
        let track = |(origin, supply): &(Origin, Supply)| match earlier.remove(origin) {
            Some(track) => {
                let missed = track.missed.saturating_add(ran_dry.into());
                Track { supply: *supply, quiet: track.quiet + elapsed, missed, ..track }
            }
            None => {
                let greatest = self.stored.origins.get(&stored_name(origin)).copied().unwrap_or(NO_WATERMARK);
                Track { origin: origin.clone(), supply: *supply, greatest, stride: 0, quiet: Duration::ZERO, missed: 0 }
            }
        };
        let mut tracks: Vec<_> =
            if cut.origins.is_empty() { &only[..] } else { &cut.origins }.iter().map(track).collect();
        tracks.sort_by(|a, b| a.origin.cmp(&b.origin));
        self.is_full = cut.supply == Supply::Plenty;
        self.tracks.insert(tracks)
    }
}

pub(crate) struct Watermarker<'a> {
    plan: &'a Plan,
    /// By spout.
    spouts: Vec<Option<SpoutClock>>,
    /// The clocks above level 0, as the shards' marks have set them.
    pub heard: Vec<EventClock>,
    /// Each shard's clocks of level 0.
    pub peers: Vec<Vec<EventClock>>,
}

impl<'a> Watermarker<'a> {
    pub fn new(plan: &'a Plan, stored: &BTreeMap<String, Watermarks>) -> Self {
        let spouts = plan.spouts.iter().map(|node| {
            let stored = stored.get(&*node.name).cloned().unwrap_or_default();
            let earlier = stored.watermark.unwrap_or(NO_WATERMARK);
            node.time.map(|time| SpoutClock { time, stored, earlier, tracks: None, is_full: false })
        });
        Self { plan, spouts: spouts.collect(), heard: vec![EventClock::default(); plan.clocks], peers: Vec::new() }
    }

    /// Stamps the rows of one spout's cut. `elapsed` is for how long it was listened to.
    pub async fn stamp(&mut self, spout: usize, cut: &mut Cut, time_ms: i64, elapsed: Duration) -> Result<()> {
        let (node, Some(clock)) = (&self.plan.spouts[spout], &mut self.spouts[spout]) else { return Ok(()) };
        let (time, floor) = (clock.time, clock.stored.watermark.unwrap_or(NO_WATERMARK));
        let runs = stamping::decode(node, &time, std::mem::take(&mut cut.parts), time_ms).await?;
        let tracks = clock.track(cut, elapsed);
        let mut before: Vec<i64> = tracks.iter().map(|track| track.greatest).collect();
        for mut run in runs {
            let index =
                run.chunk.origin().and_then(|origin| tracks.binary_search_by(|track| track.origin.cmp(origin)).ok());
            let track = &mut tracks[index.unwrap_or(0)];
            let before = &mut before[index.unwrap_or(0)];
            let is_heard = run.chunk.len() > 0;
            run.chunk = stamping::stamp(run.chunk, &time, &mut track.greatest, floor);
            if is_heard {
                if *before == NO_WATERMARK {
                    // A partition's first stride counts from its first record.
                    *before = run.chunk.stamps().map_or(track.greatest, |stamps| stamps.get(0).time);
                }
                track.quiet = Duration::ZERO;
                track.stride = track.greatest.saturating_sub(*before);
            }
            let is_whole = run.tombstones == 0 && run.rejected.is_empty() && node.decoder.is_none();
            cut.parts.push(if is_whole { Part::Rows(run.chunk) } else { Part::Decoded(run) });
        }
        let greatest = tracks.iter().filter_map(|track| known(track.greatest)).max();
        let open = tracks.iter().filter(|track| track.supply != Supply::Ended && track.greatest != NO_WATERMARK);
        clock.stored.origins = open.map(|track| (stored_name(&track.origin), track.greatest)).collect();
        clock.stored.greatest = clock.stored.greatest.max(greatest);
        Ok(())
    }

    /// Moves each watermark as far as the cuts so far allow.
    pub fn advance(&mut self) {
        let clocks = self.clocks();
        for clock in self.spouts.iter_mut().flatten() {
            clock.stored.watermark = known(clocks[clock.time.clock].watermark);
        }
    }

    /// The end of finite input has closed every window.
    pub fn seal(&mut self) {
        let finite = self.spouts.iter_mut().zip(&self.plan.spouts).filter(|(_, node)| node.factory.kind().is_finite);
        for Watermarks { watermark, greatest, closed, .. } in
            finite.filter_map(|(clock, _)| Some(&mut clock.as_mut()?.stored))
        {
            (*watermark, *closed) = ((*watermark).max(*greatest), *greatest);
        }
    }

    /// Gives the batch's clocks.
    pub fn start_batch(&mut self) -> Vec<EventClock> {
        let clocks = self.clocks();
        self.spouts.iter_mut().flatten().for_each(|spout| spout.earlier = clocks[spout.time.clock].watermark);
        self.heard.iter_mut().for_each(|clock| clock.earlier = clock.watermark);
        clocks
    }

    /// The clocks that a batch would start with.
    pub fn clocks(&self) -> Vec<EventClock> {
        self.clocks_with(None)
    }

    fn clocks_with(&self, patience: Option<Duration>) -> Vec<EventClock> {
        let mut clocks = self.heard.clone();
        self.spouts.iter().flatten().for_each(|spout| clocks[spout.time.clock] = spout.clock(patience));
        let mut own = clocks.clone();
        for id in self.spouts.iter().flatten().map(|spout| spout.time.clock) {
            // Partitions that are idle follow those of the same spout on other shards.
            let others = || self.peers.iter().map(|clocks| clocks[id]).chain([clocks[id]]);
            let busy = others().filter(|clock| !clock.is_idle).map(|clock| clock.watermark).min();
            let reached = busy.or_else(|| others().map(|clock| clock.watermark).max()).unwrap_or(NO_WATERMARK);
            (own[id].watermark, own[id].is_idle) = (reached, busy.is_none());
            if clocks[id].is_idle {
                clocks[id].watermark = clocks[id].watermark.max(reached);
            }
        }
        for merged in &self.plan.merged_spouts {
            let ids = || merged.iter().filter_map(|&spout| Some(self.spouts[spout].as_ref()?.time.clock));
            let busy = ids().filter(|&id| !own[id].is_idle).map(|id| own[id].watermark).min();
            let reached = busy.or_else(|| ids().map(|id| own[id].watermark).max()).unwrap_or(NO_WATERMARK);
            ids().filter(|&id| own[id].is_idle).for_each(|id| clocks[id].watermark = clocks[id].watermark.max(reached));
        }
        clocks
    }

    pub fn stored(&self) -> BTreeMap<String, Watermarks> {
        let spouts = self.plan.spouts.iter().zip(&self.spouts);
        spouts.filter_map(|(node, clock)| Some((node.name.to_string(), clock.as_ref()?.stored.clone()))).collect()
    }

    /// A spout's Kafka partitions that are far ahead of one that is still catching up, or has yet to begin.
    pub fn paused(&self, spout: usize) -> Vec<Origin> {
        let tracks = |spout: usize| self.spouts[spout].iter().flat_map(|clock| clock.tracks.iter().flatten());
        // Only a spout that fills batches holds others up, so a partition that does not answer never does for long.
        let fills = |spout: &&usize| self.spouts[**spout].as_ref().is_some_and(|clock| clock.is_full);
        let others = self.plan.paced_spouts.iter().filter(|paced| paced.contains(&spout)).flatten().filter(fills);
        let paces = others.flat_map(|&other| tracks(other)).filter_map(|track| Some((track.greatest, track.pace()?)));
        let Some((_, limit)) = paces.min() else { return Vec::new() };
        let ahead = tracks(spout).filter(|track| track.supply == Supply::Some && track.greatest > limit);
        ahead.map(|track| track.origin.clone()).collect()
    }

    /// For each spout, the quiet partition without which a timer would be due, in words.
    pub fn holders(&self, is_due: impl Fn(Vec<EventClock>) -> bool) -> Vec<Option<String>> {
        let (now, freed) = (self.clocks(), self.clocks_with(Some(NOTICED)));
        // The timers that wait may be on any shard.
        let matters = if self.peers.is_empty() {
            is_due(freed.clone()) && !is_due(now.clone())
        } else {
            !self.plan.clock_names.is_empty()
        };
        let holder = |spout: &Option<SpoutClock>| {
            let spout = spout.as_ref().filter(|spout| matters && spout.time.idle_after.is_none())?;
            let track = spout.holding(None).min_by_key(|track| track.greatest)?;
            let (held, free) = (now[spout.time.clock], freed[spout.time.clock]);
            let is_cause = track.quiet >= NOTICED && (free.watermark > held.watermark || free.is_idle);
            let name = track.origin.partition.map_or_else(|| "the spout".to_owned(), |_| track.origin.to_string());
            let since = known(track.greatest)
                .map_or("has had no record".to_owned(), |time| format!("is quiet at {}", show_time(time)));
            is_cause.then(|| format!("{name} {since}. To go on without it, set `event_time.idle_after`"))
        };
        self.spouts.iter().map(holder).collect()
    }
}

#[cfg(test)]
mod tests;
