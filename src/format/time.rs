//! Reading dates and timestamps.

use super::field::{EpochUnit, InputField};
use crate::{
    base::{Error, Result, excerpt},
    data::{Decimal, WRITABLE_MICROS, parse_zone},
};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{
    DateTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Utc,
    format::{Item, Parsed, StrftimeItems},
};
use chrono_tz::Tz;

#[derive(Clone, Debug)]
pub(super) struct TimeReader {
    unit: EpochUnit,
    pattern: Option<(String, Vec<Item<'static>>)>,
    zone: Option<Tz>,
}

impl TimeReader {
    pub fn new(field: &InputField) -> Result<Self> {
        let pattern = field.format.as_ref().map(|pattern| match StrftimeItems::new(pattern).parse_to_owned() {
            Ok(items) if pattern.contains('%') => Ok((pattern.clone(), items)),
            _ => Err(Error::invalid(format!(
                "{} is not a time format. Write a strftime pattern, such as \"%d/%m/%Y %H:%M\"",
                excerpt(pattern)
            ))
            .about(pattern)),
        });
        Ok(Self {
            unit: field.unit.unwrap_or(EpochUnit::Millis),
            pattern: pattern.transpose()?,
            zone: field.timezone.as_deref().map(parse_zone).transpose()?,
        })
    }

    /// The usual case of [`Self::timestamp`]: RFC 3339 in UTC, or an epoch number of milliseconds.
    #[inline]
    pub fn usual_timestamp(&self, text: &[u8]) -> Option<i64> {
        if self.pattern.is_some() {
            return None;
        }
        let number =
            |digits: &[u8]| digits.iter().try_fold(0, |n, d| d.is_ascii_digit().then(|| n * 10 + i64::from(d - b'0')));
        let Some((head, rest)) = text.split_first_chunk::<19>() else {
            let is_millis = self.unit == EpochUnit::Millis && (1..=14).contains(&text.len());
            return is_millis.then(|| number(text)).flatten().map(|millis| millis * 1000);
        };
        let micros = match rest {
            [b'Z'] => 0,
            [b'.', digits @ .., b'Z'] if (1..=6).contains(&digits.len()) => {
                number(digits)? * 10_i64.pow(6 - digits.len() as u32)
            }
            _ => return None,
        };
        // `YYYY-MM-` and `DDThh:mm`, each as a word, and `:ss`.
        let word = |at: usize| head[at..].first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let (date, time) = (pairs(word(0)?, b"0000-00-")?, pairs(word(8)?, b"00T00:00")?);
        let (hour, minute, second) = (time(3), time(6), pairs(word(11)?, b"00:00:00")?(6));
        if hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        let days = epoch_days(100 * date(0) + date(2), date(5), time(0))?;
        Some((days * 86_400 + i64::from((hour * 60 + minute) * 60 + second)) * 1_000_000 + micros)
    }

    /// Microseconds since 1970. Finer digits are dropped.
    pub fn timestamp(&self, text: &str) -> Result<i64, String> {
        if let Some((pattern, items)) = &self.pattern {
            return self.by_pattern(text, items).ok_or_else(|| mismatch(text, pattern));
        }
        if text.as_bytes().get(4) != Some(&b'-') {
            return self.epoch(text);
        }
        let local = self.zone.and_then(|_| without_offset(text));
        match local {
            Some(local) => self.instant(local),
            None => string_to_datetime(&Utc, text).ok().map(|instant| instant.timestamp_micros()),
        }
        .ok_or_else(|| unreadable(text))
    }

    /// Days since 1970. An instant gives the day on which it falls in the field's zone.
    pub fn date(&self, text: &str) -> Result<i32, String> {
        let day = match &self.pattern {
            Some((pattern, items)) => {
                parse(text, items).and_then(|parsed| parsed.to_naive_date().ok()).ok_or_else(|| mismatch(text, pattern))
            }
            None => self.iso_date(text).ok_or_else(|| {
                format!("{} is not a date. Send YYYY-MM-DD, or give the field a `format`", excerpt(text))
            }),
        };
        day.map(|day| day.to_epoch_days())
    }

    fn iso_date(&self, text: &str) -> Option<NaiveDate> {
        text.as_bytes().get(4).filter(|&&byte| byte == b'-')?;
        text.parse().ok().or_else(|| {
            let instant = DateTime::from_timestamp_micros(self.timestamp(text).ok()?)?;
            Some(instant.with_timezone(&self.zone.unwrap_or(Tz::UTC)).date_naive())
        })
    }

    fn epoch(&self, text: &str) -> Result<i64, String> {
        let (scale, divisor) = match self.unit {
            EpochUnit::Seconds => (6, 1),
            EpochUnit::Millis => (3, 1),
            EpochUnit::Micros => (0, 1),
            EpochUnit::Nanos => (0, 1000),
        };
        let number = Decimal::parse(text.as_bytes(), scale, true).map_err(|_| unreadable(text))?;
        let micros = i64::try_from(number.units.div_euclid(divisor)).ok();
        micros.filter(|micros| WRITABLE_MICROS.contains(micros)).ok_or_else(|| {
            format!("{} is outside the years 0 to 9999. Give the field its `unit`: s, ms, us or ns", excerpt(text))
        })
    }

