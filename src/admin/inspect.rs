//! The committed state of a job that may or may not be running, found without fencing it or writing to its files.

use super::verify::{self, Verdict};
use crate::{
    base::{Error, ErrorKind, Result},
    engine::{
        Backlog, Committed, Decision, Restored, Restorer, SystemClock, confirm_means, confirm_means_in,
        has_unknown_means, open_ledger, stable_head,
    },
    ledger::{Description, Head, KafkaLedger, Ledger, LocalLedger},
    plan::Plan,
    state::{
        Checkpoint, LedgerId, Manifest, OverlayStore, RocksStore, Snapshot, Store,
        journal::{self, Stored},
    },
};
use futures::future::OptionFuture;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// A store that is so many changes behind is not rolled forward in memory, but rebuilt on disk.
const MOST_IN_MEMORY: u64 = 3_000_000;
const STORE_MEMORY: usize = 64 << 20;

pub(crate) struct Inspector {
    pub plan: Arc<Plan>,
    pub store_path: PathBuf,
    pub backlog: Backlog,

    /// `None` for the local ledger.
    pub ledger: Option<KafkaLedger>,
}

impl Inspector {
    /// As the topology shows it. `scratch` is an empty folder, for a rebuild.
    pub async fn committed(&self, scratch: &Path) -> Result<Committed> {
        let (mut checkpoint, snapshot) = self.stored(scratch).await?;
        let mut manifest = checkpoint.manifest.edited(&self.plan.shapes())?;
        confirm_means(&*snapshot, &self.plan, &checkpoint.manifest, &mut manifest).await?;
        checkpoint.manifest = Arc::new(manifest);
        Ok(Committed::new(&checkpoint, snapshot))
    }

    /// The last committed batch, and its cells.
    pub async fn stored(&self, scratch: &Path) -> Result<(Checkpoint, Arc<dyn Snapshot>)> {
        let (store, stored) = self.open_store().await?;
        let (checkpoint, store) = match self.ledger_of(&stored)? {
            None => (stored.last().cloned().ok_or_else(|| self.never_ran())?, store),
            Some(ledger) => match self.restore(ledger, &store, &stored, scratch, false).await {
                Ok((checkpoint, Some(rebuilt))) => return Ok((checkpoint, rebuilt.snapshot().await?)),
                Ok((checkpoint, None)) => (checkpoint, store),
                Err(error) if error.kind() == ErrorKind::Unavailable => self.without_ledger(error).await?,
                Err(error) => return Err(error),
            },
        };
        Ok((checkpoint, store.snapshot().await?))
    }

    /// Compares the store with one that is rebuilt from the ledger. A local one is only read through. `None` if there is no store.
    pub async fn verify(&self, scratch: &Path) -> Result<Option<Verdict>> {
        let (store, stored) = self.read_store().await?;
        let Some(last) = stored.last() else { return Ok(None) };
        let (checkpoint, rebuilt) = match self.ledger_of(&stored)? {
            None => (last.clone(), None),
            Some(ledger) => self.restore(ledger, &store, &stored, scratch, true).await?,
        };
        let theirs = OptionFuture::from(rebuilt.as_ref().map(Store::snapshot)).await.transpose()?;
        verify::compare(&self.plan, &checkpoint, &*store.snapshot().await?, theirs.as_deref()).await.map(Some)
    }

    /// Fails if this machine's store shows that a start would refuse a mean. Other refusals are left to the caller.
    pub async fn check_means(&self, stored: &Manifest) -> Result<()> {
        match stored.edited(&self.plan.shapes()) {
            Ok(mut edited) if has_unknown_means(stored) => {
                confirm_means_in(&self.open_store().await?.0, &self.plan, stored, &mut edited).await
            }
            _ => Ok(()),
        }
    }

    /// `None` where the store is its own.
    fn ledger_of(&self, stored: &Stored) -> Result<Option<&KafkaLedger>> {
        match (stored.last().map(|last| last.manifest.identity.ledger == LedgerId::Local), &self.ledger) {
            (Some(true), _) => Ok(None),
            (Some(false), None) => {
                Err(Error::invalid("the data folder belongs to a Kafka ledger. Set `ledger: kafka`"))
            }
            (_, ledger) => Ok(ledger.as_ref()),
        }
    }

