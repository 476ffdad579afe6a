//! The committed state of a job that may or may not be running, found without fencing it or writing to its files.
//!
//! The store is opened read-only, and recovery's own undo and replay run on an overlay of it in memory. A store that is
//! missing or too far behind is rebuilt from the ledger in a scratch folder.

use super::verify::{self, Verdict};
use crate::{
    base::{Error, ErrorKind, Result},
    engine::{
        Backlog, Committed, Decision, Restored, Restorer, SystemClock, confirm_means, confirm_means_in,
        has_unknown_means, open_ledger, stable_head,
    },
    ledger::{Description, End, Head, KafkaLedger, Ledger, LocalLedger},
    plan::Plan,
    state::{
        Checkpoint, LedgerId, Manifest, OverlayStore, Replay, RocksStore, Snapshot, Store,
        journal::{self, Stored},
    },
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

/// A store that is so many cells behind is not rolled forward in memory, but rebuilt on disk.
const MOST_IN_MEMORY: u64 = 3_000_000;

/// A commit reaches readers a moment after its owner hears of it. So a store that seems to be ahead of the ledger is
/// given so many more looks at the ledger, with a pause before each.
const MORE_LOOKS: usize = 10;
const LOOK_PAUSE: Duration = Duration::from_millis(50);

/// Looks at one shard.
pub(crate) struct Inspector {
    pub plan: Arc<Plan>,
    pub store_path: PathBuf,
    /// What each store that it opens may take.
    pub store_memory: usize,
    pub backlog: Backlog,
    /// `None` for the local ledger.
    pub ledger: Option<KafkaLedger>,
}

/// Which stores an inspector needs at the ledger's last batch.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// This machine's store if it is near enough, and else a rebuilt one.
    Either,
    /// This machine's store and a rebuilt one, to compare them.
    Both,
}

/// A store on its way to the ledger's last batch.
struct Restoring<'a> {
    restorer: Restorer<'a>,
    restored: Restored,
}

/// Whether a store lacks so few of the cells up to `head` that memory can hold them.
fn is_near(stored: &Stored, head: &Head) -> bool {
    let behind = stored.last().map_or(0, |last| head.checkpoint.logged_cells().saturating_sub(last.logged_cells()));
    behind <= MOST_IN_MEMORY
}

impl Inspector {
    /// The committed state as the topology shows it, edits included. `scratch` is an empty folder, for a rebuild.
    pub async fn committed(&self, scratch: &Path) -> Result<Committed> {
        let (mut checkpoint, snapshot) = self.stored(scratch).await?;
        let mut manifest = self.plan.manifest_from(&checkpoint.manifest)?;
        confirm_means(&*snapshot, &self.plan, &checkpoint.manifest, &mut manifest).await?;
        let stored = std::mem::replace(&mut checkpoint.manifest, Arc::new(manifest));
        let mut committed = Committed::new(&checkpoint, snapshot);
        // The next start begins the fills of these.
        let new_views = self.plan.views().iter().filter(|view| !stored.states.contains_key(&view.name));
        committed.filling.extend(new_views.map(|view| view.name.clone()));
        Ok(committed)
    }

    /// The last committed batch, and its cells.
    pub async fn stored(&self, scratch: &Path) -> Result<(Checkpoint, Arc<dyn Snapshot>)> {
        let (store, stored) = self.open_store().await?;
        let (checkpoint, store) = match self.ledger_of(&stored)? {
            None => (stored.last().cloned().ok_or_else(|| self.never_ran())?, store),
            Some(ledger) => match self.restore(ledger, &store, &stored, scratch, Need::Either).await {
                Ok((checkpoint, Some(rebuilt))) => return Ok((checkpoint, rebuilt.snapshot().await?)),
                Ok((checkpoint, None)) => (checkpoint, store),
                Err(error) if error.kind() == ErrorKind::Unavailable => self.without_ledger(error).await?,
                Err(error) => return Err(error),
            },
        };
        Ok((checkpoint, store.snapshot().await?))
    }

    /// The last batch that has committed, even if readers can't see it yet. `stored` is from [`Self::open_store`].
    pub async fn true_head(&self, stored: &Stored) -> Result<Head> {
        let head = match self.ledger_of(stored)? {
            Some(ledger) => ledger.head(End::True).await?,
            None => stored.last().map(|last| Head { checkpoint: last.clone(), offset: 0 }),
        };
        head.ok_or_else(|| self.never_ran())
    }

