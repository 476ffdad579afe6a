//! The cells as one batch sees them: the store as of the batch before, under the batch's own changes.
//!
//! A step [loads](BatchCells::load) the cells of its keys, [sets](Loaded::put) some, and [stores](BatchCells::store)
//! them. Nothing reaches the store until the committer [takes the changes](BatchCells::take_changes), so dropping a
//! batch needs no undo.

use super::{
    cache::CellCache,
    cell::{Bytes, Cell},
    changes::{CellList, ChangedCells},
    cursor::get_all,
    floors::Floors,
    key::{Key, StateId},
    loaded::Loaded,
    store::{Entry, Snapshot, is_full_page},
};
use crate::{
    base::{Reservation, Result, Txid},
    data::Arena,
};
use parking_lot::RwLock;
use std::{collections::BTreeMap, sync::Arc};

/// Every load looks into each list of changes, so beyond this many the newest are merged.
const MAX_LISTS: usize = 64;

/// One batch's view of all cells. The batch's partitions share it, and each changes only the keys that are routed to
/// it.
pub(crate) struct BatchCells {
    txid: Txid,
    source: Source,
    memory: Arc<Reservation>,
    /// The cells that the batch has changed so far, in sorted lists. Of two cells of one key, the later list's counts.
    changed: RwLock<Vec<CellList>>,
    /// Set once the batch has raised a floor.
    own_floors: RwLock<Option<Arc<Floors>>>,
}

pub(crate) struct ScannedPage {
    /// In order. There may be none, even before the end.
    pub values: Vec<(Key, Bytes)>,
    /// The key that the next page follows. `None` if this is the last page.
    pub last: Option<Key>,
}

/// Where the cells come from that the batch has not changed.
enum Source {
    /// The store as it is now, for a batch that will be written.
    Live(Arc<CellCache>),
    /// The store as of one committed batch, for a query.
    Committed(Arc<dyn Snapshot>),
}

/// What a step loads cells for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// To change them. The cache takes those that the batch writes.
    Update,
    /// Only to read them. The cache takes them at once.
    Lookup,
}

impl BatchCells {
    /// The cells of batch `txid`. Nothing may be loaded until the batch before has been written.
    pub fn new(txid: Txid, cache: Arc<CellCache>, memory: Arc<Reservation>) -> Self {
        Self { txid, source: Source::Live(cache), memory, changed: RwLock::default(), own_floors: RwLock::default() }
    }

    /// The cells of a query over a snapshot of batch `txid`. A query reads as the next batch would.
    pub fn committed(txid: Txid, snapshot: Arc<dyn Snapshot>, memory: Arc<Reservation>) -> Self {
        Self {
            txid: txid.next(),
            source: Source::Committed(snapshot),
            memory,
            changed: RwLock::default(),
            own_floors: RwLock::default(),
        }
    }

    /// Gives a copy of each key's cell, also of a key that has no value.
    ///
    /// No key may occur twice, nor be loaded by another task that changes it: one copy's change would replace the
    /// other's.
    pub async fn load(&self, keys: Arena) -> Result<Loaded> {
        self.load_for(Purpose::Update, keys).await
    }

    /// As [`Self::load`], for cells that are only read.
    pub async fn look_up(&self, keys: Arena) -> Result<Loaded> {
        self.load_for(Purpose::Lookup, keys).await
    }

    /// As [`Self::load`], for cells that a scan of the batch [before](Self::before) has just given.
    pub fn load_scanned(&self, entries: &[Entry]) -> Result<Loaded> {
        let mut loaded = Loaded::blank(&entries.iter().map(|(key, _)| key).collect(), &self.memory)?;
        // The entries are sorted, so each one's place is its index.
        for place in self.fill_from_own_changes(&mut loaded)? {
            if let Some(base) = Cell::decode(&entries[place as usize].1)?.base(self.txid)? {
                loaded.fill(place, base)?;
            }
        }
        Ok(loaded)
    }

    /// Gives the places of the cells that are yet to be found, in order.
    fn fill_from_own_changes(&self, loaded: &mut Loaded) -> Result<Vec<u32>> {
        let mut unknown: Vec<u32> = (0..loaded.len() as u32).collect();
        for list in self.changed.read().iter().rev() {
            unknown = fill_from_list(loaded, unknown, list)?;
        }
        Ok(unknown)
    }

