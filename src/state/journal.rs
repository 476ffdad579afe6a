//! How batches enter the store, and leave it again if they did not commit.
//!
//! The *journal* is the store's record of which batch its cells are of. It is a few entries under [`StateId::JOURNAL`],
//! which [`Stored`] reads. A batch is one atomic write: its cells, its *undo list*, its checkpoint and the one before.
//! While the list is there the batch is *in doubt*: the store can't tell whether it committed. The list has each key
//! that the batch changed, and for a key that it deleted the whole cell.
//!
//! Batch T + 1 is written only once T has committed, and its write replaces T's list. So at most one batch is ever in
//! doubt. Recovery ends the doubt with [`undo`] or [`settle`], once the ledger has said which it is.

use super::{
    cell::{Cell, Versioned},
    changes::ChangedCells,
    checkpoint::Checkpoint,
    codec::{Reader, put_bytes, put_unsigned},
    cursor::get_all,
    key::{Key, StateId},
    numbered,
    store::{Snapshot, Store, WriteBatch},
};
use crate::base::Result;
use std::sync::Arc;

// The journal's keys. Each starts with the four bytes of `StateId::JOURNAL`.

/// The checkpoint of the last batch that was written.
const CHECKPOINT: &[u8] = b"\0\0\0\0checkpoint";
/// The checkpoint before that, while the last batch is in doubt.
const EARLIER: &[u8] = b"\0\0\0\0earlier";
/// How many pages the undo list has. Each page is under this key and its number.
const UNDO: &[u8] = b"\0\0\0\0undo";
/// The undo list as format 1 has it, in one page.
const KEYS: &[u8] = b"\0\0\0\0keys";
/// Present from the first cell of a replay until its checkpoint: until then the cells are of no one batch.
const REPLAYING: &[u8] = b"\0\0\0\0replaying";

/// The key of checkpoints in the ledger topic.
pub(crate) const LEDGER_KEY: &[u8] = CHECKPOINT;

/// A page of the undo list ends with the key that takes it past this size.
const UNDO_PAGE_BYTES: usize = 64 << 10;

// The byte before each key of the undo list.

/// The batch deleted the key, and its cell is in the store, with no value. Only format 1 has these.
const DELETED_IN_PLACE: u8 = 0;
/// The key's cell is in the store.
const WRITTEN: u8 = 1;
/// The batch deleted the key, and its cell follows in the list.
const DELETED: u8 = 2;

/// What a store says about itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored {
    /// The store is empty, or a rebuild was cut short.
    Nothing,
    /// This batch is known to have committed, and the cells are exactly as of it.
    Settled(Checkpoint),
    /// This batch is known to have committed, and some cells are of later ones.
    Replaying(Checkpoint),
    /// The cells are as of `last`, which may or may not have committed. `earlier` is known to have.
    InDoubt { last: Checkpoint, earlier: Box<Checkpoint> },
}

impl Stored {
    /// Reads the journal. Fails as damaged if the store has lost a write from between two others.
    pub async fn read(store: &dyn Store) -> Result<Self> {
        let snapshot = store.snapshot().await?;
        numbered::last_write(&*snapshot).await?;
        let last = read_checkpoint(&*snapshot, CHECKPOINT).await?;
        let earlier = read_checkpoint(&*snapshot, EARLIER).await?;
        let replaying = get(&*snapshot, REPLAYING).await?;
        Ok(match (last, earlier) {
            (None, _) => Self::Nothing,
            (Some(last), Some(earlier)) => Self::InDoubt { last, earlier: Box::new(earlier) },
            (Some(last), None) if replaying.is_some() => Self::Replaying(last),
            (Some(last), None) => Self::Settled(last),
        })
    }

    /// The checkpoint of the last batch that was written, whether or not it committed.
    pub fn last(&self) -> Option<&Checkpoint> {
        match self {
            Self::Nothing => None,
            Self::Settled(last) | Self::Replaying(last) | Self::InDoubt { last, .. } => Some(last),
        }
    }

    /// The checkpoint of the last batch that is known to have committed.
    pub fn committed(&self) -> Option<&Checkpoint> {
        match self {
            Self::InDoubt { earlier, .. } => Some(earlier),
            Self::Nothing | Self::Settled(_) | Self::Replaying(_) => self.last(),
        }
    }
}

async fn get(snapshot: &dyn Snapshot, key: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(snapshot.get_many(&[key]).await?.get(0).map(Vec::from))
}

async fn read_checkpoint(snapshot: &dyn Snapshot, key: &[u8]) -> Result<Option<Checkpoint>> {
    get(snapshot, key).await?.as_deref().map(Checkpoint::decode).transpose()
}

fn undo_page_key(number: u32) -> Key {
    [UNDO, &number.to_be_bytes()].concat().into()
}

/// Makes the writes of one batch after another, into a store that had no batch in doubt.
#[derive(Default)]
pub(crate) struct BatchWriter {
    /// How many pages the last batch's undo list has.
    undo_pages: u32,
}

