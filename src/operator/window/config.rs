//! What a user says of a window's size.

use super::{
    grid::Grid,
    shape::{SessionLimits, WindowShape},
};
use crate::{
    base::{Error, Result},
    data::parse_zone,
};
use std::time::Duration;

/// A key's open slices are listed in one value, which each window that fires writes again.
const MAX_SLIDES: i64 = 10_000;
/// In rows or milliseconds. It is a little over a century.
const MAX_LENGTH: i64 = 1 << 42;

/// How long windows are, and how often one ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowConfig {
    kind: WindowKind,
    /// In rows, or in milliseconds. A session's is its gap.
    length: i64,
    slide: i64,
    max_length: Option<i64>,
    zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WindowKind {
    Count,
    Time,
    Session,
}

/// What is no whole number of milliseconds becomes 0, which is refused.
fn whole_millis(time: Duration) -> i64 {
    if time.subsec_nanos().is_multiple_of(1_000_000) { time.as_millis().try_into().unwrap_or(i64::MAX) } else { 0 }
}

impl WindowConfig {
    fn new(kind: WindowKind, length: i64, slide: i64) -> Self {
        Self { kind, length, slide, max_length: None, zone: None }
    }

    /// Fires every `rows` rows of a key, over those rows.
    pub fn tumbling_count(rows: usize) -> Self {
        Self::sliding_count(rows, rows)
    }

    /// Fires every `slide` rows of a key, over its last `length`. Early windows are partial.
    pub fn sliding_count(length: usize, slide: usize) -> Self {
        let rows = |count: usize| count.try_into().unwrap_or(i64::MAX);
        Self::new(WindowKind::Count, rows(length), rows(slide))
    }

    /// Windows of time that follow each other, aligned to the epoch.
    pub fn tumbling_time(length: Duration) -> Self {
        Self::sliding_time(length, length)
    }

    /// Windows of time, one of which starts at each multiple of `slide` since the epoch.
    pub fn sliding_time(length: Duration, slide: Duration) -> Self {
        Self::new(WindowKind::Time, whole_millis(length), whole_millis(slide))
    }

    /// A window for each run of a key's rows that are less than `gap` apart. It ends `gap` after its last row.
    pub fn session(gap: Duration) -> Self {
        Self::new(WindowKind::Session, whole_millis(gap), whole_millis(gap))
    }

    /// Ends a session this long after its first row at the latest.
    pub fn max_length(mut self, length: Duration) -> Self {
        self.max_length = Some(whole_millis(length));
        self
    }

    /// Aligns windows of time to the clocks of a zone, such as `Europe/Berlin`. A day there may have 23 or 25 hours.
    pub fn timezone(mut self, zone: impl Into<String>) -> Self {
        self.zone = Some(zone.into());
        self
    }

    pub(super) fn shape(&self) -> Result<WindowShape> {
        self.check().map_err(Error::invalid)?;
        Ok(match self.kind {
            WindowKind::Count => WindowShape::Count(Grid::ending_at_slides(self.length, self.slide)),
            WindowKind::Time => {
                let zone = match &self.zone {
                    Some(name) => Some(parse_zone(name)?),
                    None => None,
                };
                WindowShape::Time(Grid::starting_at_slides(self.length, self.slide), zone)
            }
            WindowKind::Session => WindowShape::Session(SessionLimits {
                gap: self.length * 1000,
                max_length: self.max_length.map(|most| most * 1000),
            }),
        })
    }

    /// For `tine validate --plan`.
    pub(super) fn describe(&self) -> String {
        let size = |size: i64| match self.kind {
            WindowKind::Count => format!("{size} rows"),
            WindowKind::Time | WindowKind::Session => {
                humantime::format_duration(Duration::from_millis(size.cast_unsigned())).to_string()
            }
        };
        let mut text = match self.kind {
            WindowKind::Session => format!("sessions with gaps of {}", size(self.length)),
            _ if self.slide == self.length => format!("windows of {}", size(self.length)),
            _ => format!("windows of {} every {}", size(self.length), size(self.slide)),
        };
        if let Some(most) = self.max_length {
            text += &format!(", at most {} long", size(most));
        }
        if let Some(zone) = &self.zone {
            text += &format!(" in {zone}");
        }
        text
    }

    fn check(&self) -> Result<(), String> {
        let Self { kind, length, slide, max_length, .. } = *self;
        if slide.min(length) < 1 || length.max(max_length.unwrap_or(0)) > MAX_LENGTH {
            return Err(
                "a window's sizes must be whole rows or milliseconds, at least one, and at most a century".into()
            );
        }
        if slide > length {
            return Err(
                "its slide is longer than its length, so some rows would be in no window. Shorten the slide".into()
            );
        }
        if length / slide > MAX_SLIDES {
            return Err(format!("a window is at most {MAX_SLIDES} slides long. Lengthen the slide"));
        }
        if max_length.is_some_and(|most| kind != WindowKind::Session || most < length) {
            return Err("`max_length` is for a session, and can't be shorter than its gap".into());
        }
        if self.zone.is_some() && kind != WindowKind::Time {
            return Err("only tumbling and sliding windows of time are aligned. Remove `timezone`".into());
        }
        Ok(())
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
