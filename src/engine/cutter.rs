//! Step 1 of a batch: takes its records from the spouts, and starts processing them.

use super::{
    Engine,
    process::{Progress, process},
    sizing::Sizer,
};
use crate::{
    data::{Budget, Error, Result, Txid, reset_command},
    kafka::Limits,
    operator::{Batch, Effects, FinalPage},
    spout::{Cut, OpenSpout, Part, Supply},
    state::{BatchCells, CellCache, Checkpoint, Closing, Planned, Positions},
};
use parking_lot::Mutex;
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::{
    sync::{mpsc::UnboundedSender, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// What the cutter and the committer share, from one recovery to the next.
pub(super) struct Pipeline<'a> {
    pub sizer: &'a Sizer,
    pub cache: Arc<CellCache>,
    pub progress: watch::Sender<Progress>,
    /// When the committed state next needs a batch by itself: for a timer, or to delete a dropped state's cells.
    pub next_due_ms: Mutex<Option<i64>>,
    pub committed: watch::Sender<Checkpoint>,
    /// The inputs of the batches that are not committed, where spouts are transactional.
    pub planned: Mutex<VecDeque<Planned>>,
    /// Asks for no batch after the one being cut.
    pub wind_down: CancellationToken,
    /// Where the spouts stood when they last had nothing after a batch. Offsets with no records can move them.
    pub idle_positions: Mutex<Option<(Txid, Positions)>>,
    budget: Arc<Budget>,
    limits: Limits,
}

impl<'a> Pipeline<'a> {
    pub fn new(engine: &Engine, last: &Checkpoint, sizer: &'a Sizer, limits: Limits) -> Self {
        let memory = engine.environment.cluster.memory;
        Self {
            sizer,
            cache: Arc::new(CellCache::new(engine.store.clone(), memory.cell_cache)),
            progress: watch::Sender::new(Progress { written: last.txid, cleared: last.txid }),
            next_due_ms: Mutex::default(),
            committed: watch::Sender::new(last.clone()),
            planned: Mutex::new(last.planned.iter().cloned().collect()),
            wind_down: engine.stop.child_token(),
            idle_positions: Mutex::default(),
            budget: Budget::new(memory.batches),
            limits,
        }
    }
}

/// A batch that is cut and being processed. Dropping it ends that.
pub(super) struct Pending {
    pub batch: Arc<Batch>,
    pub work: AbortOnDropHandle<Result<(Effects, Duration)>>,
    pub input: Input,
}

#[derive(Default)]
pub(super) struct Input {
    pub positions: Positions,

    /// Of the spout that gave the most.
    pub records: usize,
    pub has_finite_records: bool,
    pub cut_time: Duration,
}

pub(super) struct Cutter<'a> {
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    spouts: Vec<Box<dyn OpenSpout>>,
    supplies: Vec<Supply>,
    /// The last batch that was cut, and the last that the spouts know to have committed.
    last: Txid,
    acked: Txid,
    cut_at: Instant,
    /// The last batch's time. A clock that is set back does not take batches with it.
    time_ms: i64,
    /// Whether the states with `emit: final` have emitted all that the finite spouts gave.
    is_closed: bool,
}

impl<'a> Cutter<'a> {
    pub fn new(engine: &'a Engine, pipeline: &'a Pipeline<'a>, spouts: Vec<Box<dyn OpenSpout>>) -> Self {
        let (last, supplies) = (pipeline.committed.borrow().txid, vec![Supply::Some; spouts.len()]);
        let time_ms = pipeline.committed.borrow().time_ms;

        Self {
            engine,
            pipeline,
            spouts,
            supplies,
            last,
            acked: last,
            time_ms,
            cut_at: Instant::now(),
            is_closed: false,
        }
    }

    /// A failure takes its turn after the batches before it, which may still commit.
    pub async fn run(mut self, batches: UnboundedSender<Result<Pending>>) {
        if let Err(error) = self.cut_all(&batches).await {
            batches.send(Err(error)).ok();
        }
    }

