//! Moves a drained job's cells to another number of shards.
//!
//! The cells are copied under new state ids, which count as dropped until the last transaction. That one commits every
//! shard's new checkpoint, and drops the old ids. So a crash leaves either the old shards or the new, whole, and later
//! batches delete whichever cells are not needed.
//!
//! Invariants:
//! - A new state id has never been used in any partition, not even by a reshard that was cut short.
//! - Each transaction has a txid above that of every checkpoint and cell before it.

use super::join::join_checkpoints;
use crate::{
    base::{Error, Result, Txid},
    ledger::{Description, Head, Ledger, ShardBatch},
    plan::Plan,
    runtime::{Placement, Timer, TimerAction, TimerCell, split_page},
    state::{
        Cell, CellList, ChangedCells, ChangelogWriter, Checkpoint, Exchanged, FORMAT, Manifest, Pages, Snapshot,
        StateId, USUAL_STALE_BYTES, Versioned, key,
    },
};
use std::{collections::BTreeSet, sync::Arc};

/// A store's entries are read so many at a time.
const ENTRIES_AT_ONCE: usize = 256;

pub(super) struct Resharder<'a> {
    plan: &'a Plan,
    /// A ledger that has fenced, and was made for the new number of shards.
    ledger: &'a dyn Ledger,
    /// The old number of shards, and the new.
    from: u32,
    to: u32,
    /// For each partition of the ledger, old shards and new: its last checkpoint, and the cells for its next.
    batches: Vec<PendingBatch>,
    changelog: ChangelogWriter,
    /// The manifest with the new state ids.
    renumbered: Manifest,
    /// The txid of the next transaction.
    txid: Txid,
    /// The size of the cells that wait in `batches`, and the size at which they are committed.
    pending_bytes: usize,
    transaction_bytes: usize,
    /// How many pages of timers have been split. The count is part of their new names, which so stay distinct.
    timer_pages: u32,
    copied_cells: u64,
}

/// What one partition of the ledger is to commit next.
struct PendingBatch {
    shard: u32,
    cells: CellList,
    checkpoint: Checkpoint,
}

impl<'a> Resharder<'a> {
    /// `heads` has one entry for each old or new shard. The first `from` are the old shards'.
    pub fn new(
        plan: &'a Plan,
        ledger: &'a dyn Ledger,
        heads: &[Option<Head>],
        from: u32,
        to: u32,
        transaction_bytes: usize,
        now_ms: i64,
    ) -> Result<Self> {
        assert_eq!(heads.len(), from.max(to) as usize, "a reshard needs the head of every old and new shard");
        let renumbered = renumber(heads, from, to)?;
        let mut batches = Vec::new();
        for (shard, head) in (0..).zip(heads) {
            let mut checkpoint = match head {
                Some(head) => Checkpoint { ledger_offset: head.offset, ..head.checkpoint.clone() },
                None => Checkpoint::first(Manifest::new(renumbered.identity.clone()), now_ms),
            };
            checkpoint.dropped.extend(renumbered.states.values().map(|state| state.id));
            Arc::make_mut(&mut checkpoint.manifest).next_state = renumbered.next_state;
            if renumbered.format == FORMAT {
                checkpoint.upgrade();
            }
            batches.push(PendingBatch { shard, cells: CellList::default(), checkpoint });
        }
        let txid = batches.iter().map(|batch| batch.checkpoint.txid).max().unwrap_or_default().next();
        Ok(Self {
            plan,
            ledger,
            from,
            to,
            batches,
            changelog: ChangelogWriter::new(USUAL_STALE_BYTES, 0),
            renumbered,
            txid,
            pending_bytes: 0,
            transaction_bytes,
            timer_pages: 0,
            copied_cells: 0,
        })
    }

