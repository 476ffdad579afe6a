//! `to_timestamp`, `to_date` and their kin.

use super::{
    cast::cast,
    epochs::{floor_to, from_epoch},
    mistake::Bound,
    time_arguments::{as_instant, as_name, as_timestamp},
    to_char::strftime_of,
    zone::is_literal_with_offset,
};
use crate::{
    base::excerpt,
    data::MICROS_A_DAY,
    expr::term::{Date, Micros, RowResult, SqlType, Term, Text},
    format::TimePattern,
};
use arrow::datatypes::TimeUnit;

/// With no unit, a number counts seconds, and its fraction is kept.
pub(super) fn to_timestamp(time: &Term, patterns: &[Term], unit: Option<TimeUnit>) -> Bound {
    let timestamp = if time.ty.is_number() {
        from_epoch(time.clone(), unit.unwrap_or(TimeUnit::Second), SqlType::Instant)?
    } else if patterns.is_empty() && time.ty == SqlType::Text && !is_literal_with_offset(time) {
        let mut local = as_timestamp(time)?;
        local.provenance.has_unknown_zone = time.as_constant().is_none();
        local
    } else if patterns.is_empty() || time.ty.is_time() {
        as_instant(time)?
    } else {
        let instant = by_patterns(time, patterns, read_timestamp)?;
        if patterns.iter().all(is_strftime_with_no_zone) { cast(instant, &SqlType::Local)? } else { instant }
    };
    Ok(floor_to(timestamp, unit.unwrap_or(TimeUnit::Microsecond)))
}

/// Such a pattern reads a local time, and jobs rely on `AT TIME ZONE` placing that in its zone.
fn is_strftime_with_no_zone(pattern: &Term) -> bool {
    let Some(text) = pattern.as_text() else { return false };
    !text.ends_with('Z') && TimePattern::new(text).is_some_and(|pattern| !pattern.has_zone())
}

fn read_timestamp(text: Term, pattern: Term) -> Term {
    if let Some(Ok(constant)) = pattern.as_text().map(read_pattern) {
        return text.map::<Text, Micros>(SqlType::Instant, move |text| constant.timestamp(text, None));
    }
    text.zip::<Text, Text, Micros>(pattern, SqlType::Instant, |text, pattern| {
        read_pattern(pattern)?.timestamp(text, None)
    })
}

/// A pattern of Postgres's gives the date as it is written. A strftime pattern gives the day in UTC.
pub(super) fn to_date(text: &Term, patterns: &[Term]) -> Bound {
    by_patterns(text, patterns, |text, pattern| {
        text.zip::<Text, Text, Date>(pattern, SqlType::Date, |text, pattern| match TimePattern::new(pattern) {
            Some(strftime) if strftime.has_zone() => {
                Ok(strftime.timestamp(text, None)?.div_euclid(MICROS_A_DAY) as i32)
            }
            _ => read_pattern(pattern)?.date(text),
        })
    })
}

/// Reads a text by the first of the patterns that fits it. `read` makes the term for one pattern.
fn by_patterns(text: &Term, patterns: &[Term], read: fn(Term, Term) -> Term) -> Bound {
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
        Ok(Term::coalesce(attempts))
    })
}

fn read_pattern(text: &str) -> RowResult<TimePattern> {
    TimePattern::new(&strftime_of(text)?).ok_or_else(|| format!("{} is not a pattern of a time", excerpt(text)))
}