    async fn cut_all(&mut self, batches: &UnboundedSender<Result<Pending>>) -> Result<()> {
        if matches!(self.pipeline.committed.borrow().closing, Closing::Emitting { .. }) {
            self.close(batches).await?;
        }
        loop {
            self.wait_for_commits(self.pipeline.sizer.pending() - 1).await?;
            if self.pipeline.wind_down.is_cancelled() {
                break;
            }
            let pending = self.cut().await?;
            let was_empty = pending.is_none();
            let is_for_timers = pending.as_ref().is_some_and(|pending| !pending.batch.has_input());
            pending.map(|pending| batches.send(Ok(pending)));
            if is_for_timers {
                // Only its commit tells whether more are due.
                self.wait_for_commits(0).await?;
            }

            let is_finite = |index: &usize| self.engine.plan.spouts[*index].factory.kind().is_finite;
            let finite_has_ended =
                (0..self.spouts.len()).filter(is_finite).all(|index| self.supplies[index] == Supply::Ended);
            if finite_has_ended && !self.is_closed && !self.is_replaying() {
                self.close(batches).await?;
            }
            let is_idle = self.engine.until_idle && was_empty;
            let is_over = |supply: &Supply| *supply == Supply::Ended || (is_idle && *supply == Supply::CaughtUp);
            if self.supplies.is_empty() && !self.engine.until_idle {
                // A topology of queries alone has nothing to do but stay.
                self.pipeline.wind_down.cancelled().await;
            }
            if self.supplies.iter().all(is_over) && !self.is_replaying() {
                break;
            }
        }
        self.wait_for_commits(0).await
    }

    fn now_ms(&self) -> i64 {
        self.engine.clock.now_ms().max(self.time_ms)
    }

    /// Whether a timer is due that no pending batch may be firing.
    fn is_due(&self, now_ms: i64) -> bool {
        self.pipeline.committed.borrow().txid == self.last
            && self.pipeline.next_due_ms.lock().is_some_and(|due| due <= now_ms)
    }

    fn next_plan(&self) -> Option<Planned> {
        self.pipeline.planned.lock().iter().find(|plan| plan.txid == self.last.next()).cloned()
    }

    fn is_replaying(&self) -> bool {
        self.next_plan().is_some()
    }