    /// Copies an old shard's cells. `report` hears how many entries each page had.
    pub async fn copy(&mut self, shard: u32, snapshot: &dyn Snapshot, mut report: impl FnMut(u64)) -> Result<()> {
        let manifest = self.batches[shard as usize].checkpoint.manifest.clone();
        let floors = self.batches[shard as usize].checkpoint.floors.clone();
        let mut pages = Pages::new(snapshot, &[], ENTRIES_AT_ONCE);
        pages.after = Some(StateId::before_cells());
        while let Some(page) = pages.next().await? {
            for (key, stored) in &page {
                let Some(current) = Cell::decode(stored)?.current() else { continue };
                if StateId::OUTBOX.owns(key) {
                    // The drain has applied this batch of the outbox, so it is deleted where it lies.
                    self.add(shard, key, Cell { txid: self.txid, value: None, previous: Some(current) });
                } else if !floors.has_expired(key, current)? {
                    self.place(&manifest, key, current)?;
                }
            }
            if self.pending_bytes >= self.transaction_bytes {
                self.commit(Partitions::WithCells).await?;
                tracing::info!("Copied {} cells, now from shard {shard}", self.copied_cells);
            }
            report(page.len() as u64);
        }
        Ok(())
    }

    /// A cell's new state id, and where the cell belongs. `None` if its state was dropped.
    fn translate(&self, manifest: &Manifest, key: &[u8]) -> Result<Option<(StateId, Placement)>> {
        let Some((name, _)) = manifest.states.iter().find(|(_, state)| state.id.owns(key)) else { return Ok(None) };
        let placement = self.plan.place(name, &key[StateId::LEN..], self.to)?;
        Ok(Some((self.renumbered.state(name)?.id, placement)))
    }

    /// Adds a cell to the batch of its new shard, under its new state id.
    fn place(&mut self, manifest: &Manifest, key: &[u8], cell: Versioned<'_>) -> Result<()> {
        let Some((id, placement)) = self.translate(manifest, key)? else { return Ok(()) };
        let rest = &key[StateId::LEN..];
        match placement {
            Placement::Shard(shard) => self.add(shard, &id.key(rest), cell.into()),
            // With no cursor, each new shard looks for keys that lack a timer from the start.
            Placement::Timers(TimerCell::Cursor) => {}
            Placement::Timers(TimerCell::Page) => {
                self.timer_pages += 1;
                let place_timer = |timer: &mut Timer| self.place_timer(manifest, timer);
                for (shard, page) in split_page(rest, cell.value, id, self.txid, self.timer_pages, place_timer)? {
                    self.add(shard, &page.cell, Versioned { txid: cell.txid, value: &page.bytes }.into());
                }
            }
            Placement::Unknown => return Err(Error::damaged("a cell's key can't be read")),
        }
        Ok(())
    }

    /// A timer's new shard, or `None` if its state was dropped. A timer that deletes a cell gets that cell's new key.
    fn place_timer(&self, manifest: &Manifest, timer: &mut Timer) -> Result<Option<u32>> {
        match timer.action {
            TimerAction::WakeKey => return Ok(Some(key::shard_of(&timer.key, self.to as usize) as u32)),
            // Each new shard adopts its keys, and so gets such timers of its own.
            TimerAction::RaiseFloor => return Ok(None),
            TimerAction::DeleteCell => {}
        }
        let Some((id, Placement::Shard(shard))) = self.translate(manifest, &timer.key)? else { return Ok(None) };
        timer.key = id.key(&timer.key[StateId::LEN..]);
        Ok(Some(shard))
    }

    fn add(&mut self, shard: u32, key: &[u8], cell: Cell<'_>) {
        let cells = &mut self.batches[shard as usize].cells;
        let memory_before = cells.memory();
        cells.push(key, cell);
        self.pending_bytes += cells.memory() - memory_before;
        self.copied_cells += 1;
    }

    /// Commits a batch in each of these partitions, in one transaction and under a txid that none has had.
    async fn commit(&mut self, partitions: Partitions) -> Result<()> {
        let mut batches = Vec::new();
        for batch in &mut self.batches {
            if partitions == Partitions::WithCells && batch.cells.len() == 0 {
                continue;
            }
            batch.checkpoint.txid = self.txid;
            batch.checkpoint.attempt = Checkpoint::new_attempt();
            let cells = ChangedCells::new(vec![std::mem::take(&mut batch.cells)]);
            batch.checkpoint.changes += cells.len() as u64;
            let changelog = self.changelog.changes(batch.checkpoint.changelog.as_mut(), self.txid, &cells);
            batches.push(ShardBatch { shard: batch.shard, changelog, checkpoint: batch.checkpoint.clone() });
        }
        self.txid = self.txid.next();
        self.pending_bytes = 0;
        self.ledger.commit_together(batches).await
    }

