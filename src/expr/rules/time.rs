//! Functions of dates and timestamps. All work in microseconds, and so reach as far as a field does.

use super::{
    cast::{MICROS_A_DAY, cast, check_constant, coerce},
    delegate::{Author, delegate_call},
    intervals::{OUT_OF_RANGE, add_months, checked_time, civil, micros_beside_months, micros_of},
    mistake::{Bound, Mistake},
    to_char::{Template, strftime_of},
    zone::Zone,
};
use crate::{
    base::{excerpt, planted, unknown_name},
    expr::term::{
        Date, Exact, Float, Int, Interval, Micros, Numeric, Rounding, RowResult, Span, SqlType, Term, Text, Units,
    },
    format::TimePattern,
};
use arrow::datatypes::{IntervalMonthDayNano, TimeUnit};
use chrono::{Datelike, NaiveDate, NaiveTime};
use datafusion_expr::ScalarUDF;
use std::sync::Arc;

/// Gives `None` for a call that is left to DataFusion.
pub(crate) fn time_function(name: &str, function: &Arc<ScalarUDF>, arguments: &[Term]) -> Bound<Option<Term>> {
    // A time of day, or a timestamp that carries a zone of its own, is DataFusion's alone.
    if arguments.iter().any(|argument| matches!(argument.ty, SqlType::Foreign(_))) {
        return Ok(None);
    }
    let term = match (name, arguments) {
        ("timezone", [zone, time]) => at_time_zone(as_timestamp(time)?, as_zone(zone)?),
        ("date_trunc", [unit, time]) => date_trunc(as_unit(unit)?, as_timestamp(time)?),
        ("date_trunc", [unit, time, zone]) => date_trunc_in_zone(as_unit(unit)?, as_instant(time)?, as_zone(zone)?),
        ("date_bin", [stride, time]) => date_bin(stride, time, &Term::text("1970-01-01"))?,
        ("date_bin", [stride, time, origin]) => date_bin(stride, time, origin)?,
        ("date_part", [part, time]) => extract(function, part, time)?,
        ("to_char", [time, template]) if time.ty.is_time() => to_char(as_timestamp(time)?, template)?,
        ("to_char", [number, _]) if number.ty.is_number() => {
            let cure = "For a number, use round(x, places), a cast to text and lpad";
            return Err(Mistake::Misfit(format!("to_char writes only dates and timestamps. {cure}")));
        }
        ("to_date", [text, patterns @ ..]) if !patterns.is_empty() => {
            by_patterns(text, patterns, SqlType::Date, |text, pattern| {
                text.zip::<Text, Text, Date>(pattern, SqlType::Date, |text, pattern| read_pattern(pattern)?.date(text))
            })?
        }
        ("to_unixtime", [time, patterns @ ..]) if time.ty == SqlType::Text || time.ty.is_time() => {
            to_epoch(to_timestamp(time, patterns, None)?, TimeUnit::Second)?
        }
        ("from_unixtime", [seconds]) => to_timestamp(seconds, &[], Some(TimeUnit::Second))?,
        ("to_timestamp", [time, patterns @ ..]) if planted!(ZoneIsLost) => {
            cast(to_timestamp(time, patterns, None)?, &SqlType::Local)?
        }
        ("to_timestamp", [time, patterns @ ..]) => to_timestamp(time, patterns, None)?,
        ("to_timestamp_seconds", [time, patterns @ ..]) => to_timestamp(time, patterns, Some(TimeUnit::Second))?,
        ("to_timestamp_millis", [time, patterns @ ..]) => to_timestamp(time, patterns, Some(TimeUnit::Millisecond))?,
        ("to_timestamp_micros", [time, patterns @ ..]) => to_timestamp(time, patterns, Some(TimeUnit::Microsecond))?,
        ("to_timestamp_nanos", [time, patterns @ ..]) => to_timestamp(time, patterns, Some(TimeUnit::Nanosecond))?,
        _ => return Ok(None),
    };
    Ok(Some(term))
}

/// A date is its midnight in no zone. Postgres takes it for midnight in UTC, which `AT TIME ZONE` then moves the other way.
fn as_timestamp(time: &Term) -> Bound {
    match time.ty {
        SqlType::Instant | SqlType::Local => Ok(time.clone()),
        SqlType::Date | SqlType::Text | SqlType::Null => coerce(time.clone(), &SqlType::Local),
        _ => Err(Mistake::Misfit(format!("a timestamp is needed, and this is {}. Use to_timestamp", time.ty))),
    }
}

fn as_instant(time: &Term) -> Bound {
    cast(as_timestamp(time)?, &SqlType::Instant)
}

