//! A store in memory, laid over a snapshot that it never changes.
//!
//! `tine state` runs recovery on one of these, to see the committed state without touching the daemon's files.

use super::{
    key::Key,
    store::{Entry, PAGE_BYTES, Snapshot, Store, WriteBatch, is_full_page},
};
use crate::{base::Result, data::Arena};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{collections::BTreeMap, ops::Bound, sync::Arc};

#[derive(Default)]
pub(crate) struct OverlayStore(Mutex<Layers>);

/// A value that snapshots share. A write after a snapshot copies the map, and should not copy every value too.
type Shared = Arc<[u8]>;

#[derive(Clone, Default)]
struct Layers {
    base: Option<Arc<dyn Snapshot>>,
    /// `None` hides the base's entry.
    top: Arc<BTreeMap<Key, Option<Shared>>>,
}

impl OverlayStore {
    pub fn over(base: Arc<dyn Snapshot>) -> Self {
        Self(Mutex::new(Layers { base: Some(base), top: Arc::default() }))
    }
}

#[async_trait]
impl Store for OverlayStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(Arc::new(self.0.lock().clone()))
    }

    async fn write(&self, batch: WriteBatch, _sync: bool) -> Result<()> {
        let entries = batch.iter().map(|(key, value)| (Key::from_slice(key), value.map(Shared::from)));
        Arc::make_mut(&mut self.0.lock().top).extend(entries);
        Ok(())
    }

    async fn clear(&self) -> Result<()> {
        *self.0.lock() = Layers::default();
        Ok(())
    }

    fn size(&self) -> u64 {
        let layers = self.0.lock();
        let mut bytes = 0;
        for (key, value) in layers.top.iter() {
            bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
        }
        bytes as u64
    }
}

#[async_trait]
impl Snapshot for Layers {
    async fn get_many(&self, keys: &[&[u8]]) -> Result<Arena> {
        let below = match &self.base {
            Some(base) => Some(base.get_many(keys).await?),
            None => None,
        };
        let mut values = Arena::default();
        for (index, &key) in keys.iter().enumerate().take(below.as_ref().map_or(usize::MAX, Arena::len)) {
            match self.top.get(key) {
                Some(above) => values.push(above.as_deref()),
                None => values.push(below.as_ref().and_then(|below| below.get(index))),
            }
            if values.byte_len() >= PAGE_BYTES {
                break;
            }
        }
        Ok(values)
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let mut after = after.map(Key::from_slice);
        let mut entries = Vec::new();
        while !is_full_page(&entries, limit) {
            let mut page = match &self.base {
                Some(base) => base.scan(prefix, after.as_deref(), limit).await?,
                None => Vec::new(),
            };
            // The two layers can be merged only as far as a page of each reaches.
            let mut reach = page.last().map(|(key, _)| key.clone());
            let above = self.scan_top(prefix, after, reach.clone(), limit);
            if is_full_page(&above, limit) {
                reach = above.last().map(|(key, _)| key.clone());
            }
            page.retain(|(key, _)| Some(key) <= reach.as_ref() && !self.top.contains_key(key));
            page.extend(above);
            page.sort();
            entries.extend(page);
            if reach.is_none() {
                break;
            }
            after = reach;
        }
        entries.truncate(limit);
        Ok(entries)
    }
}

impl Layers {
    /// A page of the top layer's entries under `prefix`, after the key `after` and up to the key `until`.
    fn scan_top(&self, prefix: &[u8], after: Option<Key>, until: Option<Key>, limit: usize) -> Vec<Entry> {
        let start = match after {
            Some(after) => Bound::Excluded(after),
            None => Bound::Included(Key::from_slice(prefix)),
        };
        let end = match until {
            Some(until) => Bound::Included(until),
            None => Bound::Unbounded,
        };
        let mut entries = Vec::new();
        let mut bytes = 0;
        for (key, value) in self.top.range((start, end)) {
            if !key.starts_with(prefix) || entries.len() >= limit || bytes >= PAGE_BYTES {
                break;
            }
            if let Some(value) = value {
                bytes += key.len() + value.len();
                entries.push((key.clone(), value.to_vec()));
            }
        }
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{
        cursor::{get_all, scan_all},
        rocks::RocksStore,
    };

    #[tokio::test]
    async fn an_overlay_on_rocksdb_reads_as_one_map() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut model = BTreeMap::new();
        let mut batch = || {
            let mut batch = WriteBatch::default();
            for _ in 0..150 {
                let key = [random.u8(0..3), random.u8(0..40)];
                // Large values end pages early.
                let value = vec![random.u8(..); if random.bool() { 1 } else { PAGE_BYTES / 3 }];
                if random.bool() {
                    batch.put(&key, |out| out.extend_from_slice(&value));
                    model.insert(key.to_vec(), value);
                } else {
                    batch.delete(&key);
                    model.remove(&key[..]);
                }
            }
            batch
        };
        let base = RocksStore::open(folder.path(), 1 << 20).unwrap();
        base.write(batch(), false).await.unwrap();
        let overlay = OverlayStore::over(base.snapshot().await.unwrap());
        overlay.write(batch(), false).await.unwrap();
        model.retain(|key, _| key[0] == 1);
        for page_len in [1, 3, 100] {
            let mut seen = Vec::new();
            let collect = |key: &Key, value: &[u8]| {
                seen.push((key.to_vec(), value.to_vec()));
                Ok(())
            };
            scan_all(&*overlay.snapshot().await.unwrap(), &[1], page_len, collect).await.unwrap();
            assert!(seen.into_iter().eq(model.clone()), "pages of {page_len}");
        }
        let keys: Vec<[u8; 2]> = (0..40).map(|number| [1, number]).collect();
        let keys: Vec<&[u8]> = keys.iter().map(|key| &key[..]).collect();
        let compare = |index: usize, value: Option<&[u8]>| {
            assert!(value == model.get(keys[index]).map(Vec::as_slice), "key {index}");
            Ok(())
        };
        get_all(&*overlay.snapshot().await.unwrap(), &keys, compare).await.unwrap();
    }
}
