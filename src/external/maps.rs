//! Trident's three maps over any backing map. Each stores `{"txid", "value"}` under the JSON array of a key.

use super::{
    State, Transactionality,
    backing::{BackingMap, checked_get},
};
use crate::{
    base::{Error, Result, excerpt},
    data::Value,
    format::write_json,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value as Json;
use std::collections::{BTreeMap, BTreeSet};

/// Where the opaque map lists the keys of the batch in hand. No key of a user's looks like it.
const JOURNAL: &str = "journal";

/// Gives a key's new value from its index and its value so far. `Json::Null` is no value.
pub type Updater<'a> = &'a mut dyn FnMut(usize, Json) -> Result<Json>;

/// A state of keys and JSON values, where `Json::Null` is no value.
pub trait MapState: State {
    /// The values as of a batch. Only an opaque map can hide a later batch's writes.
    fn multi_get(&self, keys: &[Vec<Value<'_>>], as_of: u64) -> Result<Vec<Json>>;

    /// Between `begin_commit` and `commit`: updates the keys in order, and gives their new values.
    fn multi_update(&self, keys: &[Vec<Value<'_>>], update: Updater<'_>) -> Result<Vec<Json>>;

    /// Sets a value for each key, or removes the key if its value is null.
    fn multi_put(&self, keys: &[Vec<Value<'_>>], values: &[Json]) -> Result<()> {
        self.multi_update(keys, &mut |index, _| Ok(values.get(index).cloned().unwrap_or_default())).map(drop)
    }
}

/// Every map is also a snapshot: one value, under the empty key, where an ungrouped aggregate keeps its total.
pub trait Snapshottable: MapState {
    /// The value as of a batch.
    fn get(&self, as_of: u64) -> Result<Json> {
        Ok(self.multi_get(&[Vec::new()], as_of)?.pop().unwrap_or_default())
    }

    /// Gives the new value.
    fn update(&self, mut update: impl FnMut(Json) -> Result<Json>) -> Result<Json> {
        Ok(self.multi_update(&[Vec::new()], &mut |_, value| update(value))?.pop().unwrap_or_default())
    }

    /// Replaces the value.
    fn set(&self, value: Json) -> Result<()> {
        self.multi_put(&[Vec::new()], &[value])
    }
}

impl<M: MapState> Snapshottable for M {}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    txid: u64,
    value: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous: Option<(u64, Json)>,
}

/// The attempt in hand, and the keys that it has written.
#[derive(Default, Serialize, Deserialize)]
struct Attempt {
    txid: u64,
    keys: BTreeSet<String>,
}

struct Map<B> {
    backing: B,
    kind: Transactionality,
    attempt: Mutex<Option<Attempt>>,
}

fn key_text(key: &[Value<'_>]) -> String {
    let mut json = Vec::new();
    write_json(&mut json, &Value::List(key.to_vec()), false);
    String::from_utf8_lossy(&json).into_owned()
}

fn text(stored: &impl Serialize) -> Option<String> {
    serde_json::to_string(stored).ok()
}

fn too_new(theirs: u64, ours: u64) -> Error {
    Error::failed(format!(
        "the store holds batch {theirs}, and this is batch {ours}: another job or owner has written to it"
    ))
}

impl<B: BackingMap> Map<B> {
    fn read<T: DeserializeOwned + Default>(&self, keys: &[String]) -> Result<Vec<T>> {
        let parse = |(key, text): (&String, Option<String>)| match text {
            None => Ok(T::default()),
            Some(text) => serde_json::from_str(&text)
                .map_err(|_| Error::failed(format!("key {} holds a value that is not a map's", excerpt(key)))),
        };
        keys.iter().zip(checked_get(&self.backing, keys)?).map(parse).collect()
    }

    fn begin(&self, txid: u64) -> Result<()> {
        let mut attempt = self.attempt.lock();
        if self.kind == Transactionality::Opaque {
            self.settle(txid)?;
        }
        *attempt = Some(Attempt { txid, keys: BTreeSet::new() });
        Ok(())
    }

    /// Undoes an earlier attempt of this batch, also on the keys that this attempt will not touch.
    fn settle(&self, txid: u64) -> Result<()> {
        let journal: Attempt = self.read(&[JOURNAL.to_owned()])?.remove(0);
        if journal.txid != txid {
            return if journal.txid < txid { Ok(()) } else { Err(too_new(journal.txid, txid)) };
        }
        let keys: Vec<String> = journal.keys.into_iter().collect();
        let written = keys.iter().zip(self.read::<Entry>(&keys)?).filter(|(_, entry)| entry.txid == txid);
        // What came before a restored value is lost. Its own txid in that place sends a query for it back to try again.
        let before = |entry: Entry| {
            entry.previous.and_then(|(txid, value)| text(&Entry { txid, value, previous: Some((txid, Json::Null)) }))
        };
        self.backing.multi_put(&written.map(|(key, entry)| (key.clone(), before(entry))).collect::<Vec<_>>())
    }

    fn get(&self, keys: &[Vec<Value<'_>>], as_of: u64) -> Result<Vec<Json>> {
        let visible = |entry: Entry| match entry.previous {
            _ if entry.txid <= as_of || self.kind != Transactionality::Opaque => Ok(entry.value),
            Some((txid, _)) if txid > as_of => {
                Err(Error::unavailable("the store moved on by two batches during the query"))
            }
            previous => Ok(previous.map_or(Json::Null, |(_, value)| value)),
        };
        self.read(&keys.iter().map(|key| key_text(key)).collect::<Vec<_>>())?.into_iter().map(visible).collect()
    }

    fn update(&self, keys: &[Vec<Value<'_>>], update: Updater<'_>) -> Result<Vec<Json>> {
        let mut attempt = self.attempt.lock();
        let attempt =
            attempt.as_mut().ok_or_else(|| Error::failed("a map is updated only between begin_commit and commit"))?;
        let (txid, keys) = (attempt.txid, keys.iter().map(|key| key_text(key)).collect::<Vec<_>>());
        let (mut changed, mut values) = (BTreeMap::<&String, Entry>::new(), Vec::new());
        for (index, (key, stored)) in keys.iter().zip(self.read::<Entry>(&keys)?).enumerate() {
            let mut entry = changed.remove(key).unwrap_or(stored);
            if entry.txid > txid && self.kind != Transactionality::NonTransactional {
                return Err(too_new(entry.txid, txid));
            }
            if self.kind == Transactionality::Transactional && entry.txid == txid && !attempt.keys.contains(key) {
                values.push(entry.value);
                continue;
            }
            if self.kind == Transactionality::Opaque && entry.txid < txid {
                entry.previous = (entry.txid > 0).then(|| (entry.txid, entry.value.clone()));
            }
            (entry.txid, entry.value) = (txid, update(index, entry.value.take())?);
            values.push(entry.value.clone());
            attempt.keys.insert(key.clone());
            changed.insert(key, entry);
        }
        if self.kind == Transactionality::Opaque && !changed.is_empty() {
            self.backing.multi_put(&[(JOURNAL.to_owned(), text(attempt))])?;
        }
        self.backing
            .multi_put(&changed.into_iter().map(|(key, entry)| (key.clone(), text(&entry))).collect::<Vec<_>>())?;
        Ok(values)
    }
}

macro_rules! map {
    ($(#[$doc:meta])* $name:ident, $kind:ident) => {
        $(#[$doc])*
        pub struct $name<B>(Map<B>);

        impl<B: BackingMap> $name<B> {
            /// No other map may use the same keys of `backing`.
            pub fn new(backing: B) -> Self {
                Self(Map { backing, kind: Transactionality::$kind, attempt: Mutex::default() })
            }
        }

        impl<B: BackingMap> State for $name<B> {
            fn transactionality(&self) -> Transactionality {
                self.0.kind
            }

            fn begin_commit(&self, txid: u64) -> Result<()> {
                self.0.begin(txid)
            }

            fn commit(&self, _txid: u64) -> Result<()> {
                *self.0.attempt.lock() = None;
                Ok(())
            }

            fn recover(&self) {
                self.0.backing.forget();
            }
        }

        impl<B: BackingMap> MapState for $name<B> {
            fn multi_get(&self, keys: &[Vec<Value<'_>>], as_of: u64) -> Result<Vec<Json>> {
                self.0.get(keys, as_of)
            }

            fn multi_update(&self, keys: &[Vec<Value<'_>>], update: Updater<'_>) -> Result<Vec<Json>> {
                self.0.update(keys, update)
            }
        }
    };
}

map! {
    /// Keeps each key's previous value too, and lists the keys that a batch is about to touch under the key `journal`.
    /// So it undoes a failed attempt whole, and hides a batch from queries until it has committed.
    OpaqueMap, Opaque
}
map! {
    /// Skips a key that an earlier attempt of the batch has written, so it needs a transactional spout.
    TransactionalMap, Transactional
}
map! {
    /// Applies every update, so a replay counts again.
    NonTransactionalMap, NonTransactional
}
