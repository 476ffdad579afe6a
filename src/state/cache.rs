//! A write-through cache of cells, so that a busy key is never read from RocksDB.

use super::{
    cell::{Bytes, Cell, Versioned},
    key::{Key, StateId},
    store::{Snapshot, Store},
};
use crate::base::{Result, Txid};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;

/// It lives from one recovery to the next, so nothing of a dropped batch stays in it.
pub(crate) struct CellCache {
    store: Arc<dyn Store>,
    generations: Mutex<Generations>,
    limit: usize,
}

/// When the young generation fills half of the cache it becomes the old one, and the old one goes.
#[derive(Default)]
struct Generations {
    young: HashMap<Key, Versioned>,
    old: HashMap<Key, Versioned>,
    young_bytes: usize,
}

impl Generations {
    fn insert(&mut self, key: &Key, stamped: Versioned, limit: usize) {
        let spilled = |bytes: &Bytes| if bytes.spilled() { bytes.len() } else { 0 };
        self.young_bytes += spilled(&stamped.value);
        if let Some(known) = self.young.get_mut(key) {
            self.young_bytes -= spilled(&known.value);
            *known = stamped;
        } else {
            // A hash table may be half empty.
            self.young_bytes += 2 * size_of::<(Key, Versioned)>() + spilled(key);
            self.young.insert(Key::from_slice(key), stamped);
        }
        if self.young_bytes > limit / 2 {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
            self.young_bytes = 0;
        }
    }
}

/// What batch `txid` starts from at each key, by the store alone.
pub(super) async fn stored_bases(
    snapshot: &dyn Snapshot,
    keys: Vec<Key>,
    txid: Txid,
) -> Result<Vec<Option<Versioned>>> {
    let stored = snapshot.get_many(keys).await?;
    stored.iter().map(|stored| Cell::base(stored.as_deref().map(Cell::decode).transpose()?, txid)).collect()
}

impl CellCache {
    pub fn new(store: Arc<dyn Store>, limit: usize) -> Self {
        Self { store, generations: Mutex::default(), limit }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// What batch `txid` starts from at each key. The batch before must have been written.
    pub(super) async fn bases(&self, keys: &[&Key], txid: Txid) -> Result<Vec<Option<Versioned>>> {
        let mut bases: Vec<Option<Versioned>> = {
            let generations = self.generations.lock();
            let cached = |key: &Key| generations.young.get(key).or_else(|| generations.old.get(key));
            keys.iter().map(|key| cached(key).filter(|stamped| stamped.txid < txid).cloned()).collect()
        };
        let missed: Vec<usize> = (0..keys.len()).filter(|&index| bases[index].is_none()).collect();
        if !missed.is_empty() {
            let wanted = missed.iter().map(|&index| Key::from_slice(keys[index])).collect();
            for (index, base) in
                missed.into_iter().zip(stored_bases(&*self.store.snapshot().await?, wanted, txid).await?)
            {
                bases[index] = base;
            }
        }
        Ok(bases)
    }

    /// Takes in the cells of a batch that the store has taken.
    pub fn absorb(&self, cells: &[(Key, Cell)]) {
        let mut generations = self.generations.lock();
        for (key, cell) in cells.iter().filter(|(key, _)| !StateId::OUTBOX.owns(key)) {
            if let Some(value) = &cell.value {
                generations.insert(key, Versioned { txid: cell.txid, value: Bytes::from_slice(value) }, self.limit);
            } else {
                generations.young.remove(key);
                generations.old.remove(key);
            }
        }
    }
}
