//! A look at a spout's first records, for what is read without a fault and is still likely a mistake.

use super::{path::Segment, raw::Raw};
use crate::base::suggest;
use parking_lot::Mutex;
use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

const RECORDS: usize = 1000;
/// As milliseconds, these are in the first three years after 1970. As seconds, they are from 1973 on.
const LIKELY_SECONDS: std::ops::Range<i64> = 100_000_000..100_000_000_000;

#[derive(Debug)]
struct Watched {
    name: String,
    path: Vec<Segment>,
    /// It is a timestamp with no `unit`.
    may_be_seconds: bool,
    is_seen: bool,
    has_seconds: bool,
    /// The key that records lack, and the others that they have there.
    lacking: (String, BTreeSet<String>),
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    count: AtomicUsize,
    watched: Mutex<Vec<Watched>>,
}

impl Survey {
    pub fn watch(&mut self, name: &str, path: &[Segment], may_be_seconds: bool) {
        let (name, path, (is_seen, has_seconds, lacking)) = (name.to_owned(), path.to_vec(), Default::default());
        self.watched.get_mut().push(Watched { name, path, may_be_seconds, is_seen, has_seconds, lacking });
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.count.load(Relaxed) < RECORDS
    }

    pub fn note(&self, record: &Raw<'_>) {
        for field in self.watched.lock().iter_mut().filter(|field| !field.is_seen || field.may_be_seconds) {
            let found = field.path.iter().try_fold(record, |value, segment| match (segment, value) {
                (Segment::Index(index), Raw::List(items)) => items.get(*index),
                (Segment::Index(_), _) => None,
                (Segment::Key(key), _) => value.member(key).or_else(|| {
                    let (lacking, others) = &mut field.lacking;
                    if !value.members().is_empty() && others.len() < RECORDS {
                        key.clone_into(lacking);
                        others.extend(
                            value.members().iter().map(|(name, _)| name.escape_debug().take(100).collect::<String>()),
                        );
                    }
                    None
                }),
            });
            let number = found.and_then(|value| value.int().or_else(|| value.text()?.parse().ok()));
            field.has_seconds |= field.may_be_seconds && number.is_some_and(|number| LIKELY_SECONDS.contains(&number));
            field.is_seen |= found.is_some();
        }
        self.count.fetch_add(1, Relaxed);
    }

    /// Each warning is given once: when enough records have been seen, or with `is_last`.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        let count = self.count.load(Relaxed).min(RECORDS);
        if count == 0 || (count < RECORDS && !is_last) {
            return Vec::new();
        }
        let warning = |Watched { name, is_seen, has_seconds, lacking: (key, others), .. }| match (is_seen, has_seconds)
        {
            (false, _) => Some(format!(
                "none of its first {count} records has the field `{name}`, so that is null. {}",
                suggest(&key, others)
            )),
            (_, true) => Some(format!(
                "the field `{name}` is read as milliseconds, which puts it in the 1970s. If it is seconds, set `unit: s`"
            )),
            _ => None,
        };
        std::mem::take(&mut *self.watched.lock()).into_iter().filter_map(warning).collect()
    }
}
