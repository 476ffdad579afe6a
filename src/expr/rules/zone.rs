//! `AT TIME ZONE`, and time zones, which each row may name for itself.

use super::{
    intervals::{OUT_OF_RANGE, civil, micros_of},
    mistake::Bound,
    time_arguments::{as_name, as_timestamp},
};
use crate::{
    data::parse_zone,
    expr::term::{Ambiguity, Micros, RowResult, SqlType, Term, Text},
};
use arrow::{array::timezone::Tz, compute::kernels::cast_utils::string_to_datetime};
use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};

/// The last year for which the library has each zone's changes of offset.
const LAST_KNOWN_YEAR: i32 = 2099;

pub(super) fn as_zone(zone: &Term) -> Bound {
    as_name(zone, "a zone", Zone::parse)
}

/// An instant becomes what the zone's clocks show then, and such a local time becomes its instant.
///
/// A text is an instant if it has an offset, and else a local time.
pub(super) fn at_time_zone(time: &Term, zone: Term) -> Bound {
    let timestamp = as_timestamp(time)?;
    if time.ty == SqlType::Text && time.as_constant().is_none() {
        let mut moved = time.clone().zip::<Text, Text, Micros>(zone, SqlType::Instant, |text, zone| {
            let (micros, has_offset) = read_text(text)?;
            if has_offset { Zone::parse(zone)?.local(micros) } else { Zone::parse(zone)?.instant(micros) }
        });
        moved.provenance.has_unknown_zone = true;
        return Ok(moved);
    }
    let mut moved = if time.ty == SqlType::Instant || is_literal_with_offset(time) {
        timestamp.zip::<Micros, Text, Micros>(zone, SqlType::Local, |instant, zone| Zone::parse(zone)?.local(instant))
    } else {
        timestamp.zip::<Micros, Text, Micros>(zone, SqlType::Instant, |local, zone| Zone::parse(zone)?.instant(local))
    };
    if time.provenance.has_unknown_zone {
        moved.provenance.ambiguity = Some(Ambiguity::UnknownZone);
    }
    Ok(moved)
}

pub(super) fn is_literal_with_offset(text: &Term) -> bool {
    text.as_text().is_some_and(|text| read_text(text).is_ok_and(|(_, has_offset)| has_offset))
}

/// A text's time, in UTC unless it has an offset, and whether it has one.
fn read_text(text: &str) -> RowResult<(i64, bool)> {
    let read_at = |seconds_east| {
        let offset = FixedOffset::east_opt(seconds_east).expect("it is less than a day");
        string_to_datetime(&offset, text).map(|time| time.timestamp_micros()).map_err(|cause| cause.to_string())
    };
    let in_utc = read_at(0)?;
    Ok((in_utc, in_utc == read_at(3600)?))
}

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
