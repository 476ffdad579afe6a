//! A look at a spout's records, mostly at its first, for what is read without a fault and is still likely a mistake.
//!
//! The survey only gives warnings. It never changes a row.

use super::{
    field::{EpochUnit, InputField},
    notices::Notices,
    path::Segment,
    pattern::TimePattern,
    raw::Raw,
    wanted::Wanted,
};
use crate::{base::suggest, data::Type};
use parking_lot::Mutex;
use std::{
    collections::BTreeSet,
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// How many records are looked at.
const RECORDS: usize = 1000;
/// Bounds on the keys that are kept to suggest one in place of a missing key.
const MAX_OTHER_KEYS: usize = 1000;
const MAX_KEY_CHARS: usize = 100;
/// As milliseconds, these numbers are in the first three years after 1970. As seconds, they are from 1973 on.
const LIKELY_SECONDS: Range<i64> = 100_000_000..100_000_000_000;

/// The same for milliseconds, read as microseconds or as nanoseconds.
const LIKELY_MILLIS: Range<i64> = 100_000_000_000..100_000_000_000_000;

/// As days, these are the dates from 1900 to 2200.
const LIKELY_DAYS: Range<i64> = -25_567..84_006;

/// The survey of one spout, shared by all threads that decode its records.
#[derive(Debug, Default)]
pub(super) struct Survey {
    records_seen: AtomicUsize,
    /// The fields to watch. It is emptied when the warnings are given.
    watched: Mutex<Vec<WatchedField>>,
    /// What readers have come across, in any record.
    pub notices: Notices,
}

#[derive(Debug, Default)]
struct WatchedField {
    name: String,
    path: Vec<Segment>,
    /// Whether the field is a timestamp with no `unit`, so that seconds would be misread as milliseconds.
    may_be_seconds: bool,
    /// Whether it is a timestamp from Kafka Connect with a finer unit, and all its numbers so far looked like milliseconds.
    may_be_millis: bool,
    /// The same for one with no unit, whose numbers looked like the days of a date.
    may_be_days: bool,
    has_number: bool,
    /// Whether some record had a value at the path.
    is_seen: bool,
    /// Whether some record's value looked like seconds.
    has_seconds: bool,
    /// Some record's value that looked like the digits of a date.
    date_digits: Option<DateDigits>,
    missing: MissingKey,
}

/// The key of a field's path that records lack, and the keys that they have in its place.
#[derive(Debug, Default)]
struct MissingKey {
    key: String,
    other_keys: BTreeSet<String>,
}

impl Survey {
    pub fn watch(&mut self, field: &InputField, path: &[Segment], is_from_connect: bool) {
        let is_epoch = field.ty == Type::Timestamp && field.format.is_none();
        let is_fine = matches!(field.unit, Some(EpochUnit::Micros | EpochUnit::Nanos));
        self.watched.get_mut().push(WatchedField {
            name: field.name.clone(),
            path: path.to_vec(),
            may_be_seconds: is_epoch && field.unit.is_none() && !is_from_connect,
            may_be_millis: is_epoch && is_fine && is_from_connect,
            may_be_days: is_epoch && field.unit.is_none() && is_from_connect,
            ..WatchedField::default()
        });
    }

    /// Watches only whether any record has the field.
    pub fn watch_for(&mut self, field: &InputField, path: &[Segment]) {
        self.watched.get_mut().push(WatchedField {
            name: field.name.clone(),
            path: path.to_vec(),
            ..WatchedField::default()
        });
    }

    /// Whether the survey wants to see more records.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.records_seen.load(Relaxed) < RECORDS
    }

    /// `has_schema` is whether Kafka Connect has said what the record's numbers count.
    pub fn note(&self, record: &Raw<'_>, has_schema: bool) {
        for field in self.watched.lock().iter_mut() {
            field.may_be_millis &= !has_schema;
            field.may_be_days &= !has_schema;
            if !field.is_seen || field.may_be_seconds || field.may_be_millis || field.may_be_days {
                field.note(record);
            }
        }
        self.records_seen.fetch_add(1, Relaxed);
    }

    /// Notes each wanted column that a table's row lacks, in any record. Such a row has all of its table's, also the nulls.
    #[inline]
    pub fn note_columns(&self, row: &Raw<'_>, found: usize, wanted: &Wanted) {
        if found >= wanted.keys.len() {
            return;
        }
        let names = wanted.keys.iter().map(|key| String::from_utf8_lossy(&key.name));
        for column in names.filter(|column| row.member(column).is_none()) {
            self.notices.raise(&about_column(&column), || {
                let mut missing = MissingKey::default();
                missing.note(&column, row);
                format!(
                    "a row lacks the column `{column}`, which is read as null there. If its table has added, renamed \
                     or dropped that, see \"When the source changes\" in docs/cdc.md. {}",
                    missing.cure()
                )
            });
        }
    }

    /// `hint` says which format the key seems to have, if it is read as text.
    pub fn note_foreign_key(&self, field: &str, hint: Option<&str>) {
        let cure = hint.unwrap_or("Set `key_format`, read the primary key `from: $key`, or write `tombstones: skip`");
        self.notices.raise("foreign key", || {
            format!("a record's key is not its `{field}`, so a tombstone would delete another row than its own. {cure}")
        });
    }

    pub fn note_guessed_scale(&self, field: &str, scale: u8) {
        self.notices.raise(&format!("scale of {field}"), || {
            format!(
                "the field `{field}` is a decimal in base64, and its records have no scale. It is read with {scale} \
                 places, which is wrong unless its column has just so many. Give the connector \
                 `decimal.handling.mode=string`, or if the scale is right, give the field `encoding: base64`"
            )
        });
    }

    /// Each warning is given once. Those of fields come when enough records have been seen, or with `is_last`.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        let mut warnings = self.notices.take();
        warnings.extend(self.warnings_of_fields(is_last));
        warnings
    }

    fn warnings_of_fields(&self, is_last: bool) -> Vec<String> {
        let records_seen = self.records_seen.load(Relaxed).min(RECORDS);
        if records_seen == 0 || (records_seen < RECORDS && !is_last) {
            return Vec::new();
        }
        let mut watched = std::mem::take(&mut *self.watched.lock());
        watched.retain(|field| field.is_seen || !self.notices.has(&about_column(&field.missing.key)));
        watched.into_iter().filter_map(|field| field.warning(records_seen)).collect()
    }
}

