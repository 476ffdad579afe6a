//! `extract` and `date_part`.

use super::{
    cast::{cast, check_constant},
    delegate::{Author, delegate_call},
    mistake::{Bound, Mistake},
    time_arguments::as_timestamp,
};
use crate::expr::term::{Ambiguity, Date, Interval, Micros, Span, SqlType, Term, Units};
use datafusion_expr::ScalarUDF;
use std::sync::Arc;

/// The seconds since 1970 are exact. Every other part is an int, where Postgres has a decimal.
pub(super) fn extract(function: &Arc<ScalarUDF>, part: &Term, time: &Term) -> Bound {
    let seconds = SqlType::Decimal(19, 6);
    let is_epoch = is_part(part, "epoch");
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
        _ => whole_part(function, part, time),
    }
}

fn whole_part(function: &Arc<ScalarUDF>, part: &Term, time: Term) -> Bound {
    let call = |time| delegate_call(function, vec![part.clone(), time], Author::DataFusion);
    let is_span = time.ty == SqlType::Span;
    // DataFusion finds out only with a row that it has no such part.
    if time.ty.is_time() && part.as_constant().is_some() {
        check_constant(&call(cast(Term::text("2000-01-01"), &time.ty)?)?)?;
    }
    if is_span && part.as_constant().is_some() && check_constant(&call(cast(Term::int(0), &time.ty)?)?).is_err() {
        let cure = "For its length, write extract(epoch FROM …)";
        return Err(Mistake::Misfit(format!("the difference of two times has no such part. {cure}")));
    }
    let mut whole = call(time)?;
    whole.provenance.is_part_of_time = true;
    if is_span && !is_part(part, "day") && !is_part(part, "days") {
        whole.provenance.ambiguity = Some(Ambiguity::WholeSpan);
    }
    Ok(whole)
}

fn is_part(part: &Term, name: &str) -> bool {
    part.as_text().is_some_and(|part| part.trim_matches(['\'', '"']).eq_ignore_ascii_case(name))
}
