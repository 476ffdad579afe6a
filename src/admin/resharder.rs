//! Moves a drained job's cells to another number of shards.
//!
//! They are copied under new state ids, which until the last transaction count as dropped. That one commits every shard's
//! new checkpoint, and drops the old ids. So a crash leaves either the old shards or the new, whole.

use crate::{
    base::{Error, Result, Txid},
    ledger::{Description, Head, KafkaLedger, Ledger, ShardBatch},
    plan::Plan,
    runtime::{Placement, Timer, TimerCell, split_page},
    state::{
        Cell, Checkpoint, Exchanged, Key, Manifest, Pages, Snapshot, StateId, Versioned, Watermarks, key, users_name,
    },
};
use std::{collections::BTreeSet, sync::Arc};

const TRANSACTION_BYTES: usize = 8 << 20;

pub(crate) struct Resharder<'a> {
    plan: &'a Plan,
    /// It has fenced, and knows the new number of shards.
    ledger: &'a KafkaLedger,
    shards: u32,
    /// By partition of the ledger, old shards and new: its last checkpoint, and the cells for its next.
    batches: Vec<ShardBatch>,
    /// The manifest with the new ids.
    renumbered: Manifest,
    txid: Txid,
    bytes: usize,
    pages: u32,
    moved: u64,
}

impl<'a> Resharder<'a> {
    /// `heads` has one entry for each old or new shard. The first `from` are the old shards'.
    pub fn new(
        plan: &'a Plan,
        ledger: &'a KafkaLedger,
        heads: &[Option<Head>],
        (from, to): (u32, u32),
        now_ms: i64,
    ) -> Result<Self> {
        let old: Vec<&Manifest> =
            heads[..from as usize].iter().flatten().map(|head| &*head.checkpoint.manifest).collect();
        if old.len() < from as usize {
            return Err(Error::failed("a shard has no checkpoint"));
        }
        // Where the number of shards stays, no cell moves, and each shard keeps its own shapes.
        let Some(mut renumbered) = Manifest::covering(if from == to { &old[..1] } else { &old }) else {
            return Err(Error::failed(format!(
                "the shards have had their fields edited in different orders, so their cells can't be mixed. \
                 To go on with the present shards, pass `--to {from}`"
            )));
        };
        renumbered.next_state =
            heads.iter().flatten().map(|head| head.checkpoint.manifest.next_state).fold(StateId::FIRST_USER, Ord::max);
        for state in renumbered.states.values_mut() {
            state.id = renumbered.next_state;
            renumbered.next_state.0 += 1;
        }
        let start = |(shard, head): (u32, &Option<Head>)| {
            let first = || Checkpoint::first(Manifest::new(old[0].identity.clone()), now_ms);
            let mut checkpoint = head.as_ref().map_or_else(first, |head| head.checkpoint.clone());
            checkpoint.ledger_offset = head.as_ref().map_or(0, |head| head.offset);
            checkpoint.dropped.extend(renumbered.states.values().map(|state| state.id));
            Arc::make_mut(&mut checkpoint.manifest).next_state = renumbered.next_state;
            ShardBatch { shard, cells: Vec::new(), checkpoint }
        };
        let batches: Vec<ShardBatch> = (0..).zip(heads).map(start).collect();
        let txid = batches.iter().map(|batch| batch.checkpoint.txid).max().unwrap_or_default().next();
        Ok(Self { plan, ledger, shards: to, batches, renumbered, txid, bytes: 0, pages: 0, moved: 0 })
    }

    /// Copies an old shard's cells. `report` hears how many entries each page had.
    pub async fn copy(&mut self, shard: u32, snapshot: &dyn Snapshot, mut report: impl FnMut(u64)) -> Result<()> {
        let (manifest, mut pages) =
            (self.batches[shard as usize].checkpoint.manifest.clone(), Pages::new(snapshot, &[], 256));
        pages.after = Some(StateId::OUTBOX.key(&[]));
        while let Some(page) = pages.next().await? {
            for (key, stored) in &page {
                let Cell { txid, value: Some(value), .. } = Cell::decode(stored)? else { continue };
                if StateId::OUTBOX.owns(key) {
                    // The drain has applied it.
                    self.add(shard, key.clone(), Cell { txid, value: None, previous: None });
                } else {
                    self.place(&manifest, key, Versioned { txid, value })?;
                }
            }
            if self.bytes >= TRANSACTION_BYTES {
                self.commit(|batch| !batch.cells.is_empty()).await?;
                tracing::info!("Copied {} cells, now from shard {shard}", self.moved);
            }
            report(page.len() as u64);
        }
        Ok(())
    }

    /// The cell's new state id, and where it belongs. `None` if its state was dropped.
    fn translate(&self, manifest: &Manifest, key: &[u8]) -> Result<Option<(StateId, Placement)>> {
        let Some((name, _)) = manifest.states.iter().find(|(_, state)| state.id.owns(key)) else { return Ok(None) };
        let placement = self.plan.state(users_name(name))?.place(name, &key[StateId::LEN..], self.shards);
        Ok(Some((self.renumbered.state(name)?.id, placement)))
    }

