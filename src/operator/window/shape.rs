//! The size of a window, once it has been checked.

use crate::{
    aggregate::{Aggregate, Kind},
    base::Result,
    data::{Field, Fields, Type},
    operator::aggregate::Aggregation,
    runtime::{Calendar, FanOut, Grid, Time},
    state::Manifest,
};
use chrono_tz::Tz;

#[derive(Clone, Copy)]
pub(super) enum WindowShape {
    Count(Grid),
    Time(Grid, Option<Tz>),
    Session(SessionLimits),
}

/// In microseconds.
#[derive(Clone, Copy)]
pub(super) struct SessionLimits {
    pub gap: i64,
    pub max_length: Option<i64>,
}

/// A window's shape, and the one that the first release gave it, if that differs: its months had 30.44 days.
///
/// Open windows can't be cut anew, so a state that was stored with that shape keeps it.
#[derive(Clone)]
pub(super) struct StoredShape {
    pub state: String,
    pub shape: WindowShape,
    pub former: Option<WindowShape>,
    pub time: Time,
}

impl StoredShape {
    pub fn in_manifest(&self, manifest: &Manifest) -> WindowShape {
        let is_stored = |former: &WindowShape| {
            manifest
                .states
                .get(&self.state)
                .is_some_and(|stored| stored.shape.kind.starts_with(&former.describe(self.time)))
        };
        self.former.filter(is_stored).unwrap_or(self.shape)
    }

    /// The grid and the zone of tumbling or sliding windows of time.
    pub fn grid(&self, manifest: &Manifest) -> (Grid, Option<Tz>) {
        let WindowShape::Time(grid, zone) = self.in_manifest(manifest) else {
            unreachable!("these windows have no grid")
        };
        (grid, zone)
    }
}

impl WindowShape {
    /// Whether each row is in one window of time, which its own time tells.
    pub fn tumbles(&self) -> bool {
        matches!(self, Self::Time(grid, _) if grid.length == grid.slide)
    }

    pub fn is_of_time(&self) -> bool {
        !matches!(self, Self::Count(_))
    }

    /// Whether buckets must hold rows, since totals could not be merged into windows.
    ///
    /// A distinct count can be a total only where each bucket is one window.
    pub fn must_store_rows(&self, aggregation: &Aggregation) -> bool {
        let can_be_total =
            |aggregate: &Aggregate| aggregate.kind == Kind::Combiner || (aggregate.is_distinct() && self.tumbles());
        !aggregation.members.iter().all(|member| can_be_total(&member.aggregate))
    }

    pub fn fan_out(&self) -> Option<FanOut> {
        let Self::Time(grid, _) = self else { return None };
        Some(FanOut { slide: grid.least_slide_micros(), windows: (grid.length as usize).div_ceil(grid.slide as usize) })
    }

    /// The latest that a window may end if it has no row after a time.
    pub fn last_end(&self, time: i64) -> i64 {
        match *self {
            Self::Count(_) => time + 1,
            Self::Time(grid, zone) => {
                let mut calendar = Calendar::new(grid, zone);
                calendar.instant(grid.last_end(calendar.position(time)))
            }
            Self::Session(limits) => time + limits.gap,
        }
    }

    /// The fields of a window's row that say which window it is: the key's, then its bounds if it is of time.
    pub fn identifying_fields(&self, key: &Fields) -> Result<Fields> {
        if !self.is_of_time() {
            return Ok(key.clone());
        }
        key.with([Field::new("window_start", Type::Timestamp), Field::new("window_end", Type::Timestamp)])
    }

    /// All the fields of a window's row: those above, and then the aggregates'.
    pub fn fields(&self, aggregation: &Aggregation) -> Result<Fields> {
        let values = &aggregation.fields[aggregation.key.len()..];
        self.identifying_fields(&aggregation.key)?.with(values.iter().cloned())
    }

    /// Format 1's manifest holds this text, so it must never be reworded.
    pub fn describe(&self, time: Time) -> String {
        match self {
            Self::Count(Grid { length, slide, .. }) => format!("windows of {length} every {slide} rows"),
            Self::Time(grid @ Grid { length, slide, .. }, zone) => {
                let unit = if grid.is_of_months { "months" } else { "ms" };
                let moved = match grid.days_moved() {
                    0 => String::new(),
                    days => format!(" from Thursday + {days}d"),
                };
                format!(
                    "windows of {length} every {slide} {unit}{moved} of {} in {}",
                    time.name(),
                    zone.unwrap_or(Tz::UTC)
                )
            }
            Self::Session(SessionLimits { gap, max_length }) => {
                let most = match max_length {
                    Some(most) => format!(", at most {} ms long,", most / 1000),
                    None => String::new(),
                };
                format!("sessions with gaps of {} ms of {}{most}", gap / 1000, time.name())
            }
        }
    }
}
