//! The arithmetic of windows that come at fixed steps.
//!
//! A *position* is how many rows of the key came before, or milliseconds on the clocks of the window's zone, or the
//! months since 1970 in that zone.

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone, Weekday};
use chrono_tz::Tz;
use foldhash::HashMap;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
pub(crate) const WEEK: i64 = 7 * DAY;

/// The most slides in a window's length. A step lists a key's open slices in one value, and a view has a group for each.
pub(crate) const MAX_SLIDES: i64 = 10_000;
/// The longest window, in rows or milliseconds. It is a little over a century.
pub(crate) const MAX_LENGTH: i64 = 1 << 42;
/// The same in months.
pub(crate) const MAX_MONTHS: i64 = 1672;

/// Windows of one length, one every slide. A window is known by the position of its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    pub length: i64,
    pub slide: i64,
    /// The end of one of the windows.
    phase: i64,
    /// Its positions are months.
    pub is_of_months: bool,
}

impl Grid {
    pub fn starting_at_slides(length: i64, slide: i64) -> Self {
        Self { length, slide, phase: length, is_of_months: false }
    }

    pub fn ending_at_slides(length: i64, slide: i64) -> Self {
        Self { length, slide, phase: 0, is_of_months: false }
    }

    /// One window starts in January 1970.
    pub fn of_months(length: i64, slide: i64) -> Self {
        Self { is_of_months: true, ..Self::starting_at_slides(length, slide) }
    }

    /// Moves windows that start with the epoch's Thursday on to another day of the week.
    pub fn starting_on(self, day: Weekday) -> Self {
        Self { phase: self.length + DAY * i64::from(day.days_since(Weekday::Thu)), ..self }
    }

    /// How many days [`Self::starting_on`] has moved windows of time.
    pub fn days_moved(&self) -> i64 {
        (self.phase - self.length) / DAY
    }

    /// The least time from one window of time to the next, in microseconds.
    pub fn least_slide_micros(&self) -> i64 {
        self.slide * if self.is_of_months { 28 * DAY * 1000 } else { 1000 }
    }

    /// The first window that holds a position.
    pub fn first_end(&self, position: i64) -> i64 {
        position - (position - self.phase).rem_euclid(self.slide) + self.slide
    }

    /// The last window that holds a position.
    pub fn last_end(&self, position: i64) -> i64 {
        self.first_end(position + self.length) - self.slide
    }
}

/// Turns instants, in microseconds, into positions and back.
pub(crate) struct Calendar {
    zone: Option<Tz>,
    is_of_months: bool,
    /// Windows of up to an hour keep their length when the clocks change, so their positions leave whole hours out.
    modulus: Option<i64>,
    /// The instant of each position that has been asked for.
    instants: HashMap<i64, i64>,
}

impl Calendar {
    pub fn new(grid: Grid, zone: Option<Tz>) -> Self {
        let is_short = !grid.is_of_months && grid.length <= HOUR && HOUR % grid.slide == 0;
        Self {
            zone,
            is_of_months: grid.is_of_months,
            modulus: is_short.then_some(grid.slide),
            instants: HashMap::default(),
        }
    }

    /// How far the zone's clocks are ahead of UTC at an instant, in milliseconds.
    fn offset(&self, millis: i64) -> i64 {
        let Some(zone) = self.zone else { return 0 };
        let Some(instant) = DateTime::from_timestamp_millis(millis) else { return 0 };
        let offset = i64::from(zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc()) * 1000;
        self.modulus.map_or(offset, |slide| offset.rem_euclid(slide))
    }

    /// The position of an instant.
    pub fn position(&self, instant: i64) -> i64 {
        let local = self.local_millis(instant);
        if self.is_of_months { month_of(local) } else { local }
    }

    /// What the zone's clocks show. It never goes back: while they repeat an hour, it stands at that hour's last moment.
    fn local_millis(&self, instant: i64) -> i64 {
        let millis = instant.div_euclid(1000);
        let offset = self.offset(millis);
        let earlier = self.offset(millis - DAY);
        if earlier <= offset {
            return millis + offset;
        }
        let change = first_where(millis - DAY, millis, |moment| self.offset(moment) != earlier);
        (millis + offset).max(change + earlier - 1)
    }

