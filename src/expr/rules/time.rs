//! Functions of dates and timestamps. All work in microseconds, and so reach as far as a field does.

use super::{
    cast::cast,
    epochs::to_epoch,
    extract::extract,
    intervals::civil,
    mistake::{Bound, Mistake},
    parse_time::{to_date, to_timestamp},
    time_arguments::{as_instant, as_name, as_timestamp},
    to_char::Template,
    truncate::{as_unit, date_bin, date_trunc, date_trunc_in_zone},
    zone::{as_zone, at_time_zone},
};
use crate::{
    base::planted,
    expr::term::{Micros, SqlType, Term, Text},
};
use arrow::datatypes::TimeUnit;
use datafusion_expr::ScalarUDF;
use std::sync::Arc;

/// Gives `None` for a call that is left to DataFusion.
pub(crate) fn time_function(name: &str, function: &Arc<ScalarUDF>, arguments: &[Term]) -> Bound<Option<Term>> {
    if name == "to_char"
        && let [time, template] = arguments
    {
        return to_char(time, template);
    }
    // A time of day, or a timestamp that carries a zone of its own, is DataFusion's alone.
    if arguments.iter().any(|argument| matches!(argument.ty, SqlType::Foreign(_))) {
        return Ok(None);
    }
    let term = match (name, arguments) {
        ("timezone", [zone, time]) => at_time_zone(time, as_zone(zone)?)?,
        ("date_trunc", [unit, time]) => date_trunc(as_unit(unit)?, as_timestamp(time)?),
        ("date_trunc", [unit, time, zone]) => date_trunc_in_zone(as_unit(unit)?, as_instant(time)?, as_zone(zone)?),
        ("date_bin", [stride, time]) => date_bin(stride, time, &Term::text("1970-01-01"))?,
        ("date_bin", [stride, time, origin]) => date_bin(stride, time, origin)?,
        ("date_part", [part, time]) => extract(function, part, time)?,
        ("to_date", [text, patterns @ ..]) if !patterns.is_empty() => to_date(text, patterns)?,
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

/// Gives `None` for the types that only DataFusion writes, such as a time of day.
fn to_char(time: &Term, template: &Term) -> Bound<Option<Term>> {
    if time.ty.is_time() || time.ty == SqlType::Text {
        return write_timestamp(as_timestamp(time)?, template).map(Some);
    }
    if time.ty.is_number() {
        let cure = "For a number, use round(x, places), a cast to text and lpad";
        return Err(Mistake::Misfit(format!("to_char writes only dates and timestamps. {cure}")));
    }
    // DataFusion would give a pattern of Postgres's back as it stands. It ignores all but two patterns of a span.
    let is_understood = |template: &str| match time.ty {
        SqlType::Null => true,
        SqlType::Span => ["pretty", "ISO8601"].contains(&template),
        _ => template.contains('%'),
    };
    if !template.as_text().is_none_or(is_understood) {
        let cure = "Write a timestamp instead. For less than a day, to_timestamp(0) + x has the same clock time";
        return Err(Mistake::Misfit(format!("to_char can't write this {} by this pattern. {cure}", time.ty)));
    }
    Ok(None)
}

fn write_timestamp(time: Term, template: &Term) -> Bound {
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
