//! Everything that outlives a batch: cells, checkpoints, the manifest, and the store that holds them.
//!
//! - A [`Store`] is a shard's local, sorted key-value store: RocksDB, or a map in tests.
//! - A [`Cell`] is one stored value of a state, with the txid that wrote it and the value before.
//! - [`BatchCells`] is how a batch reads and changes cells. Its changes stay in memory until the batch is written.
//! - A [`Checkpoint`] is all else that a batch leaves behind, such as where each spout stands.
//! - The [`Manifest`], inside each checkpoint, says which states there are and how their bytes are laid out.
//! - The [`changelog`] is the ledger's copy of the cells.
//! - The [`journal`] writes a batch to the store, and takes it out again if it did not commit.
//!
//! Exactness rests on three invariants:
//!
//! 1. A batch's cells and its checkpoint enter the store in one atomic write, in the order of txids.
//! 2. At most one batch in the store is not known to have committed, and the store holds what is needed to undo it.
//! 3. A batch starts from the values of earlier batches only, and never from another attempt of itself.
//!
//! The bytes written here are Tine's own, and golden tests pin them. `migrations/README.md` describes them.

mod backup;
mod batch;
mod cache;
mod cell;
mod changelog;
mod changes;
mod checkpoint;
mod codec;
mod cursor;
mod edits;
mod exchanged;
mod extent;
mod floors;
mod folder;
mod history;
pub(crate) mod journal;
pub(crate) mod key;
mod loaded;
mod manifest;
mod migrate;
mod numbered;
mod overlay;
mod position;
mod ranges;
mod rocks;
pub(crate) mod rows;
mod shape;
mod sort;
mod store;
mod stored_words;
mod switch;
mod widening;

pub(crate) use backup::{Backup, write_backup};
pub(crate) use batch::BatchCells;
pub(crate) use cache::CellCache;
pub(crate) use cell::{Bytes, Cell, Versioned};
pub(crate) use changelog::{ChangelogWriter, Replay, USUAL_STALE_BYTES};
pub(crate) use changes::{CellList, ChangedCells};
pub(crate) use checkpoint::{
    Checkpoint, Closing, Fills, HeldFailures, Planned, Receipt, Receipts, SetBack, TableOids, Watermarks, filling_views,
};
pub(crate) use codec::{Reader, put_bytes, put_signed, put_unsigned, sortable};
pub(crate) use cursor::{Cursor, LiveCell, Pages, get_all, scan_all};
pub(crate) use edits::{Changes, Fate};
pub(crate) use exchanged::{DepthProgress, Exchanged, ShardProgress};
pub(crate) use floors::Floors;
pub(crate) use folder::{DataFolder, sync_folder, write_atomically};
pub(crate) use history::{Beginning, History, Provenance, StoredMeaning};
pub(crate) use key::{Key, StateId};
pub(crate) use loaded::{Loaded, MAX_ROW_BYTES};
pub(crate) use manifest::{Identity, LedgerId, Manifest, StoredState};
pub(crate) use migrate::FORMAT;
pub(crate) use numbered::NumberedStore;
pub(crate) use overlay::OverlayStore;
pub(crate) use position::{Position, Positions};
pub(crate) use ranges::{KeyRange, KeySet, RangePages};
pub(crate) use rocks::{RocksStore, StoreMemory, read_apart_from_batches};
pub(crate) use shape::{AggregateShape, Role, StateShape, stored_form, users_name};
pub(crate) use sort::{shared_length, sorted_indices};
pub(crate) use store::{Entry, Snapshot, Store, WriteBatch, is_full_page};
pub(crate) use stored_words::{ELEMENTS_OF, TTL_MARK, VERSIONS_KIND, VIEW_KIND};
pub(crate) use switch::{Correction, Switch, SwitchStage};
pub(crate) use widening::MEAN_PLACES;

#[cfg(test)]
mod golden;
