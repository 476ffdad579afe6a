//! How far event time has come at each point of a topology, and so which timers are due.
//!
//! A spout with event time has an **event clock**. So has each step that holds rows back, such as a window, since what
//! follows that step must wait for those rows. A batch carries all the clocks in one list, and each is known by its
//! index there.

use super::{
    time::{StepTime, Time},
    timer::NextTimers,
};
use crate::{data::NO_WATERMARK, state::Manifest};
use std::sync::Arc;

/// One event clock, as one batch sees it. Its times are in microseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EventClock {
    /// No more rows are expected before this time.
    pub watermark: i64,
    /// A spout's watermark as of the batch before.
    pub earlier: i64,
    /// The time of the last row when the end of finite input last closed every window.
    pub closed: Option<i64>,
    /// The clock's input has ended, or is idle.
    pub is_idle: bool,
}

impl Default for EventClock {
    fn default() -> Self {
        Self { watermark: NO_WATERMARK, earlier: NO_WATERMARK, closed: None, is_idle: false }
    }
}

impl EventClock {
    /// The clock of a stream whose rows come from all of `ids`. It is as slow as the slowest of them.
    pub fn merged(clocks: &[Self], ids: &[usize]) -> Self {
        let inputs = || ids.iter().map(|&id| clocks[id]);
        Self {
            watermark: inputs().map(|clock| clock.watermark).min().unwrap_or(NO_WATERMARK),
            earlier: NO_WATERMARK,
            closed: inputs().filter_map(|clock| clock.closed).max(),
            is_idle: inputs().all(|clock| clock.is_idle),
        }
    }
}

/// When the timers of one keyspace are due.
#[derive(Clone)]
pub(crate) struct TimerSpec {
    /// The keyspace that holds the timers.
    pub keyspace: String,
    pub time: Time,
    /// The clocks that the timers go by.
    pub follows: Vec<usize>,
    /// A timer is due this long after its time. So an edit of a `ttl` holds for the timers that are set already.
    pub lag: i64,
    /// All timers are due once the clocks are idle, so that no row waits for a table that has gone quiet.
    pub fires_when_idle: bool,
    /// The readers of a table's history, which must keep what they may yet ask for.
    pub readers: Readers,
    /// How many sliding windows one timer may fire.
    pub fan_out: Option<FanOut>,
    /// The keys that need a timer, since a `ttl` may be added to a state that has keys already.
    pub adopts: Option<Adoption>,
    /// The keyspace whose keys expire by its floor, and are swept. In format 1 each has a timer all the same.
    pub sweeps: Option<Arc<str>>,
    /// The clock of the step's output, if the step holds rows back by event time.
    pub output: Option<OutputClock>,
}

/// Who looks up a table's history.
#[derive(Clone, Default)]
pub(crate) struct Readers {
    /// The clocks of the spouts whose rows ask.
    pub clocks: Vec<usize>,
    /// The states in which those rows wait.
    pub waiting_in: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct FanOut {
    /// The time from one window to the next.
    pub slide: i64,
    /// The most windows that one timer fires.
    pub windows: usize,
}

/// The value whose keys each need a timer, also those that were stored before there was a `ttl`.
#[derive(Clone)]
pub(crate) struct Adoption {
    pub keyspace: Arc<str>,
    pub tag: Option<u8>,
}

/// The event clock of a step's output.
#[derive(Clone)]
pub(crate) struct OutputClock {
    pub clock: usize,
    pub inputs: Vec<usize>,
    /// How much earlier than its timer the time of an emitted row may be.
    pub holds: i64,
    /// Given the time of the last row that came in, the time of the last that can come out.
    pub last_output: Arc<LastOutput>,
}

type LastOutput = dyn Fn(i64, &Manifest) -> i64 + Send + Sync;

impl TimerSpec {
    pub fn new(keyspace: &str, time: &StepTime) -> Self {
        Self {
            keyspace: keyspace.to_owned(),
            time: time.kind,
            follows: time.clocks.clone(),
            lag: 0,
            fires_when_idle: false,
            readers: Readers::default(),
            fan_out: None,
            adopts: None,
            sweeps: None,
            output: None,
        }
    }

    /// The watermark of the step's input, or else the batch's time.
    pub(super) fn now(&self, clocks: &[EventClock], batch_time_ms: i64) -> i64 {
        if self.time == Time::Processing {
            return batch_time_ms * 1000;
        }
        let input = EventClock::merged(clocks, &self.follows);
        if input.is_idle && self.fires_when_idle { i64::MAX } else { input.watermark }
    }

    /// Timers up to this time are due.
    pub fn horizon(&self, clocks: &[EventClock], next_timers: &NextTimers, batch_time_ms: i64) -> i64 {
        let mut horizon = self.now(clocks, batch_time_ms);
        for &reader in &self.readers.clocks {
            horizon = horizon.min(clocks[reader].earlier);
        }
        for state in &self.readers.waiting_in {
            if let Some(first_waiting) = next_timers.get(state) {
                horizon = horizon.min(first_waiting - 1);
            }
        }
        horizon.saturating_sub(self.lag)
    }

    /// Sets the clock of the step's output, given that every timer up to `fired` fires in this batch.
    ///
    /// That clock stays behind the timers that are left over, so a later window never fires ahead of its input.
    pub fn pass_on(&self, clocks: &mut [EventClock], fired: i64) {
        let Some(output) = &self.output else { return };
        let input = EventClock::merged(clocks, &output.inputs);
        clocks[output.clock] =
            EventClock { watermark: input.watermark.min(fired).saturating_sub(output.holds), ..EventClock::default() };
    }

    /// Has the clock of the step's output say what the end of finite input has closed. It must follow [`Self::pass_on`].
    pub(super) fn pass_on_closed(&self, clocks: &mut [EventClock], manifest: &Manifest) {
        let Some(output) = &self.output else { return };
        let closed = EventClock::merged(clocks, &output.inputs).closed;
        clocks[output.clock].closed = closed.map(|last_row| (output.last_output)(last_row, manifest));
    }
}