/// An argument that names something. `check` refuses a constant now, and any other name fails its row later.
fn as_name<T>(name: &Term, what: &str, check: impl Fn(&str) -> RowResult<T>) -> Bound {
    if !matches!(name.ty, SqlType::Text | SqlType::Null) {
        return Err(Mistake::Misfit(format!("{what} is text, and this is {}", name.ty)));
    }
    if let Some(constant) = name.as_text() {
        check(constant).map_err(Mistake::BadConstant)?;
    }
    cast(name.clone(), &SqlType::Text)
}

fn as_zone(zone: &Term) -> Bound {
    as_name(zone, "a zone", Zone::parse)
}

fn as_unit(unit: &Term) -> Bound {
    as_name(unit, "a unit", CalendarUnit::parse)
}

/// An instant becomes what the zone's clocks show then, and such a local time becomes its instant.
fn at_time_zone(time: Term, zone: Term) -> Term {
    if time.ty == SqlType::Instant {
        time.zip::<Micros, Text, Micros>(zone, SqlType::Local, |instant, zone| Zone::parse(zone)?.local(instant))
    } else {
        time.zip::<Micros, Text, Micros>(zone, SqlType::Instant, |local, zone| Zone::parse(zone)?.instant(local))
    }
}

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

fn date_trunc(unit: Term, time: Term) -> Term {
    let ty = time.ty.clone();
    time.zip::<Micros, Text, Micros>(unit, ty, |time, unit| CalendarUnit::parse(unit)?.cut(time))
}

