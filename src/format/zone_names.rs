//! What the name of a zone in a text, as `%Z` reads it, says of that text's offset.

use crate::{base::excerpt, data::instant_of};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use regex::Regex;
use std::{collections::BTreeSet, sync::LazyLock};

/// The abbreviations that some zone has.
static ABBREVIATIONS: LazyLock<BTreeSet<String>> =
    LazyLock::new(|| TZ_VARIANTS.into_iter().flat_map(abbreviations).collect());

/// Common names that the database lacks, each with the abbreviation that it has instead.
const ALIASES: [(&str, &str); 6] =
    [("MEZ", "CET"), ("MESZ", "CEST"), ("ET", "EST"), ("CT", "CST"), ("MT", "MST"), ("PT", "PST")];

/// The instant of a local time whose text names its zone. `own` is the zone that the reader was told of.
///
/// An abbreviation such as `CST` stands for several zones, so it counts only where it does not contradict `own`.
pub(super) fn in_named_zone(local: NaiveDateTime, name: &str, own: Option<Tz>) -> Result<Option<i64>, String> {
    let name = name.trim_matches(['(', ')']);
    let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
    let capitals = alias.map_or(name, |(_, abbreviation)| abbreviation).to_ascii_uppercase();
    if let Some(seconds_east) =
        own.and_then(|own| offset_called(&capitals, own, local)).or_else(|| offset_in(&capitals))
    {
        return Ok(Some(local.and_utc().timestamp_micros() - i64::from(seconds_east) * 1_000_000));
    }
    let is_abbreviation = capitals.len() <= 5 && capitals.chars().all(char::is_alphabetic);
    let is_unknown = is_abbreviation && !ABBREVIATIONS.contains(&capitals) && name.parse::<Tz>().is_err();
    let may_be_own = |own: &Tz| {
        let known = abbreviations(*own);
        // The database has only an offset for many zones that people abbreviate, such as Singapore's `SGT`.
        known.contains(&capitals) || (is_unknown && known[0].starts_with(['+', '-']))
    };
    match own.filter(may_be_own).or_else(|| name.parse().ok()) {
        Some(zone) => Ok(instant_of(local, zone)),
        None => Err(format!(
            "the zone {} may stand for several offsets. Read it in a spout's field, whose `timezone` says which zone is \
             meant, or send an offset",
            excerpt(name)
        )),
    }
}

/// A zone's abbreviations in winter and in summer.
fn abbreviations(zone: Tz) -> [String; 2] {
    [1, 7].map(|month| {
        let day = NaiveDate::from_ymd_opt(2025, month, 1).expect("that day exists");
        zone.offset_from_utc_datetime(&day.and_time(NaiveTime::MIN)).to_string()
    })
}

/// The offset that a zone has at a local time under this abbreviation. That tells the two runs of a repeated hour apart.
fn offset_called(abbreviation: &str, zone: Tz, local: NaiveDateTime) -> Option<i32> {
    let offsets = zone.offset_from_local_datetime(&local);
    let mut candidates = offsets.earliest().into_iter().chain(offsets.latest());
    candidates.find(|offset| offset.to_string() == abbreviation).map(|offset| offset.fix().local_minus_utc())
}

/// The seconds east of Greenwich that a name such as `Z`, `UTC`, `+0530` or `GMT-8` spells out.
fn offset_in(name: &str) -> Option<i32> {
    static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:UTC?|GMT|Z)?(?:[+-](?<hours>[01]?[0-9])(?::?(?<minutes>[0-5][0-9]))?)?$").unwrap()
    });
    let parts = OFFSET.captures(name)?;
    let number = |part| parts.name(part).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
    let seconds: i32 = number("hours") * 3600 + number("minutes") * 60;
    Some(if name.contains('-') { -seconds } else { seconds })
}