    /// The cells of the ledger's batch `head`, which may since have been followed by others.
    ///
    /// `opened` is from [`Self::open_store`], which must have been called before `head` was read.
    pub async fn stored_at(
        &self,
        (store, stored): &(OverlayStore, Stored),
        head: &Head,
        scratch: &Path,
    ) -> Result<Arc<dyn Snapshot>> {
        let Some(ledger) = self.ledger_of(stored)? else { return store.snapshot().await };
        let description = &open_ledger(ledger, stored, false).await?.ok_or_else(|| self.never_ran())?;
        let report = &|news: String| tracing::debug!("{news}");
        let restorer = Restorer { store, ledger, description, clock: &SystemClock, backlog: &self.backlog, report };
        let rebuilt;
        let (restorer, stored) = if restorer.decide(stored, head)? == Decision::Rebuild || !is_near(stored, head) {
            rebuilt = RocksStore::open(scratch, self.store_memory)?;
            (Restorer { store: &rebuilt, ..restorer }, &Stored::Nothing)
        } else {
            (restorer, stored)
        };
        // Only a replay of format 1 can't tell whether compaction has hidden a cell from it.
        if let Restored::Replayed { since_ms: Some(_) } = restorer.restore(stored, head).await?
            && !self.stable_head(ledger, description).await?.checkpoint.is_same_batch(&head.checkpoint)
        {
            return Err(Error::unavailable("the ledger still has records of format 1, and moved on while it was read")
                .advise("Stop the job for this, or try again once it has run for a while"));
        }
        restorer.store.snapshot().await
    }

    /// Compares the store with one that is rebuilt from the ledger. Under the local ledger the store is only read
    /// through. Gives `None` if there is no store.
    pub async fn verify(&self, scratch: &Path) -> Result<Option<Verdict>> {
        let (store, stored) = self.read_store().await?;
        let Some(last) = stored.last() else { return Ok(None) };
        let (checkpoint, rebuilt) = match self.ledger_of(&stored)? {
            None => (last.clone(), None),
            Some(ledger) => self.restore(ledger, &store, &stored, scratch, Need::Both).await?,
        };
        let logged = match &rebuilt {
            Some(rebuilt) => Some(rebuilt.snapshot().await?),
            None => None,
        };
        let verdict = verify::compare(&self.plan, &checkpoint, &*store.snapshot().await?, logged.as_deref()).await?;
        Ok(Some(verdict))
    }

    /// Fails if this machine's store shows that a start would refuse a mean. Other refusals are left to the caller.
    pub async fn check_means(&self, stored: &Manifest) -> Result<()> {
        let Ok(mut edited) = self.plan.manifest_from(stored) else { return Ok(()) };
        if !has_unknown_means(stored) {
            return Ok(());
        }
        let (store, _) = self.open_store().await?;
        confirm_means_in(&store, &self.plan, stored, &mut edited).await
    }

    /// The Kafka ledger that a store belongs to, or `None` where the store is its own ledger.
    fn ledger_of(&self, stored: &Stored) -> Result<Option<&KafkaLedger>> {
        let Some(last) = stored.last() else { return Ok(self.ledger.as_ref()) };
        if last.manifest.identity.ledger == LedgerId::Local {
            return Ok(None);
        }
        match &self.ledger {
            Some(ledger) => Ok(Some(ledger)),
            None => Err(Error::invalid("the data folder belongs to a Kafka ledger. Set `ledger: kafka`")),
        }
    }

    /// The last committed checkpoint, with no look at the cells. `None` if the job has never run.
    pub async fn head(&self) -> Result<Option<Head>> {
        Ok(self.ledger_and_head().await?.and_then(|(_, head)| head))
    }

    /// The ledger's description and its last checkpoint. `None` if there is no ledger yet.
    pub async fn ledger_and_head(&self) -> Result<Option<(Description, Option<Head>)>> {
        let (store, stored) = self.open_store().await?;
        let local = LocalLedger(Arc::new(store));
        let ledger: &dyn Ledger = match &self.ledger {
            Some(kafka) => kafka,
            None => &local,
        };
        let Some(description) = open_ledger(ledger, &stored, false).await? else { return Ok(None) };
        let head = stable_head(ledger, &description).await?;
        Ok(Some((description, head)))
    }

    /// Opens the store under an overlay. A damaged store counts as none, where the ledger has a copy.
    pub async fn open_store(&self) -> Result<(OverlayStore, Stored)> {
        match self.read_store().await {
            Err(error) if error.kind() == ErrorKind::Damaged && self.ledger.is_some() => {
                Ok((OverlayStore::default(), Stored::Nothing))
            }
            opened => opened,
        }
    }

    async fn read_store(&self) -> Result<(OverlayStore, Stored)> {
        let store = match RocksStore::open_read_only(&self.store_path, self.store_memory)? {
            Some(store) => OverlayStore::over(store.snapshot().await?),
            None => OverlayStore::default(),
        };
        let stored = Stored::read(&store).await?;
        Ok((store, stored))
    }