    async fn load_for(&self, purpose: Purpose, keys: Arena) -> Result<Loaded> {
        let mut loaded = self.load_stored(purpose, keys).await?;
        self.floors().hide_expired(&mut loaded)?;
        Ok(loaded)
    }

    async fn load_stored(&self, purpose: Purpose, keys: Arena) -> Result<Loaded> {
        let mut loaded = Loaded::blank(&keys, &self.memory)?;
        drop(keys);
        let mut unknown = self.fill_from_own_changes(&mut loaded)?;
        if let Source::Live(cache) = &self.source {
            unknown = cache.fill(&mut loaded, &unknown, self.txid)?;
        }
        if unknown.is_empty() {
            return Ok(loaded);
        }
        self.fill_from_store(&mut loaded, &unknown).await?;
        if let Source::Live(cache) = &self.source {
            cache.count_reads(&loaded, &unknown);
            if purpose == Purpose::Lookup {
                cache.keep(&loaded, &unknown);
            }
        }
        Ok(loaded)
    }

    async fn fill_from_store(&self, loaded: &mut Loaded, places: &[u32]) -> Result<()> {
        let keys: Arena = places.iter().map(|&place| loaded.key_at(place)).collect();
        let keys: Vec<&[u8]> = keys.iter().collect();
        let fill = |index: usize, stored: Option<&[u8]>| {
            if let Some(stored) = stored
                && let Some(base) = Cell::decode(stored)?.base(self.txid)?
            {
                loaded.fill(places[index], base)?;
            }
            Ok(())
        };
        get_all(&*self.before().await?, &keys, fill).await
    }

    /// Makes the cells that were set part of the batch.
    pub fn store(&self, loaded: Loaded) -> Result<()> {
        let lists = loaded.changes(self.txid);
        drop(loaded);
        // A cell that will be written is held once more, on its way into the journal and the changelog.
        let copies = if matches!(self.source, Source::Live(_)) { 2 } else { 1 };
        self.memory.grow(copies * lists.iter().map(CellList::memory).sum::<usize>())?;
        let mut changed = self.changed.write();
        changed.extend(lists);
        if changed.len() > MAX_LISTS {
            merge_newest(&mut changed);
        }
        Ok(())
    }

    /// Gives each key the value of the same index.
    pub async fn put(&self, keys: Arena, values: &[&[u8]]) -> Result<()> {
        let mut loaded = self.load(keys).await?;
        for (index, value) in values.iter().enumerate() {
            loaded.put(index, value)?;
        }
        self.store(loaded)
    }

    pub async fn delete(&self, keys: Arena) -> Result<()> {
        self.store(self.load(keys).await?.with_all_deleted())
    }

    /// As [`Self::delete`], for cells that a scan has just given.
    pub fn delete_scanned(&self, entries: &[Entry]) -> Result<()> {
        self.store(self.load_scanned(entries)?.with_all_deleted())
    }

    /// The store as of the batch before this one.
    pub async fn before(&self) -> Result<Arc<dyn Snapshot>> {
        match &self.source {
            Source::Live(cache) => cache.store().snapshot().await,
            Source::Committed(snapshot) => Ok(snapshot.clone()),
        }
    }

    /// The keys under a prefix that follow `after`, with their values, this batch's changes included. It gives a page of them.
    pub async fn scan(&self, prefix: &[u8], after: Option<&[u8]>) -> Result<ScannedPage> {
        const PAGE_LEN: usize = 4096;
        let stored = self.floors().applied_to(self.before().await?).scan(prefix, after, PAGE_LEN).await?;
        let last = is_full_page(&stored, PAGE_LEN).then(|| stored[stored.len() - 1].0.clone());
        let mut values: BTreeMap<Key, Option<Bytes>> = BTreeMap::new();
        for (key, stored) in stored {
            values.insert(key, Cell::decode(&stored)?.value.map(Bytes::from_slice));
        }
        let is_in_page = |key: &[u8]| key.starts_with(prefix) && last.as_ref().is_none_or(|last| key <= &last[..]);
        for list in self.changed.read().iter() {
            let changes = (list.seek(0, after.unwrap_or(prefix))..list.len()).map(|index| list.get(index));
            for change in changes.take_while(|change| is_in_page(change.key)).filter(|change| Some(change.key) != after)
            {
                values.insert(change.key.into(), change.cell.value.map(Bytes::from_slice));
            }
        }
        Ok(ScannedPage { values: values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(), last })
    }

