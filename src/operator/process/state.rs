//! What a process function sees of one key: its values, its maps and its timers.

use super::{
    entries::{Entries, after},
    map_key::MapKey,
};
use crate::{
    base::{Error, Result, put_signed_64},
    data::{Stamp, Value},
    state::{Reader, key, sortable},
};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    marker::PhantomData,
    ops::{Bound, RangeBounds},
};

/// The name of each entry starts with its kind. Users' stores hold these.
const TIMER: u8 = 0;
const VALUE: u8 = 1;
const MAP: u8 = 2;

/// One key, during one call of a [`ProcessFunction`](crate::ProcessFunction). Times are in microseconds since 1970.
pub struct KeyState<'a> {
    pub(super) entries: Entries<'a>,
    pub(super) key: &'a [Value<'static>],
    /// That of the row, or of the timer. `None` if the step goes by no time.
    pub(super) stamp: Option<Stamp>,
    /// The time of the timer that has fired, if the call is for one.
    pub(super) timer: Option<i64>,
    /// The times of the timers that the call has set.
    pub(super) new_timers: Vec<i64>,
}

fn timer_name(time: i64) -> Vec<u8> {
    [&[TIMER][..], &sortable(time)].concat()
}

pub(super) fn is_timer_set(entries: &Entries<'_>, time: i64) -> Result<bool> {
    Ok(entries.get(&timer_name(time))?.is_some())
}

/// Deletes a key's first timer, if that is due by a time. Gives its time, and the stamp of the rows that it emits.
pub(super) fn take_timer(entries: &mut Entries<'_>, until: i64) -> Result<Option<(i64, Stamp)>> {
    let Some((name, value)) = entries.next(&[TIMER], &after(&timer_name(until)), false)? else { return Ok(None) };
    let time = Reader(&name[1..]).sortable()?;
    let mut stamp = Reader(&value);
    let stamp = Stamp { time: stamp.time()?, watermark: stamp.time()? };
    entries.set(name, None)?;
    Ok(Some((time, stamp)))
}

impl KeyState<'_> {
    /// The values of the fields that the stream is grouped by.
    pub fn key(&self) -> &[Value<'static>] {
        self.key
    }

    /// The time of the row or of the timer that the call is for. It fails if the step goes by no time.
    pub fn time(&self) -> Result<i64> {
        Ok(self.timer.unwrap_or(self.stamp()?.time))
    }

    fn stamp(&self) -> Result<Stamp> {
        let message = "the step goes by no time. Give its spout an `event_time`, or its state `Time::Processing`";
        self.stamp.ok_or_else(|| Error::failed(message))
    }

    /// Has [`on_timer`](crate::ProcessFunction::on_timer) called once the watermark, or processing time, reaches a time.
    ///
    /// A key has at most one timer for each time. A timer can set only later ones.
    pub fn set_timer(&mut self, time: i64) -> Result<()> {
        let Stamp { time: own_time, watermark } = self.stamp()?;
        if self.timer.is_some_and(|fired| time <= fired) {
            return Err(Error::failed("a timer has set one that is not later than itself, which would never end"));
        }
        // What a timer in the past emits is just as late as the row that set it.
        let mut stamp = Vec::new();
        put_signed_64(&mut stamp, time.max(own_time));
        put_signed_64(&mut stamp, watermark);
        self.new_timers.push(time);
        self.entries.set(timer_name(time), Some(stamp))
    }

    /// Deletes the key's timer of a time, if it has one.
    pub fn cancel_timer(&mut self, time: i64) -> Result<()> {
        self.entries.set(timer_name(time), None)
    }
}

/// What values and maps have in common: a name under which CBOR is stored. Unlike JSON, that keeps a NaN.
struct Collection {
    kind: u8,
    name: &'static str,
}

impl Collection {
    /// What the names of its entries start with.
    fn prefix(&self) -> Vec<u8> {
        let mut bytes = vec![self.kind];
        key::encode(&mut bytes, &self.name.into());
        bytes
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format!("the {} `{}`", if self.kind == MAP { "map" } else { "value" }, self.name))
    }

    fn unreadable<T>(&self, cause: impl std::fmt::Display) -> Error {
        self.blame(Error::failed(format!("what is stored is no {}: {cause}", std::any::type_name::<T>())))
    }

    fn decode<T: DeserializeOwned>(&self, cbor: &[u8]) -> Result<T> {
        // With less room, a long text could be written and not read.
        ciborium::from_reader_with_buffer(cbor, &mut vec![0; cbor.len()]).map_err(|cause| self.unreadable::<T>(cause))
    }

    fn get<T: DeserializeOwned>(&self, state: &KeyState<'_>, name: &[u8]) -> Result<Option<T>> {
        state.entries.get(name)?.map(|cbor| self.decode(&cbor)).transpose()
    }

    fn set(&self, state: &mut KeyState<'_>, name: Vec<u8>, value: &impl Serialize) -> Result<()> {
        let mut cbor = Vec::new();
        let written = ciborium::into_writer(value, &mut cbor)
            .map_err(|cause| Error::failed(format!("it can't be stored: {cause}")));
        written.and_then(|()| state.entries.set(name, Some(cbor))).map_err(|error| self.blame(error))
    }
}

