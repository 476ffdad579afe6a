//! A store that remembers every state it has been in, so that it can lose writes or turn out to be an old copy.

use super::injector::FaultInjector;
use crate::{
    base::{Error, Result},
    engine::tests::faults::{Faults, Point},
    state::{OverlayStore, Snapshot, Store, WriteBatch, journal},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;

/// Is told of each checkpoint that is written, and whether a batch came with it.
pub type Watcher = Box<dyn Fn(&[u8], bool) + Send + Sync>;

pub struct Disk {
    luck: Arc<FaultInjector>,
    watcher: Watcher,
    platter: Mutex<Platter>,
}

#[derive(Default)]
struct Platter {
    now: Arc<OverlayStore>,
    /// Each write, and the store after it.
    versions: Vec<(WriteBatch, Arc<dyn Snapshot>)>,
    /// How many of them would survive a power cut.
    synced: usize,
    is_damaged: bool,
}

impl Platter {
    fn go_back_to(&mut self, versions: usize) {
        self.versions.truncate(versions);
        let last = self.versions.last().map(|(_, version)| version.clone());
        self.now = Arc::new(last.map(OverlayStore::over).unwrap_or_default());
        self.synced = versions;
    }
}

impl Disk {
    pub fn new(luck: &Arc<FaultInjector>, watcher: Watcher) -> Self {
        Self { luck: luck.clone(), watcher, platter: Mutex::default() }
    }

    /// Loses a run of the writes that were not synced: the newest, or some from before those.
    pub async fn cut_power(&self) {
        let fortune = &self.luck.fortune;
        let survivors = {
            let mut platter = self.platter.lock();
            let written = platter.versions.len();
            let kept = platter.synced + fortune.below(1 + written - platter.synced);
            if kept == written {
                return;
            }
            let lost = if fortune.chance(0.5) { written - kept } else { 1 + fortune.below(written - kept) };
            let survivors = platter.versions.split_off(kept + lost);
            platter.go_back_to(kept);
            survivors
        };
        fortune
            .count(if survivors.is_empty() { "losses of unsynced writes" } else { "holes in stores" }, self.luck.name);
        for (batch, _) in survivors {
            self.apply(batch, true).await.unwrap();
        }
    }

    async fn apply(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let store = self.platter.lock().now.clone();
        store.write(batch.clone(), sync).await?;
        let version = store.snapshot().await?;
        let mut platter = self.platter.lock();
        platter.versions.push((batch, version));
        if sync {
            platter.synced = platter.versions.len();
        }
        Ok(())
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
        self.readable()?;
        let put = |suffix: &[u8]| batch.iter().find(|(key, _)| key.ends_with(suffix))?.1;
        if let Some(checkpoint) = put(journal::LEDGER_KEY) {
            (self.watcher)(checkpoint, put(b"\0earlier").is_some());
        }
        self.apply(batch, sync).await?;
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