fn about_column(name: &str) -> String {
    format!("column {name}")
}

impl WatchedField {
    fn note(&mut self, record: &Raw<'_>) {
        let mut value = record;
        for segment in &self.path {
            let inner = match segment {
                Segment::Index(index) => value.items().get(*index),
                Segment::Key(key) => value.member(key),
            };
            let Some(inner) = inner else {
                if let Segment::Key(key) = segment {
                    self.missing.note(key, value);
                }
                return;
            };
            value = inner;
        }
        self.is_seen = true;
        if self.may_be_seconds {
            self.note_epoch(value.int().or_else(|| value.text()?.parse().ok()));
        }
        if let Some(number) = value.int() {
            self.may_be_millis &= LIKELY_MILLIS.contains(&number);
            self.may_be_days &= LIKELY_DAYS.contains(&number);
            self.has_number = true;
        }
    }

    fn note_epoch(&mut self, number: Option<i64>) {
        let Some(number) = number else { return };
        self.has_seconds |= LIKELY_SECONDS.contains(&number);
        if self.date_digits.is_none() {
            self.date_digits = DateDigits::of(number);
        }
    }

    fn warning(self, records_seen: usize) -> Option<String> {
        let name = self.name;
        if !self.is_seen {
            let cure = self.missing.cure();
            Some(format!(
                "none of its first {records_seen} records has the field `{name}`, so it is null in them. {cure}"
            ))
        } else if self.may_be_millis && self.has_number {
            let cure =
                "Debezium sends a timestamp with at most three places in milliseconds: if it is one, set `unit: ms`";
            Some(format!("by its `unit`, every value of the field `{name}` is in the early 1970s. {cure}"))
        } else if self.may_be_days && self.has_number {
            let cure = "Debezium sends a date in days: if it is one, give it the type `date`";
            Some(format!("every value of the field `{name}` is within two minutes of 1970. {cure}"))
        } else if let Some(DateDigits { number, format }) = self.date_digits {
            let cure = format!("If it is a date's digits, set `format: \"{format}\"`. If not, set `unit: ms`");
            Some(format!(
                "the field `{name}` is read as milliseconds since 1970, and has values such as {number}. {cure}"
            ))
        } else if self.has_seconds {
            let cure = "If it is seconds, set `unit: s`";
            Some(format!("the field `{name}` is read as milliseconds, which puts it in the 1970s. {cure}"))
        } else {
            None
        }
    }
}

impl MissingKey {
    fn cure(self) -> String {
        let has = |keys: [&str; 2]| keys.iter().all(|key| self.other_keys.contains(*key));
        if has(["schema", "payload"]) {
            "They seem to be in Kafka Connect's wrapper: write `envelope: connect`, or for change events `envelope: debezium`".into()
        } else if has(["op", "after"]) {
            "They seem to be change events: write `envelope: debezium`".into()
        } else {
            suggest(&self.key, self.other_keys)
        }
    }

    /// Notes that `object` lacks `key`.
    fn note(&mut self, key: &str, object: &Raw<'_>) {
        if object.members().is_empty() || self.other_keys.len() >= MAX_OTHER_KEYS {
            return;
        }
        key.clone_into(&mut self.key);
        for (name, _) in object.members() {
            self.other_keys.insert(name.escape_debug().take(MAX_KEY_CHARS).collect());
        }
    }
}

/// A number that may be a date and a time with no separators, and the pattern that reads it so.
#[derive(Clone, Copy, Debug)]
struct DateDigits {
    number: i64,
    format: &'static str,
}

impl DateDigits {
    fn of(number: i64) -> Option<Self> {
        let digits = number.to_string();
        // As milliseconds, numbers of these lengths are before 1977 or after 2286, so a true epoch is seldom doubted.
        let format = match digits.len() {
            8 => "%Y%m%d",
            12 => "%Y%m%d%H%M",
            14 => "%Y%m%d%H%M%S",
            _ => return None,
        };
        let is_date = digits.starts_with("19") || digits.starts_with("20");
        (is_date && TimePattern::new(format)?.timestamp(&digits, None).is_ok()).then_some(Self { number, format })
    }
}
