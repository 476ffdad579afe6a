//! Reads a time by a strftime pattern, and refuses a text that the pattern would misread.
//!
//! chrono skips the name of a zone, takes `.250` for 250 nanoseconds, and reads a year of two digits as it stands. So each
//! item of a pattern is read by itself here, and what it took is checked.

use super::zone_names::in_named_zone;
use crate::{
    base::excerpt,
    data::{WRITABLE_MICROS, instant_of},
};
use chrono::format::{
    Fixed, Item, Numeric, Pad, ParseError, ParseErrorKind, Parsed, StrftimeItems, parse_and_remainder,
};
use chrono_tz::Tz;

#[derive(Clone, Debug)]
pub(crate) struct TimePattern {
    text: String,
    items: Vec<Item<'static>>,
}

/// What a pattern has found in a text.
struct Reading<'a> {
    parsed: Parsed,
    zone_name: Option<&'a str>,
}

impl TimePattern {
    /// `None` unless the text is a strftime pattern that reads something.
    pub fn new(text: &str) -> Option<Self> {
        let items = StrftimeItems::new(text).parse_to_owned().ok()?;
        text.contains('%').then(|| Self { text: text.to_owned(), items })
    }

    /// Whether it reads an offset, the name of a zone or an epoch, and so an instant.
    pub fn has_zone(&self) -> bool {
        let zones = ["%z", "%:z", "%::z", "%:::z", "%#z", "%Z", "%s", "%+"];
        zones.iter().any(|zone| self.text.contains(zone))
    }

    /// Reads a date as it is written, as days since 1970.
    pub fn date(&self, text: &str) -> Result<i32, String> {
        let date = self.read(text)?.parsed.to_naive_date().map_err(|cause| self.no_time(text, cause))?;
        Ok(date.to_epoch_days())
    }

    /// Reads an instant, as microseconds since 1970. `zone` is that of a text which names none, and else it is UTC.
    pub fn timestamp(&self, text: &str, zone: Option<Tz>) -> Result<i64, String> {
        let Reading { mut parsed, zone_name } = self.read(text)?;
        let mismatch = |cause| self.no_time(text, cause);
        if parsed.timestamp().is_none() && parsed.hour_mod_12().is_none() {
            parsed.set_hour(0).map_err(mismatch)?;
        }
        if parsed.timestamp().is_none() && parsed.minute().is_none() {
            parsed.set_minute(0).map_err(mismatch)?;
        }
        let micros = if parsed.offset().is_some() || parsed.timestamp().is_some() {
            Some(parsed.to_datetime().map_err(mismatch)?.timestamp_micros())
        } else {
            let local = parsed.to_naive_datetime_with_offset(0).map_err(mismatch)?;
            match zone_name {
                Some(name) if !name.is_empty() => in_named_zone(local, name, zone)?,
                _ => instant_of(local, zone.unwrap_or(Tz::UTC)),
            }
        };
        micros
            .filter(|micros| WRITABLE_MICROS.contains(micros))
            .ok_or_else(|| format!("{} is outside the years 0 to 9999, by the format {}", excerpt(text), self.text))
    }

    fn read<'a>(&self, text: &'a str) -> Result<Reading<'a>, String> {
        let mut reading = Reading { parsed: Parsed::new(), zone_name: None };
        let mut rest = text;
        for (index, item) in self.items.iter().enumerate() {
            if *item == Item::Numeric(Numeric::Nanosecond, Pad::Zero) {
                rest = read_fraction(&mut reading.parsed, rest).ok_or_else(|| self.mismatch(text))?;
                continue;
            }
            let after =
                parse_and_remainder(&mut reading.parsed, rest, [item].into_iter()).map_err(|_| self.mismatch(text))?;
            let taken = &rest[..rest.len() - after.len()];
            if *item == Item::Fixed(Fixed::TimezoneName) {
                reading.zone_name = Some(taken);
            }
            if let Some(doubt) = self.doubt(index, taken.trim_start()) {
                return Err(format!("{}: {doubt}", self.mismatch(text)));
            }
            rest = after;
        }
        if !rest.is_empty() {
            return Err(self.mismatch(text));
        }
        fill_in_first_day(&mut reading.parsed);
        Ok(reading)
    }

    /// Why the item at `index` may have misread what it took, if it may.
    fn doubt(&self, index: usize, taken: &str) -> Option<&'static str> {
        let Item::Numeric(number, padding) = &self.items[index] else { return None };
        let width = match number {
            Numeric::Year | Numeric::IsoYear if taken.len() < 4 => {
                return Some("its year lacks the century, as for %y");
            }
            Numeric::Month | Numeric::Day | Numeric::Hour | Numeric::Hour12 | Numeric::Minute | Numeric::Second => 2,
            Numeric::Ordinal => 3,
            _ => return None,
        };
        // With no separator, `2025111` may be in January or in November.
        let follows_number = index > 0 && matches!(self.items[index - 1], Item::Numeric(..));
        (follows_number && *padding == Pad::Zero && taken.len() < width).then_some("it has too few digits")
    }

    /// Says why the parts that were read make no date or time.
    fn no_time(&self, text: &str, cause: ParseError) -> String {
        if cause.kind() != ParseErrorKind::NotEnough {
            return self.mismatch(text);
        }
        let cure = "It needs a year, a month and a day. %m is the month and %M the minute, and %I needs %p";
        format!("{}, which leaves a part of it open. {cure}", self.mismatch(text))
    }

    fn mismatch(&self, text: &str) -> String {
        format!("{} does not fit the format {}", excerpt(text), self.text)
    }
}

/// Reads the digits after a second's point, and gives what follows them.
fn read_fraction<'a>(parsed: &mut Parsed, text: &'a str) -> Option<&'a str> {
    let count = text.bytes().take(9).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(count);
    parsed.set_nanosecond(digits.parse::<i64>().ok()? * 10_i64.pow(9 - count as u32)).ok()?;
    Some(rest)
}

/// A text that names only a month, or only a year, stands for the first day of that.
fn fill_in_first_day(parsed: &mut Parsed) {
    let has_day = parsed.day().or(parsed.ordinal()).is_some() || parsed.weekday().is_some();
    let has_week = parsed.isoweek().or(parsed.week_from_mon()).or(parsed.week_from_sun()).is_some();
    if has_day || has_week || parsed.timestamp().is_some() || parsed.minute().is_some() {
        return;
    }
    // Neither call can fail: each sets what is not set yet, to a value that always exists.
    parsed.set_day(1).ok();
    if parsed.month().is_none() {
        parsed.set_month(1).ok();
    }
}
