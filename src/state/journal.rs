//! How batches enter the store, and leave it again if they did not commit.
//!
//! The *journal* is the store's record of which batch its cells are of. It is a few entries under [`StateId::JOURNAL`],
//! which [`Stored`] reads. A batch is one atomic write: its cells, the list of their keys, its checkpoint and the one
//! before. While the list is there the batch is *in doubt*: the store can't tell whether it committed.
//!
//! Batch T + 1 is written only once T has committed, and its write replaces T's list. So at most one batch is ever in
//! doubt. Recovery ends the doubt with [`undo`] or [`settle`], once the ledger has said which it is.

use super::{
    cell::{Cell, Versioned},
    checkpoint::Checkpoint,
    codec::{Reader, put_bytes},
    key::{Key, StateId},
    numbered,
    store::{Snapshot, Store, WriteBatch},
};
use crate::base::Result;

// The journal's keys. Each starts with the four bytes of `StateId::JOURNAL`.

/// The checkpoint of the last batch that was written.
const CHECKPOINT: &[u8] = b"\0\0\0\0checkpoint";
/// The checkpoint before that, while the last batch is in doubt.
const EARLIER: &[u8] = b"\0\0\0\0earlier";
/// The keys that the batch in doubt has changed.
const KEYS: &[u8] = b"\0\0\0\0keys";
/// Present from the first cell of a replay until its checkpoint: until then the cells are of no one batch.
const REPLAYING: &[u8] = b"\0\0\0\0replaying";

/// The key of checkpoints in the ledger topic.
pub(crate) const LEDGER_KEY: &[u8] = CHECKPOINT;

/// How many cells an undo reads at once.
const UNDO_PAGE_LEN: usize = 8192;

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
        let keys = [CHECKPOINT, EARLIER, REPLAYING].map(Key::from_slice).to_vec();
        let snapshot = store.snapshot().await?;
        numbered::last_write(&*snapshot).await?;
        let values = snapshot.get_many(keys).await?;
        let [last, earlier, replaying] = &values[..] else { unreachable!("a snapshot gives one result for each key") };
        let last = last.as_deref().map(Checkpoint::decode).transpose()?;
        let earlier = earlier.as_deref().map(Checkpoint::decode).transpose()?;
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
}

/// The atomic write of one batch, which puts that batch in doubt. `earlier` must have committed.
///
/// The write also removes the keys of `purge`: those that the batch before deleted, whose undo is no longer needed.
pub(crate) fn batch(cells: &[(Key, Cell)], checkpoint: &Checkpoint, earlier: &Checkpoint, purge: &[Key]) -> WriteBatch {
    assert_eq!(checkpoint.txid, earlier.txid.next(), "batches must be written in the order of their txids");
    debug_assert!(cells.is_sorted_by(|(a, _), (b, _)| a < b), "a batch's cells must be in key order, each key once");
    let mut write = WriteBatch::default();
    // The purge comes first, so that a key which this batch writes again is kept.
    for key in purge {
        write.delete(key);
    }
    for (key, cell) in cells {
        debug_assert_eq!(cell.txid, checkpoint.txid, "a batch writes only cells of its own txid");
        debug_assert!(!StateId::JOURNAL.owns(key), "a cell must not have a key of the journal's");
        write.put(key, |out| cell.encode(out));
    }
    write.put(KEYS, |out| {
        for (key, cell) in cells {
            out.push(cell.value.is_some().into());
            put_bytes(out, key);
        }
    });
    write.put(CHECKPOINT, |out| checkpoint.encode(out));
    write.put(EARLIER, |out| earlier.encode(out));
    write
}

/// The write that replaces the checkpoint with another of the same batch.
pub(crate) fn amendment(checkpoint: &Checkpoint) -> WriteBatch {
    let mut write = WriteBatch::default();
    write.put(CHECKPOINT, |out| checkpoint.encode(out));
    write
}

/// One key that the batch in doubt has changed.
struct ListedKey {
    key: Key,
    /// False if the batch deleted the key.
    has_value: bool,
}

/// The keys of the batch in doubt. There are none if no batch is.
async fn listed_keys(snapshot: &dyn Snapshot) -> Result<Vec<ListedKey>> {
    let mut values = snapshot.get_many(vec![KEYS.into()]).await?;
    let list = values.pop().flatten().unwrap_or_default();
    let mut reader = Reader(&list);
    let mut keys = Vec::new();
    while !reader.is_empty() {
        let has_value = reader.byte()? != 0;
        let key = reader.bytes()?.into();
        keys.push(ListedKey { key, has_value });
    }
    Ok(keys)
}

/// Ends all doubt, in one synced write with `write`: the cells are then as of `checkpoint`, which has committed.
async fn end_doubt(store: &dyn Store, mut write: WriteBatch, checkpoint: &Checkpoint) -> Result<()> {
    for key in [KEYS, EARLIER, REPLAYING] {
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
    let keys: Vec<Key> = listed_keys(&*snapshot).await?.into_iter().map(|listed| listed.key).collect();
    let mut write = WriteBatch::default();
    for page in keys.chunks(UNDO_PAGE_LEN) {
        let values = snapshot.get_many(page.to_vec()).await?;
        for (key, stored) in page.iter().zip(values) {
            let stored = stored.ok_or_else(Reader::damaged)?;
            match Cell::decode(&stored)?.previous {
                Some(previous) => write.put(key, |out| Cell::from(previous).encode(out)),
                None => write.delete(key),
            }
        }
    }
    end_doubt(store, write, earlier).await?;
    Ok(keys.len())
}

/// Marks the store as standing at `committed`: the batch in doubt, or the end of a replay.
///
/// The cells that the batch in doubt deleted were kept only for an undo, and now go.
pub(crate) async fn settle(store: &dyn Store, committed: &Checkpoint) -> Result<()> {
    let keys = listed_keys(&*store.snapshot().await?).await?;
    let mut write = WriteBatch::default();
    for listed in keys {
        if !listed.has_value {
            write.delete(&listed.key);
        }
    }
    end_doubt(store, write, committed).await
}

/// Applies records of the changelog to a store that has no batch in doubt. Gives how many were cells.
///
/// The store then reads as [`Stored::Replaying`], or as [`Stored::Nothing`], until [`settle`] ends the replay.
pub(crate) async fn replay(store: &dyn Store, changes: &WriteBatch) -> Result<u64> {
    let mut write = WriteBatch::default();
    write.put(REPLAYING, |_| {});
    let mut cells = 0;
    for (key, value) in changes.iter() {
        // The changelog has checkpoints among its cells.
        if StateId::JOURNAL.owns(key) {
            continue;
        }
        match value {
            Some(record) => {
                let cell = Cell::from(Versioned::decode(record)?);
                write.put(key, |out| cell.encode(out));
            }
            None => write.delete(key),
        }
        cells += 1;
    }
    store.write(write, false).await?;
    Ok(cells)
}