    fn by_pattern(&self, text: &str, items: &[Item<'static>]) -> Option<i64> {
        let mut parsed = parse(text, items)?;
        if parsed.timestamp().is_none() && parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).ok()?;
        }
        if parsed.timestamp().is_none() && parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        if parsed.offset().is_some() || parsed.timestamp().is_some() {
            return parsed.to_datetime().ok().map(|instant| instant.timestamp_micros());
        }
        self.instant(parsed.to_naive_datetime_with_offset(0).ok()?)
    }

    /// A local time that occurs twice is the earlier instant. One that is skipped moves forward by the gap.
    fn instant(&self, local: NaiveDateTime) -> Option<i64> {
        let zone = self.zone.unwrap_or(Tz::UTC);
        let offset = match zone.offset_from_local_datetime(&local).earliest() {
            Some(offset) => offset,
            None => zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?),
        };
        Some(local.checked_sub_offset(offset.fix())?.and_utc().timestamp_micros())
    }
}

/// If eight bytes fit a pattern in which `0` is any digit: gives the number of the two digits at a place.
#[inline(always)]
fn pairs(word: u64, pattern: &[u8; 8]) -> Option<impl Fn(u32) -> u32> {
    // Added to a byte's difference from the pattern, this reaches its top bit unless that is at most 9, or 0.
    let slack = pattern.iter().rfold(0, |slack, &byte| slack << 8 | if byte == b'0' { 0x76 } else { 0x7F });
    let digits = word ^ u64::from_le_bytes(*pattern);
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
    ((digits | digits.wrapping_add(slack)) & 0x8080_8080_8080_8080 == 0)
        .then_some(move |at| (pairs >> (8 * at)) as u32 & 0xFF)
}

/// chrono takes several times as long. `None` decides nothing: a leap day is left to chrono.
#[inline(always)]
fn epoch_days(year: u32, month: u32, day: u32) -> Option<i64> {
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const DAYS_TO_1970: i64 = 719_527;
    let (end, start) = (DAYS_BEFORE.get(month as usize)?, DAYS_BEFORE[month.checked_sub(1)? as usize]);
    // The leap days so far are those up to this year, or the one before.
    let passed = year.checked_sub(u32::from(month <= 2))?;
    let days = 365 * year + passed / 4 - passed / 100 + passed / 400 + start + day.checked_sub(1)?;
    (day <= end - start).then_some(i64::from(days) - DAYS_TO_1970)
}

fn without_offset(text: &str) -> Option<NaiveDateTime> {
    let day: NaiveDate = text.get(..10)?.parse().ok()?;
    match text.get(11..) {
        None => Some(day.and_time(NaiveTime::MIN)),
        Some(time) => Some(day.and_time(time.parse().or_else(|_| NaiveTime::parse_from_str(time, "%H%M%S")).ok()?)),
    }
}

fn parse(text: &str, items: &[Item<'static>]) -> Option<Parsed> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, items.iter()).ok().map(|()| parsed)
}

fn mismatch(text: &str, pattern: &str) -> String {
    format!("{} does not fit the field's format, {pattern}", excerpt(text))
}

fn unreadable(text: &str) -> String {
    format!("{} is not a timestamp. Send RFC 3339 or an epoch number, or give the field a `format`", excerpt(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cut_for_timestamps_agrees_with_chrono_whatever_one_byte_is() {
        let reader = TimeReader::new(&InputField::new("", crate::data::Type::Timestamp)).unwrap();
        let usual = *b"2025-12-31T23:59:48Z";
        assert_eq!(reader.usual_timestamp(&usual), Some(1_767_225_588_000_000));
        for (at, byte) in (0..usual.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut text = usual;
            text[at] = byte;
            if let Some(micros) = reader.usual_timestamp(&text) {
                assert_eq!(reader.timestamp(std::str::from_utf8(&text).unwrap()), Ok(micros));
            }
        }
    }

    #[test]
    fn the_short_cut_for_days_agrees_with_chrono() {
        for (year, month, day) in [0, 1, 1900, 1969, 1970, 2000, 2024, 2025, 2100, 9999]
            .into_iter()
            .flat_map(|year| (0..14).flat_map(move |month| (0..33).map(move |day| (year, month, day))))
        {
            let expected = NaiveDate::from_ymd_opt(year as i32, month, day).map(|day| day.to_epoch_days().into());
            let is_left = (month, day) == (2, 29) || (year == 0 && month <= 2);
            assert_eq!(epoch_days(year, month, day), expected.filter(|_| !is_left), "{year}-{month}-{day}");
        }
    }
}
