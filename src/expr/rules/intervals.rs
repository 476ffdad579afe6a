//! Arithmetic on dates, timestamps and intervals.

use super::{
    cast::{cast, coerce_to_arrow},
    delegate::delegate_operator,
    mistake::Bound,
};
use crate::{
    base::planted,
    data::MICROS_A_DAY,
    expr::term::{DIVISION_BY_ZERO, Date, Float, Int, Interval, Micros, RowResult, Span, SqlType, Term},
};
use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use chrono::{DateTime, Months, NaiveDate, NaiveDateTime};
use datafusion_expr::Operator;

pub(super) const OUT_OF_RANGE: &str = "the time is out of range";
const INTERVAL_OUT_OF_RANGE: &str = "the interval is out of range";

/// Any arithmetic of which an operand is no number.
pub(crate) fn time_arithmetic(left: Term, operator: Operator, right: Term) -> Bound {
    use Operator::{Divide, Minus, Multiply, Plus};
    use SqlType as T;
    let sign = if operator == Minus { -1 } else { 1 };
    match (left.ty.clone(), operator, right.ty.clone()) {
        (day, Plus | Minus, time) if day.is_time() && time.is_time_of_day() => {
            time_arithmetic(left, operator, since_midnight(right)?)
        }
        (time, Plus, day) if day.is_time() && time.is_time_of_day() => time_arithmetic(right, Plus, left),
        (one, Minus, other) if one.is_time_of_day() && other.is_time_of_day() => {
            time_arithmetic(since_midnight(left)?, Minus, since_midnight(right)?)
        }
        (T::Int | T::Interval | T::Span, Plus, time) if time.is_time() => time_arithmetic(right, Plus, left),
        (number, Multiply, T::Interval | T::Span) if number.is_number() => time_arithmetic(right, Multiply, left),

        (T::Date, Plus | Minus, T::Int) => {
            Ok(left.zip::<Date, Int, Date>(right, T::Date, move |date, days| add_days(date, days.saturating_mul(sign))))
        }
        (T::Date, Minus, T::Date) => {
            Ok(left.zip::<Date, Date, Int>(right, T::Int, |left, right| Ok(i64::from(left) - i64::from(right))))
        }
        (T::Date, Plus | Minus, T::Interval | T::Span) => {
            // Postgres always gives a timestamp. Jobs rely on a date and whole days being a date.
            let is_date = right.is_whole_days() || planted!(IntervalCutToDays);
            let moved = time_arithmetic(cast(left, &T::Local)?, operator, right)?;
            if is_date { cast(moved, &T::Date) } else { Ok(moved) }
        }
        (time, Plus | Minus, T::Interval) if time.is_timestamp() => {
            Ok(left.zip::<Micros, Interval, Micros>(right, time, move |time, interval| {
                add_interval(time, interval, sign).ok_or_else(|| OUT_OF_RANGE.to_owned())
            }))
        }
        (time, Plus | Minus, T::Span) if time.is_timestamp() => {
            Ok(left.zip::<Micros, Span, Micros>(right, time, move |time, span| {
                checked_time(time.saturating_add(span.saturating_mul(sign)))
            }))
        }
        (one, Minus, other) if one.is_time() && other.is_time() => Ok(cast(left, &T::Local)?
            .zip::<Micros, Micros, Span>(cast(right, &T::Local)?, T::Span, |left, right| {
                left.checked_sub(right).ok_or_else(|| INTERVAL_OUT_OF_RANGE.to_owned())
            })),
        (T::Interval, Plus | Minus, T::Span) | (T::Span, Plus | Minus, T::Interval) => {
            delegate_operator(cast(left, &T::Interval)?, operator, cast(right, &T::Interval)?)
        }
        (T::Interval | T::Span, Multiply | Divide, number) if number.is_number() => scaled(left, operator, right),
        _ => delegate_operator(left, operator, right),
    }
}

/// The span from midnight to a time of day.
fn since_midnight(time: Term) -> Bound {
    let micros = coerce_to_arrow(time, &DataType::Time64(TimeUnit::Microsecond))?;
    cast(cast(micros, &SqlType::Int)?, &SqlType::Span)
}

