//! Brings a store to the ledger's last checkpoint.
//!
//! The changelog is a compacted topic. Its blocks are numbered, so a replay can tell if it has missed one. The cell
//! records of format 1 are not: compaction keeps a delete only for a while, and a cell only until its key is written
//! again. So a replay of those must also have begun recently enough, and the ledger must not have moved past its end meanwhile.

use super::decide::{Decision, decide};
use crate::{
    base::{Error, ErrorKind, Result, Txid, planted, reset_command},
    data::millis,
    engine::{
        Engine, WallClock,
        monitor::{Backlog, Work},
    },
    ledger::{Description, End, Head, Ledger},
    state::{
        Checkpoint, Replay, Store,
        journal::{self, Stored},
    },
};
use futures::TryStreamExt;
use std::ops::Range;

const PROGRESS_EVERY_MS: i64 = 2000;

#[derive(Clone, Copy)]
pub(crate) struct Restorer<'a> {
    pub store: &'a dyn Store,
    pub ledger: &'a dyn Ledger,
    pub description: &'a Description,
    pub clock: &'a dyn WallClock,
    pub backlog: &'a Backlog,
    /// Is told of each step, in words for the user.
    pub report: &'a (dyn Fn(String) + Sync),
}

/// What is left to do after [`Restorer::restore`].
pub(crate) enum Restored {
    /// The store stood at the ledger's head, or does after an undo. Nothing is left.
    Settled { undid: bool },
    /// Cells were replayed. The caller must make sure that the ledger has not moved, and then call [`Restorer::finish`].
    Replayed {
        /// The store had seen every delete from before this time. A replay of only blocks has none, and may take any time.
        since_ms: Option<i64>,
    },
}

impl<'a> Restorer<'a> {
    /// A restorer of an engine's own store.
    pub(super) fn of(engine: &'a Engine, description: &'a Description, report: &'a (dyn Fn(String) + Sync)) -> Self {
        Self {
            store: &*engine.store,
            ledger: &*engine.ledger,
            description,
            clock: &*engine.clock,
            backlog: &engine.monitor.backlog,
            report,
        }
    }

    /// How old a store may be and still roll forward. The other half of the time for which the ledger keeps deletes is
    /// a margin for clocks that differ.
    fn max_age_ms(&self) -> i64 {
        millis(self.description.keeps_deletes / 2)
    }

    /// The ledger still has every delete from this time on.
    fn oldest_ms(&self) -> i64 {
        if planted!(NoAgeLimit) {
            return i64::MIN;
        }
        self.clock.now_ms() - self.max_age_ms()
    }

    pub fn decide(&self, stored: &Stored, head: &Head) -> Result<Decision> {
        let latest_ms = self.clock.now_ms().saturating_add(self.max_age_ms());
        decide(stored, &head.checkpoint, self.oldest_ms()..=latest_ms)
    }

    /// Decides how to bring the store's cells to `head`, and does it.
    pub async fn restore(&self, stored: &Stored, head: &Head) -> Result<Restored> {
        let txid = head.checkpoint.txid;
        match self.decide(stored, head)? {
            Decision::Keep => {
                journal::settle(self.store, &head.checkpoint).await?;
                Ok(Restored::Settled { undid: false })
            }
            Decision::Undo => {
                self.undo_batch_in_doubt(stored).await?;
                journal::settle(self.store, &head.checkpoint).await?;
                Ok(Restored::Settled { undid: true })
            }
            Decision::RollForward { from_offset, replay, since_ms } => {
                self.undo_batch_in_doubt(stored).await?;
                (self.report)(format!("Rolling the store forward to batch {txid}"));
                self.replay_to_head(from_offset, replay, head).await?;
                Ok(Restored::Replayed { since_ms: replay.takes_cell_records().then_some(since_ms) })
            }
            Decision::Rebuild => {
                if txid > Txid(0) {
                    (self.report)(format!("Rebuilding the store from the ledger, up to batch {txid}"));
                }
                self.store.clear().await?;
                let since_ms = self.clock.now_ms();
                let extent = head.checkpoint.changelog.as_ref();
                let base_offset = extent.map_or(0, |extent| extent.base.offset);
                let replay = Replay::from_base(extent);
                self.replay_to_head(base_offset, replay, head).await?;
                Ok(Restored::Replayed { since_ms: replay.takes_cell_records().then_some(since_ms) })
            }
        }
    }

    /// Rolls forward a store that [`Self::restore`] would rebuild. Gives `None` if the blocks that it lacks are gone.
    ///
    /// Blocks outlast their tombstones until Kafka compacts them, and a replay can tell whether it met them all.
    pub async fn try_rolling_forward(&self, stored: &Stored, head: &Head) -> Result<Option<Restored>> {
        let Some(committed) = stored.committed() else { return Ok(None) };
        let Some(extent) = &committed.changelog else { return Ok(None) };
        if committed.txid >= head.checkpoint.txid || committed.ledger_offset < self.description.first_offset {
            return Ok(None);
        }
        self.undo_batch_in_doubt(stored).await?;
        let (replay, _) = self.read(committed.ledger_offset, Replay::after(Some(extent)), head).await?;
        if replay.missing_block(head.checkpoint.changelog.as_ref()).is_some() {
            return Ok(None);
        }
        Ok(Some(Restored::Replayed { since_ms: None }))
    }