/// Gives the instant at which the period began in the zone.
fn date_trunc_in_zone(unit: Term, instant: Term, zone: Term) -> Term {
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

fn date_bin(stride: &Term, time: &Term, origin: &Term) -> Bound {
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

/// The seconds since 1970 are exact. Every other part is an int, where Postgres has a decimal.
fn extract(function: &Arc<ScalarUDF>, part: &Term, time: &Term) -> Bound {
    let seconds = SqlType::Decimal(19, 6);
    let is_epoch = part.as_text().is_some_and(|part| part.trim_matches(['\'', '"']).eq_ignore_ascii_case("epoch"));
    let time = if time.ty == SqlType::Text { as_timestamp(time)? } else { time.clone() };
    match time.ty {
        SqlType::Date if is_epoch => {
            Ok(time.map::<Date, Units>(SqlType::Decimal(15, 0), |days| Ok(i128::from(days) * 86_400)))
        }
        SqlType::Instant | SqlType::Local if is_epoch => {
            Ok(time.map::<Micros, Units>(seconds, |micros| Ok(micros.into())))
        }
        SqlType::Span if is_epoch => Ok(time.map::<Span, Units>(seconds, |micros| Ok(micros.into()))),
        SqlType::Interval if is_epoch => Ok(time.map::<Interval, Units>(SqlType::Decimal(24, 6), |interval| {
            // A year has 365.25 days here, and any further month 30.
            let months = i128::from(interval.months);
            let hours = months / 12 * 8766 + months % 12 * 720 + i128::from(interval.days) * 24;
            Ok(hours * 3_600_000_000 + i128::from(interval.nanoseconds / 1000))
        })),
        _ => {
            // DataFusion finds out only with a row that it has no such part.
            if time.ty.is_time() && part.as_constant().is_some() {
                let sample = cast(Term::text("2000-01-01"), &time.ty)?;
                check_constant(&delegate_call(function, vec![part.clone(), sample], Author::DataFusion)?)?;
            }
            delegate_call(function, vec![part.clone(), time], Author::DataFusion)
        }
    }
}

fn to_char(time: Term, template: &Term) -> Bound {
    let is_instant = time.ty == SqlType::Instant;
    let template = as_name(template, "a pattern", Template::parse)?;
    if let Some(constant) = template.as_text() {
        let template = Template::parse(constant).map_err(Mistake::BadConstant)?;
        return Ok(time.map::<Micros, Text>(SqlType::Text, move |time| template.write(civil(time)?, is_instant)));
    }
    Ok(time.zip::<Micros, Text, Text>(template, SqlType::Text, move |time, template| {
        Template::parse(template)?.write(civil(time)?, is_instant)
    }))
}

fn micros_in(unit: TimeUnit) -> Numeric {
    match unit {
        TimeUnit::Second => Numeric::new(1, -6),
        TimeUnit::Millisecond => Numeric::new(1, -3),
        TimeUnit::Microsecond => Numeric::new(1, 0),
        TimeUnit::Nanosecond => Numeric::new(1, 3),
    }
}

/// A timestamp of the type `ty`, from a number of units since 1970.
pub(crate) fn from_epoch(number: Term, unit: TimeUnit, ty: SqlType) -> Bound {
    let length = micros_in(unit);
    Ok(match (&number.ty, length.to_int(Rounding::Down)) {
        (SqlType::Int, Ok(length @ 1..)) => {
            number.map::<Int, Micros>(ty, move |count| checked_time(count.saturating_mul(length)))
        }
        (SqlType::Int, _) => number.map::<Int, Micros>(ty, |nanos| Ok(nanos.div_euclid(1000))),
        (SqlType::Float, _) => {
            let length = length.to_float().expect("it is small");
            number.map::<Float, Micros>(ty, move |count| {
                // The whole units are taken apart, so that the product's rounding can't touch the microseconds.
                let micros = (count.trunc() * length) as i64;
                let rest = (count.fract() * length).round_ties_even() as i64;
                if count.is_finite() { checked_time(micros.saturating_add(rest)) } else { Err(OUT_OF_RANGE.to_owned()) }
            })
        }
        _ => {
            number.map::<Exact, Micros>(ty, move |count| checked_time(count.times(&length).to_int(Rounding::Nearest)?))
        }
    })
}

/// How many whole units a timestamp is after 1970, or a span is long.
pub(crate) fn to_epoch(time: Term, unit: TimeUnit) -> Bound {
    let micros = cast(time, &SqlType::Int)?;
    Ok(match micros_in(unit).to_int(Rounding::Down) {
        Ok(length @ 1..) => micros.map::<Int, Int>(SqlType::Int, move |micros| Ok(micros.div_euclid(length))),
        _ => micros
            .map::<Int, Int>(SqlType::Int, |micros| micros.checked_mul(1000).ok_or_else(|| OUT_OF_RANGE.to_owned())),
    })
}

/// Drops what is finer than a unit from a timestamp. Postgres rounds.
pub(crate) fn floor_to(time: Term, unit: TimeUnit) -> Term {
    if planted!(TimeGoesThroughNanos) {
        let ty = time.ty.clone();
        return time.map::<Micros, Micros>(ty, |time| time.checked_mul(1000).map(|_| time).ok_or(OUT_OF_RANGE.into()));
    }
    match micros_in(unit).to_int(Rounding::Down) {
        Ok(length @ 2..) => {
            let ty = time.ty.clone();
            time.map::<Micros, Micros>(ty, move |time| Ok(time - time.rem_euclid(length)))
        }
        _ => time,
    }
}

/// `to_timestamp` and its kin. With no unit, a number counts seconds, and its fraction is kept.
fn to_timestamp(time: &Term, patterns: &[Term], unit: Option<TimeUnit>) -> Bound {
    let instant = if !patterns.is_empty() {
        by_patterns(time, patterns, SqlType::Instant, |text, pattern| match pattern.as_text().map(read_pattern) {
            Some(Ok(constant)) => {
                text.map::<Text, Micros>(SqlType::Instant, move |text| constant.timestamp(text, None))
            }
            _ => text.zip::<Text, Text, Micros>(pattern, SqlType::Instant, |text, pattern| {
                read_pattern(pattern)?.timestamp(text, None)
            }),
        })?
    } else if time.ty.is_number() {
        from_epoch(time.clone(), unit.unwrap_or(TimeUnit::Second), SqlType::Instant)?
    } else {
        as_instant(time)?
    };
    Ok(floor_to(instant, unit.unwrap_or(TimeUnit::Microsecond)))
}

/// Reads a text by the first of the patterns that fits it. `read` makes the term for one pattern, of the type `ty`.
fn by_patterns(text: &Term, patterns: &[Term], ty: SqlType, read: impl Fn(Term, Term) -> Term) -> Bound {
    as_name(text, "what a pattern reads", |_| Ok(()))?.share(|text| {
        let mut attempts = Vec::new();
        for (index, pattern) in patterns.iter().enumerate() {
            let pattern = as_name(pattern, "a pattern", read_pattern)?;
            if index + 1 < patterns.len() {
                attempts.push(text.clone().attempt(|text| Bound::Ok(read(text, pattern)))?);
            } else {
                attempts.push(read(text.clone(), pattern));
            }
        }
        debug_assert!(attempts.iter().all(|attempt| attempt.ty == ty));
        Ok(Term::coalesce(attempts))
    })
}

fn read_pattern(text: &str) -> RowResult<TimePattern> {
    TimePattern::new(&strftime_of(text)?).ok_or_else(|| format!("{} is not a pattern of a time", excerpt(text)))
}