    fn place(&mut self, manifest: &Manifest, key: &[u8], cell: Versioned) -> Result<()> {
        let (Some((id, placement)), rest) = (self.translate(manifest, key)?, &key[StateId::LEN..]) else {
            return Ok(());
        };
        match placement {
            Placement::Shard(shard) => self.add(shard, id.key(rest), cell.into()),
            // With no cursor, each new shard looks for keys that lack a timer from the start.
            Placement::Timers(TimerCell::Cursor) => {}
            Placement::Timers(TimerCell::Page) => {
                self.pages += 1;
                let name = [&self.txid.0.to_be_bytes()[..], &self.pages.to_be_bytes()].concat();
                for (shard, (key, page)) in
                    split_page((rest, &cell.value), (id, &name), |timer| self.place_timer(manifest, timer))?
                {
                    self.add(shard, key, Versioned { txid: cell.txid, value: page.into() }.into());
                }
            }
            Placement::Unknown => return Err(Error::damaged("a cell's key can't be read")),
        }
        Ok(())
    }

    fn place_timer(&self, manifest: &Manifest, timer: &mut Timer) -> Result<Option<u32>> {
        if !timer.deletes {
            return Ok(Some(key::shard_of(&timer.key, self.shards as usize) as u32));
        }
        let Some((id, Placement::Shard(shard))) = self.translate(manifest, &timer.key)? else { return Ok(None) };
        timer.key = id.key(&timer.key[StateId::LEN..]);
        Ok(Some(shard))
    }

    fn add(&mut self, shard: u32, key: Key, cell: Cell) {
        (self.bytes, self.moved) = (self.bytes + cell.memory(&key), self.moved + 1);
        self.batches[shard as usize].cells.push((key, cell));
    }

    /// Commits a batch for each shard that `wants` one, under a txid that none has had.
    async fn commit(&mut self, wants: impl Fn(&ShardBatch) -> bool) -> Result<()> {
        let mut batches = Vec::new();
        for batch in self.batches.iter_mut().filter(|batch| wants(batch)) {
            let checkpoint = &mut batch.checkpoint;
            (checkpoint.txid, checkpoint.attempt) = (self.txid, Checkpoint::new_attempt());
            checkpoint.changes += batch.cells.len() as u64;
            batches.push(ShardBatch {
                shard: batch.shard,
                cells: std::mem::take(&mut batch.cells),
                checkpoint: checkpoint.clone(),
            });
        }
        (self.txid, self.bytes) = (self.txid.next(), 0);
        self.ledger.commit_together(batches).await
    }

    /// Makes the new shards the job. Gives how many cells were copied.
    pub async fn finish(mut self, from: u32, description: &Description, now_ms: i64) -> Result<u64> {
        let old: Vec<Checkpoint> = self.batches[..from as usize].iter().map(|batch| batch.checkpoint.clone()).collect();
        let mut merged =
            Checkpoint::first(self.renumbered.clone(), old.iter().map(|each| each.time_ms).fold(0, i64::max));
        merged.inputs = old[0].inputs.clone();
        // Cells move between shards with their txids, which a shard's own txid at a reset says nothing of.
        merged.set_back = old.iter().filter_map(|each| each.set_back).min_by_key(|set_back| set_back.txid);
        for node in &self.plan.spouts {
            let (name, own) = (node.name.to_string(), |each: &Checkpoint| each.positions.get(&*node.name).cloned());
            merged.positions.insert(name.clone(), node.factory.join(old.iter().filter_map(own).collect())?);
            let each = old.iter().map(|each| each.watermarks.get(&name).cloned().unwrap_or_default());
            merged
                .watermarks
                .extend(each.reduce(join_watermarks).filter(|_| node.time.is_some()).map(|joined| (name, joined)));
        }
        // Where the number of shards stays, each keeps its cells and their ids.
        let keeps_cells = from == self.shards;
        let new_ids: BTreeSet<StateId> = self.renumbered.states.values().map(|state| state.id).collect();
        for ShardBatch { shard, checkpoint, .. } in &mut self.batches {
            let (mut manifest, is_kept) =
                (if keeps_cells { &*checkpoint.manifest } else { &self.renumbered }.clone(), *shard < self.shards);
            (manifest.lineage, manifest.identity.shards) = (checkpoint.manifest.lineage, self.shards);
            let old_ids = checkpoint.manifest.states.values().map(|state| state.id).filter(|_| !keeps_cells);
            let dropped =
                checkpoint.dropped.iter().copied().filter(|id| !new_ids.contains(id)).chain(old_ids).collect();
            let exchange = match description.exchange.as_ref().filter(|_| is_kept) {
                Some((topic, _)) => Some(Exchanged::new(
                    topic.clone(),
                    self.ledger.for_shard(*shard).exchange_end().await?,
                    self.shards,
                    now_ms,
                )),
                None => None,
            };
            let Checkpoint { ledger_offset, changes, needed_from, .. } = *checkpoint;
            *checkpoint = Checkpoint {
                ledger_offset,
                changes,
                needed_from,
                receipts: std::mem::take(&mut checkpoint.receipts),
                dropped,
                exchange,
                manifest: Arc::new(manifest),
                ..merged.clone()
            };
        }
        self.commit(|_| true).await.map(|()| self.moved)
    }
}

/// No window has fired past the least watermark, and no row that has yet to come is late by it.
fn join_watermarks(mut joined: Watermarks, other: Watermarks) -> Watermarks {
    (joined.watermark, joined.greatest) = (joined.watermark.min(other.watermark), joined.greatest.max(other.greatest));
    for (origin, time) in other.origins {
        let known = joined.origins.entry(origin).or_insert(time);
        *known = time.max(*known);
    }
    joined
}
