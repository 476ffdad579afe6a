//! Copies cells from stores into the ledger's partitions, under new state ids. A reshard and a recompute both do that.
//!
//! The new ids count as dropped until the last transaction, which commits every shard's new checkpoint. So a crash leaves
//! the job either as it was or as it is meant to be, and later batches delete whichever cells are not needed.
//!
//! Invariants:
//! - A new state id has never been used in any partition, not even by a copy that was cut short.
//! - Each transaction has a txid above that of every checkpoint and cell before it.

use crate::{
    base::{Error, Result, Txid},
    ledger::{Ledger, ShardBatch},
    plan::Plan,
    runtime::{Placement, Timer, TimerAction, TimerCell, split_page},
    state::{
        Cell, CellList, ChangedCells, ChangelogWriter, Checkpoint, Manifest, Pages, Snapshot, StateId,
        USUAL_STALE_BYTES, Versioned, key,
    },
};
use std::{collections::BTreeMap, sync::Arc};

/// A store's entries are read so many at a time.
const ENTRIES_AT_ONCE: usize = 256;

pub(crate) struct Copier<'a> {
    plan: &'a Plan,
    /// The first shard's partition of a ledger that has fenced.
    ledger: &'a dyn Ledger,
    /// How many shards the cells are dealt to.
    shards: u32,
    /// For each partition of the ledger, its last checkpoint. The caller makes these the new ones before [`Self::finish`].
    pub checkpoints: Vec<Checkpoint>,
    /// For each partition, the cells for its next transaction.
    cells: Vec<CellList>,
    changelog: ChangelogWriter,
    /// The new id of each keyspace that is copied.
    ids: BTreeMap<String, StateId>,
    /// The txid of the next transaction.
    txid: Txid,
    /// The size of the cells that wait, and the size at which they are committed.
    pending_bytes: usize,
    transaction_bytes: usize,
    /// How many pages of timers have been split. The count is part of their new names, which so stay distinct.
    timer_pages: u32,
    pub copied_cells: u64,
}

/// Which batch a copied cell says it is of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stamping {
    /// The one that wrote it.
    Own,
    /// The one that copies it, since its own txid is of another job.
    Copying,
}

/// Which partitions of the ledger a transaction writes to.
#[derive(Clone, Copy, PartialEq)]
enum Partitions {
    WithCells,
    All,
}

impl<'a> Copier<'a> {
    /// Each of `checkpoints` has the offset at which its partition ends.
    pub fn new(
        plan: &'a Plan,
        ledger: &'a dyn Ledger,
        checkpoints: Vec<Checkpoint>,
        shards: u32,
        transaction_bytes: usize,
    ) -> Self {
        Self {
            plan,
            ledger,
            shards,
            cells: checkpoints.iter().map(|_| CellList::default()).collect(),
            txid: checkpoints.iter().map(|checkpoint| checkpoint.txid).max().unwrap_or_default().next(),
            checkpoints,
            changelog: ChangelogWriter::new(USUAL_STALE_BYTES, 0),
            ids: BTreeMap::new(),
            pending_bytes: 0,
            transaction_bytes,
            timer_pages: 0,
            copied_cells: 0,
        }
    }

    /// An id that no partition has used. It counts as dropped until the caller [keeps](Self::keep_new_ids) it.
    pub fn new_id(&mut self, keyspace: &str) -> StateId {
        let id = self.checkpoints.iter().map(|each| each.manifest.next_state).fold(StateId::FIRST_USER, Ord::max);
        for checkpoint in &mut self.checkpoints {
            checkpoint.dropped.push(id);
            Arc::make_mut(&mut checkpoint.manifest).next_state = StateId(id.0 + 1);
        }
        self.ids.insert(keyspace.to_owned(), id);
        id
    }

    /// Has the new ids no longer count as dropped.
    pub fn keep_new_ids(&mut self) {
        for checkpoint in &mut self.checkpoints {
            checkpoint.dropped.retain(|dropped| !self.ids.values().any(|id| id == dropped));
        }
    }

    /// Has all transactions come after a batch.
    pub fn begin_after(&mut self, txid: Txid) {
        self.txid = self.txid.max(txid.next());
    }

