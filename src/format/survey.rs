//! A look at a spout's first records, for what is read without a fault and is still likely a mistake.
//!
//! The survey only gives warnings. It never changes a row.

use super::{path::Segment, pattern::TimePattern, raw::Raw};
use crate::base::suggest;
use parking_lot::Mutex;
use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

/// How many records are looked at.
const RECORDS: usize = 1000;
/// Bounds on the keys that are kept to suggest one in place of a missing key.
const MAX_OTHER_KEYS: usize = 1000;
const MAX_KEY_CHARS: usize = 100;
/// As milliseconds, these numbers are in the first three years after 1970. As seconds, they are from 1973 on.
const LIKELY_SECONDS: Range<i64> = 100_000_000..100_000_000_000;

/// The survey of one spout, shared by all threads that decode its records.
#[derive(Debug, Default)]
pub(super) struct Survey {
    records_seen: AtomicUsize,
    /// The fields to watch. It is emptied when the warnings are given.
    watched: Mutex<Vec<WatchedField>>,
    /// The warning that a table's records have other keys than their primary keys, and whether it has been given.
    foreign_key: OnceLock<String>,
    has_told_of_key: AtomicBool,
}

#[derive(Debug)]
struct WatchedField {
    name: String,
    path: Vec<Segment>,
    /// Whether the field is a timestamp with no `unit`, so that seconds would be misread as milliseconds.
    may_be_seconds: bool,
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
    pub fn watch(&mut self, name: &str, path: &[Segment], may_be_seconds: bool) {
        self.watched.get_mut().push(WatchedField {
            name: name.to_owned(),
            path: path.to_vec(),
            may_be_seconds,
            is_seen: false,
            has_seconds: false,
            date_digits: None,
            missing: MissingKey::default(),
        });
    }

    /// Whether the survey wants to see more records.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.records_seen.load(Relaxed) < RECORDS
    }

    pub fn note(&self, record: &Raw<'_>) {
        for field in self.watched.lock().iter_mut() {
            if !field.is_seen || field.may_be_seconds {
                field.note(record);
            }
        }
        self.records_seen.fetch_add(1, Relaxed);
    }

    pub fn note_foreign_key(&self, field: &str) {
        self.foreign_key.get_or_init(|| {
            format!(
                "a record's key is not its `{field}`, so a tombstone would delete another row than its own. Write \
                 `tombstones: skip`, or read the primary key `from: $key`"
            )
        });
    }

    /// Each warning is given once. Those of fields come when enough records have been seen, or with `is_last`.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(of_key) = self.foreign_key.get()
            && !self.has_told_of_key.swap(true, Relaxed)
        {
            warnings.push(of_key.clone());
        }
        warnings.extend(self.warnings_of_fields(is_last));
        warnings
    }

    fn warnings_of_fields(&self, is_last: bool) -> Vec<String> {
        let records_seen = self.records_seen.load(Relaxed).min(RECORDS);
        if records_seen == 0 || (records_seen < RECORDS && !is_last) {
            return Vec::new();
        }
        let watched = std::mem::take(&mut *self.watched.lock());
        watched.into_iter().filter_map(|field| field.warning(records_seen)).collect()
    }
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
            let nearest = suggest(&self.missing.key, self.missing.other_keys);
            Some(format!("none of its first {records_seen} records has the field `{name}`, so that is null. {nearest}"))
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
