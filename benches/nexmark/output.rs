//! A query's output so far, in a form that depends neither on its order nor on how a system spells its values.

use super::query::Query;
use crate::source::Answer;
use chrono::NaiveDateTime;
use serde_json::Value as Json;
use std::collections::{BTreeMap, HashMap};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

type Row<'a> = BTreeMap<&'a str, Json>;

pub struct Output {
    pub answer: Answer,
    has_key: bool,
    /// Only each bidder's sum over all windows is compared.
    adds_windows_up: bool,
    /// The hash of each key's row, by the key's hash.
    rows: HashMap<u64, u64>,
}

impl Output {
    pub fn of(query: &Query) -> Self {
        Self {
            answer: Answer::default(),
            has_key: !query.key().is_empty(),
            adds_windows_up: query.goes_by_processing_time(),
            rows: HashMap::new(),
        }
    }

    /// Takes a record from Kafka. One with no value deletes its key's row.
    pub fn apply(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        if !self.has_key {
            return self.append(value.unwrap());
        }
        let key = xxh3_64(key.unwrap());
        if let Some(old) = self.rows.remove(&key) {
            self.answer.add(1_u64.wrapping_neg(), old.wrapping_neg());
        }
        if let Some(value) = value {
            let hash = hash_of_row(&serde_json::from_slice(value).unwrap());
            self.rows.insert(key, hash);
            self.answer.add(1, hash);
        }
    }

    pub fn append(&mut self, json: &[u8]) {
        let row: Row = serde_json::from_slice(json).unwrap();
        if self.adds_windows_up {
            let bids = row["bids"].as_u64().unwrap();
            self.answer.add(bids, bids.wrapping_mul(hash_of_value(&row["bidder"], 0)));
        } else {
            self.answer.add(1, hash_of_row(&row));
        }
    }
}

fn hash_of_row(row: &Row) -> u64 {
    let mut hash = 0;
    for (name, value) in row {
        hash = hash_of_value(value, xxh3_64_with_seed(name.as_bytes(), hash));
    }
    hash
}

/// No number of these queries has more than 15 digits, so a float tells them all apart.
fn hash_of_value(value: &Json, seed: u64) -> u64 {
    match value {
        Json::Number(number) => xxh3_64_with_seed(&number.as_f64().unwrap().to_le_bytes(), seed),
        Json::String(text) => match text.trim_end_matches('Z').parse::<NaiveDateTime>() {
            Ok(time) => xxh3_64_with_seed(&time.and_utc().timestamp_micros().to_le_bytes(), seed),
            Err(_) => xxh3_64_with_seed(text.as_bytes(), seed),
        },
        other => panic!("no query gives {other}"),
    }
}
