//! How far event time has come at each point of a topology, and so which timers are due.
//!
//! A spout with event time has a clock. So has each step that holds rows back, since what follows it must wait for them.

use super::{Time, timers::NextTimers};
use crate::{data::NO_WATERMARK, operator::WindowShape};

#[derive(Clone, Copy, Debug)]
pub(crate) struct EventClock {
    /// No more rows are expected before this time.
    pub watermark: i64,
    /// A spout's, as of the batch before.
    pub earlier: i64,
    /// The last row's time when the end of input last closed every window.
    pub closed: Option<i64>,
    /// Its input has ended, or is idle.
    pub is_idle: bool,
}

impl Default for EventClock {
    fn default() -> Self {
        Self { watermark: NO_WATERMARK, earlier: NO_WATERMARK, closed: None, is_idle: false }
    }
}

impl EventClock {
    /// Of rows that come from all of these.
    pub fn merged(clocks: &[Self], ids: &[usize]) -> Self {
        let each = || ids.iter().map(|&id| clocks[id]);
        Self {
            watermark: each().map(|clock| clock.watermark).min().unwrap_or(NO_WATERMARK),
            closed: each().filter_map(|clock| clock.closed).max(),
            is_idle: each().all(|clock| clock.is_idle),
            ..Self::default()
        }
    }
}

/// A state that has timers.
#[derive(Clone)]
pub(crate) struct TimerSpec {
    pub state: String,
    pub time: Time,
    /// The clocks that its timers go by.
    pub follows: Vec<usize>,
    /// For a history, the spouts' clocks of the streams that read it, and the states in which their rows wait. It keeps
    /// what they may yet ask for.
    pub readers: (Vec<usize>, Vec<String>),
    /// A timer is due this long after its time. So an edit of a `ttl` holds for the timers that are set already.
    pub lag: i64,
    /// Nothing waits for clocks that are idle.
    pub is_impatient: bool,
    /// The slide, and how many windows one timer may fire.
    pub fan_out: Option<(i64, usize)>,
    /// The state whose keys each need a timer, and what precedes the key's fields. They may be older than the `ttl`.
    pub adopts: Option<(String, &'static [u8])>,
    pub onward: Option<OutputClock>,
}

/// The clock of a step's output.
#[derive(Clone)]
pub(crate) struct OutputClock {
    pub clock: usize,
    pub inputs: Vec<usize>,
    /// How much earlier than its timer a row's time may be.
    pub holds: i64,
    pub window: Option<WindowShape>,
}

impl TimerSpec {
    pub fn new(state: &str, time: Time, follows: Vec<usize>) -> Self {
        let (readers, lag, is_impatient, fan_out, adopts, onward) = Default::default();
        Self { state: state.to_owned(), time, follows, readers, lag, is_impatient, fan_out, adopts, onward }
    }

    pub(super) fn now(&self, clocks: &[EventClock], time_ms: i64) -> i64 {
        match (self.time, EventClock::merged(clocks, &self.follows)) {
            (Time::Processing, _) => time_ms * 1000,
            (Time::Event, clock) if clock.is_idle && self.is_impatient => i64::MAX,
            (Time::Event, clock) => clock.watermark,
        }
    }

    /// Timers up to this time are due.
    pub fn horizon(&self, clocks: &[EventClock], fronts: &NextTimers, time_ms: i64) -> i64 {
        let waiting = self.readers.1.iter().filter_map(|state| Some(fronts.get(state)? - 1));
        let asked = self.readers.0.iter().map(|&clock| clocks[clock].earlier).chain(waiting);
        asked.fold(self.now(clocks, time_ms), i64::min).saturating_sub(self.lag)
    }

    /// Sets its output's clock, given that every timer up to `done` fires in this batch.
    pub fn pass_on(&self, clocks: &mut [EventClock], done: i64) {
        let Some(OutputClock { clock, inputs, holds, window }) = &self.onward else { return };
        let input = EventClock::merged(clocks, inputs);
        clocks[*clock] = EventClock {
            watermark: input.watermark.min(done).saturating_sub(*holds),
            closed: input.closed.map(|time| window.as_ref().map_or(time, |shape| shape.last_end(time) - 1)),
            ..EventClock::default()
        };
    }
}