    /// The first instant at or past a position.
    pub fn instant(&mut self, position: i64) -> i64 {
        let position = if self.is_of_months { start_of_month(position) } else { position };
        if self.zone.is_none() {
            return position * 1000;
        }
        if let Some(&known) = self.instants.get(&position) {
            return known;
        }
        // The instant lies between those that the offsets of the day before and the day after would give.
        let by_old_offset = position - self.offset(position - DAY);
        let by_new_offset = position - self.offset(position + DAY);
        let has_reached = |millis| self.local_millis(millis * 1000) >= position;
        let millis = first_where(by_old_offset.min(by_new_offset), by_old_offset.max(by_new_offset), has_reached);
        self.instants.insert(position, millis * 1000);
        millis * 1000
    }
}

/// The months since 1970 of a time in milliseconds. A watermark may be beyond any calendar, and then has its last month.
fn month_of(millis: i64) -> i64 {
    let beyond = if millis < 0 { NaiveDate::MIN } else { NaiveDate::MAX };
    let date = DateTime::from_timestamp_millis(millis).map_or(beyond, |time| time.date_naive());
    i64::from(date.year() - 1970) * 12 + i64::from(date.month0())
}

fn start_of_month(month: i64) -> i64 {
    let beyond = if month < 0 { NaiveDate::MIN } else { NaiveDate::MAX };
    let year = i32::try_from(1970 + month.div_euclid(12)).ok();
    let first = year.and_then(|year| NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1));
    i64::from(first.unwrap_or(beyond).to_epoch_days()) * DAY
}

/// The first number from `low` to `high` for which something holds that holds from there on.
fn first_where(mut low: i64, mut high: i64, holds: impl Fn(i64) -> bool) -> i64 {
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::show_time;

    fn window(zone: Tz, length: i64, at: &str) -> String {
        let grid = Grid::starting_at_slides(length, length);
        let mut calendar = Calendar::new(grid, Some(zone));
        let end = grid.first_end(calendar.position(DateTime::parse_from_rfc3339(at).unwrap().timestamp_micros()));
        [end - length, end].map(|position| show_time(calendar.instant(position))[5..16].to_owned()).join(" ")
    }

    #[test]
    fn days_follow_the_clocks_and_hours_keep_their_length() {
        let berlin = Tz::Europe__Berlin;
        let sao_paulo = Tz::America__Sao_Paulo;
        assert_eq!(window(berlin, DAY, "2025-03-30T12:00:00Z"), "03-29T23:00 03-30T22:00");
        assert_eq!(window(berlin, DAY, "2025-10-26T01:30:00Z"), "10-25T22:00 10-26T23:00");
        assert_eq!(window(berlin, HOUR, "2025-10-26T01:30:00Z"), "10-26T01:00 10-26T02:00");
        // 02:00 is skipped, and then comes twice.
        assert_eq!(window(berlin, 2 * HOUR, "2025-03-30T01:30:00Z"), "03-30T01:00 03-30T02:00");
        assert_eq!(window(berlin, 2 * HOUR, "2025-10-26T01:30:00Z"), "10-26T00:00 10-26T03:00");
        assert_eq!(window(Tz::Asia__Kolkata, HOUR, "2025-01-01T00:00:00Z"), "12-31T23:30 01-01T00:30");
        // Midnight is skipped, and the hour before it comes twice.
        assert_eq!(window(sao_paulo, DAY, "2017-10-15T12:00:00Z"), "10-15T03:00 10-16T02:00");
        assert_eq!(window(sao_paulo, DAY, "2018-02-18T02:30:00Z"), "02-17T02:00 02-18T03:00");
    }

    #[test]
    fn every_instant_lies_within_its_window() {
        let zones = [Tz::Europe__Berlin, Tz::Australia__Lord_Howe, Tz::Pacific__Apia, Tz::Asia__Kathmandu];
        for (zone, length) in
            zones.into_iter().flat_map(|zone| [HOUR / 4, HOUR, 5 * HOUR / 2, DAY].map(|each| (zone, each)))
        {
            let grid = Grid::starting_at_slides(length, length);
            let mut calendar = Calendar::new(grid, Some(zone));
            // All of 2011, in which Samoa left out a day.
            for instant in (1_293_840_000..1_325_462_400).step_by(9_973).map(|seconds: i64| seconds * 1_000_000) {
                let end = grid.first_end(calendar.position(instant));
                assert!((calendar.instant(end - length)..calendar.instant(end)).contains(&instant), "{zone} {instant}");
            }
        }
    }
}
