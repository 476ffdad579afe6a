//! The cells as one batch sees them: the store as of the batch before, under the batch's own changes.

use super::{Bytes, Cell, CellCache, Key, Snapshot};
use crate::data::{Error, Reservation, Result, Txid};
use foldhash::HashMap;
use parking_lot::Mutex;
use std::sync::Arc;

/// A cell must fit in a Kafka record, which by default holds a little over a million bytes.
const MAX_CELL_BYTES: usize = 900 << 10;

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
    cache: Arc<CellCache>,
    memory: Arc<Reservation>,
    changed: Mutex<HashMap<Key, Cell>>,
}

impl BatchCells {
    pub fn new(txid: Txid, cache: Arc<CellCache>, memory: Arc<Reservation>) -> Self {
        Self { txid, cache, memory, changed: Mutex::default() }
    }

    /// Gives `decide` each key's index and value, and does what it says. No key may occur twice in one call.
    pub async fn update(
        &self,
        keys: Vec<Key>,
        mut decide: impl FnMut(usize, &Key, Option<&[u8]>) -> Result<Update> + Send,
    ) -> Result<()> {
        let own: Vec<Option<Cell>> = {
            let changed = self.changed.lock();
            keys.iter().map(|key| changed.get(key).cloned()).collect()
        };
        let untouched: Vec<&Key> = keys.iter().zip(&own).filter(|(_, own)| own.is_none()).map(|(key, _)| key).collect();
        let mut bases = self.cache.bases(&untouched, self.txid).await?.into_iter();
        let (mut cells, mut bytes) = (Vec::with_capacity(keys.len()), 0);
        for (index, (key, own)) in keys.into_iter().zip(own).enumerate() {
            let mut cell = own.unwrap_or_else(|| {
                let previous = bases.next().flatten();
                Cell { txid: self.txid, value: previous.as_ref().map(|base| base.value.clone()), previous }
            });
            cell.value = match decide(index, &key, cell.value.as_deref())? {
                Update::Put(value) => Some(value),
                Update::Delete => None,
            };
            // Once here, and once more on its way into the store.
            bytes += 2 * cell.memory(&key);
            cells.push((key, cell));
        }
        self.memory.grow(bytes)?;
        self.changed.lock().extend(cells);
        Ok(())
    }

    /// The store as of the batch before this one.
    pub async fn before(&self) -> Result<Arc<dyn Snapshot>> {
        self.cache.store().snapshot().await
    }

    /// The batch's changes in key order, which RocksDB takes fastest.
    pub fn take_changes(&self) -> Vec<(Key, Cell)> {
        let changed = std::mem::take(&mut *self.changed.lock());
        let mut cells: Vec<_> =
            changed.into_iter().filter(|(_, cell)| cell.value.is_some() || cell.previous.is_some()).collect();
        cells.sort_unstable_by(|(a, _), (b, _)| a[..].cmp(&b[..]));
        cells
    }
}
