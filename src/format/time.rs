//! Reads dates and timestamps from text, by a field's `unit`, `format` and `timezone`.
//!
//! The usual spellings of a timestamp have a fast path. It gives the general path's answer, or none.

use super::{
    field::{EpochUnit, InputField},
    pattern::TimePattern,
};
use crate::{
    base::{Error, Result, excerpt},
    data::{Decimal, WRITABLE_MICROS, instant_of, parse_zone},
};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use chrono_tz::Tz;

/// The length of `2025-03-01T10:00:05`.
const DATE_TIME_LENGTH: usize = 19;
/// A number of milliseconds with no more digits than this is before the year 9999.
const MAX_MILLIS_DIGITS: usize = 14;

#[derive(Clone, Debug)]
pub(super) struct TimeReader {
    unit: EpochUnit,
    pattern: Option<TimePattern>,
    /// The zone of times that carry no offset. With none, it is UTC.
    zone: Option<Tz>,
}

fn pattern_of(format: &str) -> Result<TimePattern> {
    TimePattern::new(format).ok_or_else(|| {
        let cure = "Write a strftime pattern, such as \"%d/%m/%Y %H:%M\"";
        Error::invalid(format!("{} is not a time format. {cure}", excerpt(format))).about(format)
    })
}

impl TimeReader {
    pub fn new(field: &InputField) -> Result<Self> {
        Ok(Self {
            unit: field.unit.unwrap_or(EpochUnit::Millis),
            pattern: field.format.as_deref().map(pattern_of).transpose()?,
            zone: field.timezone.as_deref().map(parse_zone).transpose()?,
        })
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// The fast path of [`Self::timestamp`], for RFC 3339 in UTC and for a number of milliseconds.
    ///
    /// `None` does not mean that the text is bad.
    #[inline]
    pub fn usual_timestamp(&self, text: &[u8]) -> Option<i64> {
        if self.pattern.is_some() {
            return None;
        }
        let Some((date_time, rest)) = text.split_first_chunk::<DATE_TIME_LENGTH>() else {
            if self.unit == EpochUnit::Millis && (1..=MAX_MILLIS_DIGITS).contains(&text.len()) {
                return Some(parse_digits(text)? * 1000);
            }
            return None;
        };
        let micros = match rest {
            [b'Z'] => 0,
            [b'.', digits @ .., b'Z'] if (1..=6).contains(&digits.len()) => {
                parse_digits(digits)? * 10_i64.pow(6 - digits.len() as u32)
            }
            _ => return None,
        };
        Some(epoch_seconds(date_time)? * 1_000_000 + micros)
    }

    /// Reads a timestamp, as microseconds since 1970. Finer digits are dropped.
    pub fn timestamp(&self, text: &str) -> Result<i64, String> {
        if let Some(pattern) = &self.pattern {
            return pattern.timestamp(text, self.zone);
        }
        if !starts_with_year(text) {
            return self.epoch(text);
        }
        let micros = if let Some(zone) = self.zone
            && let Some(local) = without_offset(text)
        {
            instant_of(local, zone)
        } else {
            string_to_datetime(&Utc, text).ok().map(|instant| instant.timestamp_micros())
        };
        micros.ok_or_else(|| unreadable(text))
    }

    /// Reads a date, as days since 1970. An instant gives the day on which it falls in the field's zone.
    pub fn date(&self, text: &str) -> Result<i32, String> {
        if let Some(pattern) = &self.pattern {
            return pattern.date(text);
        }
        match self.iso_date(text) {
            Some(date) => Ok(date.to_epoch_days()),
            None => Err(format!("{} is not a date. Send YYYY-MM-DD, or give the field a `format`", excerpt(text))),
        }
    }

    fn iso_date(&self, text: &str) -> Option<NaiveDate> {
        if !starts_with_year(text) {
            return None;
        }
        if let Ok(date) = text.parse() {
            return Some(date);
        }
        let instant = DateTime::from_timestamp_micros(self.timestamp(text).ok()?)?;
        Some(instant.with_timezone(&self.zone.unwrap_or(Tz::UTC)).date_naive())
    }

    /// Reads a number of the field's unit since 1970, which may have a fraction.
    fn epoch(&self, text: &str) -> Result<i64, String> {
        let read_with_places = |places| Decimal::parse(text.as_bytes(), places, true).map_err(|_| unreadable(text));
        let micros = match self.unit {
            EpochUnit::Seconds => read_with_places(6)?.units,
            EpochUnit::Millis => read_with_places(3)?.units,
            EpochUnit::Micros => read_with_places(0)?.units,
            EpochUnit::Nanos => read_with_places(0)?.units.div_euclid(1000),
        };
        let micros = i64::try_from(micros).ok();
        micros.filter(|micros| WRITABLE_MICROS.contains(micros)).ok_or_else(|| {
            format!("{} is outside the years 0 to 9999. Give the field its `unit`: s, ms, us or ns", excerpt(text))
        })
    }
}

/// Whether text starts as `2025-` does, and so is no number.
fn starts_with_year(text: &str) -> bool {
    text.as_bytes().get(4) == Some(&b'-')
}

/// The number of at most 18 digits, or `None` if a byte is no digit.
#[inline(always)]
fn parse_digits(digits: &[u8]) -> Option<i64> {
    let mut number = 0;
    for &digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        number = number * 10 + i64::from(digit - b'0');
    }
    Some(number)
}

