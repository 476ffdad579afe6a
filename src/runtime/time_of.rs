//! How one time follows from another, as the last instant of a window does from that window's start.

use super::windows::{Slicer, Windows};
use crate::data::MICROS_A_DAY;
use std::ops::RangeInclusive;

/// No calendar reaches past this, so a time beyond it counts as its own window.
const LAST_TIME: i64 = 1 << 60;

/// A function of time that never falls. By default it gives the time itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TimeOf(Vec<TimeStep>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum TimeStep {
    Shift(i64),
    /// To the last instant of the first window that holds the time.
    FirstWindow(Windows),
    /// The same for the last such window.
    LastWindow(Windows),
}

impl TimeOf {
    pub fn shifted(micros: i64) -> Self {
        Self(if micros == 0 { Vec::new() } else { vec![TimeStep::Shift(micros)] })
    }

    /// The last instant of the first window that holds a time.
    pub fn first_window(windows: Windows) -> Self {
        Self(vec![TimeStep::FirstWindow(windows)])
    }

    /// The same for the last such window.
    pub fn last_window(windows: Windows) -> Self {
        Self(vec![TimeStep::LastWindow(windows)])
    }

    /// A window's last instant, from its start.
    pub fn window_start(windows: Windows) -> Self {
        let has_one_length = windows.zone.is_none() && !windows.grid.is_of_months;
        if has_one_length { Self::shifted(windows.grid.length * 1000 - 1) } else { Self::last_window(windows) }
    }

    /// A window's last instant, from its end.
    pub fn window_end() -> Self {
        Self::shifted(-1)
    }

    /// This one, and then the other of its result.
    pub fn then(&self, other: &Self) -> Self {
        if let [first @ .., TimeStep::Shift(one)] = &self.0[..]
            && let [TimeStep::Shift(next), last @ ..] = &other.0[..]
        {
            return Self([first, &Self::shifted(one.saturating_add(*next)).0, last].concat());
        }
        Self([&self.0[..], &other.0].concat())
    }

    /// What is left of it after its first steps, if those are the other's.
    pub fn after(&self, first: &Self) -> Option<Self> {
        self.0.strip_prefix(&first.0[..]).map(|rest| Self(rest.to_vec()))
    }

    /// How many of its steps may give the end of a later window than the row's own. Where a zone's clocks skip an hour,
    /// several hopping windows have one start.
    pub fn overshoots(&self) -> usize {
        let may_overshoot = |step: &&TimeStep| matches!(step, TimeStep::LastWindow(windows) if windows.zone.is_some() && !windows.tumbles());
        self.0.iter().filter(may_overshoot).count()
    }

    /// How much later than a time its result may be.
    pub fn distances(&self) -> RangeInclusive<i64> {
        let mut least = 0_i64;
        let mut most = 0_i64;
        for step in &self.0 {
            let (own_least, own_most) = match *step {
                TimeStep::Shift(micros) => (micros, micros),
                TimeStep::FirstWindow(windows) => (0, longest(windows, windows.grid.slide) - 1),
                TimeStep::LastWindow(windows) => (0, longest(windows, windows.grid.length) - 1),
            };
            least = least.saturating_add(own_least);
            most = most.saturating_add(own_most);
        }
        least..=most
    }

    /// Makes it ready to be worked out for many times.
    pub fn times(&self) -> Times {
        let start = |step: &TimeStep| match *step {
            TimeStep::Shift(micros) => RunningStep::Shift(micros),
            TimeStep::FirstWindow(windows) => RunningStep::FirstWindow(Slicer::new(windows)),
            TimeStep::LastWindow(windows) => RunningStep::LastWindow(Slicer::new(windows)),
        };
        Times(self.0.iter().map(start).collect())
    }
}

/// The most microseconds that so many positions of a grid take. A zone's clocks have been set back by as much as a day.
fn longest(windows: Windows, positions: i64) -> i64 {
    let unit = if windows.grid.is_of_months { 31 * MICROS_A_DAY } else { 1000 };
    positions * unit + if windows.zone.is_some() { MICROS_A_DAY } else { 0 }
}

/// A [`TimeOf`] that remembers the windows of its last time.
pub(crate) struct Times(Vec<RunningStep>);

enum RunningStep {
    Shift(i64),
    FirstWindow(Slicer),
    LastWindow(Slicer),
}

impl Times {
    #[inline]
    pub fn at(&mut self, mut time: i64) -> i64 {
        for step in &mut self.0 {
            time = match step {
                RunningStep::Shift(micros) => time.saturating_add(*micros),
                _ if !(-LAST_TIME..LAST_TIME).contains(&time) => time,
                RunningStep::FirstWindow(slicer) => slicer.slice_at(time).first_end - 1,
                RunningStep::LastWindow(slicer) => {
                    let last = slicer.slice_at(time).span.last;
                    slicer.calendar.instant(last) - 1
                }
            };
        }
        time
    }
}