    /// Which cells have expired so far. A query's snapshot leaves those out by itself.
    pub fn floors(&self) -> Arc<Floors> {
        match (self.own_floors.read().clone(), &self.source) {
            (Some(own), _) => own,
            (None, Source::Live(cache)) => cache.floors(),
            (None, Source::Committed(_)) => Arc::default(),
        }
    }

    /// Has every cell of a keyspace expire whose value is this time or an earlier one.
    pub fn raise_floor(&self, id: StateId, time: i64) {
        let mut floors = Floors::clone(&self.floors());
        floors.raise(id, self.txid, time);
        *self.own_floors.write() = Some(Arc::new(floors));
    }

    /// Takes out the batch's changes.
    pub fn take_changes(&self) -> ChangedCells {
        ChangedCells::new(std::mem::take(&mut *self.changed.write()))
    }
}

/// Merges the newest lists, back to one that is far longer than they are together. So no cell is merged often.
fn merge_newest(lists: &mut Vec<CellList>) {
    let mut start = lists.len() - 1;
    let mut cells = lists[start].len();
    while start > 0 && lists[start - 1].len() <= 2 * cells {
        start -= 1;
        cells += lists[start].len();
    }
    if start + 1 < lists.len() {
        let merged = CellList::merged(&lists.split_off(start));
        lists.push(merged);
    }
}

/// Fills in the cells that a sorted list of the batch's own changes has. Gives the places of the others.
fn fill_from_list(loaded: &mut Loaded, places: Vec<u32>, list: &CellList) -> Result<Vec<u32>> {
    let Some(&first) = places.first() else { return Ok(places) };
    let last = places[places.len() - 1];
    let lies_apart = loaded.key_at(last) < list.key(0) || loaded.key_at(first) > list.key(list.len() - 1);
    if lies_apart { Ok(places) } else { fill_by_merging(loaded, &places, list) }
}

fn fill_by_merging(loaded: &mut Loaded, places: &[u32], list: &CellList) -> Result<Vec<u32>> {
    let mut others = Vec::with_capacity(places.len());
    let mut next = 0;
    for &place in places {
        next = list.seek(next, loaded.key_at(place));
        if next < list.len() && list.key(next) == loaded.key_at(place) {
            let own = list.get(next).cell;
            loaded.fill_own(place, own.value, own.previous)?;
        } else {
            others.push(place);
        }
    }
    Ok(others)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::Budget, state::OverlayStore};

    #[tokio::test]
    async fn a_flood_of_new_cells_is_not_kept_and_ends_their_known_absence() {
        let cache = Arc::new(CellCache::new(Arc::new(OverlayStore::default()), Arc::default(), 64 << 20));
        let memory = Arc::new(Budget::new(usize::MAX).reserve());
        let keys = |count: u32| (0..count).map(|number| StateId::FIRST_USER.key(&number.to_be_bytes())).collect();
        let is_cached =
            || cache.fill(&mut Loaded::blank(&keys(1), &memory).unwrap(), &[0], Txid(2)).unwrap().is_empty();
        let cells = BatchCells::new(Txid(1), cache.clone(), memory.clone());
        cells.look_up(keys(1)).await.unwrap();
        assert!(is_cached());
        cells.put(keys(20_000), &vec![&b"new"[..]; 20_000]).await.unwrap();
        cache.absorb(&cells.take_changes(), Arc::default());
        assert!(!is_cached());
    }

    #[tokio::test]
    async fn a_step_that_stores_key_by_key_leaves_few_lists() {
        let cache = CellCache::new(Arc::new(OverlayStore::default()), Arc::default(), 1 << 20);
        let cells = BatchCells::new(Txid(1), Arc::new(cache), Arc::new(Budget::new(usize::MAX).reserve()));
        let key = |number: u16| Arena::from_iter([StateId::FIRST_USER.key(&number.to_be_bytes())]);
        for number in 0..3000 {
            cells.put(key(number % 1000), &[&number.to_be_bytes()]).await.unwrap();
            assert!(cells.changed.read().len() <= MAX_LISTS + 1);
        }
        for number in 0..500 {
            cells.delete(key(number)).await.unwrap();
        }
        assert_eq!(cells.load(key(0)).await.unwrap().value(0), None);
        let changes = cells.take_changes();
        let values = changes.iter().map(|change| change.cell.value.unwrap());
        assert!(values.eq((2500..3000_u16).map(u16::to_be_bytes)));
    }
}