impl BatchWriter {
    /// The atomic write of one batch, which puts that batch in doubt. `earlier` must have committed.
    pub fn batch(&mut self, cells: Arc<ChangedCells>, checkpoint: &Checkpoint, earlier: &Checkpoint) -> WriteBatch {
        assert_eq!(checkpoint.txid, earlier.txid.next(), "batches must be written in the order of their txids");
        let mut write = WriteBatch::of_cells(cells.clone());
        let mut changes = cells.iter().peekable();
        let mut pages = 0;
        while changes.peek().is_some() {
            write.put(&undo_page_key(pages), |out| {
                let end = out.len() + UNDO_PAGE_BYTES;
                while out.len() < end
                    && let Some(change) = changes.next()
                {
                    debug_assert_eq!(change.cell.txid, checkpoint.txid, "a batch writes only cells of its own txid");
                    debug_assert!(!StateId::JOURNAL.owns(change.key), "a cell must not have a key of the journal's");
                    out.push(if change.cell.value.is_some() { WRITTEN } else { DELETED });
                    put_bytes(out, change.key);
                    if change.cell.value.is_none() {
                        put_bytes(out, change.encoded);
                    }
                }
            });
            pages += 1;
        }
        for stale in pages..self.undo_pages {
            write.delete(&undo_page_key(stale));
        }
        self.undo_pages = pages;
        write.put(UNDO, |out| put_unsigned(out, pages));
        write.put(CHECKPOINT, |out| checkpoint.encode(out));
        write.put(EARLIER, |out| earlier.encode(out));
        write
    }
}

/// The write that replaces the checkpoint with another of the same batch.
pub(crate) fn amendment(checkpoint: &Checkpoint) -> WriteBatch {
    let mut write = WriteBatch::default();
    write.put(CHECKPOINT, |out| checkpoint.encode(out));
    write
}

/// The write of a batch that commits by being written, to a store with no batch in doubt. `records` are cell records.
pub(crate) fn settled_batch(records: &WriteBatch, checkpoint: &Checkpoint) -> Result<WriteBatch> {
    let mut write = amendment(checkpoint);
    for (key, record) in records.iter() {
        match record.map(Versioned::decode).transpose()? {
            Some(current) => write.put(key, |out| Cell::from(current).encode(out)),
            None => write.delete(key),
        }
    }
    Ok(write)
}

/// The keys that the pages of the undo list are under. A store with no batch in doubt has no such pages.
async fn undo_page_keys(snapshot: &dyn Snapshot) -> Result<Vec<Key>> {
    match get(snapshot, UNDO).await? {
        Some(count) => Ok((0..Reader(&count).unsigned()?).map(undo_page_key).collect()),
        None => Ok(vec![KEYS.into()]),
    }
}

/// One entry of the undo list.
struct Listed<'a> {
    fate: u8,
    key: &'a [u8],
    /// The key's cell, if the store does not have it.
    cell: Option<Cell<'a>>,
}

fn decode_undo_page(page: &[u8]) -> Result<Vec<Listed<'_>>> {
    let mut reader = Reader(page);
    let mut entries = Vec::new();
    while !reader.is_empty() {
        let fate = reader.byte()?;
        let key = reader.bytes()?;
        let cell = if fate == DELETED { Some(Cell::decode(reader.bytes()?)?) } else { None };
        entries.push(Listed { fate, key, cell });
    }
    Ok(entries)
}

/// Ends all doubt, in one synced write with `write`: the cells are then as of `checkpoint`, which has committed.
async fn end_doubt(
    store: &dyn Store,
    snapshot: &dyn Snapshot,
    mut write: WriteBatch,
    checkpoint: &Checkpoint,
) -> Result<()> {
    for key in undo_page_keys(snapshot).await? {
        write.delete(&key);
    }
    for key in [UNDO, EARLIER, REPLAYING] {
        write.delete(key);
    }
    write.put(CHECKPOINT, |out| checkpoint.encode(out));
    store.write(write, true).await
}

/// Takes back the batch in doubt, and gives how many cells it had.
///
/// Every key that the batch touched goes back. The opaque rule alone would mend only those that the next attempt
/// touches again.
pub(crate) async fn undo(store: &dyn Store, earlier: &Checkpoint) -> Result<usize> {
    let snapshot = store.snapshot().await?;
    let mut write = WriteBatch::default();
    let mut take_back = |key: &[u8], cell: Cell<'_>| match cell.previous {
        Some(previous) => write.put(key, |out| Cell::from(previous).encode(out)),
        None => write.delete(key),
    };
    for page_key in undo_page_keys(&*snapshot).await? {
        let page = get(&*snapshot, &page_key).await?.ok_or_else(Reader::damaged)?;
        let mut in_store = Vec::new();
        for listed in decode_undo_page(&page)? {
            match listed.cell {
                Some(cell) => take_back(listed.key, cell),
                None => in_store.push(listed.key),
            }
        }
        let take_back_stored = |index: usize, stored: Option<&[u8]>| {
            take_back(in_store[index], Cell::decode(stored.ok_or_else(Reader::damaged)?)?);
            Ok(())
        };
        get_all(&*snapshot, &in_store, take_back_stored).await?;
    }
    let cells = write.len();
    end_doubt(store, &*snapshot, write, earlier).await?;
    Ok(cells)
}

/// Marks the store as standing at `committed`: the batch in doubt, or the end of a replay.
pub(crate) async fn settle(store: &dyn Store, committed: &Checkpoint) -> Result<()> {
    let snapshot = store.snapshot().await?;
    let mut write = WriteBatch::default();
    // Format 1 kept the cells that a batch deleted, for an undo.
    for listed in decode_undo_page(&get(&*snapshot, KEYS).await?.unwrap_or_default())? {
        if listed.fate == DELETED_IN_PLACE {
            write.delete(listed.key);
        }
    }
    end_doubt(store, &*snapshot, write, committed).await
}

/// Writes cells from the changelog to a store that has no batch in doubt.
///
/// The store then reads as [`Stored::Replaying`], or as [`Stored::Nothing`], until [`settle`] ends the replay.
pub(super) async fn replay(store: &dyn Store, mut cells: WriteBatch) -> Result<()> {
    cells.put(REPLAYING, |_| {});
    store.write(cells, false).await
}
