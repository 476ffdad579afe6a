//! The cells as one batch sees them: the store as of the batch before, under the batch's own changes.
//!
//! A step [loads](BatchCells::load) the cells of its keys, [sets](Loaded::set) some, and [stores](BatchCells::store)
//! them. Nothing reaches the store until the committer [takes the changes](BatchCells::take_changes), so dropping a
//! batch needs no undo.

use super::{
    cache::{CellCache, stored_bases},
    cell::{Bytes, Cell, Versioned},
    cursor::scan_all,
    key::{Key, sort_prefix},
    store::Snapshot,
};
use crate::base::{Error, Reservation, Result, Txid};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};

/// A cell must fit in a Kafka record, which by default holds a little over a million bytes.
const MAX_CELL_BYTES: usize = 960 << 10;
/// The most that one row may bring to a cell, with its key. The rest of the cell is room for what a step adds to it.
pub(crate) const MAX_ROW_BYTES: usize = 900 << 10;

/// What a step does to one key.
pub(crate) enum Update {
    Put(Bytes),
    Delete,
}

impl Update {
    /// A new value for a key. Fails if the cell would be too large, and the caller then names the key in the error.
    pub fn put(key: &[u8], value: &[u8]) -> Result<Self> {
        let bytes = key.len() + value.len();
        if bytes > MAX_CELL_BYTES {
            return Err(Error::failed(format!(
                "its cell would take {bytes} bytes, and the limit is {MAX_CELL_BYTES}. \
                 Filter out or shorten such values"
            )));
        }
        Ok(Self::Put(Bytes::from_slice(value)))
    }
}

/// One batch's view of all cells. The batch's partitions share it, and each changes only the keys that are routed to
/// it.
pub(crate) struct BatchCells {
    txid: Txid,
    source: Source,
    memory: Arc<Reservation>,
    /// The cells that the batch has changed so far. Each has the batch's txid.
    changed: Mutex<HashMap<Key, Cell>>,
}

/// Where the cells come from that the batch has not changed.
enum Source {
    /// The store as it is now, for a batch that will be written.
    Live(Arc<CellCache>),
    /// The store as of one committed batch, for a query.
    Committed(Arc<dyn Snapshot>),
}

/// Some cells as the batch has them, to be read, changed and handed back. They are in the order of the keys asked for.
#[derive(Default)]
pub(crate) struct Loaded {
    cells: Vec<LoadedCell>,
}

struct LoadedCell {
    key: Key,
    cell: Cell,
    is_changed: bool,
}

impl Loaded {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn append(&mut self, mut more: Self) {
        if self.cells.is_empty() {
            self.cells = more.cells;
        } else {
            self.cells.append(&mut more.cells);
        }
    }

    pub fn key(&self, index: usize) -> &Key {
        &self.cells[index].key
    }

    /// A key's value, with this batch's changes so far.
    pub fn value(&self, index: usize) -> Option<&[u8]> {
        self.cells[index].cell.value.as_deref()
    }

    /// The earlier batch that last wrote a cell.
    pub fn written_by(&self, index: usize) -> Option<Txid> {
        self.cells[index].cell.previous.as_ref().map(|previous| previous.txid)
    }

    /// Changes a cell here. The batch sees the change only after [`BatchCells::store`].
    pub fn set(&mut self, index: usize, update: Update) {
        let loaded = &mut self.cells[index];
        loaded.cell.value = match update {
            Update::Put(value) => Some(value),
            Update::Delete => None,
        };
        loaded.is_changed = true;
    }
}

impl BatchCells {
    /// The cells of batch `txid`. Nothing may be loaded until the batch before has been written.
    pub fn new(txid: Txid, cache: Arc<CellCache>, memory: Arc<Reservation>) -> Self {
        Self { txid, source: Source::Live(cache), memory, changed: Mutex::default() }
    }

    /// The cells of a query over a snapshot of batch `txid`. A query reads as the next batch would.
    pub fn committed(txid: Txid, snapshot: Arc<dyn Snapshot>, memory: Arc<Reservation>) -> Self {
        Self { txid: txid.next(), source: Source::Committed(snapshot), memory, changed: Mutex::default() }
    }

    /// Gives a copy of each key's cell, also of a key that has no value.
    ///
    /// No key may occur twice, nor be loaded by another task that changes it: one copy's change would replace the
    /// other's.
    pub async fn load(&self, keys: Vec<Key>) -> Result<Loaded> {
        debug_assert!(are_distinct(&keys), "a key occurs twice in one load");
        // The cells that this batch has changed already, each with the index of its key.
        let mut own: Vec<(usize, Cell)> = Vec::new();
        let mut untouched: Vec<&Key> = Vec::with_capacity(keys.len());
        {
            let changed = self.changed.lock();
            for (index, key) in keys.iter().enumerate() {
                match changed.get(key) {
                    Some(cell) => own.push((index, cell.clone())),
                    None => untouched.push(key),
                }
            }
        }
        let bases = self.bases(&untouched).await?;
        assert_eq!(bases.len(), untouched.len(), "each untouched key must have one base");

        let mut bases = bases.into_iter();
        let mut own = own.into_iter().peekable();
        let cells = keys.into_iter().enumerate().map(|(index, key)| {
            let cell = match own.next_if(|(own_index, _)| *own_index == index) {
                Some((_, cell)) => cell,
                None => self.cell_from(bases.next().flatten()),
            };
            LoadedCell { key, cell, is_changed: false }
        });
        Ok(Loaded { cells: cells.collect() })
    }

