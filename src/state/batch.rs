//! The cells as one batch sees them: the store as of the batch before, under the batch's own changes.

use super::{
    cache::{CellCache, stored_bases},
    cell::{Bytes, Cell, Versioned},
    key::{Key, sort_prefix},
    store::Snapshot,
};
use crate::base::{Error, Reservation, Result, Txid};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;

/// A cell must fit in a Kafka record, which by default holds a little over a million bytes.
const MAX_CELL_BYTES: usize = 960 << 10;
/// The most that one row may bring to a cell, with its key. The rest of the cell is room for what a step adds to it.
pub(crate) const MAX_ROW_BYTES: usize = 900 << 10;

pub(crate) enum Update {
    Put(Bytes),
    Delete,
}

impl Update {
    /// A new value for a key. The caller names the key in the error.
    pub fn put(key: &[u8], value: &[u8]) -> Result<Self> {
        match key.len() + value.len() {
            ..=MAX_CELL_BYTES => Ok(Self::Put(Bytes::from_slice(value))),
            bytes => Err(Error::failed(format!(
                "its cell would take {bytes} bytes, and the limit is {MAX_CELL_BYTES}. Filter out or shorten such values"
            ))),
        }
    }
}

pub(crate) struct BatchCells {
    txid: Txid,
    base: Base,
    memory: Arc<Reservation>,
    changed: Mutex<HashMap<Key, Cell>>,
}

enum Base {
    Live(Arc<CellCache>),
    /// For a query, which reads one committed batch.
    Committed(Arc<dyn Snapshot>),
}

/// Some cells as the batch has them, to be read, changed and handed back.
#[derive(Default)]
pub(crate) struct Loaded(Vec<(Key, Cell, bool)>);

impl Loaded {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn append(&mut self, mut more: Self) {
        if self.0.is_empty() { self.0 = more.0 } else { self.0.append(&mut more.0) }
    }

    pub fn key(&self, index: usize) -> &Key {
        &self.0[index].0
    }

    pub fn value(&self, index: usize) -> Option<&[u8]> {
        self.0[index].1.value.as_deref()
    }

    /// The earlier batch that last wrote a cell.
    pub fn written_by(&self, index: usize) -> Option<Txid> {
        self.0[index].1.previous.as_ref().map(|previous| previous.txid)
    }

    pub fn set(&mut self, index: usize, update: Update) {
        let (_, cell, is_changed) = &mut self.0[index];
        (cell.value, *is_changed) = (if let Update::Put(value) = update { Some(value) } else { None }, true);
    }
}

impl BatchCells {
    pub fn new(txid: Txid, cache: Arc<CellCache>, memory: Arc<Reservation>) -> Self {
        Self { txid, base: Base::Live(cache), memory, changed: Mutex::default() }
    }

    pub fn committed(txid: Txid, snapshot: Arc<dyn Snapshot>, memory: Arc<Reservation>) -> Self {
        Self { txid: txid.next(), base: Base::Committed(snapshot), memory, changed: Mutex::default() }
    }

    /// No key may occur twice, nor be loaded by another task that changes it.
    pub async fn load(&self, keys: Vec<Key>) -> Result<Loaded> {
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
        let (mut bases, mut own) = (self.bases(&untouched).await?.into_iter(), own.into_iter().peekable());
        let mut cell = |index| match own.next_if(|(at, _)| *at == index) {
            Some((_, cell)) => cell,
            None => {
                let previous = bases.next().flatten();
                let value = previous.as_ref().map(|base| Bytes::from_slice(&base.value));
                Cell { txid: self.txid, value, previous }
            }
        };
        Ok(Loaded(keys.into_iter().enumerate().map(|(index, key)| (key, cell(index), false)).collect()))
    }

    async fn bases(&self, keys: &[&Key]) -> Result<Vec<Option<Versioned>>> {
        match &self.base {
            Base::Live(cache) => cache.bases(keys, self.txid).await,
            Base::Committed(snapshot) => {
                stored_bases(&**snapshot, keys.iter().copied().cloned().collect(), self.txid).await
            }
        }
    }

    /// Makes the cells that were set part of the batch.
    pub fn store(&self, Loaded(mut cells): Loaded) -> Result<()> {
        cells.retain(|(.., is_changed)| *is_changed);
        // Once here, and once more on their way into the store.
        self.memory.grow(cells.iter().map(|(key, cell, _)| 2 * cell.memory(key)).sum())?;
        let mut changed = self.changed.lock();
        changed.reserve(cells.len());
        changed.extend(cells.into_iter().map(|(key, cell, _)| (key, cell)));
        Ok(())
    }

    /// Gives `decide` each key's index and value, and does what it says.
    pub async fn update(
        &self,
        keys: Vec<Key>,
        mut decide: impl FnMut(usize, &Key, Option<&[u8]>) -> Result<Update> + Send,
    ) -> Result<()> {
        let mut loaded = self.load(keys).await?;
        for index in 0..loaded.0.len() {
            loaded.set(index, decide(index, loaded.key(index), loaded.value(index))?);
        }
        self.store(loaded)
    }

    pub async fn delete(&self, keys: Vec<Key>) -> Result<()> {
        self.update(keys, |_, _, _| Ok(Update::Delete)).await
    }

    /// The store as of the batch before this one.
    pub async fn before(&self) -> Result<Arc<dyn Snapshot>> {
        match &self.base {
            Base::Live(cache) => cache.store().snapshot().await,
            Base::Committed(snapshot) => Ok(snapshot.clone()),
        }
    }

    /// Every key under a prefix and its value, this batch's changes included, in order.
    pub async fn scan(&self, prefix: &[u8]) -> Result<Vec<(Key, Bytes)>> {
        let mut values = std::collections::BTreeMap::new();
        let keep = |key: &Key, stored: &[u8]| {
            let cell = Cell::decode(stored)?;
            self.memory.grow(cell.memory(key)).map(|()| drop(values.insert(key.clone(), cell.value)))
        };
        super::cursor::scan_all(&*self.before().await?, prefix, 1024, keep).await?;
        let changed = self.changed.lock();
        values.extend(
            changed
                .iter()
                .filter(|(key, _)| key.starts_with(prefix))
                .map(|(key, cell)| (key.clone(), cell.value.clone())),
        );
        Ok(values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }

    /// The batch's changes in key order, which RocksDB takes fastest.
    pub fn take_changes(&self) -> Vec<(Key, Cell)> {
        let changed = std::mem::take(&mut *self.changed.lock());
        let mut cells: Vec<_> =
            changed.into_iter().filter(|(_, cell)| cell.value.is_some() || cell.previous.is_some()).collect();
        cells.sort_by_cached_key(|(key, _)| sort_prefix(key));
        for alike in cells.chunk_by_mut(|(a, _), (b, _)| sort_prefix(a) == sort_prefix(b)) {
            alike.sort_unstable_by(|(a, _), (b, _)| a[..].cmp(&b[..]));
        }
        cells
    }
}
