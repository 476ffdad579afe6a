//! Step 1 of a batch: takes its records from the spouts, and starts processing them.

use super::{
    peers::Peers,
    pipeline::{EmptyCut, ExchangeInput, Input, Pending, Pipeline},
    process::{BatchRows, process},
    trial::Trial,
    watermarks::Watermarker,
};
use crate::{
    base::{Error, Result, Txid, reset_command},
    data::Origin,
    engine::{
        Engine, Goal,
        exchange::{Received, sift},
        monitor::Work,
    },
    runtime::{Batch, EventClock, FinalPage},
    spout::{Cut, CutRequest, OpenSpout, Part, Replay, SpoutKind, Supply},
    state::{Closing, Planned, Positions},
};
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::{sync::mpsc::UnboundedSender, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A cut that took this much longer than its interval was stalled, and the rest does not count as a partition's silence.
const STALL: Duration = Duration::from_secs(1);

pub(crate) struct Batcher<'a> {
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    spouts: Vec<Box<dyn OpenSpout>>,
    supplies: Vec<Supply>,
    /// Where there are several shards.
    peers: Option<Peers<'a>>,
    /// After the last cut.
    positions: Positions,
    watermarks: Watermarker<'a>,
    /// For each spout that is to be loaded first and has not been, its partitions that have reached their end.
    loading: Vec<Option<BTreeSet<Origin>>>,
    /// The last batch that was cut, and the last that the spouts know to have committed.
    last: Txid,
    acked: Txid,
    cut_at: Instant,
    /// The last batch's time. A clock that is set back a little does not take batches with it.
    time_ms: i64,
    /// Whether the states with `emit: final` have emitted all that the finite spouts gave.
    is_closed: bool,
}

