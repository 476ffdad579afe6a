//! How far one spout has come in event time.
//!
//! An **origin** is one of the spout's Kafka partitions or files. The spout's watermark is the least of its origins'
//! greatest times, less the delay. Origins that have ended or are idle don't count.

use super::stamping;
use crate::{
    data::{Chunk, NO_WATERMARK, Origin, show_time},
    runtime::EventClock,
    spout::{Cut, SpoutTime, Supply},
    state::Watermarks,
};
use std::{collections::BTreeMap, time::Duration};

/// An origin that has been quiet for so long is named to the user, if a timer waits for it.
pub(super) const NOTICED: Duration = Duration::from_secs(10);
/// An origin is paused only if it is this far ahead of the slowest, in microseconds.
const LEAD: i64 = 60_000_000;
/// It must also be further ahead than the slowest would get in so many batches.
const LEAD_BATCHES: i64 = 4;
/// Others wait for an origin's first record until so many batches have run dry. Then it counts as not answering.
const MOST_MISSED: u32 = 3;

/// How far one origin has come.
pub(super) struct Track {
    pub origin: Origin,
    pub supply: Supply,
    /// The greatest event time that the origin has had, or `NO_WATERMARK`.
    pub greatest: i64,
    /// What `greatest` was before the last cut. In an origin's first cut with rows, it is the first row's time.
    stride_from: i64,
    /// How far the origin came in the last cut that it had rows in.
    stride: i64,
    /// For how long the origin has been listened to since its last row.
    quiet: Duration,
    /// How many batches ran dry after a full one. Until the origin's first record, each was a wait for it in vain.
    missed: u32,
}

impl Track {
    fn new(origin: &Origin, stored: &Watermarks) -> Self {
        let greatest = stored.origins.get(&stored_name(origin)).copied().unwrap_or(NO_WATERMARK);
        Self {
            origin: origin.clone(),
            supply: Supply::Some,
            greatest,
            stride_from: greatest,
            stride: 0,
            quiet: Duration::ZERO,
            missed: 0,
        }
    }

    /// The time past which other origins wait for this one. `None` if none should.
    pub fn pace(&self) -> Option<i64> {
        if self.supply != Supply::Some {
            return None;
        }
        match known(self.greatest) {
            Some(greatest) => Some(greatest.saturating_add(self.stride.saturating_mul(LEAD_BATCHES).max(LEAD))),
            // The origin's first record may have any time, and no watermark moves until that has come.
            None if self.missed < MOST_MISSED => Some(NO_WATERMARK),
            None => None,
        }
    }

    /// Whether the origin holds the watermark back, if it counts as idle once it has been quiet for `idle_after`.
    fn holds_watermark(&self, idle_after: Option<Duration>) -> bool {
        match self.supply {
            Supply::Plenty | Supply::Some => true,
            Supply::CaughtUp => idle_after.is_none_or(|limit| self.quiet < limit),
            Supply::Ended => false,
        }
    }
}

pub(super) struct SpoutClock {
    pub time: SpoutTime,
    /// What the checkpoint keeps of the spout.
    pub stored: Watermarks,
    /// The watermark that the last batch started with.
    pub earlier: i64,
    /// The origins of the last cut, sorted. `None` before the spout's first cut.
    tracks: Option<Vec<Track>>,
    /// The spout filled its part of the last batch.
    pub is_full: bool,
}

impl SpoutClock {
    pub fn new(time: SpoutTime, stored: Watermarks) -> Self {
        let earlier = stored.watermark.unwrap_or(NO_WATERMARK);
        Self { time, stored, earlier, tracks: None, is_full: false }
    }

    pub fn tracks(&self) -> &[Track] {
        self.tracks.as_deref().unwrap_or_default()
    }

    fn watermark(&self) -> i64 {
        self.stored.watermark.unwrap_or(NO_WATERMARK)
    }

    /// The origin that holds the watermark back the most.
    fn slowest(&self, idle_after: Option<Duration>) -> Option<&Track> {
        self.tracks().iter().filter(|track| track.holds_watermark(idle_after)).min_by_key(|track| track.greatest)
    }

    /// The clock by this spout's own origins. `default_idle_after` holds where the spout has no `idle_after`.
    pub fn clock(&self, default_idle_after: Option<Duration>) -> EventClock {
        let mut clock = EventClock {
            watermark: self.watermark(),
            earlier: self.earlier,
            closed: self.stored.closed,
            is_idle: false,
        };
        if self.tracks.is_none() {
            return clock;
        }
        if let Some(ceiling) = self.time.ceiling {
            return self.replayed_clock(clock, ceiling);
        }
        let reached = match self.slowest(self.time.idle_after.or(default_idle_after)) {
            Some(slowest) => Some(slowest.greatest),
            None => {
                clock.is_idle = true;
                self.stored.greatest
            }
        };
        if let Some(reached) = reached
            && let Some(delay) = self.time.delay
        {
            clock.watermark = clock.watermark.max(reached.saturating_sub(delay));
        }
        clock
    }

