//! A store that remembers every state it has been in, so that it can lose writes or turn out to be an old copy.

use super::luck::Luck;
use crate::{
    data::{Error, Result},
    engine::tests::faults::{Faults, Point},
    state::{OverlayStore, Snapshot, Store, WriteBatch, journal},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;

/// Is told of each checkpoint that is written, and whether a batch came with it.
pub type Watcher = Box<dyn Fn(&[u8], bool) + Send + Sync>;

pub struct Disk {
    luck: Arc<Luck>,
    watcher: Watcher,
    platter: Mutex<Platter>,
}

#[derive(Default)]
struct Platter {
    now: Arc<OverlayStore>,
    /// After each write.
    versions: Vec<Arc<dyn Snapshot>>,
    /// How many of them would survive a power cut.
    synced: usize,
    is_damaged: bool,
}

impl Platter {
    fn go_back_to(&mut self, versions: usize) {
        self.versions.truncate(versions);
        self.now = Arc::new(self.versions.last().cloned().map(OverlayStore::over).unwrap_or_default());
        self.synced = versions;
    }
}

impl Disk {
    pub fn new(luck: &Arc<Luck>, watcher: Watcher) -> Self {
        Self { luck: luck.clone(), watcher, platter: Mutex::default() }
    }

    /// Loses some of the writes that were not synced, from the end.
    pub fn cut_power(&self) {
        let mut platter = self.platter.lock();
        let kept = platter.synced + self.luck.fortune.below(1 + platter.versions.len() - platter.synced);
        if kept < platter.versions.len() {
            self.luck.fortune.count("losses of unsynced writes", self.luck.name);
            platter.go_back_to(kept);
        }
    }

    pub fn restore_old_copy(&self) {
        let mut platter = self.platter.lock();
        let kept = self.luck.fortune.below(1 + platter.versions.len());
        platter.go_back_to(kept);
    }

    pub fn lose(&self) {
        *self.platter.lock() = Platter::default();
    }

    pub fn damage(&self) {
        self.platter.lock().is_damaged = true;
    }

    fn readable(&self) -> Result<Arc<OverlayStore>> {
        let platter = self.platter.lock();
        if platter.is_damaged { Err(Error::damaged("the store is damaged")) } else { Ok(platter.now.clone()) }
    }
}

#[async_trait]
impl Store for Disk {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.luck.pass(Point::Read).await?;
        self.readable()?.snapshot().await
    }

    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        self.luck.pass(Point::Write).await?;
        let (store, put) = (self.readable()?, |suffix: &[u8]| batch.iter().find(|(key, _)| key.ends_with(suffix))?.1);
        if let Some(checkpoint) = put(journal::LEDGER_KEY) {
            (self.watcher)(checkpoint, put(b"\0earlier").is_some());
        }
        store.write(batch, sync).await?;
        let version = store.snapshot().await?;
        {
            let mut platter = self.platter.lock();
            platter.versions.push(version);
            platter.synced = if sync { platter.versions.len() } else { platter.synced };
        }
        self.luck.pass(Point::Written).await
    }

    async fn clear(&self) -> Result<()> {
        self.luck.pass(Point::Write).await?;
        self.luck.fortune.count("rebuilds", self.luck.name);
        self.lose();
        Ok(())
    }

    fn size(&self) -> u64 {
        0
    }
}
