//! What the batcher and the committer share from one recovery to the next, and what the one hands the other.
//!
//! Recovery throws all of it away. So nothing here needs to be undone when a batch fails.

use super::{
    process::{CommitProgress, Processed},
    sizing::Sizer,
};
use crate::{
    base::{Budget, Result, Txid},
    engine::Engine,
    kafka::Limits,
    runtime::{Batch, BatchKind, EventClock, NextTimers, StreamBatch},
    state::{BatchCells, CellCache, Checkpoint, Exchanged, Fills, Planned, Positions, ShardProgress, Watermarks},
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::watch, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) struct Pipeline<'a> {
    pub sizer: &'a Sizer,
    pub cache: Arc<CellCache>,
    /// The time of each state's earliest timer.
    pub next_timers: Arc<NextTimers>,
    /// The fills that are under way, as of the last batch that was written.
    pub fills: Arc<Mutex<Fills>>,
    /// Tells the pending batches' stages when they may run.
    pub commit_progress: watch::Sender<CommitProgress>,
    /// The checkpoint of the last batch that was published.
    pub committed: watch::Sender<Checkpoint>,
    /// The input that the uncommitted batches take from transactional spouts, in order of txid. Some of it may be
    /// recorded in the ledger already.
    pub planned: Mutex<VecDeque<Planned>>,
    /// Asks for no batch after the one being cut.
    pub wind_down: CancellationToken,
    /// The last cut that made no batch, until the committer has looked at it.
    pub empty_cut: Mutex<Option<EmptyCut>>,
    /// What the other shards were last told of this one.
    pub announced: Mutex<ShardProgress>,
    /// Since when the count of some check has waited for the shard to be at rest.
    pub checks_in_doubt_since: Mutex<Option<Instant>>,
    /// The memory that the pending batches share.
    pub budget: Arc<Budget>,
    pub limits: Limits,
}

impl<'a> Pipeline<'a> {
    /// The engine's store must stand at `last`.
    pub async fn new(engine: &Engine, last: &Checkpoint, sizer: &'a Sizer, limits: Limits) -> Result<Self> {
        let memory = engine.share().cluster.memory;
        let next_timers = Arc::new(NextTimers::default());
        for timers in engine.plan.timers.iter() {
            let id = last.manifest.state(&timers.keyspace)?.id;
            let snapshot = engine.store.snapshot().await?;
            next_timers.find(&timers.keyspace, id, &*snapshot).await?;
        }
        Ok(Self {
            sizer,
            cache: Arc::new(CellCache::new(engine.store.clone(), Arc::new(last.floors.clone()), memory.cell_cache)),
            next_timers,
            fills: Arc::new(Mutex::new(last.fills.clone())),
            commit_progress: watch::Sender::new(CommitProgress { written: last.txid, cleared: last.txid }),
            committed: watch::Sender::new(last.clone()),
            planned: Mutex::new(last.planned.iter().cloned().collect()),
            wind_down: engine.stop.child_token(),
            empty_cut: Mutex::default(),
            announced: Mutex::default(),
            checks_in_doubt_since: Mutex::default(),
            budget: Budget::new(memory.batches),
            limits,
        })
    }

    /// The txid of the last batch that was published.
    pub fn committed_txid(&self) -> Txid {
        self.committed.borrow().txid
    }

    /// What the operators of a new batch will know of it.
    pub fn new_batch(&self, engine: &Engine, txid: Txid, time_ms: i64, stream: StreamBatch) -> Batch {
        let committed = self.committed.borrow();
        assert!(txid > committed.txid, "batch {txid} has committed already");
        let memory = Arc::new(self.budget.reserve());
        Batch {
            txid,
            time_ms,
            manifest: committed.manifest.clone(),
            states: engine.plan.states.clone(),
            cells: BatchCells::new(txid, self.cache.clone(), memory.clone()),
            memory,
            kind: BatchKind::Stream(stream),
        }
    }

    /// The part of a new batch that a query lacks.
    pub fn new_stream_batch(&self, engine: &Engine, records: usize, clocks: Vec<EventClock>) -> StreamBatch {
        StreamBatch {
            records,
            page_len: self.sizer.page_len(),
            affordable_expiries: self.sizer.expiries(),
            final_page: None,
            set_back: self.committed.borrow().set_back,
            clocks: Mutex::new(clocks),
            timers: engine.plan.timers.clone(),
            next_timers: self.next_timers.clone(),
            fills: self.fills.clone(),
            written_states: Mutex::default(),
            calls: engine.calls.clone(),
            limits: self.limits.clone(),
            tapped: engine.monitor.taps.wanted(),
        }
    }
}

/// A batch that is cut and not yet committed.
pub(crate) struct Pending {
    pub batch: Arc<Batch>,
    /// The task that processes the batch. Dropping the handle ends it.
    pub work: AbortOnDropHandle<Result<Processed>>,
    pub input: Input,
}

/// What the committer needs to know of a batch's input.
#[derive(Default)]
pub(crate) struct Input {
    /// Where the spouts stand after the batch.
    pub positions: Positions,
    /// The spouts' watermarks after the batch, by name.
    pub watermarks: BTreeMap<String, Watermarks>,
    /// The most records that the batch took from one spout, or from the exchange.
    pub records: usize,
    /// `None` where there is only one shard.
    pub exchange: Option<ExchangeInput>,
    /// Whether a finite spout gave records, so that states with `emit: final` must emit again.
    pub has_finite_records: bool,
    /// No view is filling, and with this batch the shard has all the rows that any input so far will bring it.
    pub is_at_rest: bool,
    /// How long the batch took to cut.
    pub cut_time: Duration,
}

/// The exchange's part of a batch's [`Input`].
pub(crate) struct ExchangeInput {
    /// Where the shard stands in the exchange after the batch.
    pub position: Exchanged,
    /// The progress to announce with the batch. It lacks the clocks, which are known only after processing.
    pub draft: ShardProgress,
}

/// A cut that found no records. It may still have moved the spouts, past aborted records and transaction markers.
pub(crate) struct EmptyCut {
    /// The batch that the cut followed.
    pub after: Txid,
    pub input: Input,
}