    /// Moves a clock on in a replay. An origin that has reached its stop has no more rows, and so holds nothing back.
    fn replayed_clock(&self, mut clock: EventClock, ceiling: i64) -> EventClock {
        let reached = match self.slowest(Some(Duration::ZERO)) {
            Some(slowest) => self.time.delay.map_or(NO_WATERMARK, |delay| slowest.greatest.saturating_sub(delay)),
            None => {
                clock.is_idle = self.slowest(None).is_none() || self.time.idle_after.is_some();
                ceiling
            }
        };
        clock.watermark = clock.watermark.max(reached.min(ceiling));
        clock
    }

    /// The greatest watermark that the spout may get by following others.
    pub fn limit(&self) -> i64 {
        self.time.ceiling.map_or(i64::MAX, |ceiling| ceiling.max(self.watermark()))
    }

    pub fn advance_to(&mut self, watermark: i64) {
        assert!(watermark >= self.watermark(), "a spout's watermark never goes back");
        self.stored.watermark = known(watermark);
    }

    /// Notes that the end of the spout's input has closed every window, so that a later row for one of them is late.
    pub fn seal(&mut self) {
        self.stored.watermark = self.stored.watermark.max(self.stored.greatest);
        self.stored.closed = self.stored.greatest;
    }

    /// Takes on a cut's origins, and forgets all others. `listened` is for how long the spout waited for that cut.
    pub fn begin_cut(&mut self, cut: &Cut, listened: Duration) {
        // A spout that lists no origins counts as one.
        let whole_spout = [(Origin { source: "".into(), partition: None }, cut.supply)];
        let origins = if cut.origins.is_empty() { &whole_spout[..] } else { &cut.origins };
        let has_run_dry = self.is_full && cut.supply != Supply::Plenty;
        let earlier = self.tracks.take().unwrap_or_default();
        let mut earlier: BTreeMap<_, _> = earlier.into_iter().map(|track| (track.origin.clone(), track)).collect();

        let mut tracks = Vec::with_capacity(origins.len());
        for (origin, supply) in origins {
            let mut track = match earlier.remove(origin) {
                Some(mut track) => {
                    track.quiet += listened;
                    if has_run_dry {
                        track.missed = track.missed.saturating_add(1);
                    }
                    track
                }
                None => Track::new(origin, &self.stored),
            };
            track.supply = *supply;
            track.stride_from = track.greatest;
            tracks.push(track);
        }
        tracks.sort_by(|a, b| a.origin.cmp(&b.origin));
        self.tracks = Some(tracks);
        self.is_full = cut.supply == Supply::Plenty;
    }

    /// Stamps one chunk of the cut that has begun, and moves its origin past it.
    pub fn stamp(&mut self, chunk: Chunk) -> Chunk {
        let floor = self.watermark();
        let tracks = self.tracks.as_mut().expect("a cut has begun");
        let index = chunk.origin().and_then(|origin| tracks.binary_search_by(|track| track.origin.cmp(origin)).ok());
        let track = &mut tracks[index.unwrap_or(0)];
        let chunk = stamping::stamp(chunk, &self.time, &mut track.greatest, floor);
        if chunk.len() > 0 {
            if track.stride_from == NO_WATERMARK {
                track.stride_from = chunk.stamps().map_or(track.greatest, |stamps| stamps.get(0).time);
            }
            track.stride = track.greatest.saturating_sub(track.stride_from);
            track.quiet = Duration::ZERO;
        }
        chunk
    }

    /// Notes for the checkpoint how far the cut has taken the origins.
    pub fn end_cut(&mut self) {
        self.stored.origins.clear();
        for track in self.tracks.iter().flatten() {
            let Some(greatest) = known(track.greatest) else { continue };
            self.stored.greatest = self.stored.greatest.max(Some(greatest));
            if track.supply != Supply::Ended {
                self.stored.origins.insert(stored_name(&track.origin), greatest);
            }
        }
    }

    /// Tells the user of the slowest origin, if that has long been quiet and no `idle_after` will ever pass it by.
    pub fn describe_quiet_origin(&self) -> Option<String> {
        if self.time.idle_after.is_some() {
            return None;
        }
        let track = self.slowest(None)?;
        if track.quiet < NOTICED {
            return None;
        }
        let name = match track.origin.partition {
            Some(_) => track.origin.to_string(),
            None => "the spout".to_owned(),
        };
        let since = match known(track.greatest) {
            Some(time) => format!("is quiet at {}", show_time(time)),
            None => "has had no record".to_owned(),
        };
        Some(format!("{name} {since}. To go on without it, set `event_time.idle_after`"))
    }
}

/// An origin's name in the checkpoint.
fn stored_name(origin: &Origin) -> String {
    match origin.partition {
        Some(partition) => format!("{}:{partition}", origin.source),
        None => origin.source.to_string(),
    }
}

fn known(time: i64) -> Option<i64> {
    (time != NO_WATERMARK).then_some(time)
}
