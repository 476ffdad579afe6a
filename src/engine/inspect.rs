//! The committed state of a job that may or may not be running, found without fencing it or writing to its files.

use super::{
    Committed, SystemClock,
    admission::open_ledger,
    decide::Decision,
    restore::{Restored, Restorer},
};
use crate::{
    data::{Error, ErrorKind, Result},
    ledger::{End, Head, KafkaLedger, Ledger, LocalLedger},
    plan::Plan,
    state::{
        Checkpoint, LedgerId, OverlayStore, RocksStore, Store,
        journal::{self, Stored},
    },
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

const STORE_MEMORY: usize = 64 << 20;

pub(crate) struct Inspector {
    pub plan: Arc<Plan>,
    pub store_path: PathBuf,

    /// `None` for the local ledger.
    pub ledger: Option<KafkaLedger>,
}

impl Inspector {
    /// `scratch` is an empty folder, for a rebuild.
    pub async fn committed(&self, scratch: &Path) -> Result<Committed> {
        let (store, stored) = self.open_store().await?;
        let is_local = stored.last().is_some_and(|last| last.manifest.identity.ledger == LedgerId::Local);
        let (checkpoint, store) = match self.ledger.as_ref().filter(|_| !is_local) {
            None if is_local || stored.last().is_none() => {
                (stored.last().cloned().ok_or_else(|| self.never_ran())?, store)
            }
            None => return Err(Error::invalid("the data folder belongs to a Kafka ledger. Set `ledger: kafka`")),
            Some(ledger) => match self.restore(ledger, &store, &stored, scratch).await {
                Ok((checkpoint, Some(rebuilt))) => return self.view(checkpoint, &rebuilt).await,
                Ok((checkpoint, None)) => (checkpoint, store),
                Err(error) if error.kind() == ErrorKind::Unavailable => self.without_ledger(error).await?,
                Err(error) => return Err(error),
            },
        };
        self.view(checkpoint, &store).await
    }

    /// The last committed checkpoint, with no look at the cells. `None` if the job has never run.
    pub async fn head(&self) -> Result<Option<Head>> {
        let (store, stored) = self.open_store().await?;
        let local = LocalLedger(Arc::new(store));
        let ledger = self.ledger.as_ref().map_or(&local as &dyn Ledger, |kafka| kafka);
        if open_ledger(ledger, &stored, false).await?.is_none() {
            return Ok(None);
        }
        ledger.head(End::Stable).await
    }

    /// A damaged store counts as none, where the ledger has a copy.
    async fn open_store(&self) -> Result<(OverlayStore, Stored)> {
        match self.read_store().await {
            Err(error) if error.kind() == ErrorKind::Damaged && self.ledger.is_some() => {
                Ok((OverlayStore::default(), Stored::Nothing))
            }
            opened => opened,
        }
    }

    async fn read_store(&self) -> Result<(OverlayStore, Stored)> {
        let store = match RocksStore::open_read_only(&self.store_path, STORE_MEMORY)? {
            Some(store) => OverlayStore::over(store.snapshot().await?),
            None => OverlayStore::default(),
        };
        Stored::read(&store).await.map(|stored| (store, stored))
    }

    async fn view(&self, mut checkpoint: Checkpoint, store: &dyn Store) -> Result<Committed> {
        checkpoint.manifest = Arc::new(checkpoint.manifest.edited(&self.plan.shapes())?);
        Ok(Committed::new(&checkpoint, store.snapshot().await?))
    }

    /// Restores `store`, or else gives one that it has rebuilt.
    async fn restore(
        &self,
        ledger: &dyn Ledger,
        store: &dyn Store,
        stored: &Stored,
        scratch: &Path,
    ) -> Result<(Checkpoint, Option<RocksStore>)> {
        let description = &open_ledger(ledger, stored, false).await?.ok_or_else(|| self.never_ran())?;
        let report = &|news: String| tracing::debug!("{news}");
        let restorer = Restorer { store, ledger, description, clock: &SystemClock, report };
        let mut head = self.stable_head(ledger).await?;
        // A commit reaches readers a moment after its owner hears of it.
        for _ in 0..10 {
            if restorer.decide(stored, &head).is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
                head = self.stable_head(ledger).await?;
            }
        }
        let must_rebuild = restorer.decide(stored, &head)? == Decision::Rebuild;
        let rebuilt = must_rebuild.then(|| RocksStore::open(scratch, STORE_MEMORY)).transpose()?;
        let restorer = Restorer { store: rebuilt.as_ref().map_or(store, |rebuilt| rebuilt), ..restorer };
        if let Restored::Replayed { since_ms } = restorer.restore(stored, &head).await? {
            // A running owner moves the ledger, and compaction may then hide cells. A stretch in which every change
            // is still there makes up for any that it superseded.
            loop {
                let now = self.stable_head(ledger).await?;
                if now.checkpoint.is_same_batch(&head.checkpoint) {
                    break;
                }
                let seen = restorer.replay(head.offset..now.offset).await?;
                let is_whole = head.checkpoint.changes + seen == now.checkpoint.changes;
                head = now;
                if is_whole {
                    break;
                }
            }
            restorer.finish(&head, since_ms).await?;
        }
        Ok((head.checkpoint, rebuilt))
    }

    async fn stable_head(&self, ledger: &dyn Ledger) -> Result<Head> {
        ledger.head(End::Stable).await?.ok_or_else(|| self.never_ran())
    }

    /// The last batch that the store alone knows to have committed.
    async fn without_ledger(&self, error: Error) -> Result<(Checkpoint, OverlayStore)> {
        let (store, stored) = self.open_store().await?;
        let checkpoint = match stored {
            Stored::Nothing | Stored::Replaying(_) => return Err(error),
            Stored::Settled(last) => last,
            Stored::InDoubt { earlier, .. } => journal::undo(&store, &earlier).await.map(|_| *earlier)?,
        };
        tracing::warn!(
            "This is the state after batch {}, and the ledger may have later ones: {error}",
            checkpoint.txid
        );
        Ok((checkpoint, store))
    }

    pub fn never_ran(&self) -> Error {
        let places = if self.ledger.is_some() { "--data-dir and --brokers" } else { "--data-dir" };
        let (name, path) = (&self.plan.name, self.store_path.display());
        Error::failed(format!("`{name}` has no state in {path}. Run it first, or check {places}"))
    }
}
