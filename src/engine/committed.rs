//! Committed state, as the engine publishes it and as queries find it.

use crate::{
    base::{Error, Result, Txid},
    state::{Checkpoint, Manifest, Snapshot, filling_views},
};
use async_trait::async_trait;
use std::{collections::BTreeSet, sync::Arc};

/// The state after one committed batch. No later write disturbs it.
#[derive(Clone)]
pub(crate) struct Committed {
    pub txid: Txid,
    pub manifest: Arc<Manifest>,
    pub snapshot: Arc<dyn Snapshot>,
    /// The views that have yet to read some of their inputs' stored rows.
    pub filling: BTreeSet<String>,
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
        }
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