    /// Copies the cells of the keyspaces that have new ids, from a store that stands at a checkpoint.
    ///
    /// `report` hears how many entries each page had.
    pub async fn copy(
        &mut self,
        source: &Checkpoint,
        snapshot: &dyn Snapshot,
        stamping: Stamping,
        mut report: impl FnMut(u64),
    ) -> Result<()> {
        for (name, state) in &source.manifest.states {
            if !self.ids.contains_key(name) {
                continue;
            }
            let prefix = state.id.key(&[]);
            let mut pages = Pages::new(snapshot, &prefix, ENTRIES_AT_ONCE);
            while let Some(page) = pages.next().await? {
                for (key, stored) in &page {
                    if let Some(mut current) = Cell::decode(stored)?.current()
                        && !source.floors.has_expired(key, current)?
                    {
                        if stamping == Stamping::Copying {
                            current.txid = self.txid;
                        }
                        self.place(&source.manifest, key, current)?;
                    }
                }
                self.commit_if_full().await?;
                report(page.len() as u64);
            }
        }
        Ok(())
    }

    /// A cell's new state id, and where the cell belongs. `None` if its state is not copied.
    fn translate(&self, manifest: &Manifest, key: &[u8]) -> Result<Option<(StateId, Placement)>> {
        let Some((name, _)) = manifest.states.iter().find(|(_, state)| state.id.owns(key)) else { return Ok(None) };
        let Some(&id) = self.ids.get(name) else { return Ok(None) };
        Ok(Some((id, self.plan.place(name, &key[StateId::LEN..], self.shards)?)))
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
            TimerAction::WakeKey => return Ok(Some(key::shard_of(&timer.key, self.shards as usize) as u32)),
            // Each new shard adopts its keys, and so gets such timers of its own.
            TimerAction::RaiseFloor => return Ok(None),
            TimerAction::DeleteCell => {}
        }
        let Some((id, Placement::Shard(shard))) = self.translate(manifest, &timer.key)? else { return Ok(None) };
        timer.key = id.key(&timer.key[StateId::LEN..]);
        Ok(Some(shard))
    }

    /// Has the next transaction set a cell of a shard, or with `None` delete it.
    pub fn set(&mut self, shard: u32, key: &[u8], value: Option<&[u8]>, previous: Option<Versioned<'_>>) {
        self.add(shard, key, Cell { txid: self.txid, value, previous });
    }

    fn add(&mut self, shard: u32, key: &[u8], cell: Cell<'_>) {
        let cells = &mut self.cells[shard as usize];
        let memory_before = cells.memory();
        cells.push(key, cell);
        self.pending_bytes += cells.memory() - memory_before;
        self.copied_cells += 1;
    }

    pub async fn commit_if_full(&mut self) -> Result<()> {
        if self.pending_bytes >= self.transaction_bytes {
            self.commit(Partitions::WithCells).await?;
            tracing::info!("Copied {} cells", self.copied_cells);
        }
        Ok(())
    }

    /// Commits every partition's checkpoint, in one transaction. Gives how many cells were copied.
    pub async fn finish(mut self) -> Result<u64> {
        self.commit(Partitions::All).await?;
        Ok(self.copied_cells)
    }

    /// Commits a batch in each of these partitions, in one transaction and under a txid that none has had.
    async fn commit(&mut self, partitions: Partitions) -> Result<()> {
        let mut batches = Vec::new();
        for ((shard, checkpoint), cells) in (0..).zip(&mut self.checkpoints).zip(&mut self.cells) {
            if partitions == Partitions::WithCells && cells.len() == 0 {
                continue;
            }
            checkpoint.txid = self.txid;
            checkpoint.attempt = Checkpoint::new_attempt();
            let cells = ChangedCells::new(vec![std::mem::take(cells)]);
            checkpoint.changes += cells.len() as u64;
            let changelog = self.changelog.changes(checkpoint.changelog.as_mut(), self.txid, &cells);
            batches.push(ShardBatch { shard, changelog, checkpoint: checkpoint.clone() });
        }
        self.txid = self.txid.next();
        self.pending_bytes = 0;
        self.ledger.commit_together(batches).await
    }
}
