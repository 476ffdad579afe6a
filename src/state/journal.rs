//! How batches enter the store, and leave it again if they did not commit.
//!
//! A batch is one atomic write: its cells, the list of their keys, its checkpoint and the one before. While the list
//! is there the batch is in doubt, and at most one ever is.

use super::{
    cell::{Cell, Versioned},
    checkpoint::Checkpoint,
    codec::{Reader, put_bytes},
    key::{Key, StateId},
    numbered,
    store::{Snapshot, Store, WriteBatch},
};
use crate::base::Result;

const CHECKPOINT: &[u8] = b"\0\0\0\0checkpoint";
const EARLIER: &[u8] = b"\0\0\0\0earlier";
const KEYS: &[u8] = b"\0\0\0\0keys";
/// Present from the first cell of a replay until its checkpoint: until then the cells are of no one batch.
const REPLAYING: &[u8] = b"\0\0\0\0replaying";

/// The key of checkpoints in the ledger topic.
pub(crate) const LEDGER_KEY: &[u8] = CHECKPOINT;

/// What a store says about itself.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stored {
    /// Empty, or a rebuild was cut short.
    Nothing,
    /// This batch is known to have committed, and the cells are exactly as of it.
    Settled(Checkpoint),
    /// This batch is known to have committed, and some cells are of later ones.
    Replaying(Checkpoint),
    InDoubt {
        last: Checkpoint,
        earlier: Box<Checkpoint>,
    },
}

impl Stored {
    /// Fails as damaged if the store has lost a write from between two others.
    pub async fn read(store: &dyn Store) -> Result<Self> {
        let keys = [CHECKPOINT, EARLIER, REPLAYING].map(Key::from_slice).to_vec();
        let snapshot = store.snapshot().await?;
        numbered::last_write(&*snapshot).await?;
        let values = snapshot.get_many(keys).await?;
        let checkpoint = |index: usize| values[index].as_deref().map(Checkpoint::decode).transpose();
        Ok(match (checkpoint(0)?, checkpoint(1)?) {
            (None, _) => Self::Nothing,
            (Some(last), Some(earlier)) => Self::InDoubt { last, earlier: Box::new(earlier) },
            (Some(last), None) if values[2].is_some() => Self::Replaying(last),
            (Some(last), None) => Self::Settled(last),
        })
    }

    pub fn last(&self) -> Option<&Checkpoint> {
        match self {
            Self::Nothing => None,
            Self::Settled(last) | Self::Replaying(last) | Self::InDoubt { last, .. } => Some(last),
        }
    }
}

/// The write of one batch. It also removes `purge`: what the batch before deleted, now that it has committed.
pub(crate) fn batch(cells: &[(Key, Cell)], checkpoint: &Checkpoint, earlier: &Checkpoint, purge: &[Key]) -> WriteBatch {
    let mut write = WriteBatch::default();
    // First, so that a key which this batch writes again is kept.
    purge.iter().for_each(|key| write.delete(key));
    cells.iter().for_each(|(key, cell)| write.put(key, |out| cell.encode(out)));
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

/// Replaces the checkpoint with another of the same batch.
pub(crate) fn amendment(checkpoint: &Checkpoint) -> WriteBatch {
    let mut write = WriteBatch::default();
    write.put(CHECKPOINT, |out| checkpoint.encode(out));
    write
}

/// The keys of the batch in doubt, each with whether it still has a value.
async fn listed_keys(snapshot: &dyn Snapshot) -> Result<Vec<(Key, bool)>> {
    let list = snapshot.get_many(vec![KEYS.into()]).await?.pop().flatten().unwrap_or_default();
    let (mut reader, mut keys) = (Reader(&list), Vec::new());
    while !reader.is_empty() {
        let has_value = reader.byte()? != 0;
        keys.push((reader.bytes()?.into(), has_value));
    }
    Ok(keys)
}

/// Ends all doubt: the cells are as of `checkpoint`, which has committed.
async fn close(store: &dyn Store, mut write: WriteBatch, checkpoint: &Checkpoint) -> Result<()> {
    [KEYS, EARLIER, REPLAYING].iter().for_each(|key| write.delete(key));
    write.put(CHECKPOINT, |out| checkpoint.encode(out));
    store.write(write, true).await
}

/// Takes back the batch in doubt. Every key it touched goes back, not only those that a replay would touch again.
pub(crate) async fn undo(store: &dyn Store, earlier: &Checkpoint) -> Result<usize> {
    let (snapshot, mut write) = (store.snapshot().await?, WriteBatch::default());
    let keys: Vec<Key> = listed_keys(&*snapshot).await?.into_iter().map(|(key, _)| key).collect();
    for keys in keys.chunks(8192) {
        for (key, stored) in keys.iter().zip(snapshot.get_many(keys.to_vec()).await?) {
            match Cell::decode(&stored.ok_or_else(Reader::damaged)?)?.previous {
                Some(previous) => write.put(key, |out| Cell::from(previous).encode(out)),
                None => write.delete(key),
            }
        }
    }
    close(store, write, earlier).await.map(|()| keys.len())
}

/// Marks the store as standing at `committed`: the batch in doubt, or the end of a replay.
pub(crate) async fn settle(store: &dyn Store, committed: &Checkpoint) -> Result<()> {
    let mut write = WriteBatch::default();
    for (key, _) in listed_keys(&*store.snapshot().await?).await?.iter().filter(|(_, has_value)| !has_value) {
        write.delete(key);
    }
    close(store, write, committed).await
}

/// Applies records of the changelog to a store that has no batch in doubt. Gives how many were cells.
pub(crate) async fn replay(store: &dyn Store, changes: &WriteBatch) -> Result<u64> {
    let (mut write, mut cells) = (WriteBatch::default(), 0);
    write.put(REPLAYING, |_| {});
    for (key, value) in changes.iter().filter(|(key, _)| !StateId::JOURNAL.owns(key)) {
        match value.map(Versioned::decode).transpose()? {
            Some(stamped) => write.put(key, |out| Cell::from(stamped).encode(out)),
            None => write.delete(key),
        }
        cells += 1;
    }
    store.write(write, false).await.map(|()| cells)
}