/// The seconds since 1970 of `YYYY-MM-DDThh:mm:ss` in UTC. `None` leaves the text to the general path.
#[inline(always)]
fn epoch_seconds(text: &[u8; DATE_TIME_LENGTH]) -> Option<i64> {
    // Three words cover the text, of which the last two overlap.
    let year_month = DigitPairs::read(text, b"0000-00-")?;
    let day_hour_minute = DigitPairs::read(&text[8..], b"00T00:00")?;
    let hour = day_hour_minute.at(3);
    let minute = day_hour_minute.at(6);
    let second = DigitPairs::read(&text[11..], b"00:00:00")?.at(6);
    if hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let year = 100 * year_month.at(0) + year_month.at(2);
    let days = epoch_days(year, year_month.at(5), day_hour_minute.at(0))?;
    Some(days * 86_400 + i64::from((hour * 60 + minute) * 60 + second))
}

/// Eight bytes of text, read at once. Each byte of the word is the two-digit number that starts at that place.
#[derive(Clone, Copy)]
struct DigitPairs(u64);

impl DigitPairs {
    /// Reads the start of `text`, if it fits a template in which `0` is any digit and any other byte is itself.
    #[inline(always)]
    fn read(text: &[u8], template: &[u8; 8]) -> Option<Self> {
        // Where the text fits, a byte's difference from the template is a digit's value, or 0.
        let digits = u64::from_le_bytes(*text.first_chunk()?) ^ u64::from_le_bytes(*template);
        // Adding its slack sets the top bit of a difference that is over 9 for a digit, or over 0 for any other byte.
        let slack = template.iter().rfold(0, |slack, &byte| slack << 8 | if byte == b'0' { 0x76 } else { 0x7F });
        let misfits = (digits | digits.wrapping_add(slack)) & 0x8080_8080_8080_8080;
        if misfits != 0 {
            return None;
        }
        Some(Self(digits.wrapping_mul(10).wrapping_add(digits >> 8)))
    }

    /// The number of the two digits that start at `place`.
    #[inline(always)]
    fn at(self, place: u32) -> u32 {
        (self.0 >> (8 * place)) as u32 & 0xFF
    }
}

/// The days since 1970 of a date, for which chrono takes several times as long.
///
/// `None` leaves the date to chrono: one that does not exist, a leap day, or one before March of the year 0.
#[inline(always)]
fn epoch_days(year: u32, month: u32, day: u32) -> Option<i64> {
    const DAYS_BEFORE_MONTH: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const DAYS_TO_1970: i64 = 719_527;
    let month_end = DAYS_BEFORE_MONTH.get(month as usize)?;
    let month_start = DAYS_BEFORE_MONTH[month.checked_sub(1)? as usize];
    // The last year whose February is over, and so whose leap day counts.
    let last_year = year.checked_sub(u32::from(month <= 2))?;
    let leap_days = last_year / 4 - last_year / 100 + last_year / 400;
    let days = 365 * year + leap_days + month_start + day.checked_sub(1)?;
    if day <= month_end - month_start { Some(i64::from(days) - DAYS_TO_1970) } else { None }
}

/// Reads an ISO date, with or without a time, if it carries no offset.
fn without_offset(text: &str) -> Option<NaiveDateTime> {
    let date: NaiveDate = text.get(..10)?.parse().ok()?;
    let time = match text.get(11..) {
        None => NaiveTime::MIN,
        Some(time) => time.parse().or_else(|_| NaiveTime::parse_from_str(time, "%H%M%S")).ok()?,
    };
    Some(date.and_time(time))
}

fn unreadable(text: &str) -> String {
    format!("{} is not a timestamp. Send RFC 3339 or an epoch number, or give the field a `format`", excerpt(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_for_timestamps_agrees_with_chrono_whatever_one_byte_is() {
        let reader = TimeReader::new(&InputField::new("", crate::data::Type::Timestamp)).unwrap();
        let usual = *b"2025-12-31T23:59:48Z";
        assert_eq!(reader.usual_timestamp(&usual), Some(1_767_225_588_000_000));
        for at in 0..usual.len() {
            for byte in 0..=255 {
                let mut text = usual;
                text[at] = byte;
                if let Some(micros) = reader.usual_timestamp(&text) {
                    assert_eq!(reader.timestamp(std::str::from_utf8(&text).unwrap()), Ok(micros));
                }
            }
        }
    }

    #[test]
    fn the_fast_path_for_days_agrees_with_chrono() {
        for year in [0, 1, 1900, 1969, 1970, 2000, 2024, 2025, 2100, 9999] {
            for month in 0..14 {
                for day in 0..33 {
                    let is_left_to_chrono = (month == 2 && day == 29) || (year == 0 && month <= 2);
                    let expected = if is_left_to_chrono {
                        None
                    } else {
                        NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days().into())
                    };
                    assert_eq!(epoch_days(year, month, day), expected, "{year}-{month}-{day}");
                }
            }
        }
    }
}
