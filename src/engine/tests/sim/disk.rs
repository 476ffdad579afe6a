//! A store that remembers every state it has been in, so that it can lose writes or turn out to be an old copy.

use super::injector::FaultInjector;
use crate::{
    base::{Error, Result},
    engine::tests::faults::{Faults, Point},
    state::{Checkpoint, OverlayStore, Snapshot, Store, WriteBatch, journal},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;

/// How a checkpoint reached a disk.
#[derive(Clone, Copy, PartialEq)]
pub enum Written {
    WithBatch,
    Alone,
}

/// Is told of each checkpoint that is written.
pub type Watcher = Box<dyn Fn(Checkpoint, Written) + Send + Sync>;

pub struct Disk {
    injector: Arc<FaultInjector>,
    watcher: Option<Watcher>,
    content: Mutex<Content>,
}

#[derive(Default)]
struct Content {
    now: Arc<OverlayStore>,
    /// Each write so far, in order.
    versions: Vec<Version>,
    /// How many of those writes would survive a power cut.
    synced: usize,
    is_damaged: bool,
}

/// A write, and the store after it.
struct Version {
    write: WriteBatch,
    after: Arc<dyn Snapshot>,
}

impl Content {
    /// Keeps only the first so many writes.
    fn go_back_to(&mut self, versions: usize) {
        self.versions.truncate(versions);
        self.now = match self.versions.last() {
            Some(last) => Arc::new(OverlayStore::over(last.after.clone())),
            None => Arc::default(),
        };
        self.synced = versions;
    }
}

impl Disk {
    pub fn new(injector: &Arc<FaultInjector>, watcher: Option<Watcher>) -> Self {
        Self { injector: injector.clone(), watcher, content: Mutex::default() }
    }

    /// Loses a run of the writes that were not synced: the newest, or some from before those.
    pub async fn cut_power(&self) {
        let sim = &self.injector.sim;
        let survivors = {
            let mut content = self.content.lock();
            let written = content.versions.len();
            let kept = content.synced + sim.below(1 + written - content.synced);
            if kept == written {
                return;
            }
            let lost = if sim.chance(0.5) { written - kept } else { 1 + sim.below(written - kept) };
            let survivors = content.versions.split_off(kept + lost);
            content.go_back_to(kept);
            survivors
        };
        let what = if survivors.is_empty() { "losses of unsynced writes" } else { "holes in stores" };
        sim.count(what, self.injector.name);
        for version in survivors {
            self.apply(version.write, true).await.unwrap();
        }
    }

    async fn apply(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        let store = self.content.lock().now.clone();
        store.write(batch.clone(), sync).await?;
        let after = store.snapshot().await?;
        let mut content = self.content.lock();
        content.versions.push(Version { write: batch, after });
        if sync {
            content.synced = content.versions.len();
        }
        Ok(())
    }

    pub fn restore_old_copy(&self) {
        let mut content = self.content.lock();
        let kept = self.injector.sim.below(1 + content.versions.len());
        content.go_back_to(kept);
    }

    pub fn lose(&self) {
        *self.content.lock() = Content::default();
    }

    pub fn damage(&self) {
        self.content.lock().is_damaged = true;
    }

    fn readable(&self) -> Result<Arc<OverlayStore>> {
        let content = self.content.lock();
        if content.is_damaged { Err(Error::damaged("the store is damaged")) } else { Ok(content.now.clone()) }
    }
}

/// The value that a write puts under the first key that ends so.
fn value_put<'a>(batch: &'a WriteBatch, suffix: &[u8]) -> Option<&'a [u8]> {
    let (_, value) = batch.iter().find(|(key, _)| key.ends_with(suffix))?;
    value
}

#[async_trait]
impl Store for Disk {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.injector.pass(Point::Read).await?;
        self.readable()?.snapshot().await
    }

    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        self.injector.pass(Point::Write).await?;
        self.readable()?;
        if let Some(watcher) = &self.watcher
            && let Some(checkpoint) = value_put(&batch, journal::LEDGER_KEY)
        {
            // Only a batch's write holds the checkpoint of the batch before as well.
            let written = if value_put(&batch, b"\0earlier").is_some() { Written::WithBatch } else { Written::Alone };
            watcher(Checkpoint::decode(checkpoint).unwrap(), written);
        }
        self.apply(batch, sync).await?;
        self.injector.pass(Point::Written).await
    }

    async fn clear(&self) -> Result<()> {
        self.injector.pass(Point::Write).await?;
        self.injector.sim.count("rebuilds", self.injector.name);
        self.lose();
        Ok(())
    }

    fn size(&self) -> u64 {
        0
    }
}