/// One value that each key may have, as in `const BALANCE: KeyValue<Decimal> = KeyValue::new("balance")`.
///
/// It is stored by its name, as CBOR. So its type may change between runs in ways that serde can read, such as by a new
/// member with a default. An integer does not read as a float.
pub struct KeyValue<T>(Collection, PhantomData<fn() -> T>);

impl<T: Serialize + DeserializeOwned> KeyValue<T> {
    /// The name must be the same in every run.
    pub const fn new(name: &'static str) -> Self {
        Self(Collection { kind: VALUE, name }, PhantomData)
    }

    /// `None` if the key has none.
    pub fn get(&self, state: &KeyState<'_>) -> Result<Option<T>> {
        self.0.get(state, &self.0.prefix())
    }

    /// Replaces the key's value.
    pub fn set(&self, state: &mut KeyState<'_>, value: &T) -> Result<()> {
        self.0.set(state, self.0.prefix(), value)
    }

    /// Deletes it. A key that has no values, entries or timers takes no room.
    pub fn remove(&self, state: &mut KeyState<'_>) -> Result<()> {
        state.entries.set(self.0.prefix(), None)
    }
}

/// A sorted map that each key has. It may be of any size, since only the entries in use are read.
///
/// Its values are stored as those of a [`KeyValue`] are. The type of its keys must stay the same.
pub struct KeyMap<K, V>(Collection, PhantomData<fn() -> (K, V)>);

impl<K: MapKey, V: Serialize + DeserializeOwned> KeyMap<K, V> {
    /// The name must be the same in every run.
    pub const fn new(name: &'static str) -> Self {
        Self(Collection { kind: MAP, name }, PhantomData)
    }

    fn name_of(&self, key: &K) -> Vec<u8> {
        let mut name = self.0.prefix();
        key.encode(&mut name);
        name
    }

    /// The value of an entry.
    pub fn get(&self, state: &KeyState<'_>, key: &K) -> Result<Option<V>> {
        self.0.get(state, &self.name_of(key))
    }

    /// Adds an entry, or replaces its value.
    pub fn insert(&self, state: &mut KeyState<'_>, key: &K, value: &V) -> Result<()> {
        self.0.set(state, self.name_of(key), value)
    }

    /// Deletes an entry, if it is there.
    pub fn remove(&self, state: &mut KeyState<'_>, key: &K) -> Result<()> {
        state.entries.set(self.name_of(key), None)
    }

    /// The entries in a range of keys, in order. Each is read only once it is asked for, from either end.
    pub fn range<'s>(
        &'s self,
        state: &'s KeyState<'_>,
        keys: impl RangeBounds<K>,
    ) -> impl DoubleEndedIterator<Item = Result<(K, V)>> + 's {
        let from = match keys.start_bound() {
            Bound::Included(key) => self.name_of(key),
            Bound::Excluded(key) => after(&self.name_of(key)),
            Bound::Unbounded => self.0.prefix(),
        };
        let until = match keys.end_bound() {
            Bound::Included(key) => after(&self.name_of(key)),
            Bound::Excluded(key) => self.name_of(key),
            Bound::Unbounded => after(&self.0.prefix()),
        };
        MapRange { map: self, entries: &state.entries, from, until }
    }
}

/// The entries of a map whose names are at least `from`, and less than `until`.
struct MapRange<'s, K, V> {
    map: &'s KeyMap<K, V>,
    entries: &'s Entries<'s>,
    from: Vec<u8>,
    until: Vec<u8>,
}

impl<K: MapKey, V: DeserializeOwned> MapRange<'_, K, V> {
    fn take_one(&mut self, is_from_end: bool) -> Result<Option<(K, V)>> {
        let next = self.entries.next(&self.from, &self.until, is_from_end);
        if next.is_err() {
            // The same read would fail again, for ever.
            self.until.clear();
        }
        let Some((name, cbor)) = next? else { return Ok(None) };
        if is_from_end {
            self.until.clone_from(&name);
        } else {
            self.from = after(&name);
        }
        let collection = &self.map.0;
        let mut encoded = &name[collection.prefix().len()..];
        let key = K::decode(&mut encoded).filter(|_| encoded.is_empty());
        Ok(Some((
            key.ok_or_else(|| collection.unreadable::<K>("its keys had another type"))?,
            collection.decode(&cbor)?,
        )))
    }
}

impl<K: MapKey, V: DeserializeOwned> Iterator for MapRange<'_, K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take_one(false).transpose()
    }
}

impl<K: MapKey, V: DeserializeOwned> DoubleEndedIterator for MapRange<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.take_one(true).transpose()
    }
}
