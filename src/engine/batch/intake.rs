//! Step 1 of a batch: takes its records from the spouts and the exchange, and starts processing them.
//!
//! The intake runs ahead of the commits. Its positions and watermarks are those after the last cut, and each batch
//! carries a copy of them for its checkpoint.

use super::{
    peers::Peers,
    pipeline::{EmptyCut, ExchangeInput, Input, Pending, Pipeline},
    process::{BatchRows, process},
    spouts::{Instruction, Spouts},
    trial::Trial,
    watermarks::Watermarker,
};
use crate::{
    base::{Error, Result, Txid},
    engine::{
        Engine, Goal,
        clock_skew::earliest_time,
        exchange::{Received, sift},
        monitor::Work,
    },
    runtime::{EventClock, FinalPage, StreamBatch},
    spout::{Cut, CutRequest, OpenSpout, Part, Replay, SpoutKind},
    state::{Closing, Planned, Positions, SwitchStage},
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A cut that took this much longer than its interval was stalled. The rest does not count as a partition's silence.
const STALL: Duration = Duration::from_secs(1);

/// Most rows that fail only while others are on their way stop failing within this time, and so cost no pause.
const HOLDING_TIME_MS: u64 = 5000;
/// A check over all shards' rows is off nearly all the time while they are busy, so it may cost a pause only this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(15);

/// All that batches are cut from.
pub(super) struct Intake<'a> {
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    spouts: Spouts<'a>,
    /// `None` where there is only one shard.
    peers: Option<Peers<'a>>,
    watermarks: Watermarker<'a>,
    /// The last batch that was started.
    last_txid: Txid,
    /// That batch's time. A clock that is set back a little does not take later batches with it.
    last_time_ms: i64,
    /// The last batch that the spouts know to have committed.
    acked_txid: Txid,
    /// When the last cut ended.
    cut_at: Instant,
}

/// What one cut has taken. It becomes a batch unless there is nothing to do.
struct Taken {
    time_ms: i64,
    /// Each spout's records, in the plan's order.
    by_spout: Vec<Vec<Part>>,
    /// How many records each spout gave.
    counts: Vec<usize>,
    received: Received,
    input: Input,
}

impl<'a> Intake<'a> {
    pub fn new(
        engine: &'a Engine,
        pipeline: &'a Pipeline<'a>,
        spouts: Vec<Box<dyn OpenSpout>>,
        peers: Option<Peers<'a>>,
    ) -> Self {
        let committed = pipeline.committed.borrow();
        let mut watermarks = Watermarker::new(&engine.plan, &committed.watermarks);
        if committed.closing == Closing::Done {
            watermarks.seal();
        }
        if let Some(peers) = &peers {
            peers.pass_watermarks(&mut watermarks);
        }
        Self {
            engine,
            pipeline,
            spouts: Spouts::new(engine, spouts, committed.positions.clone()),
            peers,
            watermarks,
            last_txid: committed.txid,
            last_time_ms: committed.time_ms,
            acked_txid: committed.txid,
            cut_at: Instant::now(),
        }
    }

