//! Event time, in microseconds since 1970, and the stamps that carry it beside rows.
//!
//! A *watermark* is a point in event time before which no more rows are expected. Windows that end at or before the
//! watermark fire, and a row for such a window is *late*.

use crate::base::{Error, Result, excerpt, suggest};
use chrono::{DateTime, NaiveDateTime, Offset, SecondsFormat, TimeDelta, TimeZone};
use chrono_tz::Tz;
use std::{ops::RangeInclusive, time::Duration};

pub(crate) const MICROS_A_DAY: i64 = 86_400_000_000;

/// The years 0 to 9999: all that RFC 3339 can write.
pub(crate) const WRITABLE_MICROS: RangeInclusive<i64> = -62_167_219_200_000_000..=253_402_300_799_999_999;

/// The watermark before any row: nothing has ended, and nothing is late.
pub(crate) const NO_WATERMARK: i64 = i64::MIN;

/// A *stamp* is a row's place in event time: when it happened, and the watermark that it met.
///
/// The batcher stamps each row as it cuts a batch, since the watermark depends on every row before. From then on,
/// whether a row is late follows from its stamp alone, so steps can judge rows in any order and ahead of earlier
/// batches. A stamp travels beside the row's fields, so no step has to keep a field for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stamp {
    /// The row's event time.
    pub time: i64,
    /// The watermark that the row met in its own Kafka partition or file. No step has fired past it.
    pub watermark: i64,
}

impl Stamp {
    /// The stamp of a row that can't be late.
    pub fn at(time: i64) -> Self {
        Self { time, watermark: NO_WATERMARK }
    }

    /// The stamp of a row that is made of two, as by a join.
    pub fn latest(self, other: Self) -> Self {
        Self { time: self.time.max(other.time), watermark: self.watermark.max(other.watermark) }
    }
}

/// The stamps of a chunk's rows.
#[derive(Clone, Copy)]
pub(crate) enum Stamps<'a> {
    /// By event time, each row has a stamp of its own.
    Each { times: &'a [i64], watermarks: &'a [i64] },
    /// By processing time, every row has its batch's time.
    All(i64),
}

impl Stamps<'_> {
    #[inline(always)]
    pub fn get(self, row: usize) -> Stamp {
        match self {
            Self::Each { times, watermarks } => Stamp { time: times[row], watermark: watermarks[row] },
            Self::All(time) => Stamp::at(time),
        }
    }
}

/// A duration in microseconds. The result is capped far past any real time, so that adding a few can't overflow.
pub(crate) fn micros(duration: Duration) -> i64 {
    duration.as_micros().min(1 << 60) as i64
}

pub(crate) fn millis(duration: Duration) -> i64 {
    micros(duration) / 1000
}

/// RFC 3339 in UTC. Arithmetic can reach times that no calendar names, which come out as the number they are.
pub(crate) fn show_time(micros: i64) -> String {
    match DateTime::from_timestamp_micros(micros) {
        Some(instant) => instant.to_rfc3339_opts(SecondsFormat::AutoSi, true),
        None => micros.to_string(),
    }
}

/// Why an event time can't be used, if it can't. `latest` is the batch's time plus `max_future`.
#[inline]
pub(crate) fn check_event_time(time: Option<i64>, latest: i64) -> Result<(), String> {
    match time {
        None => Err("it is the event time, but null or missing".to_owned()),
        Some(time) if time > latest => {
            Err(format!("{} is more than `event_time.max_future` ahead of this machine's clock", show_time(time)))
        }
        Some(time) if !WRITABLE_MICROS.contains(&time) => Err("it is outside the years 0 to 9999".to_owned()),
        Some(_) => Ok(()),
    }
}

pub(crate) fn parse_zone(name: &str) -> Result<Tz> {
    name.parse::<Tz>().map_err(|cause| {
        let zones = || chrono_tz::TZ_VARIANTS.iter().map(|known| known.name());
        let of_city =
            zones().find(|zone| zone.rsplit_once('/').is_some_and(|(_, city)| city.eq_ignore_ascii_case(name)));
        let nearest = suggest(of_city.unwrap_or(name), zones());
        Error::invalid(format!("unknown time zone {}. {nearest}", excerpt(name))).about(name).caused_by(cause)
    })
}

/// The instant of a record's local time in a zone.
///
/// A local time that occurs twice is the earlier instant. One that is skipped moves forward by the gap.
pub(crate) fn instant_of(local: NaiveDateTime, zone: Tz) -> Option<i64> {
    let offset = match zone.offset_from_local_datetime(&local).earliest() {
        Some(offset) => offset,
        None => zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?),
    };
    Some(local.checked_sub_offset(offset.fix())?.and_utc().timestamp_micros())
}
