//! The plain key-value stores that maps are built on.

use crate::base::{Error, Result};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// A key-value store of text, such as a table or a Redis. Implement this, and wrap it in an
/// [`OpaqueMap`](crate::OpaqueMap) or a [`TransactionalMap`](crate::TransactionalMap), which do the rest of
/// exactly-once.
///
/// Keys and values are JSON, so they can be read in the store's own tools. Calls may block, and may come from several
/// threads at once.
pub trait BackingMap: Send + Sync + 'static {
    /// Gives one result for each key, in order: its value, or `None` if it has none.
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>>;

    /// Sets each key to its value, or deletes it for `None`.
    ///
    /// The entries need not be written atomically, but must be durable when this returns.
    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()>;

    /// Drops whatever the map has cached, since another daemon may have written to the store.
    fn forget(&self) {}
}

/// Calls [`BackingMap::multi_get`], and fails if a user's map does not give one result for each key.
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
    /// This lock is never held across a read or a write of the store, so a slow query can't hold up a batch.
    cache: Mutex<Cache>,
}

/// Two generations of keys. When the young one holds half of the capacity it becomes the old one, and the old one goes.
///
/// A value of `None` records that the store has no such key.
#[derive(Default)]
struct Cache {
    young: HashMap<String, Option<String>>,
    old: HashMap<String, Option<String>>,
    /// Grows as each write begins and ends. A read that a write overlapped may be stale, and is not kept.
    version: u64,
}

impl Cache {
    fn get(&self, key: &str) -> Option<&Option<String>> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    fn remember(&mut self, key: &str, value: &Option<String>, capacity: usize) {
        if self.young.len() >= capacity / 2 {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key.to_owned(), value.clone());
    }

    fn evict(&mut self, entries: &[(String, Option<String>)]) {
        self.version += 1;
        for (key, _) in entries {
            self.young.remove(key);
            self.old.remove(key);
        }
    }
}

impl<B: BackingMap> CachedMap<B> {
    /// Keeps up to `capacity` keys.
    pub fn new(backing: B, capacity: usize) -> Self {
        Self { backing, capacity, cache: Mutex::default() }
    }
}

impl<B: BackingMap> BackingMap for CachedMap<B> {
    fn multi_get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let mut values = vec![None; keys.len()];
        let mut missed = Vec::new();
        let version = {
            let cache = self.cache.lock();
            for (index, key) in keys.iter().enumerate() {
                match cache.get(key) {
                    Some(value) => values[index] = value.clone(),
                    None => missed.push(index),
                }
            }
            cache.version
        };
        if !missed.is_empty() {
            let missed_keys: Vec<String> = missed.iter().map(|&index| keys[index].clone()).collect();
            let fetched = checked_get(&self.backing, &missed_keys)?;
            for (index, value) in missed.into_iter().zip(fetched) {
                values[index] = value;
            }
        }
        let mut cache = self.cache.lock();
        if cache.version == version {
            for (key, value) in keys.iter().zip(&values) {
                cache.remember(key, value, self.capacity);
            }
        }
        Ok(values)
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        self.cache.lock().evict(entries);
        let written = self.backing.multi_put(entries);
        // After a write that failed, only the store knows which entries it took.
        let mut cache = self.cache.lock();
        cache.evict(entries);
        written?;
        for (key, value) in entries {
            cache.remember(key, value, self.capacity);
        }
        Ok(())
    }

    fn forget(&self) {
        let mut cache = self.cache.lock();
        *cache = Cache { version: cache.version + 1, ..Cache::default() };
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
        let mut values = Vec::with_capacity(keys.len());
        for keys in keys.chunks(self.most) {
            values.extend(checked_get(&self.backing, keys)?);
        }
        Ok(values)
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        for entries in entries.chunks(self.most) {
            self.backing.multi_put(entries)?;
        }
        Ok(())
    }

    fn forget(&self) {
        self.backing.forget();
    }
}