/// An interval that is multiplied or divided by a number.
fn scaled(interval: Term, operator: Operator, number: Term) -> Bound {
    let is_whole_days = interval.is_whole_days() && operator == Operator::Multiply && number.ty == SqlType::Int;
    let factor = cast(number, &SqlType::Float)?;
    let scale_row = move |interval, factor: f64| match operator {
        Operator::Multiply => scale(interval, |part| part * factor),
        _ if factor == 0.0 => Err(DIVISION_BY_ZERO.to_owned()),
        _ => scale(interval, |part| part / factor),
    };
    let mut scaled =
        cast(interval, &SqlType::Interval)?.zip::<Interval, Float, Interval>(factor, SqlType::Interval, scale_row);
    scaled.provenance.is_whole_days = is_whole_days;
    Ok(scaled)
}

/// A time's date and time of day in UTC, or a local time's own.
pub(super) fn civil(micros: i64) -> RowResult<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc()).ok_or_else(|| OUT_OF_RANGE.to_owned())
}

pub(super) fn micros_of(civil: NaiveDateTime) -> i64 {
    civil.and_utc().timestamp_micros()
}

/// Fails for a time that no calendar names.
pub(super) fn checked_time(micros: i64) -> RowResult<i64> {
    civil(micros).map(|_| micros)
}

fn add_days(date: i32, days: i64) -> RowResult<i32> {
    match i32::try_from(days.saturating_add(date.into())) {
        Ok(moved) if NaiveDate::from_epoch_days(moved).is_some() => Ok(moved),
        _ => Err(OUT_OF_RANGE.to_owned()),
    }
}

/// A day that the new month lacks becomes its last.
pub(super) fn add_months(time: NaiveDateTime, months: i64) -> Option<NaiveDateTime> {
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) }
}

/// Adds the months first, and then the days and the time. `sign` is -1 to subtract.
fn add_interval(mut time: i64, interval: IntervalMonthDayNano, sign: i64) -> Option<i64> {
    if interval.months != 0 {
        time = micros_of(add_months(civil(time).ok()?, sign * i64::from(interval.months))?);
    }
    checked_time(time.checked_add(sign * micros_beside_months(interval)?)?).ok()
}

pub(super) fn micros_beside_months(interval: IntervalMonthDayNano) -> Option<i64> {
    i64::from(interval.days).checked_mul(MICROS_A_DAY)?.checked_add(interval.nanoseconds / 1000)
}

/// Scales each part of an interval. What is left of a month becomes days, of 30 a month, and what is left of those, time.
fn scale(interval: IntervalMonthDayNano, scale: impl Fn(f64) -> f64) -> RowResult<IntervalMonthDayNano> {
    const SECONDS_A_DAY: f64 = 86_400.0;
    // Postgres rounds each remainder to six places, so that a float's error does not make 23:59:59.999999 of a day.
    let to_six_places = |number: f64| (number * 1e6).round_ties_even() / 1e6;
    let months = scale(interval.months.into());
    let days = scale(interval.days.into());
    let more_days = to_six_places(months.fract() * 30.0);
    let seconds = to_six_places((days.fract() + more_days - more_days.trunc()) * SECONDS_A_DAY);
    let carried_days = (seconds / SECONDS_A_DAY).trunc();
    let days = days.trunc() + more_days.trunc() + carried_days;
    let seconds = seconds - carried_days * SECONDS_A_DAY;
    let micros = (scale((interval.nanoseconds / 1000) as f64) + seconds * 1e6).round_ties_even();

    let fits = |part: f64, greatest: i64| part.abs() < greatest as f64;
    if !(fits(months, i32::MAX.into()) && fits(days, i32::MAX.into()) && fits(micros, i64::MAX / 1000)) {
        return Err(INTERVAL_OUT_OF_RANGE.to_owned());
    }
    Ok(IntervalMonthDayNano::new(months as i32, days as i32, micros as i64 * 1000))
}
