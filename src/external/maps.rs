//! Trident's three maps over any backing map. Each stores `{"txid", "value"}` under the JSON array of a key.
//!
//! The maps differ in what they do with an entry that an earlier attempt of the batch has written. The opaque map
//! undoes it, the transactional map keeps it and skips the update, and the non-transactional map updates it again.

use super::{
    backing::{BackingMap, checked_get},
    contract::{State, Transactionality},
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

/// The key under which the opaque map stores its [`Attempt`]. A user's key is a JSON array, and so never this.
const JOURNAL: &str = "journal";

/// Gives a key's new value from its index and its value so far. `Json::Null` is no value.
pub type Updater<'a> = &'a mut dyn FnMut(usize, Json) -> Result<Json>;

/// A state that maps keys to JSON values, where `Json::Null` is no value. A key is the values of a row's key fields.
pub trait MapState: State {
    /// Each key's value as of the batch `as_of`. Only an opaque map can hide a later batch's writes.
    fn multi_get(&self, keys: &[Vec<Value<'_>>], as_of: u64) -> Result<Vec<Json>>;

    /// Updates the keys in order, and gives their new values. A key that occurs twice is updated twice.
    ///
    /// This may be called only between [`State::begin_commit`] and [`State::commit`].
    fn multi_update(&self, keys: &[Vec<Value<'_>>], update: Updater<'_>) -> Result<Vec<Json>>;

    /// Sets a value for each key, or removes the key if its value is null.
    fn multi_put(&self, keys: &[Vec<Value<'_>>], values: &[Json]) -> Result<()> {
        self.multi_update(keys, &mut |index, _| Ok(values.get(index).cloned().unwrap_or_default()))?;
        Ok(())
    }
}

/// Every map is also a snapshot: one value, under the empty key, where an ungrouped aggregate keeps its total.
pub trait Snapshottable: MapState {
    /// The value as of a batch.
    fn get(&self, as_of: u64) -> Result<Json> {
        Ok(self.multi_get(&[Vec::new()], as_of)?.pop().unwrap_or_default())
    }

    /// Replaces the value with what `update` makes of it, and gives the new value.
    fn update(&self, mut update: impl FnMut(Json) -> Result<Json>) -> Result<Json> {
        Ok(self.multi_update(&[Vec::new()], &mut |_, value| update(value))?.pop().unwrap_or_default())
    }

    /// Replaces the value.
    fn set(&self, value: Json) -> Result<()> {
        self.multi_put(&[Vec::new()], &[value])
    }
}

impl<M: MapState> Snapshottable for M {}

/// What the backing map holds for one key. A key that it lacks reads as the default: a null of txid 0.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    /// The batch that last wrote the key.
    txid: u64,
    value: Json,
    /// In an opaque map, the txid and the value from before that batch, if the key had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    previous: Option<(u64, Json)>,
}

impl Entry {
    /// The entry as it was before its batch, or `None` if there was none.
    fn undone(self) -> Option<Self> {
        let (txid, value) = self.previous?;
        // What came before the restored value is lost. With the entry's own txid in its place, a query for an earlier
        // batch is sent back to try again.
        Some(Self { txid, value, previous: Some((txid, Json::Null)) })
    }

    /// An opaque map's value as of a batch.
    fn value_as_of(self, as_of: u64) -> Result<Json> {
        if self.txid <= as_of {
            return Ok(self.value);
        }
        match self.previous {
            None => Ok(Json::Null),
            Some((txid, value)) if txid <= as_of => Ok(value),
            Some(_) => Err(Error::unavailable("the store moved on by two batches during the query")),
        }
    }
}

/// One attempt of a batch, and the keys that it has written.
#[derive(Default, Serialize, Deserialize)]
struct Attempt {
    txid: u64,
    keys: BTreeSet<String>,
}

/// What the three public maps share.
struct Map<B> {
    backing: B,
    kind: Transactionality,
    /// The attempt that is between `begin_commit` and `commit`. The lock also makes partitions update in turn.
    attempt: Mutex<Option<Attempt>>,
}

fn key_text(key: &[Value<'_>]) -> String {
    let mut json = Vec::new();
    write_json(&mut json, &Value::List(key.to_vec()), false);
    String::from_utf8_lossy(&json).into_owned()
}

fn to_json(stored: &impl Serialize) -> Option<String> {
    serde_json::to_string(stored).ok()
}

fn too_new(theirs: u64, ours: u64) -> Error {
    Error::failed(format!(
        "the store holds batch {theirs}, and this is batch {ours}: another job or owner has written to it"
    ))
}

impl<B: BackingMap> Map<B> {
    /// Reads and parses each key's value. A key that the store lacks gives the default.
    fn read<T: DeserializeOwned + Default>(&self, keys: &[String]) -> Result<Vec<T>> {
        let texts = checked_get(&self.backing, keys)?;
        let mut values = Vec::with_capacity(keys.len());
        for (key, text) in keys.iter().zip(texts) {
            let value = match text {
                None => T::default(),
                // The parser's error is not kept as the source, since it may quote the user's value.
                Some(text) => serde_json::from_str(&text)
                    .map_err(|_| Error::failed(format!("key {} holds a value that is not a map's", excerpt(key))))?,
            };
            values.push(value);
        }
        Ok(values)
    }

    fn begin(&self, txid: u64) -> Result<()> {
        let mut attempt = self.attempt.lock();
        if self.kind == Transactionality::Opaque {
            self.undo_earlier_attempt(txid)?;
        }
        *attempt = Some(Attempt { txid, keys: BTreeSet::new() });
        Ok(())
    }

    /// Undoes an earlier attempt of this batch, if there was one, also on the keys that this attempt will not touch.
    fn undo_earlier_attempt(&self, txid: u64) -> Result<()> {
        let journal: Attempt = self.read(&[JOURNAL.to_owned()])?.remove(0);
        if journal.txid < txid {
            return Ok(());
        }
        if journal.txid > txid {
            return Err(too_new(journal.txid, txid));
        }
        let keys: Vec<String> = journal.keys.into_iter().collect();
        let entries: Vec<Entry> = self.read(&keys)?;
        let mut restored = Vec::new();
        for (key, entry) in keys.into_iter().zip(entries) {
            // The journal is written first, so it may list a key that the attempt never reached.
            if entry.txid == txid {
                restored.push((key, entry.undone().and_then(|before| to_json(&before))));
            }
        }
        self.backing.multi_put(&restored)
    }

    fn get(&self, keys: &[Vec<Value<'_>>], as_of: u64) -> Result<Vec<Json>> {
        let keys: Vec<String> = keys.iter().map(|key| key_text(key)).collect();
        let entries = self.read::<Entry>(&keys)?.into_iter();
        if self.kind == Transactionality::Opaque {
            entries.map(|entry| entry.value_as_of(as_of)).collect()
        } else {
            Ok(entries.map(|entry| entry.value).collect())
        }
    }

    fn update(&self, keys: &[Vec<Value<'_>>], update: Updater<'_>) -> Result<Vec<Json>> {
        let mut attempt = self.attempt.lock();
        let Some(attempt) = attempt.as_mut() else {
            return Err(Error::failed("a map is updated only between begin_commit and commit"));
        };
        let txid = attempt.txid;
        let keys: Vec<String> = keys.iter().map(|key| key_text(key)).collect();
        let entries: Vec<Entry> = self.read(&keys)?;
        let mut changed: BTreeMap<&String, Entry> = BTreeMap::new();
        let mut values = Vec::new();
        for (index, (key, stored)) in keys.iter().zip(entries).enumerate() {
            // A key that occurs twice goes on from its first update.
            let mut entry = changed.remove(key).unwrap_or(stored);
            if entry.txid > txid && self.kind != Transactionality::NonTransactional {
                return Err(too_new(entry.txid, txid));
            }
            // An earlier attempt has written this key, from the very same rows.
            if self.kind == Transactionality::Transactional && entry.txid == txid && !attempt.keys.contains(key) {
                values.push(entry.value);
                continue;
            }
            if self.kind == Transactionality::Opaque && entry.txid < txid {
                entry.previous = if entry.txid > 0 { Some((entry.txid, entry.value.clone())) } else { None };
            }
            entry.value = update(index, entry.value.take())?;
            entry.txid = txid;
            values.push(entry.value.clone());
            attempt.keys.insert(key.clone());
            changed.insert(key, entry);
        }
        // The journal must list a key before the key is written, or a crash in between would leave it out of the undo.
        if self.kind == Transactionality::Opaque && !changed.is_empty() {
            self.backing.multi_put(&[(JOURNAL.to_owned(), to_json(attempt))])?;
        }
        let writes: Vec<_> = changed.into_iter().map(|(key, entry)| (key.clone(), to_json(&entry))).collect();
        self.backing.multi_put(&writes)?;
        Ok(values)
    }
}

/// Declares a public map that wraps a [`Map`] of one [`Transactionality`].
macro_rules! map {
    ($(#[$doc:meta])* $name:ident, $kind:ident) => {
        $(#[$doc])*
        pub struct $name<B>(Map<B>);

        impl<B: BackingMap> $name<B> {
            /// Lays the map over `backing`. No other map may use the same keys of that store.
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
    /// A map that is exactly-once with any spout that is transactional or opaque.
    ///
    /// It keeps each key's previous value too, and lists the keys that a batch is about to touch under the key
    /// `journal`. So it undoes a failed attempt whole, and hides a batch from queries until the batch has committed.
    OpaqueMap, Opaque
}
map! {
    /// A map that skips a key which an earlier attempt of the batch has written.
    ///
    /// That is exactly-once only if each attempt has the same rows, so this map needs a transactional spout.
    TransactionalMap, Transactional
}
map! {
    /// A map that applies every update that it is given, so a replayed batch counts again.
    NonTransactionalMap, NonTransactional
}
