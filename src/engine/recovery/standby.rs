//! Keeps the store of a shard that another daemon owns close to the ledger, so that a takeover replays only its tail.

use super::restore::Restored;
use crate::{
    base::{ErrorKind, Result},
    engine::Engine,
    ledger::{Description, End, Head},
    state::{
        Checkpoint, StateId,
        journal::{self, Stored},
    },
};
use futures::TryStreamExt;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const RETRY: Duration = Duration::from_secs(1);
/// A failure or two are usual just after a handover, when the last commit has not reached readers yet.
const FAILURES_TO_TELL: u32 = 3;
/// Each checkpoint is a synced write.
const SETTLE_EVERY: Duration = Duration::from_millis(200);

impl Engine {
    /// Returns some time after `end` is cancelled, with no write under way. A failure only leaves the store behind.
    pub async fn follow(&self, description: &Description, end: &CancellationToken) {
        let mut failures = 0;
        while !end.is_cancelled() {
            if let Err(error) = self.follow_until_failure(description, end, &mut failures).await {
                tracing::debug!("Following the ledger failed: {error}");
                failures += 1;
                if failures >= FAILURES_TO_TELL {
                    self.monitor.saw_standby_trouble(Some(&error));
                }
                if error.kind() == ErrorKind::Damaged {
                    self.store.clear().await.ok();
                }
            }
            end.run_until_cancelled(tokio::time::sleep(RETRY)).await;
        }
    }

    /// `failures` is set to 0 once the store has caught up.
    async fn follow_until_failure(
        &self,
        description: &Description,
        end: &CancellationToken,
        failures: &mut u32,
    ) -> Result<()> {
        let (stored, began_ms, began) = (Stored::read(&*self.store).await?, self.clock.now_ms(), Instant::now());
        let Some(head) = end.run_until_cancelled(self.ledger.head(End::Stable)).await.transpose()?.flatten() else {
            return Ok(());
        };
        self.show_owner(&head.checkpoint);
        let (store, report) = (&*self.store, &|news: String| tracing::info!("As a standby: {news}"));
        let restorer = self.restorer(description, report);
        let mut since_ms = match restorer.restore(&stored, &head).await? {
            Restored::Settled { .. } => began_ms,
            Restored::Replayed { since_ms } => since_ms,
        };
        let (mut pages, mut settled_at) = (self.ledger.tail(head.offset).await?, None::<Instant>);
        // The checkpoint that the last record was, unless it is in the store.
        let mut unsettled = Some(head.checkpoint);
        // It starts again now and then, to learn that an idle ledger has not moved and its broker is not merely silent.
        while began.elapsed() < description.keeps_deletes / 8
            && let Some(Some(tail)) = end.run_until_cancelled(pages.try_next()).await.transpose()?
        {
            if tail.page.iter().any(|(key, _)| !StateId::JOURNAL.owns(key)) {
                journal::replay(store, &tail.page).await?;
            }
            if let Some((key, value)) = tail.page.iter().last() {
                unsettled = value.filter(|_| key == journal::LEDGER_KEY).map(Checkpoint::decode).transpose()?;
            }
            if let Some(checkpoint) = &unsettled {
                self.show_owner(checkpoint);
            }
            // At the ledger's end it has met every record that let compaction remove an earlier one.
            let is_due = tail.is_at_end && settled_at.is_none_or(|at| at.elapsed() >= SETTLE_EVERY);
            if let Some(checkpoint) = unsettled.take_if(|_| is_due) {
                let head = Head { checkpoint, offset: 0 };
                restorer.finish(&head, since_ms).await?;
                (since_ms, settled_at) = (since_ms.max(head.checkpoint.time_ms), Some(Instant::now()));
                tracing::debug!("A standby has reached batch {}", head.checkpoint.txid);
                self.monitor.saw_followed(&head.checkpoint, self.store.size());
                if std::mem::take(failures) >= FAILURES_TO_TELL {
                    self.monitor.saw_standby_trouble(None);
                }
            }
            self.monitor.saw_standby_lag(tail.lag);
        }
        Ok(())
    }

    /// A checkpoint that this daemon wrote says nothing of who has the shard now.
    fn show_owner(&self, checkpoint: &Checkpoint) {
        let is_own = checkpoint.owner == self.address;
        self.monitor.saw_owner(if is_own { None } else { checkpoint.owner.clone() });
    }
}
