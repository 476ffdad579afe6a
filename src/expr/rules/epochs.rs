//! Times as numbers of seconds, or of their parts, since 1970.

use super::{
    cast::cast,
    intervals::{OUT_OF_RANGE, checked_time},
    mistake::Bound,
};
use crate::{
    base::planted,
    expr::term::{Exact, Float, Int, Micros, Numeric, Rounding, SqlType, Term},
};
use arrow::datatypes::TimeUnit;

fn micros_in(unit: TimeUnit) -> Numeric {
    match unit {
        TimeUnit::Second => Numeric::new(1, -6),
        TimeUnit::Millisecond => Numeric::new(1, -3),
        TimeUnit::Microsecond => Numeric::new(1, 0),
        TimeUnit::Nanosecond => Numeric::new(1, 3),
    }
}

/// A timestamp of the type `ty`, from a number of units since 1970.
pub(super) fn from_epoch(number: Term, unit: TimeUnit, ty: SqlType) -> Bound {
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
pub(super) fn to_epoch(time: Term, unit: TimeUnit) -> Bound {
    let micros = cast(time, &SqlType::Int)?;
    Ok(match micros_in(unit).to_int(Rounding::Down) {
        Ok(length @ 1..) => micros.map::<Int, Int>(SqlType::Int, move |micros| Ok(micros.div_euclid(length))),
        _ => micros
            .map::<Int, Int>(SqlType::Int, |micros| micros.checked_mul(1000).ok_or_else(|| OUT_OF_RANGE.to_owned())),
    })
}

/// Drops what is finer than a unit from a timestamp. Postgres rounds.
pub(super) fn floor_to(time: Term, unit: TimeUnit) -> Term {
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
