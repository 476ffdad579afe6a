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

/// The values that recent batches wrote. A value that was only read is not kept.
///
/// The cache never runs ahead of the store, since it takes a batch only after the store has. It lives from one recovery
/// to the next, so nothing of a dropped batch stays in it.
pub(crate) struct CellCache {
    store: Arc<dyn Store>,
    generations: Mutex<Generations>,
    /// The most bytes that both generations may hold together.
    limit: usize,
}

/// When the young generation fills half of the cache it becomes the old one, and the old one goes.
#[derive(Default)]
struct Generations {
    young: HashMap<Key, Versioned>,
    old: HashMap<Key, Versioned>,
    young_bytes: usize,
}

/// The bytes that a key or a value holds outside its own struct.
#[inline]
fn heap_bytes(bytes: &Bytes) -> usize {
    if bytes.spilled() { bytes.len() } else { 0 }
}

impl Generations {
    /// The young generation comes first, since the old one may still have an earlier value of the key.
    #[inline]
    fn get(&self, key: &Key) -> Option<&Versioned> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    fn insert(&mut self, key: &Key, versioned: Versioned, limit: usize) {
        self.young_bytes += heap_bytes(&versioned.value);
        if let Some(known) = self.young.get_mut(key) {
            debug_assert!(known.txid < versioned.txid, "the cache must take batches in the order of their txids");
            self.young_bytes -= heap_bytes(&known.value);
            *known = versioned;
        } else {
            // A hash table may be half empty.
            self.young_bytes += 2 * size_of::<(Key, Versioned)>() + heap_bytes(key);
            self.young.insert(Key::from_slice(key), versioned);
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
    let mut bases = Vec::with_capacity(stored.len());
    for bytes in &stored {
        let cell = bytes.as_deref().map(Cell::decode).transpose()?;
        bases.push(Cell::base(cell, txid)?);
    }
    Ok(bases)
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
            // The cache keeps no previous values, so only the store can apply the opaque rule to a later cell.
            keys.iter().map(|key| generations.get(key).filter(|cached| cached.txid < txid).cloned()).collect()
        };
        let missed: Vec<usize> = (0..keys.len()).filter(|&index| bases[index].is_none()).collect();
        if !missed.is_empty() {
            let wanted = missed.iter().map(|&index| Key::from_slice(keys[index])).collect();
            let snapshot = self.store.snapshot().await?;
            let stored = stored_bases(&*snapshot, wanted, txid).await?;
            for (index, base) in missed.into_iter().zip(stored) {
                bases[index] = base;
            }
        }
        Ok(bases)
    }

    /// Takes in the cells of a batch that the store has taken.
    pub fn absorb(&self, cells: &[(Key, Cell)]) {
        let mut generations = self.generations.lock();
        for (key, cell) in cells {
            // The outbox's cells are large, and would push out the busy keys.
            if StateId::OUTBOX.owns(key) {
                continue;
            }
            if let Some(value) = &cell.value {
                generations.insert(key, Versioned { txid: cell.txid, value: Bytes::from_slice(value) }, self.limit);
            } else {
                generations.young.remove(key);
                generations.old.remove(key);
            }
        }
    }
}
