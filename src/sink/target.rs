//! What the outbox delivers committed batches to, and the contract that makes those deliveries exactly-once.

use crate::{
    base::{Result, Txid, Warning},
    state::Receipt,
};
use async_trait::async_trait;
use std::{path::PathBuf, sync::Arc};

/// Something outside Kafka that takes each committed batch once: a file, stdout or a table.
///
/// The engine promises:
/// - It hands over only batches that have committed, in the order of their txids. A batch with no rows for the target
///   is left out, so txids have gaps.
/// - A txid of one [`Job`] has the same content each time that it comes.
/// - It hands a batch over again and again until [`apply`](Self::apply) succeeds, and only then the next.
///
/// The engine does not promise that a batch comes only once. One comes again after a crash or a recovery, perhaps while
/// an earlier call is still running, and a stalled daemon may bring an old one at any time. A call may be dropped at
/// any await.
///
/// The engine may assume:
/// - However often a batch comes, and from whichever daemons, the target ends up with its rows once. Stdout alone may
///   print one again after a crash.
/// - A batch for which `apply` has succeeded is durable, so the outbox can delete it.
/// - An `Unavailable` error passes by itself. Batches wait in the outbox meanwhile, and any other error stops the job.
/// - No call blocks a worker of tokio's.
#[async_trait]
pub(crate) trait Target: Send + Sync {
    /// The target's name in the outbox's keys. It is stored, so it must be the same in every run.
    fn name(&self) -> &str;

    /// Where the target is, as far as its name does not say. Two of one name are the same only if they agree in this.
    fn place(&self) -> &str {
        ""
    }

    /// About how many rows a batch in the outbox has.
    fn count_rows(&self, content: &[u8]) -> usize {
        memchr::memchr_iter(b'\n', content).count()
    }

    /// Fails if the target has lost batches that the job's receipt says it took. It changes nothing.
    ///
    /// A recovery calls this first, before anything could make a lost target anew.
    async fn check_receipt(&self, _job: &Job) -> Result<()> {
        Ok(())
    }

    /// Fails if the target could not take the batches after `committed`, for example because it has later ones.
    ///
    /// A recovery calls this before it commits any batch.
    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared>;

    /// Whether this target can tell that the one called `name`, which an edit has removed, has not taken a batch.
    async fn neighbour_lacks(&self, _job: &Job, _name: &str, _txid: Txid) -> Result<bool> {
        Ok(false)
    }

    /// Takes the batch only if the txid that the target has recorded is lower, and records this one in the same atomic
    /// step. A batch that it has already is a success too.
    ///
    /// Gives the new receipt, if this is a target that has one.
    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>>;
}

/// Whose txids a target is being given: those of one shard of one job.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    /// Tells these txids from those of any other job or shard. A target records a txid for each lineage.
    pub lineage: u64,
    pub shard: u32,
    /// No other daemon can have committed since this one recovered.
    pub is_alone: bool,
    /// The shard's data folder, for a target that has nowhere else to record its txid.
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

/// What [`Target::prepare`] found.
#[derive(Default)]
pub(crate) struct Prepared {
    /// `None` for a target that is not held to what it has taken. A file is not, since it may be rotated.
    pub receipt: Option<Receipt>,
    pub warnings: Vec<Warning>,
}
