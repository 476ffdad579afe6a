//! The shape of a window.

use super::grid::{Calendar, Grid};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type, parse_zone},
    runtime::{StateDef, Time},
};
use chrono_tz::Tz;
use std::time::Duration;

/// A key's open slices are listed in one cell, which each window that fires writes again.
const MAX_SLIDES: i64 = 10_000;
const MAX_LENGTH: i64 = 1 << 42;

/// How long windows are, and how often one ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowConfig {
    kind: Kind,
    /// In rows, or in milliseconds. A session's is its gap.
    length: i64,
    slide: i64,
    max_length: Option<i64>,
    zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Count,
    Time,
    Session,
}

/// What is no whole number of milliseconds becomes 0, which is refused.
fn millis(time: Duration) -> i64 {
    if time.subsec_nanos().is_multiple_of(1_000_000) { time.as_millis().try_into().unwrap_or(i64::MAX) } else { 0 }
}

impl WindowConfig {
    fn new(kind: Kind, [length, slide]: [i64; 2]) -> Self {
        Self { kind, length, slide, max_length: None, zone: None }
    }

    /// Fires every `rows` rows of a key, over those rows.
    pub fn tumbling_count(rows: usize) -> Self {
        Self::sliding_count(rows, rows)
    }

    /// Fires every `slide` rows of a key, over its last `length`. Early windows are partial.
    pub fn sliding_count(length: usize, slide: usize) -> Self {
        Self::new(Kind::Count, [length, slide].map(|rows| rows.try_into().unwrap_or(i64::MAX)))
    }

    /// Windows of time that follow each other, aligned to the epoch.
    pub fn tumbling_time(length: Duration) -> Self {
        Self::sliding_time(length, length)
    }

    /// Windows of time, one of which starts at each multiple of `slide` since the epoch.
    pub fn sliding_time(length: Duration, slide: Duration) -> Self {
        Self::new(Kind::Time, [length, slide].map(millis))
    }

    /// A window for each run of a key's rows that are less than `gap` apart. It ends `gap` after its last row.
    pub fn session(gap: Duration) -> Self {
        Self::new(Kind::Session, [millis(gap); 2])
    }

    /// Ends a session this long after its first row at the latest.
    pub fn max_length(mut self, length: Duration) -> Self {
        self.max_length = Some(millis(length));
        self
    }

    /// Aligns windows of time to the clocks of a zone, such as `Europe/Berlin`. A day there may have 23 or 25 hours.
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.zone = Some(zone.into());
        self
    }

    pub(crate) fn shape(&self) -> Result<WindowShape> {
        let Self { kind, length, slide, max_length, .. } = *self;
        let mistake = if slide.min(length) < 1 || length.max(max_length.unwrap_or(0)) > MAX_LENGTH {
            "a window's sizes must be whole rows or milliseconds, at least one, and at most a century".to_owned()
        } else if slide > length {
            "its slide is longer than its length, so some rows would be in no window. Shorten the slide".to_owned()
        } else if length / slide > MAX_SLIDES {
            format!("a window is at most {MAX_SLIDES} slides long. Lengthen the slide")
        } else if max_length.is_some_and(|most| kind != Kind::Session || most < length) {
            "`max_length` is for a session, and can't be shorter than its gap".to_owned()
        } else if self.zone.is_some() && kind != Kind::Time {
            "only tumbling and sliding windows of time are aligned. Remove `timezone`".to_owned()
        } else {
            return Ok(match kind {
                Kind::Count => WindowShape::Count(Grid::ending_at_slides(length, slide)),
                Kind::Time => WindowShape::Time(
                    Grid::starting_at_slides(length, slide),
                    self.zone.as_deref().map(parse_zone).transpose()?,
                ),
                Kind::Session => {
                    WindowShape::Session { gap: length * 1000, max_length: max_length.map(|most| most * 1000) }
                }
            });
        };
        Err(Error::invalid(mistake))
    }
}

/// A [`WindowConfig`] that has been checked.
#[derive(Clone, Copy)]
pub(crate) enum WindowShape {
    Count(Grid),
    Time(Grid, Option<Tz>),
    /// In microseconds.
    Session {
        gap: i64,
        max_length: Option<i64>,
    },
}

impl WindowShape {
    /// Whether each row is in one window of time, which its own time tells.
    pub fn tumbles(&self) -> bool {
        matches!(self, Self::Time(grid, _) if grid.length == grid.slide)
    }

    /// See [`TimerSpec::fan_out`](crate::runtime::TimerSpec::fan_out).
    pub fn fan_out(&self) -> Option<(i64, usize)> {
        let Self::Time(grid, _) = self else { return None };
        Some((grid.slide * 1000, (grid.length as usize).div_ceil(grid.slide as usize)))
    }

    /// The latest that a window may end if it has no row after a time.
    pub fn last_end(&self, time: i64) -> i64 {
        match *self {
            Self::Count(_) => time + 1,
            Self::Time(grid, zone) => {
                let mut calendar = Calendar::new(grid, zone);
                calendar.instant(grid.last_end(calendar.position(time)))
            }
            Self::Session { gap, .. } => time + gap,
        }
    }

    /// The key, a window's bounds if it is of time, then the aggregates.
    pub fn fields(&self, def: &StateDef) -> Result<Fields> {
        let bounds = ["window_start", "window_end"].into_iter().filter(|_| !matches!(self, Self::Count(_)));
        let values = def.fields[def.key.len()..].iter().cloned();
        def.key.with(bounds.map(|name| Field::new(name, Type::Timestamp)).chain(values))
    }

    /// The manifest holds this text.
    pub fn describe(&self, time: Time) -> String {
        match self {
            Self::Count(Grid { length, slide, .. }) => format!("windows of {length} every {slide} rows"),
            Self::Time(Grid { length, slide, .. }, zone) => {
                format!("windows of {length} every {slide} ms of {} in {}", time.name(), zone.unwrap_or(Tz::UTC))
            }
            Self::Session { gap, max_length } => {
                let most = max_length.map(|most| format!(", at most {} ms long,", most / 1000)).unwrap_or_default();
                format!("sessions with gaps of {} ms of {}{most}", gap / 1000, time.name())
            }
        }
    }
}

/// The size of a window: a `usize` of rows, or a [`Duration`].
pub trait WindowSize: Copy {
    /// Windows of this length, one every `slide`.
    fn sliding_by(self, slide: Self) -> WindowConfig;
}

impl WindowSize for usize {
    fn sliding_by(self, slide: Self) -> WindowConfig {
        WindowConfig::sliding_count(self, slide)
    }
}

impl WindowSize for Duration {
    fn sliding_by(self, slide: Self) -> WindowConfig {
        WindowConfig::sliding_time(self, slide)
    }
}