    /// The last committed checkpoint, with no look at the cells. `None` if the job has never run.
    pub async fn head(&self) -> Result<Option<Head>> {
        Ok(self.ledger_and_head().await?.and_then(|(_, head)| head))
    }

    /// `None` if there is no ledger yet.
    pub async fn ledger_and_head(&self) -> Result<Option<(Description, Option<Head>)>> {
        let (store, stored) = self.open_store().await?;
        let local = LocalLedger(Arc::new(store));
        let ledger = self.ledger.as_ref().map_or(&local as &dyn Ledger, |kafka| kafka);
        let Some(description) = open_ledger(ledger, &stored, false).await? else { return Ok(None) };
        let head = stable_head(ledger, &description).await?;
        Ok(Some((description, head)))
    }

    /// A damaged store counts as none, where the ledger has a copy.
    pub async fn open_store(&self) -> Result<(OverlayStore, Stored)> {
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

    /// Restores `store`, or else gives one that it has rebuilt. With `needs_both` it does both, to the same batch.
    async fn restore(
        &self,
        ledger: &dyn Ledger,
        store: &dyn Store,
        stored: &Stored,
        scratch: &Path,
        needs_both: bool,
    ) -> Result<(Checkpoint, Option<RocksStore>)> {
        let description = &open_ledger(ledger, stored, false).await?.ok_or_else(|| self.never_ran())?;
        let (report, backlog) = (&|news: String| tracing::debug!("{news}"), &self.backlog);
        let restorer = Restorer { store, ledger, description, clock: &SystemClock, backlog, report };
        let mut head = self.stable_head(ledger, description).await?;
        // A commit reaches readers a moment after its owner hears of it.
        for _ in 0..10 {
            if restorer.decide(stored, &head).is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
                head = self.stable_head(ledger, description).await?;
            }
        }
        let behind = stored.last().map_or(0, |last| head.checkpoint.changes.saturating_sub(last.changes));
        let must_rebuild = restorer.decide(stored, &head)? == Decision::Rebuild || behind > MOST_IN_MEMORY;
        if must_rebuild && needs_both {
            return Err(Error::failed(format!(
                "the store in {} is too far behind the ledger to be compared. Let a daemon bring it up to date, and verify it then",
                self.store_path.display()
            )));
        }
        let rebuilt = (must_rebuild || needs_both).then(|| RocksStore::open(scratch, STORE_MEMORY)).transpose()?;
        let rebuilder = rebuilt.as_ref().map(|store| (Restorer { store, ..restorer }, &Stored::Nothing));
        let mut restorers = Vec::new();
        for (restorer, stored) in (!must_rebuild).then_some((restorer, stored)).into_iter().chain(rebuilder) {
            restorers.push((restorer.restore(stored, &head).await?, restorer));
        }
        // A running owner moves the ledger, and compaction may then hide cells. A stretch in which every change
        // is still there makes up for any that it superseded.
        let mut is_whole = restorers.iter().all(|(restored, _)| matches!(restored, Restored::Settled { .. }));
        while !is_whole {
            let now = self.stable_head(ledger, description).await?;
            if now.checkpoint.is_same_batch(&head.checkpoint) {
                break;
            }
            is_whole = true;
            for (_, restorer) in &restorers {
                is_whole &=
                    head.checkpoint.changes + restorer.replay(head.offset..now.offset).await? == now.checkpoint.changes;
            }
            head = now;
        }
        for (restored, restorer) in &restorers {
            if let Restored::Replayed { since_ms } = restored {
                restorer.finish(&head, *since_ms).await?;
            }
        }
        Ok((head.checkpoint, rebuilt))
    }

    async fn stable_head(&self, ledger: &dyn Ledger, description: &Description) -> Result<Head> {
        stable_head(ledger, description).await?.ok_or_else(|| self.never_ran())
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
