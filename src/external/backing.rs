//! The plain key-value stores that maps are built on.

use crate::base::{Error, Result};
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
    /// It is never held across a call to the store, so a slow query can't hold up a batch.
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    young: HashMap<String, Option<String>>,
    old: HashMap<String, Option<String>>,
    /// Moves as each write begins and ends. A read that one overlapped may be stale, and is not kept.
    version: u64,
}

impl Cache {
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
        let (version, cached): (_, Vec<_>) = {
            let cache = self.cache.lock();
            (
                cache.version,
                keys.iter().map(|key| cache.young.get(key).or_else(|| cache.old.get(key)).cloned()).collect(),
            )
        };
        let missed: Vec<String> =
            keys.iter().zip(&cached).filter(|(_, cached)| cached.is_none()).map(|(key, _)| key.clone()).collect();
        let mut fetched = if missed.is_empty() { Vec::new() } else { checked_get(&self.backing, &missed)? }.into_iter();
        let values: Vec<_> = cached.into_iter().map(|cached| cached.or_else(|| fetched.next()).flatten()).collect();
        let mut cache = self.cache.lock();
        if cache.version == version {
            keys.iter().zip(&values).for_each(|(key, value)| cache.remember(key, value, self.capacity));
        }
        Ok(values)
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        self.cache.lock().evict(entries);
        let written = self.backing.multi_put(entries);
        // After a write that failed, only the store knows which entries it took.
        let mut cache = self.cache.lock();
        cache.evict(entries);
        written.map(|()| entries.iter().for_each(|(key, value)| cache.remember(key, value, self.capacity)))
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
        Ok(keys.chunks(self.most).map(|keys| checked_get(&self.backing, keys)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn multi_put(&self, entries: &[(String, Option<String>)]) -> Result<()> {
        entries.chunks(self.most).try_for_each(|entries| self.backing.multi_put(entries))
    }

    fn forget(&self) {
        self.backing.forget();
    }
}