impl<'a> Batcher<'a> {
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
        peers.iter().for_each(|peers| peers.pass_watermarks(&mut watermarks));
        Self {
            engine,
            pipeline,
            peers,
            supplies: vec![if engine.goal == Goal::Drain { Supply::CaughtUp } else { Supply::Some }; spouts.len()],
            spouts,
            positions: committed.positions.clone(),
            watermarks,
            loading: to_load(engine),
            last: committed.txid,
            acked: committed.txid,
            time_ms: committed.time_ms,
            cut_at: Instant::now(),
            is_closed: false,
        }
    }

    /// A failure takes its turn after the batches before it, which may still commit.
    pub async fn run(mut self, batches: UnboundedSender<Result<Pending>>) {
        let outcome = self.cut_all(&batches).await;
        self.engine.plan.spouts.iter().for_each(|node| node.warn(outcome.is_ok()));
        if let Err(error) = outcome {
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
            pending.and_then(|pending| batches.send(Ok(pending)).ok());
            if is_for_timers {
                // Only its commit tells whether more are due.
                self.wait_for_commits(0).await?;
            }

            if let Some(peers) = &self.peers {
                self.engine.monitor.saw_drained(was_empty && peers.are_drained());
                continue;
            }
            let is_finite = |index: &usize| self.engine.plan.spouts[*index].factory.kind().is_finite;
            let finite_has_ended =
                (0..self.spouts.len()).filter(is_finite).all(|index| self.supplies[index] == Supply::Ended);
            if finite_has_ended && !self.is_closed && self.is_drained().await? {
                self.close(batches).await?;
            }
            let is_idle = self.engine.goal != Goal::Run && was_empty;
            let is_over = |supply: &Supply| *supply == Supply::Ended || (is_idle && *supply == Supply::CaughtUp);
            if self.supplies.is_empty() && self.engine.goal == Goal::Run {
                // A topology of queries alone has nothing to do but stay.
                self.pipeline.wind_down.cancelled().await;
            }
            if self.supplies.iter().all(is_over)
                && self.is_drained().await?
                && (self.is_closed || self.engine.goal == Goal::Drain)
            {
                break;
            }
        }
        self.wait_for_commits(0).await
    }

    /// It stands still in a drain, where a timer must not send rows after the last were taken.
    fn now_ms(&self) -> i64 {
        if self.engine.goal == Goal::Drain { self.time_ms } else { self.engine.clock.now_ms().max(self.time_ms) }
    }

    /// Whether no batch is pending.
    fn is_settled(&self) -> bool {
        self.pipeline.committed.borrow().txid == self.last
    }

    /// Whether a timer is due that no pending batch may be firing.
    fn is_due(&self, now_ms: i64) -> bool {
        let has_dropped = || !self.pipeline.committed.borrow().dropped.is_empty();
        self.is_settled() && (has_dropped() || self.has_timers_due(self.watermarks.clocks(), now_ms))
    }

    fn has_timers_due(&self, mut clocks: Vec<EventClock>, now_ms: i64) -> bool {
        let fronts = &self.pipeline.next_timers;
        self.engine.plan.timed.iter().any(|timed| {
            let horizon = timed.horizon(&clocks, fronts, now_ms);
            timed.pass_on(&mut clocks, horizon);
            fronts.get(&timed.state).is_some_and(|first| first <= horizon)
        })
    }

    /// Waits for the pending batches, and gives whether nothing is left to do without more input.
    async fn is_drained(&mut self) -> Result<bool> {
        if self.is_replaying() {
            return Ok(false);
        }
        self.wait_for_commits(0).await?;
        Ok(!self.has_timers_due(self.watermarks.clocks(), self.now_ms()))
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
        if replayed.is_none() {
            self.time_ms = self.engine.earliest_time(self.time_ms)?;
        }
        let (cuts, mut received) = self.read(replayed.as_ref()).await?;
        self.engine.monitor.backlog.set(Work::ReadingFiles, cuts.iter().flatten().map(|cut| cut.bytes_left).sum());
        let listened = std::mem::replace(&mut self.cut_at, Instant::now()).elapsed().min(plan.options.interval + STALL);
        let time_ms = replayed.as_ref().map_or_else(|| self.now_ms(), |replayed| replayed.time_ms);
        let mut planned =
            Planned { txid: self.last.next(), time_ms, until: Positions::new(), records: Default::default() };
        let (mut input, mut records) = (Input { records: received.count, ..Input::default() }, vec![]);
        for (index, (node, cut)) in plan.spouts.iter().zip(cuts).enumerate() {
            let (name, count) = (node.name.to_string(), cut.as_ref().map_or(0, Cut::count));
            records.push(Vec::new());
            if let Some(mut cut) = cut {
                self.watermarks.stamp(index, &mut cut, time_ms, listened).await.map_err(|error| node.blame(error))?;
                self.note_loading(index, &cut);
                node.warn(false);
                if self.engine.goal != Goal::Drain {
                    self.supplies[index] = cut.supply;
                }
                records[index] = cut.parts;
                self.positions.insert(name.clone(), cut.position);
            }
            if plan.is_recorded[index] {
                planned.until.insert(name.clone(), self.positions.get(&name).cloned().unwrap_or_default());
                planned.records.insert(name, count);
            }
            input.records = input.records.max(count);
            input.has_finite_records |= node.factory.kind().is_finite && count > 0;
        }
        (input.positions, input.cut_time) = (self.positions.clone(), began.elapsed());
        self.hear_peers();
        input.exchange =
            self.peers.as_ref().map(|peers| ExchangeInput { position: peers.position().clone(), draft: peers.draft() });
        self.watermarks.advance();
        self.report_watermarks(time_ms);
        if replayed.is_none() {
            if input.records == 0 && self.peers.is_some() {
                // Only then is it known what the others have been told.
                self.wait_for_commits(0).await?;
            }
            let has_news = |peers: &Peers<'_>| peers.has_news(self.pipeline, self.watermarks.clocks(), time_ms);
            if input.records == 0 && !self.is_due(time_ms) && !self.peers.as_ref().is_some_and(has_news) {
                if self.is_settled() {
                    // Only markers and aborted records lie between these positions and the committed ones.
                    self.engine.monitor.saw_positions(plan, &input.positions);
                }
                self.pipeline.empty_cut.lock().replace(EmptyCut { after: self.last, input });
                if self.is_settled() && self.is_caught_up() {
                    self.engine.monitor.saw_caught_up();
                }
                return Ok(None);
            }
            self.pipeline.planned.lock().extend(Some(planned).filter(|planned| !planned.until.is_empty()));
        }
        self.is_closed &= !input.has_finite_records;
        if received.needs_sifting {
            self.wait_for_commits(0).await?;
            let trial = Trial {
                engine: self.engine,
                pipeline: self.pipeline,
                time_ms,
                records: input.records,
                clocks: self.watermarks.clocks(),
            };
            (received.rows, received.set_aside) = sift(&received.rows, |rows| trial.run(rows)).await?;
        }
        Ok(Some(self.start(records, received, input, time_ms, None)))
    }

    fn is_caught_up(&self) -> bool {
        self.supplies.iter().all(|supply| matches!(supply, Supply::CaughtUp | Supply::Ended)) && !self.is_replaying()
    }

    fn hear_peers(&mut self) {
        let is_caught_up = self.is_caught_up();
        let Some(peers) = &mut self.peers else { return };
        peers.pass_watermarks(&mut self.watermarks);
        if peers.answer_round(self.loading.iter().all(Option::is_none), is_caught_up, &self.watermarks.clocks()) {
            self.loading = to_load(self.engine);
            // Only a cut that begins in the new round can answer it.
            self.supplies
                .iter_mut()
                .filter(|_| self.engine.goal != Goal::Drain)
                .for_each(|supply| *supply = Supply::Some);
        }
    }

    /// A busy topic may never have all its partitions at their ends at once.
    fn note_loading(&mut self, spout: usize, cut: &Cut) {
        self.loading[spout].take_if(|ended| {
            ended.extend(
                cut.origins.iter().filter(|(_, supply)| *supply == Supply::CaughtUp).map(|(origin, _)| origin.clone()),
            );
            matches!(cut.supply, Supply::CaughtUp | Supply::Ended)
                || (!ended.is_empty() && ended.len() >= cut.origins.len())
        });
    }

    fn report_watermarks(&self, now_ms: i64) {
        if self.engine.plan.clocks == 0 {
            return;
        }
        let (clocks, holders) =
            (self.watermarks.clocks(), self.watermarks.holders(|clocks| self.has_timers_due(clocks, now_ms)));
        for (node, holder) in self.engine.plan.spouts.iter().zip(holders) {
            node.time
                .inspect(|time| self.engine.monitor.saw_watermark(&node.name, clocks[time.clock].watermark, holder));
        }
    }

    /// Reads the spouts and the exchange. Gives `None` for a spout that must wait.
    async fn read(&mut self, replayed: Option<&Planned>) -> Result<(Vec<Option<Cut>>, Received)> {
        let (plan, sizer, hurry) = (&self.engine.plan, self.pipeline.sizer, &self.pipeline.wind_down.child_token());
        let (txid, now_ms, watermarks) = (self.last.next(), self.now_ms(), &self.watermarks);
        let wait = if self.is_due(now_ms) {
            Duration::ZERO
        } else {
            plan.options.interval.saturating_sub(self.cut_at.elapsed())
        };
        let is_loading =
            self.peers.as_ref().map_or_else(|| self.loading.iter().any(Option::is_some), Peers::is_loading);
        let is_held =
            self.engine.goal == Goal::Drain || self.peers.as_mut().is_some_and(|peers| peers.holds_spouts(now_ms));
        let reads = plan.spouts.iter().zip(&mut self.spouts).enumerate().map(|(index, (node, spout))| async move {
            let fixed = replayed.and_then(|plan| {
                let (until, records) = (plan.until.get(&*node.name)?.clone(), *plan.records.get(&*node.name)?);
                Some((records, Replay { until, records, time_ms: plan.time_ms }))
            });
            let cut = match fixed {
                // It is new or was reset, and a batch that is recorded already can't record its part.
                None if plan.is_recorded[index] && replayed.is_some() => return Ok(None),
                None if is_held || (is_loading && !node.loads_first) => return Ok(None),
                None => {
                    let mut request = sizer.request(txid, node.factory.kind(), wait, hurry);
                    (request.time_ms, request.paused) =
                        (replayed.map_or(now_ms, |plan| plan.time_ms), watermarks.paused(index));
                    spout.cut(request).await
                }
                Some((count, batch)) => {
                    spout.replay(batch).await.and_then(|cut| check_replay(cut, &node.name, txid, count))
                }
            };
            if cut.as_ref().is_ok_and(|cut| cut.supply == Supply::Plenty) {
                hurry.cancel();
            }
            cut.map(Some).map_err(|error| node.blame(error))
        });
        let done = CancellationToken::new();
        let reading = async {
            let _ends_receiving = done.drop_guard_ref();
            futures::future::try_join_all(reads).await
        };
        let receiving = async {
            let request = CutRequest { time_ms: now_ms, ..sizer.request(txid, SpoutKind::default(), wait, hurry) };
            match &mut self.peers {
                Some(peers) => peers.receive(request, &done).await,
                None => Ok(Received::default()),
            }
        };
        futures::try_join!(reading, receiving)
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
                Closing::Done => {
                    self.watermarks.seal();
                    return Ok(());
                }
                Closing::NotBegun => (committed.manifest.state(first)?.id, None),
                Closing::Emitting { state, after } => (state, after),
            };
            let (page, input) =
                (FinalPage { state, after }, Input { positions: committed.positions, ..Input::default() });
            batches.send(Ok(self.start(Vec::new(), Received::default(), input, self.now_ms(), Some(page)))).ok();
        }
    }

    fn start(
        &mut self,
        records: Vec<Vec<Part>>,
        received: Received,
        mut input: Input,
        time_ms: i64,
        final_page: Option<FinalPage>,
    ) -> Pending {
        self.last = self.last.next();
        self.time_ms = time_ms;
        input.watermarks = self.watermarks.stored();
        let clocks = self.watermarks.start_batch();
        let batch = Arc::new(Batch {
            final_page,
            ..self.pipeline.new_batch(self.engine, self.last, time_ms, input.records, clocks)
        });
        let progress = self.pipeline.commit_progress.subscribe();
        let work = process(
            self.engine.plan.clone(),
            batch.clone(),
            BatchRows { by_spout: records, received: received.rows, set_aside: received.set_aside },
            progress,
        );
        Pending { batch, work: AbortOnDropHandle::new(tokio::spawn(self.engine.calls.track_future(work))), input }
    }
}

fn to_load(engine: &Engine) -> Vec<Option<BTreeSet<Origin>>> {
    engine.plan.spouts.iter().map(|node| (node.loads_first && engine.goal != Goal::Drain).then(BTreeSet::new)).collect()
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
