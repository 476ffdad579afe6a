//! The shape of a window, and its arithmetic.

use crate::data::{Error, Result};
use std::{fmt, ops::Range, time::Duration};

/// A key's panes are listed in one cell, which each batch that touches the key writes again.
const MAX_PANES: i64 = 10_000;

/// How long windows are, and how often one ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowConfig {
    /// In rows, or in milliseconds.
    length: i64,
    slide: i64,
    pub(crate) is_timed: bool,
}

impl WindowConfig {
    /// Fires every `rows` rows of a key, over those rows.
    pub fn tumbling_count(rows: usize) -> Self {
        Self::sliding_count(rows, rows)
    }

    /// Fires every `slide` rows of a key, over its last `length`. Early windows are partial.
    pub fn sliding_count(length: usize, slide: usize) -> Self {
        let [length, slide] = [length, slide].map(|rows| rows.try_into().unwrap_or(i64::MAX));
        Self { length, slide, is_timed: false }
    }

    /// Windows of processing time that follow each other, aligned to the epoch.
    pub fn tumbling_time(length: Duration) -> Self {
        Self::sliding_time(length, length)
    }

    /// Windows of processing time, one of which starts at each multiple of `slide` since the epoch.
    pub fn sliding_time(length: Duration, slide: Duration) -> Self {
        let [length, slide] = [length, slide].map(|time| time.as_millis().try_into().unwrap_or(i64::MAX));
        Self { length, slide, is_timed: true }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mistake = if self.slide < 1 || self.length > 1 << 42 {
            "a window's length and slide must be at least one row or 1 ms, and at most a century".to_owned()
        } else if self.slide > self.length {
            "its slide is longer than its length, so some rows would be in no window. Shorten the slide".to_owned()
        } else if self.length / self.pane() > MAX_PANES {
            format!("a window has at most {MAX_PANES} panes. Make its length a smaller multiple of its slide")
        } else {
            return Ok(());
        };
        Err(Error::invalid(mistake))
    }

    /// The longest stretch that no window starts or ends inside.
    fn pane(&self) -> i64 {
        let (mut a, mut b) = (self.length, self.slide);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    /// Where the pane of a moment starts. A moment is a time, or how many rows of the key came before.
    pub(super) fn pane_of(&self, moment: i64) -> i64 {
        moment - moment.rem_euclid(self.pane())
    }

    /// The first end of a window that holds a moment. Time windows start at multiples of the slide, and count windows
    /// end there.
    pub(super) fn end_after(&self, moment: i64) -> i64 {
        let phase = if self.is_timed { self.length } else { 0 };
        moment - (moment - phase).rem_euclid(self.slide) + self.slide
    }

    pub(super) fn ending_at(&self, end: i64) -> Range<i64> {
        end - self.length..end
    }
}

/// The size of a window: a `usize` of rows, or a [`Duration`] of processing time.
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

/// The manifest holds this text.
impl fmt::Display for WindowConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "windows of {} every {} {}", self.length, self.slide, if self.is_timed { "ms" } else { "rows" })
    }
}
