//! Everything that outlives a batch: cells, checkpoints, the manifest, and the store that holds them.
//!
//! The bytes written here are Tine's own, and golden tests pin them. `migrations/README.md` describes them.

mod backup;
mod batch;
mod cache;
mod cell;
mod checkpoint;
mod codec;
mod cursor;
mod edits;
mod exchanged;
mod folder;
pub(crate) mod journal;
pub(crate) mod key;
mod manifest;
mod migrate;
mod numbered;
mod overlay;
mod rocks;
pub(crate) mod rows;
mod shape;
mod store;
mod widening;

pub(crate) use backup::{Backup, write_backup};
pub(crate) use batch::{BatchCells, Loaded, MAX_ROW_BYTES, Update};
pub(crate) use cache::CellCache;
pub(crate) use cell::{Bytes, Cell, Versioned};
pub(crate) use checkpoint::{
    Checkpoint, Closing, Planned, Position, Positions, Receipt, Receipts, SetBack, TableOids, Watermarks,
};
pub(crate) use codec::{Reader, put_bytes, put_signed, put_unsigned};
pub(crate) use cursor::{Cursor, Pages, scan_all};
pub(crate) use edits::{Changes, Fate};
pub(crate) use exchanged::{DepthProgress, Exchanged, ShardProgress};
pub(crate) use folder::{DataFolder, sync_folder, write_atomically};
pub(crate) use key::{Key, StateId};
pub(crate) use manifest::{Identity, LedgerId, Manifest};
pub(crate) use numbered::NumberedStore;
pub(crate) use overlay::OverlayStore;
pub(crate) use rocks::{RocksStore, StoreMemory};
pub(crate) use shape::{AggregateShape, ELEMENTS_OF, Role, StateShape, TTL_MARK, stored_form, users_name};
pub(crate) use store::{Entry, Snapshot, Store, WriteBatch};
pub(crate) use widening::MEAN_PLACES;

#[cfg(test)]
mod golden;
