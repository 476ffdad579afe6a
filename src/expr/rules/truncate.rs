//! `date_trunc` and `date_bin`, which give the start of the period that a time is in.

use super::{
    cast::coerce,
    intervals::{OUT_OF_RANGE, add_months, checked_time, civil, micros_beside_months, micros_of},
    mistake::Bound,
    time_arguments::{as_name, as_timestamp},
    zone::Zone,
};
use crate::{
    base::unknown_name,
    data::MICROS_A_DAY,
    expr::term::{Interval, Micros, RowResult, SqlType, Term, Text},
};
use arrow::datatypes::IntervalMonthDayNano;
use chrono::{Datelike, NaiveDate, NaiveTime};

/// What `date_trunc` cuts a time to.
#[derive(Clone, Copy)]
enum CalendarUnit {
    /// A day, or a part of one.
    Micros(i64),
    /// It starts on Monday.
    Week,
    Months(u32),
    /// The second number is the year with which such a period starts.
    Years(i32, i32),
}

impl CalendarUnit {
    const ALL: [(&str, Self); 13] = [
        ("microsecond", Self::Micros(1)),
        ("millisecond", Self::Micros(1000)),
        ("second", Self::Micros(1_000_000)),
        ("minute", Self::Micros(60_000_000)),
        ("hour", Self::Micros(3_600_000_000)),
        ("day", Self::Micros(MICROS_A_DAY)),
        ("week", Self::Week),
        ("month", Self::Months(1)),
        ("quarter", Self::Months(3)),
        ("year", Self::Months(12)),
        ("decade", Self::Years(10, 0)),
        ("century", Self::Years(100, 1)),
        ("millennium", Self::Years(1000, 1)),
    ];

    fn parse(name: &str) -> RowResult<Self> {
        let singular = name.strip_suffix(['s', 'S']).unwrap_or(name);
        match Self::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(singular)) {
            Some(&(_, unit)) => Ok(unit),
            None => Err(unknown_name("unit", name, Self::ALL.map(|(known, _)| known))),
        }
    }

    fn cut(self, time: i64) -> RowResult<i64> {
        let date = civil(time)?.date();
        let start = match self {
            Self::Micros(length) => return Ok(time - time.rem_euclid(length)),
            Self::Week => date.week(chrono::Weekday::Mon).checked_first_day(),
            Self::Months(months) => NaiveDate::from_ymd_opt(date.year(), date.month0() / months * months + 1, 1),
            Self::Years(years, first) => {
                NaiveDate::from_yo_opt(date.year() - (date.year() - first).rem_euclid(years), 1)
            }
        };
        start.map(|date| micros_of(date.and_time(NaiveTime::MIN))).ok_or_else(|| OUT_OF_RANGE.to_owned())
    }
}

pub(super) fn as_unit(unit: &Term) -> Bound {
    as_name(unit, "a unit", CalendarUnit::parse)
}

pub(super) fn date_trunc(unit: Term, time: Term) -> Term {
    let ty = time.ty.clone();
    time.zip::<Micros, Text, Micros>(unit, ty, |time, unit| CalendarUnit::parse(unit)?.cut(time))
}

/// Gives the instant at which the period began in the zone.
pub(super) fn date_trunc_in_zone(unit: Term, instant: Term, zone: Term) -> Term {
    instant.zip3::<Micros, Text, Text, Micros>(unit, zone, SqlType::Instant, |instant, unit, zone| {
        let unit = CalendarUnit::parse(unit)?;
        let zone = Zone::parse(zone)?;
        let local = zone.local(instant)?;
        let start = unit.cut(local)?;
        match unit {
            // An hour that the clocks show twice keeps the offset of its own instant.
            CalendarUnit::Micros(length) if length < MICROS_A_DAY => Ok(instant - (local - start)),
            _ => zone.instant(start),
        }
    })
}

pub(super) fn date_bin(stride: &Term, time: &Term, origin: &Term) -> Bound {
    let stride = coerce(stride.clone(), &SqlType::Interval)?;
    let time = as_timestamp(time)?;
    let ty = time.ty.clone();
    Ok(time.zip3::<Micros, Interval, Micros, Micros>(stride, as_timestamp(origin)?, ty, bin))
}

/// The start of the stride that a time is in. Postgres has no strides of months.
fn bin(time: i64, stride: IntervalMonthDayNano, origin: i64) -> RowResult<i64> {
    match (i64::from(stride.months), micros_beside_months(stride)) {
        (0, Some(length @ 1..)) => {
            checked_time(time - (checked_time(time)? - checked_time(origin)?).rem_euclid(length))
        }
        (months @ 1.., Some(0)) => {
            let time = civil(time)?;
            let origin = civil(origin)?;
            let apart =
                12 * i64::from(time.year() - origin.year()) + i64::from(time.month()) - i64::from(origin.month());
            let strides = apart.div_euclid(months);
            let mut starts = [strides, strides - 1].into_iter().filter_map(|count| add_months(origin, count * months));
            starts.find(|start| *start <= time).map(micros_of).ok_or_else(|| OUT_OF_RANGE.to_owned())
        }
        _ => Err("a stride must be longer than 0, and either of months or of days and time".to_owned()),
    }
}
