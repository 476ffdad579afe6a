//! The plain key-value stores that maps are built on.

use crate::data::{Error, Result};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// A key-value store of text. Keys and values are JSON, so they can be read in the store's own tools.
pub trait BackingMap: Send + Sync + 'static {
    /// Gives one result for each key.
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>>;

    /// `None` deletes. The entries need not be written atomically, but must be durable when this returns.
    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()>;

    /// Drops whatever it has cached.
    fn forget(&self) {}
}

pub(super) fn checked_get(backing: &impl BackingMap, keys: &[String]) -> Result<Vec<Option<String>>> {
    let values = backing.multi_get(keys)?;
    if values.len() == keys.len() {
        return Ok(values);
    }
    Err(Error::failed(format!("the backing map gave {} values for {} keys", values.len(), keys.len())))
}

/// A backing map in memory, for tests. Its clones share their entries.
#[derive(Clone, Default)]
pub struct MemoryMap(Arc<Mutex<BTreeMap<String, String>>>);

impl BackingMap for MemoryMap {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let entries = self.0.lock();
        Ok(keys.iter().map(|key| entries.get(key).cloned()).collect())
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        let mut stored = self.0.lock();
        for (key, value) in entries {
            match value {
                Some(value) => stored.insert(key.clone(), value.clone()),
                None => stored.remove(key),
            };
        }
        Ok(())
    }
}

/// A write-through cache of the keys that were used last, misses included. It never runs ahead of its store.
pub struct CachedMap<B> {
    backing: B,
    capacity: usize,
    /// The young generation, then the old. The lock is held across a call, so that a slow read can't cache over a write.
    cache: Mutex<[HashMap<String, Option<String>>; 2]>,
}

impl<B: BackingMap> CachedMap<B> {
    /// Keeps up to `capacity` keys.
    pub fn new(backing: B, capacity: usize) -> Self {
        Self { backing, capacity, cache: Mutex::default() }
    }

    fn remember(&self, cache: &mut [HashMap<String, Option<String>>; 2], key: &str, value: &Option<String>) {
        if cache[0].len() >= self.capacity / 2 {
            cache[1] = std::mem::take(&mut cache[0]);
        }
        cache[0].insert(key.to_owned(), value.clone());
    }
}

impl<B: BackingMap> BackingMap for CachedMap<B> {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let mut cache = self.cache.lock();
        let cached: Vec<_> =
            keys.iter().map(|key| cache.iter().find_map(|generation| generation.get(key)).cloned()).collect();
        let missed: Vec<String> =
            keys.iter().zip(&cached).filter(|(_, cached)| cached.is_none()).map(|(key, _)| key.clone()).collect();
        let mut fetched = if missed.is_empty() { Vec::new() } else { checked_get(&self.backing, &missed)? }.into_iter();
        let values: Vec<_> = cached.into_iter().map(|cached| cached.or_else(|| fetched.next()).flatten()).collect();
        keys.iter().zip(&values).for_each(|(key, value)| self.remember(&mut cache, key, value));
        Ok(values)
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        let mut cache = self.cache.lock();
        // After a write that failed, only the store knows which entries it took.
        cache.iter_mut().for_each(|generation| entries.iter().for_each(|(key, _)| drop(generation.remove(key))));
        self.backing.multi_put(entries)?;
        entries.iter().for_each(|(key, value)| self.remember(&mut cache, key, value));
        Ok(())
    }

    fn forget(&self) {
        *self.cache.lock() = Default::default();
        self.backing.forget();
    }
}

/// Splits large calls, for a store that limits their size.
pub struct MicroBatchMap<B> {
    backing: B,
    most: usize,
}

impl<B: BackingMap> MicroBatchMap<B> {
    /// No call to `backing` has more than `most` keys.
    pub fn new(backing: B, most: usize) -> Self {
        Self { backing, most: most.max(1) }
    }
}

impl<B: BackingMap> BackingMap for MicroBatchMap<B> {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        Ok(keys.chunks(self.most).map(|keys| checked_get(&self.backing, keys)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        entries.chunks(self.most).try_for_each(|entries| self.backing.multi_put(entries))
    }

    fn forget(&self) {
        self.backing.forget();
    }
}