    /// Makes the new shards the job. Gives how many cells were copied.
    pub async fn finish(mut self, description: &Description, now_ms: i64) -> Result<u64> {
        let old = Vec::from_iter(self.batches[..self.from as usize].iter().map(|batch| &batch.checkpoint));
        let merged = join_checkpoints(self.plan, &old)?;
        for index in 0..self.batches.len() {
            let PendingBatch { shard, checkpoint: own, .. } = &self.batches[index];
            let checkpoint = Checkpoint {
                ledger_offset: own.ledger_offset,
                changes: own.changes,
                floors: own.floors.clone(),
                changelog: own.changelog.clone(),
                needed_from: own.needed_from,
                receipts: own.receipts.clone(),
                dropped: self.dropped_after(own),
                exchange: self.exchange_after(*shard, description, now_ms).await?,
                manifest: Arc::new(self.manifest_after(own)),
                ..merged.clone()
            };
            self.batches[index].checkpoint = checkpoint;
        }
        self.commit(Partitions::All).await?;
        Ok(self.copied_cells)
    }

    /// Where the number of shards stays, each shard keeps its cells and their ids.
    fn keeps_cells(&self) -> bool {
        self.from == self.to
    }

    /// A shard's manifest after the switch, given its checkpoint before.
    fn manifest_after(&self, own: &Checkpoint) -> Manifest {
        let mut manifest = if self.keeps_cells() { Manifest::clone(&own.manifest) } else { self.renumbered.clone() };
        manifest.lineage = own.manifest.lineage;
        manifest.identity.shards = self.to;
        manifest
    }

    /// The states whose cells a shard must delete after the switch: no longer the copies, but the originals.
    fn dropped_after(&self, own: &Checkpoint) -> Vec<StateId> {
        let new_ids: BTreeSet<StateId> = self.renumbered.states.values().map(|state| state.id).collect();
        let mut dropped: Vec<StateId> = own.dropped.iter().copied().filter(|id| !new_ids.contains(id)).collect();
        if !self.keeps_cells() {
            dropped.extend(own.manifest.states.values().map(|state| state.id));
        }
        dropped
    }

    /// Where a shard starts to read the exchange: at its end. `None` if the shard is retired, or has no peers.
    async fn exchange_after(&self, shard: u32, description: &Description, now_ms: i64) -> Result<Option<Exchanged>> {
        let Some((topic, _)) = &description.exchange else { return Ok(None) };
        if shard >= self.to {
            return Ok(None);
        }
        let end = self.ledger.partition(shard)?.exchange_end().await?;
        Ok(Some(Exchanged::new(topic.clone(), end, self.to, now_ms)))
    }
}

/// Which partitions of the ledger a transaction writes to.
#[derive(Clone, Copy, PartialEq)]
enum Partitions {
    WithCells,
    All,
}

/// A manifest that can read the cells of every old shard, and gives each state an id that no partition has used.
fn renumber(heads: &[Option<Head>], from: u32, to: u32) -> Result<Manifest> {
    let old: Vec<&Manifest> = heads[..from as usize].iter().flatten().map(|head| &*head.checkpoint.manifest).collect();
    if old.len() < from as usize {
        return Err(Error::failed("a shard has no checkpoint"));
    }
    // Where the number of shards stays, no cell moves, and each shard keeps its own shapes.
    let mixed = if from == to { &old[..1] } else { &old };
    let Some(mut manifest) = Manifest::covering(mixed) else {
        return Err(Error::failed(format!(
            "the shards have had their fields edited in different orders, so their cells can't be mixed. \
             To go on with the present shards, pass `--to {from}`"
        )));
    };
    // Cells move between the shards, so all need the latest format that one has.
    manifest.format = heads.iter().flatten().map(|head| head.checkpoint.manifest.format).fold(1, Ord::max);
    manifest.next_state =
        heads.iter().flatten().map(|head| head.checkpoint.manifest.next_state).fold(StateId::FIRST_USER, Ord::max);
    for state in manifest.states.values_mut() {
        state.id = manifest.next_state;
        manifest.next_state.0 += 1;
    }
    Ok(manifest)
}