    /// Brings `store` to the ledger's last batch, or rebuilds one in `scratch`, or does both. Gives that batch's
    /// checkpoint, and the rebuilt store if there is one.
    async fn restore(
        &self,
        ledger: &dyn Ledger,
        store: &dyn Store,
        stored: &Stored,
        scratch: &Path,
        need: Need,
    ) -> Result<(Checkpoint, Option<RocksStore>)> {
        let description = &open_ledger(ledger, stored, false).await?.ok_or_else(|| self.never_ran())?;
        let report = &|news: String| tracing::debug!("{news}");
        let restorer = Restorer { store, ledger, description, clock: &SystemClock, backlog: &self.backlog, report };
        let mut head = self.stable_head(ledger, description).await?;
        for _ in 0..MORE_LOOKS {
            if restorer.decide(stored, &head).is_err() {
                tokio::time::sleep(LOOK_PAUSE).await;
                head = self.stable_head(ledger, description).await?;
            }
        }
        let is_near = is_near(stored, &head);
        let restored = match restorer.decide(stored, &head)? {
            // A copy of a small state may begin and end between the looks at a running owner's store and at its ledger.
            Decision::Rebuild if is_near && need == Need::Both => restorer.try_rolling_forward(stored, &head).await?,
            Decision::Keep | Decision::Undo | Decision::RollForward { .. } if is_near => {
                Some(restorer.restore(stored, &head).await?)
            }
            _ => None,
        };
        let mut stores = Vec::new();
        match restored {
            Some(restored) => stores.push(Restoring { restorer, restored }),
            None if need == Need::Both => return Err(self.too_far_behind()),
            None => {}
        }

        let mut rebuilt = None;
        if stores.is_empty() || need == Need::Both {
            let restorer =
                Restorer { store: rebuilt.insert(RocksStore::open(scratch, self.store_memory)?), ..restorer };
            let restored = restorer.restore(&Stored::Nothing, &head).await?;
            stores.push(Restoring { restorer, restored });
        }
        let head = self.catch_up(ledger, description, &stores, head).await?;
        for Restoring { restorer, restored } in &stores {
            if let Restored::Replayed { since_ms } = restored {
                restorer.finish(&head.checkpoint, *since_ms).await?;
            }
        }
        Ok((head.checkpoint, rebuilt))
    }

    /// Replays on from `head` until the stores are known to lack no cell, and gives the head that they then stand at.
    ///
    /// A running owner moves the ledger, and compaction may then hide cells from a replay. A later stretch in which
    /// every change is still there makes up for any that it superseded.
    async fn catch_up(
        &self,
        ledger: &dyn Ledger,
        description: &Description,
        stores: &[Restoring<'_>],
        mut head: Head,
    ) -> Result<Head> {
        let mut is_whole = stores.iter().all(|store| matches!(store.restored, Restored::Settled { .. }));
        while !is_whole {
            let now = self.stable_head(ledger, description).await?;
            if now.checkpoint.is_same_batch(&head.checkpoint) {
                break;
            }
            is_whole = true;
            for store in stores {
                let extent = head.checkpoint.changelog.as_ref();
                let replayed = store.restorer.replay(head.offset, Replay::after(extent), &now).await?;
                // A replay of blocks fails if it misses any. Cell records have to be counted.
                if extent.is_none() && head.checkpoint.changes + replayed != now.checkpoint.changes {
                    is_whole = false;
                }
            }
            head = now;
        }
        Ok(head)
    }

    async fn stable_head(&self, ledger: &dyn Ledger, description: &Description) -> Result<Head> {
        stable_head(ledger, description).await?.ok_or_else(|| self.never_ran())
    }

    /// The last batch that the store alone knows to have committed. `error` says why the ledger can't be read.
    async fn without_ledger(&self, error: Error) -> Result<(Checkpoint, OverlayStore)> {
        let (store, stored) = self.open_store().await?;
        let checkpoint = match stored {
            Stored::Nothing | Stored::Replaying(_) => return Err(error),
            Stored::Settled(last) => last,
            Stored::InDoubt { earlier, .. } => {
                journal::undo(&store, &earlier).await?;
                *earlier
            }
        };
        tracing::warn!(
            "This is the state after batch {}, and the ledger may have later ones: {error}",
            checkpoint.txid
        );
        Ok((checkpoint, store))
    }

    fn too_far_behind(&self) -> Error {
        Error::failed(format!(
            "the store in {} is too far behind the ledger to be compared. Let a daemon bring it up to date, and verify \
             it then",
            self.store_path.display()
        ))
    }

    /// The error for a job of which neither the store nor the ledger knows.
    pub fn never_ran(&self) -> Error {
        let places = if self.ledger.is_some() { "--data-dir and --brokers" } else { "--data-dir" };
        let name = &self.plan.name;
        let path = self.store_path.display();
        Error::failed(format!("`{name}` has no state in {path}. Run it first, or check {places}"))
    }
}
