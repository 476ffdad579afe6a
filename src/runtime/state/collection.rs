//! Values and sorted maps: what a state declares, and how a batch reaches their cells.
//!
//! A declaration is made once, when the topology is planned. Each batch opens it, since the manifest gives the id.

use super::layout::{Layout, StateKey};
use crate::{
    aggregate::Groups,
    base::Result,
    data::{Arena, Fields},
    state::{BatchCells, Entry, Key, Loaded, Manifest, Reader, StateId},
};
use std::sync::Arc;

/// One value under each key.
#[derive(Clone)]
pub(crate) struct ValueState {
    pub(super) keyspace: Arc<str>,
    pub(super) layout: Layout,
}

/// Under each key, a map whose entries are sorted by their bytes. Each entry is a cell, so it can grow without limit.
#[derive(Clone)]
pub(crate) struct SortedMapState {
    pub(super) keyspace: Arc<str>,
    pub(super) layout: Layout,
}

/// A [`ValueState`], opened for one batch.
#[derive(Clone, Copy)]
pub(crate) struct ValueCells {
    id: StateId,
    layout: Layout,
}

/// A [`SortedMapState`], opened for one batch.
#[derive(Clone, Copy)]
pub(crate) struct MapCells {
    id: StateId,
    layout: Layout,
}

impl ValueState {
    pub fn open(&self, manifest: &Manifest) -> Result<ValueCells> {
        Ok(ValueCells { id: manifest.state(&self.keyspace)?.id, layout: self.layout })
    }
}

impl SortedMapState {
    pub fn open(&self, manifest: &Manifest) -> Result<MapCells> {
        Ok(MapCells { id: manifest.state(&self.keyspace)?.id, layout: self.layout })
    }
}

impl ValueCells {
    pub fn id(self) -> StateId {
        self.id
    }

    /// The cell of a key's value. With only the first fields of a key, it is the prefix of all that start so.
    #[inline]
    pub fn cell<'a>(self, key: impl Into<StateKey<'a>>) -> Key {
        self.layout.key(self.id, key.into(), &[])
    }

    /// What the cells of all keys start with.
    pub fn prefix(self) -> Key {
        self.layout.prefix(self.id)
    }

    /// The encoded key that a cell belongs to. The value must not be windowed.
    pub fn key_of(self, cell: &[u8]) -> &[u8] {
        debug_assert!(!self.layout.is_windowed);
        &cell[StateId::LEN + self.layout.tag.as_slice().len()..]
    }

    /// The window and the encoded key of any cell that starts with [`Self::prefix`].
    pub fn owner_of<'a>(self, cell: &'a [u8], key_fields: &Fields) -> Result<StateKey<'a>> {
        let rest = &cell[StateId::LEN..];
        let window = self.layout.read_start(&mut Reader(rest))?;
        Ok(StateKey { window, fields: self.layout.fields_in(rest, key_fields)? })
    }

    /// The keys whose values are among some scanned cells. A longer cell is a page or a piece of a value.
    pub fn keys_among(self, scanned: &[Entry], key_fields: &Fields) -> Result<Groups> {
        let mut keys = Groups::default();
        for (cell, _) in scanned {
            let key = self.owner_of(cell, key_fields)?.fields;
            if key == self.key_of(cell) {
                keys.intern(key);
            }
        }
        Ok(keys)
    }

    /// Reads the value of each key, in order.
    pub async fn load(self, keys: &Groups, cells: &BatchCells) -> Result<Loaded> {
        cells.load(self.cells_of(keys)).await
    }

    /// As [`Self::load`], for values that are only read.
    pub async fn look_up(self, keys: &Groups, cells: &BatchCells) -> Result<Loaded> {
        cells.look_up(self.cells_of(keys)).await
    }

    fn cells_of(self, keys: &Groups) -> Arena {
        debug_assert!(!self.layout.is_windowed);
        let prefix = self.prefix();
        let mut cells = Arena::with_capacity(keys.len(), keys.len() * prefix.len() + keys.byte_len());
        for key in keys.keys() {
            cells.push_with(|out| {
                out.extend_from_slice(&prefix);
                out.extend_from_slice(key);
            });
        }
        cells
    }
}

impl MapCells {
    /// The cell of one entry of a key's map.
    #[inline]
    pub fn cell<'a>(self, key: impl Into<StateKey<'a>>, entry: &[u8]) -> Key {
        self.layout.key(self.id, key.into(), entry)
    }
}
