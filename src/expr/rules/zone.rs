//! Time zones, which each row may name for itself.

use super::intervals::{OUT_OF_RANGE, civil, micros_of};
use crate::{data::parse_zone, expr::term::RowResult};
use arrow::array::timezone::Tz;
use chrono::{Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};

/// The last year for which the library has each zone's changes of offset.
const LAST_KNOWN_YEAR: i32 = 2099;

pub(super) struct Zone(Tz);

impl Zone {
    /// Takes a name such as `Europe/Berlin`, or an offset such as `+02:00`, which is east of Greenwich as in RFC 3339.
    pub fn parse(name: &str) -> RowResult<Self> {
        match name.parse() {
            Ok(zone) => Ok(Self(zone)),
            Err(cause) => Err(parse_zone(name).err().map_or_else(|| cause.to_string(), |error| error.to_string())),
        }
    }

    /// What the zone's clocks show at an instant.
    pub fn local(&self, instant: i64) -> RowResult<i64> {
        let offset = self.0.offset_from_utc_datetime(&in_known_year(civil(instant)?)).fix();
        civil(instant)?.checked_add_offset(offset).map(micros_of).ok_or_else(|| OUT_OF_RANGE.to_owned())
    }

    /// The instant at which the zone's clocks show a time.
    ///
    /// As in Postgres, a time that they show twice is the later instant, and one that they skip moves on by the gap.
    pub fn instant(&self, local: i64) -> RowResult<i64> {
        let known = in_known_year(civil(local)?);
        let offset = match self.0.offset_from_local_datetime(&known).latest() {
            Some(offset) => offset,
            None => self.0.offset_from_utc_datetime(&(known - TimeDelta::days(1))),
        };
        civil(local)?.checked_sub_offset(offset.fix()).map(micros_of).ok_or_else(|| OUT_OF_RANGE.to_owned())
    }
}

/// Moves a time of the far future to a year of the same calendar, in which a zone's rules give the same days.
fn in_known_year(time: NaiveDateTime) -> NaiveDateTime {
    if time.year() <= LAST_KNOWN_YEAR {
        return time;
    }
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|first| (first.weekday(), first.leap_year()));
    let twin = (0..=LAST_KNOWN_YEAR).rfind(|&year| calendar(year) == calendar(time.year()));
    twin.and_then(|year| time.with_year(year)).expect("each calendar comes again within 28 years")
}
