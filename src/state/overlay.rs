//! A store in memory, laid over a snapshot that it never changes.
//!
//! `tine state` runs recovery on one of these, to see the committed state without touching the daemon's files.

use super::{
    key::Key,
    store::{Entry, Snapshot, Store, WriteBatch},
};
use crate::base::Result;
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{collections::BTreeMap, ops::Bound, sync::Arc};

#[derive(Default)]
pub(crate) struct OverlayStore(Mutex<Layers>);

/// A write after a snapshot copies the map, and so not its values.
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
        self.0.lock().top.iter().map(|(key, value)| (key.len() + value.as_deref().map_or(0, <[u8]>::len)) as u64).sum()
    }
}

#[async_trait]
impl Snapshot for Layers {
    async fn get_many(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        let below = match &self.base {
            Some(base) => base.get_many(keys.clone()).await?,
            None => vec![None; keys.len()],
        };
        Ok(keys
            .iter()
            .zip(below)
            .map(|(key, below)| self.top.get(key).map_or(below, |value| value.as_deref().map(Vec::from)))
            .collect())
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let (mut after, mut entries) = (after.map(Key::from_slice), Vec::new());
        while entries.len() < limit {
            let below = match &self.base {
                Some(base) => base.scan(prefix, after.as_deref(), limit).await?,
                None => Vec::new(),
            };
            // The two layers can be merged only as far as this page of the base reaches.
            let reach = below.last().map(|(key, _)| key.clone());
            let start = after.map_or(Bound::Included(Key::from_slice(prefix)), Bound::Excluded);
            let above = self
                .top
                .range((start, reach.clone().map_or(Bound::Unbounded, Bound::Included)))
                .take_while(|(key, _)| key.starts_with(prefix))
                .filter_map(|(key, value)| Some((key.clone(), value.as_deref()?.to_vec())));
            let mut page: Vec<_> = below.into_iter().filter(|(key, _)| !self.top.contains_key(key)).collect();
            page.extend(above.take(limit));
            page.sort();
            entries.extend(page);
            after = reach;
            if after.is_none() {
                break;
            }
        }
        entries.truncate(limit);
        Ok(entries)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{cursor::scan_all, rocks::RocksStore};

    #[tokio::test]
    async fn an_overlay_on_rocksdb_reads_as_one_map() {
        let folder = tempfile::tempdir().unwrap();
        let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
        let mut batch = || {
            let mut batch = WriteBatch::default();
            for _ in 0..150 {
                let (key, value) = ([random.u8(0..3), random.u8(0..40)], random.u8(..));
                if random.bool() {
                    batch.put(&key, |out| out.push(value));
                    model.insert(key.to_vec(), vec![value]);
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
            assert_eq!(seen, model.clone().into_iter().collect::<Vec<_>>());
        }
    }
}
