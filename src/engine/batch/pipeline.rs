//! What the cutter and the committer share, from one recovery to the next.

use super::{process::Progress, sizing::Sizer};
use crate::{
    base::{Budget, Result, Txid},
    engine::Engine,
    kafka::Limits,
    runtime::{Batch, Effects, EventClock, NextTimers},
    state::{BatchCells, CellCache, Checkpoint, Exchanged, Planned, Positions, ShardProgress, Watermarks},
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub(crate) struct Pipeline<'a> {
    pub sizer: &'a Sizer,
    pub cache: Arc<CellCache>,
    pub fronts: Arc<NextTimers>,
    pub progress: watch::Sender<Progress>,
    pub committed: watch::Sender<Checkpoint>,
    /// The inputs of the batches that are not committed, where spouts are transactional.
    pub planned: Mutex<VecDeque<Planned>>,
    /// Asks for no batch after the one being cut.
    pub wind_down: CancellationToken,
    /// Where the spouts stood when they last had nothing after a batch. Offsets with no records can move them.
    pub idle_positions: Mutex<Option<(Txid, Input)>>,
    /// What the other shards were last told.
    pub announced: Mutex<ShardProgress>,
    pub budget: Arc<Budget>,
    pub limits: Limits,
}

impl<'a> Pipeline<'a> {
    pub async fn new(engine: &Engine, last: &Checkpoint, sizer: &'a Sizer, limits: Limits) -> Result<Self> {
        let (memory, fronts) = (engine.share().cluster.memory, Arc::new(NextTimers::default()));
        for timed in engine.plan.timed.iter() {
            fronts.find(&timed.state, last.manifest.state(&timed.state)?.id, &*engine.store.snapshot().await?).await?;
        }
        Ok(Self {
            sizer,
            cache: Arc::new(CellCache::new(engine.store.clone(), memory.cell_cache)),
            fronts,
            progress: watch::Sender::new(Progress { written: last.txid, cleared: last.txid }),
            committed: watch::Sender::new(last.clone()),
            planned: Mutex::new(last.planned.iter().cloned().collect()),
            wind_down: engine.stop.child_token(),
            idle_positions: Mutex::default(),
            announced: Mutex::default(),
            budget: Budget::new(memory.batches),
            limits,
        })
    }

    pub fn new_batch(
        &self,
        engine: &Engine,
        txid: Txid,
        time_ms: i64,
        records: usize,
        clocks: Vec<EventClock>,
    ) -> Batch {
        let committed = self.committed.borrow();
        let memory = Arc::new(self.budget.reserve());
        Batch {
            txid,
            time_ms,
            set_back: committed.set_back,
            manifest: committed.manifest.clone(),
            cells: BatchCells::new(txid, self.cache.clone(), memory.clone()),
            memory,
            final_page: None,
            page_len: self.sizer.page_len(),
            records,
            states: engine.plan.states.clone(),
            clocks: Mutex::new(clocks),
            timed: engine.plan.timed.clone(),
            fronts: self.fronts.clone(),
            written_states: Mutex::default(),
            calls: engine.calls.clone(),
            deadline: None,
            limits: self.limits.clone(),
            tapped: engine.monitor.taps.wanted(),
        }
    }
}

/// A batch that is cut and being processed. Dropping it ends that.
pub(crate) struct Pending {
    pub batch: Arc<Batch>,
    pub work: AbortOnDropHandle<Result<(Effects, Duration)>>,
    pub input: Input,
}

#[derive(Default)]
pub(crate) struct Input {
    pub positions: Positions,
    pub watermarks: BTreeMap<String, Watermarks>,
    /// Of the spout that gave the most, or of the exchange.
    pub records: usize,
    /// Where there are several shards: the position in the exchange, and the marks to send but for their clocks.
    pub exchange: Option<(Exchanged, ShardProgress)>,
    pub has_finite_records: bool,
    pub cut_time: Duration,
}