    pub fn spouts(&self) -> &Spouts<'a> {
        &self.spouts
    }

    pub fn peers(&self) -> Option<&Peers<'a>> {
        self.peers.as_ref()
    }

    pub fn seal_watermarks(&mut self) {
        self.watermarks.seal();
    }

    /// The next batch's input, if the ledger has recorded it. Only a replay finds any: the input that this run plans
    /// is that of batches which it has cut already.
    pub fn next_recorded(&self) -> Option<Planned> {
        self.pipeline.planned.lock().iter().find(|planned| planned.txid == self.last_txid.next()).cloned()
    }

    /// Waits until one more batch may be pending.
    pub async fn wait_for_room(&mut self) -> Result<()> {
        self.wait_for_commits(self.pipeline.sizer.pending_limit() - 1).await
    }

    pub async fn wait_for_all_commits(&mut self) -> Result<()> {
        self.wait_for_commits(0).await
    }

    /// Waits for the pending batches, and gives whether nothing is left to do without more input.
    pub async fn wait_and_check_idle(&mut self) -> Result<bool> {
        if self.next_recorded().is_some() {
            return Ok(false);
        }
        self.wait_for_all_commits().await?;
        Ok(!self.is_work_due(self.now_ms()))
    }

    /// Waits until at most `pending` batches are not committed, and tells the spouts of those that are.
    async fn wait_for_commits(&mut self, pending: usize) -> Result<()> {
        let awaited = Txid(self.last_txid.0.saturating_sub(pending as u64));
        let mut commits = self.pipeline.committed.subscribe();
        let txid;
        let positions;
        // The block ends the channel's read lock, which the committer would wait for.
        {
            let Ok(committed) = commits.wait_for(|committed| committed.txid >= awaited).await else {
                return Err(Error::failed("the committer has gone"));
            };
            assert!(committed.txid <= self.last_txid, "batch {} committed before it was cut", committed.txid);
            if committed.txid <= self.acked_txid {
                return Ok(());
            }
            txid = committed.txid;
            positions = committed.positions.clone();
        }
        self.acked_txid = txid;
        self.spouts.ack(txid, positions).await
    }

    /// Cuts the next batch from new input, and starts it. Gives `None` if there is nothing to do.
    pub async fn read(&mut self) -> Result<Option<Pending>> {
        self.last_time_ms = earliest_time(self.engine, self.last_time_ms)?;
        let taken = self.take(None).await?;
        if taken.input.records == 0 && !self.needs_housekeeping(taken.time_ms).await? {
            self.note_empty_cut(taken.input);
            return Ok(None);
        }
        if let Some(planned) = self.input_to_record(&taken) {
            self.pipeline.planned.lock().push_back(planned);
        }
        Ok(Some(self.sift_and_start(taken).await?))
    }

    /// Cuts the next batch as the ledger has recorded it, and starts it.
    pub async fn replay(&mut self, recorded: &Planned) -> Result<Pending> {
        assert_eq!(recorded.txid, self.last_txid.next(), "a recorded batch is replayed under its own txid");
        let taken = self.take(Some(recorded)).await?;
        self.sift_and_start(taken).await
    }

    /// Starts a batch that reads nothing, and emits one page of a state with `emit: final`.
    pub fn start_final_page(&mut self, page: FinalPage, positions: Positions) -> Pending {
        assert!(!self.has_pending(), "a final page starts where the last committed one ended");
        let input = Input { positions, ..Input::default() };
        self.start(BatchRows::default(), input, self.now_ms(), Some(page))
    }

    /// Reads the next batch's input, stamps its rows, and moves the positions and watermarks past it.
    async fn take(&mut self, recorded: Option<&Planned>) -> Result<Taken> {
        let plan = &self.engine.plan;
        let began = Instant::now();
        let (cuts, received) = self.read_sources(recorded).await?;
        let bytes_left = cuts.iter().flatten().map(|cut| cut.bytes_left).sum();
        self.engine.monitor.backlog.set(Work::ReadingFiles, bytes_left);
        let listened = self.cut_at.elapsed().min(plan.options.interval + STALL);
        self.cut_at = Instant::now();
        let time_ms = match recorded {
            Some(recorded) => recorded.time_ms,
            None => self.now_ms(),
        };

        let mut input = Input { records: received.count, ..Input::default() };
        let mut by_spout = Vec::new();
        let mut counts = Vec::new();
        for (index, (node, cut)) in plan.spouts.iter().zip(cuts).enumerate() {
            let Some(mut cut) = cut else {
                by_spout.push(Vec::new());
                counts.push(0);
                continue;
            };
            let count = cut.count();
            self.watermarks.stamp(index, &mut cut, time_ms, listened).await.map_err(|error| node.blame(error))?;
            let is_last = false;
            node.log_doubts(is_last);
            by_spout.push(self.spouts.accept(index, cut));
            counts.push(count);
            input.records = input.records.max(count);
            input.has_finite_records |= node.factory.kind().is_finite && count > 0;
        }
        input.positions = self.spouts.positions().clone();
        input.cut_time = began.elapsed();
        input.exchange = self.hear_peers();
        input.is_at_rest = self.is_at_rest();
        self.watermarks.advance();
        self.report_watermarks(time_ms);
        Ok(Taken { time_ms, by_spout, counts, received, input })
    }

    /// Reads the spouts and the exchange side by side. A spout that must wait has no cut.
    async fn read_sources(&mut self, recorded: Option<&Planned>) -> Result<(Vec<Option<Cut>>, Received)> {
        let txid = self.last_txid.next();
        let now_ms = self.now_ms();
        let wait = if self.is_work_due(now_ms) {
            Duration::ZERO
        } else {
            self.engine.plan.options.interval.saturating_sub(self.cut_at.elapsed())
        };
        // The first source to fill its part of the batch hurries the others.
        let hurry = self.pipeline.wind_down.child_token();
        let sizer = self.pipeline.sizer;
        let request = |kind| CutRequest { time_ms: now_ms, ..sizer.request(txid, kind, wait, &hurry) };
        let instructions = self.instruct_spouts(recorded, now_ms, request);
        let exchange_request = request(SpoutKind::EXCHANGE);

        let spouts_done = CancellationToken::new();
        let reading = async {
            let _tells_the_receiver = spouts_done.drop_guard_ref();
            self.spouts.cut(txid, instructions, &hurry).await
        };
        let receiving = async {
            match &mut self.peers {
                Some(peers) => peers.receive(exchange_request, &spouts_done).await,
                None => Ok(Received::default()),
            }
        };
        futures::try_join!(reading, receiving)
    }

    /// Decides what each spout does in the next cut.
    fn instruct_spouts(
        &mut self,
        recorded: Option<&Planned>,
        now_ms: i64,
        request: impl Fn(SpoutKind) -> CutRequest,
    ) -> Vec<Instruction> {
        let plan = &self.engine.plan;
        let is_loading = match &self.peers {
            Some(peers) => peers.is_loading(),
            None => self.spouts.is_loading(),
        };
        let are_held = self.stands_still() || self.peers.as_mut().is_some_and(|peers| peers.holds_spouts(now_ms));
        let mut instructions = Vec::new();
        for (index, node) in plan.spouts.iter().enumerate() {
            // A transactional spout that is new or was reset can't add its part to a batch that is recorded already.
            let is_too_late = recorded.is_some() && plan.is_recorded[index];
            let instruction = if let Some(part) = recorded.and_then(|recorded| recorded_part(recorded, &node.name)) {
                Instruction::Replay(part)
            } else if is_too_late || are_held || (is_loading && !node.loads_first) {
                Instruction::Wait
            } else {
                let time_ms = recorded.map_or(now_ms, |recorded| recorded.time_ms);
                Instruction::Read(CutRequest {
                    time_ms,
                    paused: self.watermarks.paused(index),
                    ..request(node.factory.kind())
                })
            };
            instructions.push(instruction);
        }
        instructions
    }

    /// Takes on the progress that the cut has received from the shards, and drafts this shard's own.
    fn hear_peers(&mut self) -> Option<ExchangeInput> {
        let is_caught_up = self.is_caught_up();
        let is_ready_to_pause = self.next_recorded().is_none() && !self.is_filling();
        let needs_pause = is_ready_to_pause && (self.are_failures_due() || self.are_checks_due());
        let peers = self.peers.as_mut()?;
        peers.pass_watermarks(&mut self.watermarks);
        if !self.spouts.is_loading() {
            peers.note_loaded();
        }
        if is_caught_up {
            peers.note_caught_up(&self.watermarks.clocks());
        }
        if peers.hear_new_barrier() {
            // Only a cut that begins after a barrier can pass it.
            self.spouts.forget_catching_up();
        }
        if is_ready_to_pause {
            peers.note_ready_to_pause();
        }
        if needs_pause {
            peers.ask_for_pause();
        }
        Some(ExchangeInput { position: peers.position().clone(), draft: peers.draft(self.pipeline) })
    }

    /// Whether failing rows have been held for long enough, or are all that keeps the job from its goal.
    fn are_failures_due(&self) -> bool {
        let Some(held) = self.pipeline.committed.borrow().held_failures else { return false };
        let is_ending = self.engine.goal != Goal::Run && self.is_caught_up();
        is_ending || held.since_ms.abs_diff(self.now_ms()) >= HOLDING_TIME_MS
    }

    fn are_checks_due(&self) -> bool {
        self.pipeline.checks_in_doubt_since.lock().is_some_and(|since| since.elapsed() >= CHECK_INTERVAL)
    }

    /// Whether a cut with no records must become a batch all the same.
    async fn needs_housekeeping(&mut self, time_ms: i64) -> Result<bool> {
        if self.peers.is_some() {
            // What the other shards have been told is known only once no batch is pending.
            self.wait_for_all_commits().await?;
        }
        let has_news = |peers: &Peers<'_>| peers.has_news(self.pipeline, self.watermarks.clocks(), time_ms);
        Ok(self.is_work_due(time_ms) || self.peers.as_ref().is_some_and(has_news))
    }

    fn note_empty_cut(&self, input: Input) {
        if !self.has_pending() {
            // Only transaction markers and aborted records lie between these positions and the committed ones.
            self.engine.monitor.saw_positions(&self.engine.plan, &input.positions);
            if self.is_caught_up() {
                self.engine.monitor.saw_caught_up();
            }
        }
        *self.pipeline.empty_cut.lock() = Some(EmptyCut { after: self.last_txid, input });
    }

    /// The transactional spouts' part of a new batch. `None` if the plan has no such spout.
    fn input_to_record(&self, taken: &Taken) -> Option<Planned> {
        let plan = &self.engine.plan;
        let mut until = Positions::new();
        let mut records = BTreeMap::new();
        for (index, node) in plan.spouts.iter().enumerate() {
            if plan.is_recorded[index] {
                let position = taken.input.positions.get(&*node.name).cloned().unwrap_or_default();
                until.insert(node.name.to_string(), position);
                records.insert(node.name.to_string(), taken.counts[index]);
            }
        }
        if until.is_empty() {
            return None;
        }
        Some(Planned { txid: self.last_txid.next(), time_ms: taken.time_ms, until, records })
    }

    /// Starts a batch. If a reset has asked for that, it first sets aside the exchange's rows that it would fail on.
    async fn sift_and_start(&mut self, taken: Taken) -> Result<Pending> {
        let Taken { time_ms, by_spout, received, input, .. } = taken;
        let mut rows = BatchRows { by_spout, received: received.rows, set_aside: Vec::new() };
        if received.needs_sifting {
            self.wait_for_all_commits().await?;
            let trial = Trial {
                engine: self.engine,
                pipeline: self.pipeline,
                time_ms,
                records: input.records,
                clocks: self.watermarks.clocks(),
            };
            let (kept, set_aside) = sift(&rows.received, |rows| trial.run(rows)).await?;
            rows.received = kept;
            rows.set_aside = set_aside;
        }
        Ok(self.start(rows, input, time_ms, None))
    }

    /// Gives a batch the next txid, and spawns the task that processes it.
    fn start(&mut self, rows: BatchRows, mut input: Input, time_ms: i64, final_page: Option<FinalPage>) -> Pending {
        self.last_txid = self.last_txid.next();
        self.last_time_ms = time_ms;
        input.watermarks = self.watermarks.stored();
        let clocks = self.watermarks.start_batch();
        let stream = StreamBatch { final_page, ..self.pipeline.new_stream_batch(self.engine, input.records, clocks) };
        let batch = Arc::new(self.pipeline.new_batch(self.engine, self.last_txid, time_ms, stream));
        let work = process(self.engine.plan.clone(), batch.clone(), rows, self.pipeline.commit_progress.subscribe());
        let work = AbortOnDropHandle::new(tokio::spawn(self.engine.calls.track_future(work)));
        Pending { batch, work, input }
    }

    /// The time for a new batch. It stands still in a drain or a pause, where no timer may send rows after the last were taken.
    fn now_ms(&self) -> i64 {
        if self.stands_still() || self.peers.as_ref().is_some_and(Peers::is_pausing) {
            return self.last_time_ms;
        }
        self.engine.clock.now_ms().max(self.last_time_ms)
    }

    /// Whether the shard reads no input: in a drain, until a recompute's corrections are out, or while a replay asks for that.
    fn stands_still(&self) -> bool {
        self.engine.goal.is_drain()
            || self.pipeline.committed.borrow().switch.is_some()
            || self.engine.monitor.is_held()
    }

    fn has_pending(&self) -> bool {
        self.pipeline.committed_txid() != self.last_txid
    }

    fn is_caught_up(&self) -> bool {
        self.spouts.are_caught_up() && self.next_recorded().is_none() && !self.is_filling()
    }

    fn is_at_rest(&self) -> bool {
        match &self.peers {
            Some(peers) => peers.is_at_rest(),
            None => self.is_caught_up(),
        }
    }

    fn is_filling(&self) -> bool {
        !self.pipeline.committed.borrow().fills.is_empty()
    }

    /// Whether there are corrections to send, dropped cells to delete, views to fill, failing rows to judge or timers to fire, which no pending
    /// batch may be seeing to.
    fn is_work_due(&self, now_ms: i64) -> bool {
        if self.has_pending() {
            return false;
        }
        let switch = self.pipeline.committed.borrow().switch;
        if switch.is_some_and(|switch| matches!(switch.stage, SwitchStage::Correcting(_))) {
            return true;
        }
        let has_dropped_states = !self.pipeline.committed.borrow().dropped.is_empty() && self.engine.goal.purges();
        let holds_failures = self.pipeline.committed.borrow().held_failures.is_some();
        let can_judge = holds_failures && self.is_at_rest();
        has_dropped_states || self.is_filling() || can_judge || self.has_timers_due(self.watermarks.clocks(), now_ms)
    }

    /// Whether a batch that started with these clocks would fire a timer.
    fn has_timers_due(&self, mut clocks: Vec<EventClock>, now_ms: i64) -> bool {
        let next_timers = &self.pipeline.next_timers;
        for timers in self.engine.plan.timers.iter() {
            let horizon = timers.horizon(&clocks, next_timers, now_ms);
            if next_timers.get(&timers.keyspace).is_some_and(|next_timer| next_timer <= horizon) {
                return true;
            }
            timers.pass_on(&mut clocks, horizon);
        }
        false
    }

    fn report_watermarks(&self, now_ms: i64) {
        if self.engine.plan.clocks == 0 {
            return;
        }
        let clocks = self.watermarks.clocks();
        let holders = self.watermarks.holders(|clocks| self.has_timers_due(clocks, now_ms));
        for (node, holder) in self.engine.plan.spouts.iter().zip(holders) {
            if let Some(time) = node.time {
                self.engine.monitor.saw_watermark(&node.name, clocks[time.clock].watermark, holder);
            }
        }
    }
}

/// One spout's part of a recorded batch, if it has one.
fn recorded_part(recorded: &Planned, spout: &str) -> Option<Replay> {
    let until = recorded.until.get(spout)?.clone();
    let records = *recorded.records.get(spout)?;
    Some(Replay { until, records, time_ms: recorded.time_ms })
}
