//! Brings a store to the ledger's last checkpoint.

use super::decide::{Decision, decide};
use crate::{
    base::{Error, ErrorKind, Result, planted},
    data::millis,
    engine::{
        WallClock,
        monitor::{Backlog, Work},
    },
    ledger::{Description, Head, Ledger},
    state::{
        Store,
        journal::{self, Stored},
    },
};
use futures::TryStreamExt;
use std::ops::Range;

const PROGRESS_EVERY_MS: i64 = 2000;

pub(crate) struct Restorer<'a> {
    pub store: &'a dyn Store,
    pub ledger: &'a dyn Ledger,
    pub description: &'a Description,
    pub clock: &'a dyn WallClock,
    pub backlog: &'a Backlog,
    pub report: &'a (dyn Fn(String) + Sync),
}

/// What is left to do after [`Restorer::restore`].
pub(crate) enum Restored {
    /// The store stood at the ledger's head, or does after an undo. Nothing is left.
    Settled { undid: bool },
    /// Cells were replayed. They are right only if the ledger has not moved and `since_ms` is still recent.
    Replayed { since_ms: i64 },
}

impl Restorer<'_> {
    /// Half of the time for which deletes are kept is a margin for clocks that differ.
    fn oldest_ms(&self) -> i64 {
        if planted!(NoAgeLimit) {
            return i64::MIN;
        }
        self.clock.now_ms() - millis(self.description.keeps_deletes / 2)
    }

    pub fn decide(&self, stored: &Stored, head: &Head) -> Result<Decision> {
        let latest_ms = self.clock.now_ms().saturating_add(millis(self.description.keeps_deletes / 2));
        Ok(match decide(stored, &head.checkpoint, self.oldest_ms())? {
            // A store that was stamped by a clock far ahead may be of any age.
            Decision::RollForward { since_ms, .. } if since_ms > latest_ms => Decision::Rebuild,
            decision => decision,
        })
    }

    pub async fn restore(&self, stored: &Stored, head: &Head) -> Result<Restored> {
        let (decision, txid) = (self.decide(stored, head)?, head.checkpoint.txid);
        if let (Decision::Undo | Decision::RollForward { .. }, Stored::InDoubt { last, earlier }) = (decision, stored)
            && !planted!(NoUndo)
        {
            let cells = journal::undo(self.store, earlier).await?;
            (self.report)(format!(
                "Undid batch {}, which was written but is not the ledger's last: {cells} cells went back",
                last.txid
            ));
        }
        let (from, since_ms) = match decision {
            Decision::Keep | Decision::Undo => {
                journal::settle(self.store, &head.checkpoint).await?;
                return Ok(Restored::Settled { undid: decision == Decision::Undo });
            }
            Decision::RollForward { from_offset, since_ms } => {
                (self.report)(format!("Rolling the store forward to batch {txid}"));
                (from_offset, since_ms)
            }
            Decision::Rebuild => {
                if txid.0 > 0 {
                    (self.report)(format!("Rebuilding the store from the ledger, up to batch {txid}"));
                }
                self.store.clear().await?;
                (0, self.clock.now_ms())
            }
        };
        // Before the first batch there are no cells to read.
        if txid.0 > 0 {
            let needed_from = head.checkpoint.needed_from.unwrap_or(0).max(from);
            self.replay_dropped(from.max(self.description.first_offset)..needed_from).await?;
            self.replay(needed_from..head.offset).await?;
        }
        Ok(Restored::Replayed { since_ms })
    }

    /// Replays the records from before a reset of all states, so that later batches delete their cells from the ledger.
    ///
    /// That reset is the way on when some of them are lost or damaged, so this ends at the first that can't be read.
    async fn replay_dropped(&self, offsets: Range<i64>) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut pages = self.ledger.changes(offsets).await?;
        loop {
            match pages.try_next().await {
                Ok(Some((page, _))) => journal::replay(self.store, &page).await?,
                Err(error) if error.kind() != ErrorKind::Failed => return Err(error),
                Ok(None) | Err(_) => return Ok(()),
            };
        }
    }

    /// Gives how many cells it met.
    pub async fn replay(&self, offsets: Range<i64>) -> Result<u64> {
        let (mut pages, mut cells, mut reported_ms) =
            (self.ledger.changes(offsets.clone()).await?, 0, self.clock.now_ms());
        let left = |reached: i64| self.backlog.set(Work::Rebuilding, (offsets.end - reached).max(0).cast_unsigned());
        left(offsets.start);
        while let Some((page, reached)) = pages.try_next().await? {
            cells += journal::replay(self.store, &page).await?;
            left(reached);
            if self.clock.now_ms() - reported_ms >= PROGRESS_EVERY_MS {
                reported_ms = self.clock.now_ms();
                let percent = 100 * (reached.min(offsets.end) - offsets.start) / (offsets.end - offsets.start).max(1);
                (self.report)(format!("Replayed {cells} cells, {percent}% of the way"));
            }
        }
        self.backlog.clear();
        Ok(cells)
    }

    /// Writes the checkpoint, which makes a replayed store whole.
    pub async fn finish(&self, head: &Head, since_ms: i64) -> Result<()> {
        if since_ms < self.oldest_ms() && head.checkpoint.txid.0 > 0 {
            return Err(Error::unavailable(
                "the ledger was read so slowly that compaction may have dropped a delete. \
                 If this repeats, raise the ledger topic's delete.retention.ms",
            ));
        }
        journal::settle(self.store, &head.checkpoint).await
    }
}
