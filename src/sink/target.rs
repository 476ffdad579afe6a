//! What the outbox delivers to.

use crate::{
    base::{Result, Txid, Warning},
    state::Receipt,
};
use async_trait::async_trait;
use std::{path::PathBuf, sync::Arc};

/// Something outside Kafka that takes each committed batch once.
#[async_trait]
pub(crate) trait Target: Send + Sync {
    /// Its name in the outbox's keys.
    fn name(&self) -> &str;

    /// Two targets of one name must agree in this, or they are not the same.
    fn place(&self) -> &str {
        ""
    }

    /// About how many rows a batch in the outbox has.
    fn count_rows(&self, content: &[u8]) -> usize {
        memchr::memchr_iter(b'\n', content).count()
    }

    /// Fails if it has lost batches that it took. It changes nothing.
    async fn check_receipt(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    /// Fails if it could not take a batch. It is called before one is committed.
    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared>;

    /// Whether it can tell that a target of another name has not taken a batch.
    async fn neighbour_lacks(&self, _job: &Job, _name: &str, _txid: Txid) -> Result<bool> {
        Ok(false)
    }

    /// Takes the batch only if the txid that it has recorded is lower, and records this one in the same atomic step.
    ///
    /// Gives its new receipt, if it is a target that has one.
    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>>;
}

/// Whose txids a target is being given.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub lineage: u64,
    pub shard: u32,
    /// No other daemon can have committed since this one recovered.
    pub is_alone: bool,
    pub folder: PathBuf,
    /// What this target is known to have taken.
    pub receipt: Option<Receipt>,
}

impl Job {
    /// Why a target may have batches that the job lacks, and how the sentence of its cure begins.
    pub(super) fn why_behind(&self) -> &'static str {
        if self.is_alone {
            "its store is an older copy, and would write rows again. Restore a later backup, or"
        } else {
            "Kafka has lost the later ones, and the job would write their rows again. To go on,"
        }
    }
}

#[derive(Default)]
pub(crate) struct Prepared {
    /// `None` for a target that is not held to what it has taken, as a file, which may be rotated, is not.
    pub receipt: Option<Receipt>,
    pub warnings: Vec<Warning>,
}