    /// This batch's cell for a key that it has not changed yet.
    #[inline]
    fn cell_from(&self, base: Option<Versioned>) -> Cell {
        debug_assert!(
            base.as_ref().is_none_or(|base| base.txid < self.txid),
            "by the opaque rule, a batch starts only from the values of earlier batches"
        );
        let value = base.as_ref().map(|base| Bytes::from_slice(&base.value));
        Cell { txid: self.txid, value, previous: base }
    }

    async fn bases(&self, keys: &[&Key]) -> Result<Vec<Option<Versioned>>> {
        match &self.source {
            Source::Live(cache) => cache.bases(keys, self.txid).await,
            Source::Committed(snapshot) => {
                let keys = keys.iter().map(|&key| key.clone()).collect();
                stored_bases(&**snapshot, keys, self.txid).await
            }
        }
    }

    /// Makes the cells that were set part of the batch.
    pub fn store(&self, loaded: Loaded) -> Result<()> {
        let mut cells = loaded.cells;
        cells.retain(|loaded| loaded.is_changed);
        debug_assert!(cells.iter().all(|loaded| loaded.cell.txid == self.txid), "another batch loaded these cells");
        // Each cell is held twice: once here, and once more on its way into the store.
        let bytes: usize = cells.iter().map(|loaded| loaded.cell.memory(&loaded.key)).sum();
        self.memory.grow(2 * bytes)?;
        let mut changed = self.changed.lock();
        changed.reserve(cells.len());
        changed.extend(cells.into_iter().map(|loaded| (loaded.key, loaded.cell)));
        Ok(())
    }

    /// Gives `decide` each key's index and value, and does what it says.
    pub async fn update(
        &self,
        keys: Vec<Key>,
        mut decide: impl FnMut(usize, &Key, Option<&[u8]>) -> Result<Update> + Send,
    ) -> Result<()> {
        let mut loaded = self.load(keys).await?;
        for index in 0..loaded.len() {
            let update = decide(index, loaded.key(index), loaded.value(index))?;
            loaded.set(index, update);
        }
        self.store(loaded)
    }

    pub async fn delete(&self, keys: Vec<Key>) -> Result<()> {
        self.update(keys, |_, _, _| Ok(Update::Delete)).await
    }

    /// The store as of the batch before this one.
    pub async fn before(&self) -> Result<Arc<dyn Snapshot>> {
        match &self.source {
            Source::Live(cache) => cache.store().snapshot().await,
            Source::Committed(snapshot) => Ok(snapshot.clone()),
        }
    }

    /// Every key under a prefix and its value, this batch's changes included, in order.
    pub async fn scan(&self, prefix: &[u8]) -> Result<Vec<(Key, Bytes)>> {
        let mut values: BTreeMap<Key, Option<Bytes>> = BTreeMap::new();
        let keep = |key: &Key, stored: &[u8]| {
            let cell = Cell::decode(stored)?;
            self.memory.grow(cell.memory(key))?;
            values.insert(key.clone(), cell.value);
            Ok(())
        };
        scan_all(&*self.before().await?, prefix, 1024, keep).await?;
        for (key, cell) in self.changed.lock().iter() {
            if key.starts_with(prefix) {
                values.insert(key.clone(), cell.value.clone());
            }
        }
        Ok(values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }

    /// Takes out the batch's changes, in key order, which RocksDB writes fastest.
    pub fn take_changes(&self) -> Vec<(Key, Cell)> {
        let changed = std::mem::take(&mut *self.changed.lock());
        // A delete of a key that had no value changes nothing.
        let mut cells: Vec<_> =
            changed.into_iter().filter(|(_, cell)| cell.value.is_some() || cell.previous.is_some()).collect();
        // Most keys differ in their first bytes, so whole keys are compared only to break ties.
        cells.sort_by_cached_key(|(key, _)| sort_prefix(key));
        for ties in cells.chunk_by_mut(|(a, _), (b, _)| sort_prefix(a) == sort_prefix(b)) {
            ties.sort_unstable_by(|(a, _), (b, _)| a[..].cmp(&b[..]));
        }
        cells
    }
}

fn are_distinct(keys: &[Key]) -> bool {
    let distinct: foldhash::HashSet<&Key> = keys.iter().collect();
    distinct.len() == keys.len()
}
