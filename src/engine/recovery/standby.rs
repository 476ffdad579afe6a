//! Keeps the store of a shard that another daemon owns close to the ledger, so that a takeover replays only its tail.
//!
//! A standby fences no one, and writes only to its own store. Recovery finds that store like any other that is behind.

use super::restore::{Restored, Restorer};
use crate::{
    base::{ErrorKind, Result},
    engine::Engine,
    ledger::{Description, End},
    state::{
        Checkpoint, Replay,
        journal::{self, Stored},
    },
};
use futures::TryStreamExt;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The pause between two passes.
const PAUSE: Duration = Duration::from_secs(1);
/// A failure or two are usual just after a handover, when the last commit has not reached readers yet.
const FAILURES_TO_TELL: u32 = 3;
/// Each checkpoint is a synced write, so a standby writes one no more often than this.
const SETTLE_EVERY: Duration = Duration::from_millis(200);

/// Follows the ledger, and returns some time after `end` is cancelled, with no write under way. A failure only leaves
/// the store behind.
pub(super) async fn follow(engine: &Engine, description: &Description, end: &CancellationToken) {
    let mut standby = Standby { engine, description, end, failures: 0 };
    while !end.is_cancelled() {
        if let Err(error) = standby.pass().await {
            tracing::debug!("Following the ledger failed: {error}");
            standby.failures += 1;
            if standby.failures >= FAILURES_TO_TELL {
                engine.monitor.saw_standby_trouble(&error);
            }
            if error.kind() == ErrorKind::Damaged {
                // If this fails too, the next pass meets the damage again.
                engine.store.clear().await.ok();
            }
        }
        end.run_until_cancelled(tokio::time::sleep(PAUSE)).await;
    }
}

struct Standby<'a> {
    engine: &'a Engine,
    description: &'a Description,
    end: &'a CancellationToken,
    /// How many passes have failed since the store last caught up.
    failures: u32,
}

impl Standby<'_> {
    /// Restores the store to the ledger's last checkpoint, and then replays the ledger as it grows.
    ///
    /// A pass ends after a while, so that the next learns that an idle ledger has not moved, and that its broker is not
    /// merely silent.
    async fn pass(&mut self) -> Result<()> {
        let engine = self.engine;
        let stored = Stored::read(&*engine.store).await?;
        let began_ms = engine.clock.now_ms();
        let began = Instant::now();
        let Some(head) = self.unless_ended(engine.ledger.head(End::Stable)).await? else { return Ok(()) };
        self.show_owner(&head.checkpoint);
        let report = |news: String| tracing::info!("As a standby: {news}");
        let restorer = Restorer::of(engine, self.description, &report);
        // The store has seen every delete from before this time.
        let mut since_ms = match restorer.restore(&stored, &head).await? {
            Restored::Settled { .. } => Some(began_ms),
            Restored::Replayed { since_ms } => since_ms,
        };

        let mut pages = engine.ledger.tail(head.offset).await?;
        let mut replay = Replay::after(head.checkpoint.changelog.as_ref());
        // The checkpoint that the last record was, until it is in the store.
        let mut unsettled = Some(head.checkpoint);
        let mut settled_at: Option<Instant> = None;
        while began.elapsed() < self.description.keeps_deletes / 8 {
            let Some(tail) = self.unless_ended(pages.try_next()).await? else { break };
            replay.apply(&*engine.store, &tail.page).await?;
            if let Some((key, value)) = tail.page.iter().last() {
                unsettled = as_checkpoint(key, value)?;
            }
            if let Some(checkpoint) = &unsettled {
                self.show_owner(checkpoint);
            }
            // At the ledger's end, the standby has met every record that let compaction remove an earlier one.
            let may_settle = tail.is_at_end && settled_at.is_none_or(|at| at.elapsed() >= SETTLE_EVERY);
            if may_settle && let Some(checkpoint) = unsettled.take() {
                restorer.check_blocks(&replay, &checkpoint).await?;
                restorer.finish(&checkpoint, since_ms).await?;
                since_ms = since_ms.map(|since_ms| since_ms.max(checkpoint.time_ms));
                settled_at = Some(Instant::now());
                self.note_caught_up(&checkpoint);
            }
            engine.monitor.saw_standby_lag(tail.lag);
        }
        Ok(())
    }

    /// A read that the end of standing by cuts short gives nothing.
    async fn unless_ended<T>(&self, read: impl Future<Output = Result<Option<T>>>) -> Result<Option<T>> {
        self.end.run_until_cancelled(read).await.unwrap_or(Ok(None))
    }

    fn note_caught_up(&mut self, checkpoint: &Checkpoint) {
        tracing::debug!("A standby has reached batch {}", checkpoint.txid);
        self.engine.monitor.saw_followed(checkpoint, self.engine.store.size());
        if self.failures >= FAILURES_TO_TELL {
            self.engine.monitor.saw_caught_up();
        }
        self.failures = 0;
    }

    /// A checkpoint that this daemon wrote says nothing of who has the shard now.
    fn show_owner(&self, checkpoint: &Checkpoint) {
        let is_own = checkpoint.owner == self.engine.address;
        self.engine.monitor.saw_owner(if is_own { None } else { checkpoint.owner.clone() });
    }
}

/// The checkpoint that a record of the ledger is, if it is one.
fn as_checkpoint(key: &[u8], value: Option<&[u8]>) -> Result<Option<Checkpoint>> {
    match value {
        Some(value) if key == journal::LEDGER_KEY => Ok(Some(Checkpoint::decode(value)?)),
        Some(_) | None => Ok(None),
    }
}
