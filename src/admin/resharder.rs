//! Moves a drained job's cells to another number of shards, with a [`Copier`].

use super::{
    copier::{Copier, Stamping},
    join::join_checkpoints,
};
use crate::{
    base::{Error, Result},
    ledger::{Description, Head, Ledger},
    plan::Plan,
    state::{Cell, Checkpoint, Exchanged, FORMAT, Key, Manifest, Snapshot, StateId, scan_all},
};
use std::sync::Arc;

/// The outbox's cells are read so many at a time, since each may be large.
const OUTBOX_CELLS: usize = 16;

pub(super) struct Resharder<'a> {
    plan: &'a Plan,
    /// A ledger that has fenced, and was made for the new number of shards.
    ledger: &'a dyn Ledger,
    /// The old number of shards, and the new.
    from: u32,
    to: u32,
    /// It has a checkpoint for each partition of the ledger, old shards and new.
    copier: Copier<'a>,
    /// The manifest with the new state ids.
    renumbered: Manifest,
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
        let mut renumbered = covering_manifest(heads, from, to)?;
        let mut checkpoints = Vec::new();
        for head in heads {
            let mut checkpoint = match head {
                Some(head) => Checkpoint { ledger_offset: head.offset, ..head.checkpoint.clone() },
                None => Checkpoint::first(Manifest::new(renumbered.identity.clone()), now_ms),
            };
            if renumbered.format == FORMAT {
                checkpoint.upgrade();
            }
            checkpoints.push(checkpoint);
        }
        let mut copier = Copier::new(plan, ledger, checkpoints, to, transaction_bytes);
        for (name, state) in &mut renumbered.states {
            state.id = copier.new_id(name);
        }
        let next_states = copier.checkpoints.iter().map(|checkpoint| checkpoint.manifest.next_state);
        renumbered.next_state = next_states.fold(StateId::FIRST_USER, Ord::max);
        Ok(Self { plan, ledger, from, to, copier, renumbered })
    }

    /// Copies an old shard's cells. `report` hears how many entries each page had.
    pub async fn copy(&mut self, shard: u32, snapshot: &dyn Snapshot, report: impl FnMut(u64)) -> Result<()> {
        // The drain has applied the outbox, so that is deleted where it lies.
        let delete = |key: &Key, stored: &[u8]| {
            if let Some(current) = Cell::decode(stored)?.current() {
                self.copier.set(shard, key, None, Some(current));
            }
            Ok(())
        };
        scan_all(snapshot, &StateId::OUTBOX.key(&[]), OUTBOX_CELLS, delete).await?;
        let source = self.copier.checkpoints[shard as usize].clone();
        self.copier.copy(&source, snapshot, Stamping::Own, report).await
    }

    /// Makes the new shards the job. Gives how many cells were copied.
    pub async fn finish(mut self, description: &Description, now_ms: i64) -> Result<u64> {
        self.copier.keep_new_ids();
        let joined = join_checkpoints(self.plan, &Vec::from_iter(&self.copier.checkpoints[..self.from as usize]))?;
        let mut checkpoints = Vec::new();
        for (shard, own) in (0..).zip(&self.copier.checkpoints) {
            checkpoints.push(Checkpoint {
                ledger_offset: own.ledger_offset,
                changes: own.changes,
                floors: own.floors.clone(),
                changelog: own.changelog.clone(),
                needed_from: own.needed_from,
                receipts: own.receipts.clone(),
                dropped: self.dropped_after(own),
                exchange: self.exchange_after(shard, description, now_ms).await?,
                manifest: Arc::new(self.manifest_after(own)),
                ..joined.clone()
            });
        }
        self.copier.checkpoints = checkpoints;
        self.copier.finish().await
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
        let mut dropped = own.dropped.clone();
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

/// A manifest that can read the cells of every old shard.
fn covering_manifest(heads: &[Option<Head>], from: u32, to: u32) -> Result<Manifest> {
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
    Ok(manifest)
}