    /// Waits until at most `pending` batches are not committed, and tells the spouts of those that are.
    async fn wait_for_commits(&mut self, pending: usize) -> Result<()> {
        let mut commits = self.pipeline.committed.subscribe();
        let news = {
            let committed = commits.wait_for(|committed| committed.txid.0 + pending as u64 >= self.last.0).await;
            let committed = committed.map_err(|_| Error::failed("the committer has gone"))?;
            (committed.txid > self.acked).then(|| (committed.txid, committed.positions.clone()))
        };
        let Some((txid, mut positions)) = news else { return Ok(()) };
        self.acked = txid;
        for (node, spout) in self.engine.plan.spouts.iter().zip(&mut self.spouts) {
            spout.ack(txid, positions.remove(&*node.name).unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// `None` if no spout had anything.
    async fn cut(&mut self) -> Result<Option<Pending>> {
        let (plan, replayed, began) = (&self.engine.plan, self.next_plan(), Instant::now());
        let cuts = self.read_spouts(replayed.as_ref()).await?;
        self.cut_at = Instant::now();
        let mut input = Input { cut_time: began.elapsed(), ..Input::default() };
        let time_ms = replayed.as_ref().map_or_else(|| self.now_ms(), |replayed| replayed.time_ms);
        let mut planned =
            Planned { txid: self.last.next(), time_ms, until: Positions::new(), records: Default::default() };
        let mut records = Vec::new();
        for (((node, cut), supply), &is_recorded) in
            plan.spouts.iter().zip(cuts).zip(&mut self.supplies).zip(&plan.is_recorded)
        {
            let (kind, name, count) = (node.factory.kind(), node.name.to_string(), cut.count());
            *supply = cut.supply;
            self.engine.monitor.saw_lag(&name, cut.lag);
            if is_recorded {
                planned.until.insert(name.clone(), cut.position.clone());
                planned.records.insert(name.clone(), count);
            }
            input.positions.insert(name, cut.position);

            input.records = input.records.max(count);
            input.has_finite_records |= kind.is_finite && count > 0;
            records.push(cut.parts);
        }
        if replayed.is_none() {
            if input.records == 0 && !self.is_due(time_ms) {
                self.pipeline.idle_positions.lock().replace((self.last, input.positions));
                return Ok(None);
            }
            self.pipeline.planned.lock().extend(Some(planned).filter(|planned| !planned.until.is_empty()));
        }
        self.is_closed &= !input.has_finite_records;
        Ok(Some(self.start(records, input, time_ms, None)))
    }

    async fn read_spouts(&mut self, replayed: Option<&Planned>) -> Result<Vec<Cut>> {
        let (plan, sizer, hurry) = (&self.engine.plan, self.pipeline.sizer, &self.pipeline.wind_down.child_token());
        let txid = self.last.next();
        let wait = if self.is_due(self.now_ms()) {
            Duration::ZERO
        } else {
            plan.options.interval.saturating_sub(self.cut_at.elapsed())
        };
        let spouts = plan.spouts.iter().zip(&mut self.spouts).zip(&plan.is_recorded);
        let reads = spouts.map(|((node, spout), &is_recorded)| async move {
            let fixed =
                replayed.and_then(|plan| Some((plan, plan.until.get(&*node.name)?, *plan.records.get(&*node.name)?)));
            let cut = match fixed {
                None => {
                    let mut request = sizer.request(txid, node.factory.kind(), wait, hurry);
                    // It is new or was reset, and a batch that is recorded already can't record its part.
                    request.max_records *= usize::from(!is_recorded || replayed.is_none());
                    spout.cut(request).await
                }
                Some((plan, until, count)) => spout
                    .replay(until.clone(), count)
                    .await
                    .and_then(|cut| check_replay(cut, &node.name, plan.txid, count)),
            };
            if cut.as_ref().is_ok_and(|cut| cut.supply == Supply::Plenty) {
                hurry.cancel();
            }
            cut.map_err(|error| node.blame(error))
        });
        futures::future::try_join_all(reads).await
    }

    /// Emits the states with `emit: final`, a page a batch. Each page starts where the last committed one ended.
    async fn close(&mut self, batches: &UnboundedSender<Result<Pending>>) -> Result<()> {
        self.is_closed = true;
        let Some(first) = self.engine.plan.final_states.first() else { return Ok(()) };
        loop {
            self.wait_for_commits(0).await?;
            let committed = self.pipeline.committed.borrow().clone();
            let (state, after) = match committed.closing {
                _ if self.pipeline.wind_down.is_cancelled() => return Ok(()),
                Closing::Done => return Ok(()),
                Closing::NotBegun => (committed.manifest.state(first)?.id, None),
                Closing::Emitting { state, after } => (state, after),
            };
            let (page, input) =
                (FinalPage { state, after }, Input { positions: committed.positions, ..Input::default() });
            batches.send(Ok(self.start(Vec::new(), input, self.now_ms(), Some(page)))).ok();
        }
    }

    fn start(&mut self, records: Vec<Vec<Part>>, input: Input, time_ms: i64, final_page: Option<FinalPage>) -> Pending {
        (self.last, self.time_ms) = (self.last.next(), time_ms);
        let (txid, pipeline) = (self.last, self.pipeline);
        let (memory, manifest) = (Arc::new(pipeline.budget.reserve()), pipeline.committed.borrow().manifest.clone());
        let cells = BatchCells::new(txid, pipeline.cache.clone(), memory.clone());
        let batch = Arc::new(Batch {
            txid,
            time_ms,
            manifest,
            cells,
            memory,
            final_page,
            page_len: pipeline.sizer.steady_records(),
            records: input.records,
            states: self.engine.plan.states.clone(),
            written_states: Mutex::default(),
            calls: self.engine.calls.clone(),
            deadline: None,
            limits: pipeline.limits.clone(),
        });
        let work = process(self.engine.plan.clone(), batch.clone(), records, pipeline.progress.subscribe());
        Pending { batch, work: AbortOnDropHandle::new(tokio::spawn(self.engine.calls.track_future(work))), input }
    }
}

fn check_replay(cut: Cut, spout: &str, txid: Txid, recorded: usize) -> Result<Cut> {
    if cut.count() == recorded {
        return Ok(cut);
    }
    Err(Error::failed(format!(
        "batch {txid} had {recorded} records, and {} are there now, so it can't be replayed exactly. \
         To go on with the records that are left, run {}",
        cut.count(),
        reset_command(format_args!("--spout {spout} --to committed"))
    )))
}
