//! Tumbling and hopping windows of time: which of them hold an instant.
//!
//! A **slice** is a stretch of time in which no window starts or ends.

use super::{
    grid::{Calendar, Grid},
    state::Span,
};
use chrono_tz::Tz;
use std::ops::Range;

/// A grid of windows, on the clocks of a zone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Windows {
    pub grid: Grid,
    pub zone: Option<Tz>,
}

impl Windows {
    /// Whether each instant is in just one window.
    pub fn tumbles(&self) -> bool {
        self.grid.length == self.grid.slide
    }
}

#[derive(Default)]
pub(crate) struct Slice {
    instants: Range<i64>,
    /// The windows that it is in.
    pub span: Span,
    /// The instant at which the first of those ends.
    pub first_end: i64,
}

/// Finds the slices of many instants.
pub(crate) struct Slicer {
    pub grid: Grid,
    pub calendar: Calendar,
    /// That of the last instant. The next is likely to be in it too.
    recent: Slice,
}

impl Slicer {
    pub fn new(Windows { grid, zone }: Windows) -> Self {
        Self { grid, calendar: Calendar::new(grid, zone), recent: Slice::default() }
    }

    #[inline]
    pub fn slice_at(&mut self, time: i64) -> &Slice {
        if !self.recent.instants.contains(&time) {
            self.recent = self.find(time);
        }
        &self.recent
    }

    /// The instants of the window that ends at a position.
    pub fn bounds(&mut self, end: i64) -> Range<i64> {
        self.calendar.instant(end - self.grid.length)..self.calendar.instant(end)
    }

    fn find(&mut self, time: i64) -> Slice {
        let Grid { length, slide, .. } = self.grid;
        let position = self.calendar.position(time);
        let span = Span { first: self.grid.first_end(position), last: self.grid.last_end(position) };
        // It lies after the last end and the last start of a window, and before the next of each.
        let from = (span.first - slide).max(span.last - length);
        let to = span.first.min(span.last - length + slide);
        let instants = self.calendar.instant(from)..self.calendar.instant(to);
        Slice { instants, span, first_end: self.calendar.instant(span.first) }
    }
}
