//! Numbers a store's writes, so that a write which a power cut took from between two others does not go unnoticed.
//!
//! Each write stores its own number and deletes the one before. Number 0 comes with the first write, and stays. So a
//! whole store has no number, or 0 and the last one. A lost write leaves the number before it behind, or, if it was
//! the first, takes 0 with it.

use super::{
    codec::Reader,
    key::{Key, StateId},
    store::{Snapshot, Store, WriteBatch},
};
use crate::base::{Error, Result, planted};
use async_trait::async_trait;
use std::sync::Arc;
use tokio::sync::Mutex;

const PREFIX: &[u8] = b"write";

fn key(number: u64) -> Key {
    StateId::JOURNAL.key_of(&[PREFIX, &number.to_be_bytes()])
}

/// The number of the store's last write, or 0 if it has none. A store that lacks an earlier write is damaged.
pub(super) async fn last_write(snapshot: &dyn Snapshot) -> Result<u64> {
    let prefix = StateId::JOURNAL.key(PREFIX);
    let mut numbers = Vec::new();
    // A third number is enough to show damage.
    for (key, _) in snapshot.scan(&prefix, None, 3).await? {
        numbers.push(u64::from_be_bytes(Reader(&key[prefix.len()..]).array()?));
    }
    match numbers[..] {
        [] => Ok(0),
        [0, last] => Ok(last),
        [.., last] if planted!(NoHoleCheck) => Ok(last),
        _ => Err(Error::damaged("the store is damaged: it lacks a write and has later ones, as after a power cut")),
    }
}

/// A store that adds a number to each write. Writes take turns, so that their numbers follow their order.
pub(crate) struct NumberedStore {
    store: Arc<dyn Store>,
    /// The number of the last write. `None` where only the store can tell: at first, and after a write of unknown
    /// outcome.
    last_write: Mutex<Option<u64>>,
}

impl NumberedStore {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, last_write: Mutex::default() }
    }
}

#[async_trait]
impl Store for NumberedStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.store.snapshot().await
    }

    async fn write(&self, mut batch: WriteBatch, sync: bool) -> Result<()> {
        let mut known = self.last_write.lock().await;
        let last = match known.take() {
            Some(last) => last,
            None => last_write(&*self.store.snapshot().await?).await?,
        };
        if last == 0 {
            batch.put(&key(0), |_| {});
        } else {
            batch.delete(&key(last));
        }
        batch.put(&key(last + 1), |_| {});
        self.store.write(batch, sync).await?;
        *known = Some(last + 1);
        Ok(())
    }

    async fn clear(&self) -> Result<()> {
        let mut known = self.last_write.lock().await;
        *known = None;
        self.store.clear().await
    }

    async fn close(&self) {
        self.store.close().await;
    }

    fn size(&self) -> u64 {
        self.store.size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&key(258)[..], b"\0\0\0\0write\0\0\0\0\0\0\x01\x02");
    }
}
