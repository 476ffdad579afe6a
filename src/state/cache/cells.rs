//! The cache as batches use it: they ask it before the store, and it takes what they write.

use super::{
    filter::{Coverage, KeyFilter},
    generation::{Generation, Known},
};
use crate::{
    base::{Result, Txid},
    state::{
        changes::ChangedCells,
        floors::Floors,
        key::StateId,
        loaded::Loaded,
        store::{Store, is_full_page},
    },
};
use foldhash::quality::FixedState;
use parking_lot::RwLock;
use std::{
    hash::BuildHasher,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

/// A read that finds nothing costs about as much as a scan of so many keys.
const SCANNED_FOR_A_VAIN_READ: usize = 4;
/// The filter is filled with so many of the store's keys at a time.
const SCAN_PAGE_LEN: usize = 4096;
/// A larger value is kept only once it is read or written again. Most are pages of timers, which a scan reads once.
const MAX_NEW_VALUE_BYTES: usize = 4 << 10;
/// A batch's new cells may be a *flood* if they are more than this. None of a flood is kept: such a job seldom comes back
/// to a key, and its new ones would only push out the busy ones.
const FLOOD_CELLS: usize = if cfg!(test) { 2 } else { 16 << 10 };
/// A flood also has more than so many new cells for each cell that the batch has found.
const FLOOD_FOR_EACH_FOUND: usize = 16;

pub(crate) struct CellCache {
    store: Arc<dyn Store>,
    hasher: FixedState,
    content: RwLock<Content>,
    /// How many reads of the store have found nothing since the filter was last filled further.
    vain_reads: AtomicUsize,
    /// How many cells have been found, here or in the store, since the last batch was taken in.
    found: AtomicUsize,
}

/// When the young generation is full it becomes the old one, and the old one goes.
struct Content {
    young: Generation,
    /// It may have an earlier value of a key that the young one has.
    old: Generation,
    filter: KeyFilter,
    /// As of the last batch that was written.
    floors: Arc<Floors>,
}

impl Content {
    #[inline]
    fn insert(&mut self, hash: u64, key: &[u8], known: Known<'_>) {
        // The outbox's cells are never read through the cache.
        if !self.young.suits(key, known) || StateId::OUTBOX.owns(key) {
            return self.remove(hash, key);
        }
        if self.young.is_full() {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(hash as u32, key, known);
    }

    #[inline]
    fn remove(&mut self, hash: u64, key: &[u8]) {
        self.young.remove(hash as u32, key);
        self.old.remove(hash as u32, key);
    }
}

impl CellCache {
    /// A third of `memory` is the filter's, which takes it only once the store has millions of keys.
    pub fn new(store: Arc<dyn Store>, floors: Arc<Floors>, memory: usize) -> Self {
        let content = Content {
            young: Generation::new(memory / 3),
            old: Generation::new(memory / 3),
            filter: KeyFilter::new(memory / 3),
            floors,
        };
        // The hashes decide which keys are read from the store, so a simulation must be able to seed them.
        let hasher = FixedState::with_seed(fastrand::u64(..));
        Self {
            store,
            hasher,
            content: RwLock::new(content),
            vain_reads: AtomicUsize::new(0),
            found: AtomicUsize::new(0),
        }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub(in crate::state) fn floors(&self) -> Arc<Floors> {
        self.content.read().floors.clone()
    }

    /// Fills in what batch `txid` starts from at these places. Gives the places that only the store knows of.
    pub(in crate::state) fn fill(&self, loaded: &mut Loaded, places: &[u32], txid: Txid) -> Result<Vec<u32>> {
        // In a loop of its own, the filter's accesses to memory overlap.
        let hashes: Vec<u64> = places.iter().map(|&place| self.hasher.hash_one(loaded.key_at(place))).collect();
        let content = self.content.read();
        let are_ruled_out: Vec<bool> = hashes.iter().map(|&hash| content.filter.rules_out(hash)).collect();

        let mut unknown = Vec::new();
        let mut found = 0;
        for (index, &place) in places.iter().enumerate() {
            if are_ruled_out[index] {
                continue;
            }
            let hash = hashes[index] as u32;
            let key = loaded.key_at(place);
            match content.young.get(hash, key).or_else(|| content.old.get(hash, key)) {
                // The cache keeps no previous values, so only the store can apply the opaque rule to a later cell.
                Some(Some(base)) if base.txid < txid => {
                    loaded.fill(place, base)?;
                    found += 1;
                }
                Some(None) => {}
                Some(Some(_)) | None => unknown.push(place),
            }
        }
        self.found.fetch_add(found, Relaxed);
        Ok(unknown)
    }

    /// Takes in what the store has at these places, since no batch has been written since it was read.
    pub(in crate::state) fn keep(&self, loaded: &Loaded, places: &[u32]) {
        let mut content = self.content.write();
        for &place in places {
            let key = loaded.key_at(place);
            content.insert(self.hasher.hash_one(key), key, loaded.base_at(place));
        }
    }

    /// Counts which of these places the store had a cell for.
    pub(in crate::state) fn count_reads(&self, loaded: &Loaded, places: &[u32]) {
        let found = places.iter().filter(|&&place| loaded.base_at(place).is_some()).count();
        self.found.fetch_add(found, Relaxed);
        self.vain_reads.fetch_add(places.len() - found, Relaxed);
    }

    /// Takes in the cells of a batch that the store has taken.
    pub fn absorb(&self, cells: &ChangedCells, floors: Arc<Floors>) {
        let mut content = self.content.write();
        content.floors = floors;
        content.filter.drop_if_stale();
        let is_flood = cells.new_cells() > FLOOD_CELLS.max(FLOOD_FOR_EACH_FOUND * self.found.swap(0, Relaxed));
        let mut new_keys = Vec::with_capacity(cells.new_cells());
        for change in cells.iter() {
            let hash = self.hasher.hash_one(change.key);
            let Some(current) = change.cell.current() else {
                content.remove(hash, change.key);
                content.filter.note_removal();
                continue;
            };
            let is_new = change.cell.previous.is_none();
            if is_new {
                new_keys.push(hash);
            }
            if is_new && (is_flood || current.value.len() > MAX_NEW_VALUE_BYTES) {
                content.remove(hash, change.key);
            } else {
                content.insert(hash, change.key, Some(current));
            }
        }
        for hash in new_keys {
            content.filter.add(hash);
        }
    }

    /// Adds more of the store's keys to the filter, for about as much work as vain reads have cost since the last call.
    ///
    /// So a job that reads no new keys never scans its store. No batch may be absorbed meanwhile.
    pub async fn fill_filter(&self) -> Result<()> {
        let mut keys_left = SCANNED_FOR_A_VAIN_READ * self.vain_reads.swap(0, Relaxed);
        while keys_left > 0 {
            let Coverage::Until(last) = self.content.read().filter.coverage.clone() else { break };
            let after = last.max(StateId::before_cells());
            let limit = keys_left.min(SCAN_PAGE_LEN);
            let page = self.store.snapshot().await?.scan(&[], Some(&after), limit).await?;
            keys_left -= limit;

            let filter = &mut self.content.write().filter;
            for (key, _) in &page {
                filter.add(self.hasher.hash_one(&key[..]));
            }
            filter.coverage = match page.last() {
                Some((last, _)) if is_full_page(&page, limit) => Coverage::Until(last.clone()),
                _ => Coverage::All,
            };
        }
        Ok(())
    }
}