    /// Takes back the store's batch in doubt, if it has one.
    async fn undo_batch_in_doubt(&self, stored: &Stored) -> Result<()> {
        if let Stored::InDoubt { last, earlier } = stored
            && !planted!(NoUndo)
        {
            let cells = journal::undo(self.store, earlier).await?;
            (self.report)(format!(
                "Undid batch {}, which was written but is not the ledger's last: {cells} cells went back",
                last.txid
            ));
        }
        Ok(())
    }

    async fn replay_to_head(&self, from_offset: i64, mut replay: Replay, head: &Head) -> Result<()> {
        // Before the first batch there are no cells to read.
        if head.checkpoint.txid == Txid(0) {
            return Ok(());
        }
        let needed_from = head.checkpoint.needed_from.unwrap_or(0).max(from_offset);
        self.replay_dropped(from_offset.max(self.description.first_offset)..needed_from, replay.passing_gaps()).await?;
        replay.skip_unneeded(head.checkpoint.changelog.as_ref());
        self.replay(needed_from, replay, head).await?;
        Ok(())
    }

    /// Replays the records from before a reset of all states, for the sake of the outbox. Later batches delete the rest.
    ///
    /// That reset is the way on when some of them are lost or damaged, so this ends at the first that can't be read.
    async fn replay_dropped(&self, offsets: Range<i64>, mut replay: Replay) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut pages = self.ledger.changes(offsets).await?;
        loop {
            let page = match pages.try_next().await {
                Ok(Some((page, _))) => page,
                Ok(None) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Failed => return Ok(()),
                Err(error) => return Err(error),
            };
            replay.apply(self.store, &page).await?;
        }
    }

    /// Replays the changelog from an offset up to `head` into the store. Gives how many cells it met.
    pub async fn replay(&self, from_offset: i64, replay: Replay, head: &Head) -> Result<u64> {
        let (replay, cells) = self.read(from_offset, replay, head).await?;
        self.check_blocks(&replay, &head.checkpoint).await?;
        Ok(cells)
    }

    /// As [`Self::replay`], but it also gives how far the replay has come, and leaves it to the caller to check that.
    async fn read(&self, from_offset: i64, mut replay: Replay, head: &Head) -> Result<(Replay, u64)> {
        let offsets = from_offset..head.offset;
        let mut pages = self.ledger.changes(offsets.clone()).await?;
        let mut cells = 0;
        let mut reported_ms = self.clock.now_ms();
        self.show_offsets_left(offsets.end - offsets.start);
        while let Some((page, reached)) = pages.try_next().await? {
            cells += replay.apply(self.store, &page).await?;
            self.show_offsets_left(offsets.end - reached);
            if self.clock.now_ms() - reported_ms >= PROGRESS_EVERY_MS {
                reported_ms = self.clock.now_ms();
                let percent = 100 * (reached.min(offsets.end) - offsets.start) / (offsets.end - offsets.start).max(1);
                (self.report)(format!("Replayed {cells} cells, {percent}% of the way"));
            }
        }
        self.backlog.clear();
        Ok((replay, cells))
    }

    /// Fails if a replay that has reached a checkpoint has not met all the blocks before it.
    pub(super) async fn check_blocks(&self, replay: &Replay, reached: &Checkpoint) -> Result<()> {
        let Some(block) = replay.missing_block(reached.changelog.as_ref()) else { return Ok(()) };
        // The stable end may be behind the batch that has let the block go.
        let latest = self.ledger.head(End::True).await?.and_then(|head| head.checkpoint.changelog);
        if latest.is_some_and(|latest| block < latest.base.block) {
            return Err(Error::unavailable("the ledger moved on and was compacted while it was being read"));
        }
        Err(Error::failed(format!(
            "the ledger lacks the block {block} of its changelog, so state can't be restored from it. Start the daemon \
             whose data folder is up to date, or start afresh with {}",
            reset_command("--all")
        )))
    }

    fn show_offsets_left(&self, left: i64) {
        self.backlog.set(Work::Rebuilding, left.max(0).cast_unsigned());
    }

    /// Writes the checkpoint, which makes a replayed store whole. Fails if the replay took too long to be trusted.
    pub async fn finish(&self, checkpoint: &Checkpoint, since_ms: Option<i64>) -> Result<()> {
        if since_ms.is_some_and(|since_ms| since_ms < self.oldest_ms()) && checkpoint.txid > Txid(0) {
            return Err(Error::unavailable(
                "the ledger was read so slowly that compaction may have dropped a delete. \
                 If this repeats, raise the ledger topic's delete.retention.ms",
            ));
        }
        journal::settle(self.store, checkpoint).await
    }
}
