//! Committed state, as the engine publishes it and as queries find it.

use crate::{
    base::{Error, Reservation, Result, Txid},
    runtime::{Batch, BatchKind, Patience, StateDef},
    state::{BatchCells, Checkpoint, Manifest, Snapshot, filling_views},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Serialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// The state after one committed batch. No later write disturbs it.
#[derive(Clone)]
pub(crate) struct Committed {
    pub txid: Txid,
    pub manifest: Arc<Manifest>,
    pub snapshot: Arc<dyn Snapshot>,
    /// The views that have yet to read some of their inputs' stored rows.
    pub filling: BTreeSet<String>,
    /// Set if the snapshot asks each shard's owner. It then has the batch of each shard that has been read so far.
    pub shards_read: Option<Arc<Mutex<BTreeMap<u32, Txid>>>>,
}

/// The batches that an answer is of.
#[derive(Serialize)]
pub(crate) struct BatchesRead {
    /// With shards it is the greatest of `txids`, and so there is none if no shard was read.
    pub txid: Option<Txid>,
    /// By shard, if the job has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txids: Option<BTreeMap<u32, Txid>>,
}

impl Committed {
    /// `snapshot` must hold the checkpoint's batch, and no later one.
    pub fn new(checkpoint: &Checkpoint, snapshot: Arc<dyn Snapshot>) -> Self {
        let snapshot = checkpoint.floors.applied_to(snapshot);
        Self {
            txid: checkpoint.txid,
            manifest: checkpoint.manifest.clone(),
            snapshot,
            filling: filling_views(&checkpoint.fills),
            shards_read: None,
        }
    }

    /// A batch that only reads this state.
    pub fn batch(
        &self,
        states: Arc<[Arc<StateDef>]>,
        time_ms: i64,
        memory: Arc<Reservation>,
        patience: Patience,
    ) -> Batch {
        Batch {
            txid: self.txid.next(),
            time_ms,
            manifest: self.manifest.clone(),
            states,
            cells: BatchCells::committed(self.txid, self.snapshot.clone(), memory.clone()),
            memory,
            kind: BatchKind::Query(patience),
        }
    }

    /// What the reads so far have been of.
    pub fn batches_read(&self) -> BatchesRead {
        let Some(shards) = &self.shards_read else { return BatchesRead { txid: Some(self.txid), txids: None } };
        let txids = shards.lock().clone();
        BatchesRead { txid: txids.values().copied().max(), txids: (self.manifest.identity.shards > 1).then_some(txids) }
    }

    /// Fails while one of these views is still being filled, since its rows are then those of only a part of its input.
    pub fn check_filled(&self, views: &[String]) -> Result<()> {
        match views.iter().find(|view| self.filling.contains(*view)) {
            Some(view) => Err(Error::unavailable(format!(
                "the view `{view}` is still filling itself. Let the job run, and ask again once its log says that it is ready"
            ))),
            None => Ok(()),
        }
    }
}

/// Where queries get the committed state.
#[async_trait]
pub(crate) trait Published: Send + Sync {
    /// The latest state that was published. It never holds a batch that is written but not committed. The error is
    /// `Unavailable` while there is none, as during recovery.
    async fn committed(&self) -> Result<Committed>;
}
