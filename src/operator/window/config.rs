//! What a user says of a window's size.

use super::shape::{SessionLimits, WindowShape};
use crate::{
    base::{Error, Result, unknown_name},
    data::parse_zone,
    runtime::{Grid, MAX_LENGTH, MAX_MONTHS, MAX_SLIDES, WEEK},
};
use chrono::Weekday;
use chrono_tz::Tz;
use std::time::Duration;

pub(crate) const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// How long windows are, and how often one ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowConfig {
    kind: WindowKind,
    /// In rows, milliseconds or months. A session's is its gap.
    length: i64,
    slide: i64,
    max_length: Option<i64>,
    zone: Option<String>,
    week_start: Option<String>,
    /// The length and the slide in milliseconds, if a topology file names months or years. Each then has its mean length.
    mean_months: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WindowKind {
    Count,
    Time,
    Months,
    Session,
}

/// What is no whole number of milliseconds becomes 0, which is refused.
fn whole_millis(time: Duration) -> i64 {
    if time.subsec_nanos().is_multiple_of(1_000_000) { time.as_millis().try_into().unwrap_or(i64::MAX) } else { 0 }
}

impl WindowConfig {
    fn new(kind: WindowKind, length: i64, slide: i64) -> Self {
        Self { kind, length, slide, max_length: None, zone: None, week_start: None, mean_months: None }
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

    /// Windows of the calendar that follow each other: 1 for months, 3 for quarters and 12 for years.
    pub fn tumbling_months(months: u32) -> Self {
        Self::sliding_months(months, months)
    }

    /// Windows of so many months of the calendar, one of which starts every `slide` months from January 1970 on.
    pub fn sliding_months(length: u32, slide: u32) -> Self {
        Self::new(WindowKind::Months, length.into(), slide.into())
    }

    /// Starts windows of whole weeks on a day such as `monday`. By default they start on Thursday, as 1970 did.
    pub fn week_starts(mut self, day: impl Into<String>) -> Self {
        self.week_start = Some(day.into());
        self
    }

    /// Notes that a file gave the sizes in months or years, and what those come to at 30.44 days a month.
    pub(crate) fn in_mean_months(mut self, length: Duration, slide: Duration) -> Self {
        self.mean_months = Some((whole_millis(length), whole_millis(slide)));
        self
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
                let grid = Grid::starting_at_slides(self.length, self.slide);
                WindowShape::Time(grid.starting_on(self.first_day()?), self.zone()?)
            }
            WindowKind::Months => WindowShape::Time(Grid::of_months(self.length, self.slide), self.zone()?),
            WindowKind::Session => WindowShape::Session(SessionLimits {
                gap: self.length * 1000,
                max_length: self.max_length.map(|most| most * 1000),
            }),
        })
    }

    /// The shape that the first release gave windows of the calendar, if it took them.
    pub(super) fn former_shape(&self) -> Result<Option<WindowShape>> {
        Ok(match (self.kind, self.mean_months) {
            (WindowKind::Months, Some((length, slide))) => {
                Some(WindowShape::Time(Grid::starting_at_slides(length, slide), self.zone()?))
            }
            _ => None,
        })
    }

    /// Whether a size names months, and yet can't follow the calendar.
    pub(super) fn has_mean_months(&self) -> bool {
        self.kind == WindowKind::Time && self.mean_months.is_some()
    }

    fn zone(&self) -> Result<Option<Tz>> {
        self.zone.as_deref().map(parse_zone).transpose()
    }

    fn first_day(&self) -> Result<Weekday> {
        let Some(name) = &self.week_start else { return Ok(Weekday::Thu) };
        name.parse().map_err(|_| Error::invalid(unknown_name("day", name, WEEKDAYS)).about(name))
    }

    /// For `tine validate --plan`.
    pub(super) fn describe(&self) -> String {
        let size = |size: i64| match self.kind {
            WindowKind::Count => format!("{size} rows"),
            WindowKind::Months if size == 1 => "1 month".to_owned(),
            WindowKind::Months => format!("{size} months"),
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
        if let Some(day) = &self.week_start {
            text += &format!(" from {day}");
        }
        if let Some(zone) = &self.zone {
            text += &format!(" in {zone}");
        }
        text
    }

    fn check(&self) -> Result<(), String> {
        let Self { kind, length, slide, max_length, .. } = *self;
        let longest = if kind == WindowKind::Months { MAX_MONTHS } else { MAX_LENGTH };
        if slide.min(length) < 1 || length.max(max_length.unwrap_or(0)) > longest {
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
        if self.week_start.is_some() && (kind != WindowKind::Time || slide % WEEK != 0) {
            return Err("`week_starts` is for windows that start every week, or every few. Remove it".into());
        }
        if self.zone.is_some() && !matches!(kind, WindowKind::Time | WindowKind::Months) {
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
