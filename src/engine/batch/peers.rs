//! The cutter's dealings with the other shards: their rows, their watermarks, and who must wait for whom.

use super::{pipeline::Pipeline, sizing::Sizer, watermarks::Watermarker};
use crate::{
    base::Result,
    engine::{
        Engine, Goal,
        exchange::{Announcer, Received, Receiver, Rounds},
    },
    runtime::EventClock,
    spout::{CutRequest, SpoutKind},
    state::{Checkpoint, DepthProgress, Exchanged, ShardProgress},
};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

pub(crate) struct Peers<'a> {
    engine: &'a Engine,
    receiver: Receiver<'a>,
    rounds: Rounds,
    /// The last cut left parcels behind. They go before more input, which would only make more.
    is_behind: bool,
    laggard: Option<usize>,
}

impl<'a> Peers<'a> {
    pub fn new(engine: &'a Engine, receiver: Receiver<'a>, mut rounds: Rounds) -> Self {
        rounds.hear(&receiver.position);
        Self { engine, receiver, rounds, is_behind: false, laggard: None }
    }

    pub fn position(&self) -> &Exchanged {
        &self.receiver.position
    }

    /// What all shards have said of the plan's deepest level.
    fn all_done(&self, mark: impl Fn(&DepthProgress) -> i64) -> i64 {
        self.position().least(self.engine.plan.program.depth(), mark)
    }

    /// Whether some shard may have yet to take table rows that were there when this one started.
    pub fn is_loading(&self) -> bool {
        self.engine.plan.spouts.iter().any(|node| node.loads_first)
            && self.all_done(|level| level.loaded) < self.rounds.asked
    }

    /// Whether every shard has caught up since the latest round began, and all that came of it has committed.
    pub fn are_drained(&self) -> bool {
        self.all_done(|level| level.drained) >= self.rounds.current
    }

    pub fn holds_spouts(&mut self, now_ms: i64) -> bool {
        let laggard = self.rounds.laggard(self.position(), now_ms);
        if std::mem::replace(&mut self.laggard, laggard) != laggard {
            let why = |shard| {
                format!("Input waits for shard {shard}, whose rows in the exchange might otherwise expire unread")
            };
            self.engine.monitor.note(laggard.map(why));
        }
        self.is_behind || laggard.is_some()
    }

    pub async fn receive(&mut self, request: CutRequest, done: &CancellationToken) -> Result<Received> {
        self.receiver.cut(request, done).await.inspect(|received| self.is_behind = received.is_full)
    }

    pub fn pass_watermarks(&self, watermarks: &mut Watermarker<'_>) {
        let announcer = Announcer(&self.engine.plan);
        watermarks.peers = announcer.peers(self.position());
        announcer.hear(self.position(), &mut watermarks.heard);
    }

    /// Notes how far this shard's own spouts came in a cut. Gives whether a round has begun since that cut did.
    pub fn answer_round(&mut self, is_loaded: bool, is_caught_up: bool, clocks: &[EventClock]) -> bool {
        let (plan, heard, rounds) = (&self.engine.plan, &self.receiver.position, &mut self.rounds);
        let follows = plan.clock_names.iter().any(|(_, id)| clocks[*id].is_idle);
        if is_loaded {
            rounds.loaded = rounds.current;
        }
        if is_caught_up && (!follows || rounds.have_leaders_drained(heard)) {
            rounds.drained = rounds.current;
        }
        rounds.hear(heard)
    }

    /// The marks to send, but for their clocks.
    pub fn draft(&self) -> ShardProgress {
        self.rounds.marks(&self.engine.plan, self.position(), self.receiver.read_until_ms)
    }

    /// Whether the others should hear from this shard, even with no rows. No batch may be pending.
    pub fn has_news(&self, pipeline: &Pipeline<'_>, clocks: Vec<EventClock>, now_ms: i64) -> bool {
        let sent = pipeline.announced.lock();
        Announcer(&self.engine.plan).announce(&sent, self.draft(), clocks, &pipeline.next_timers, now_ms) != *sent
    }
}

impl Engine {
    /// Whether rows were sent to this shard that a checkpoint has not taken. No shard may be running.
    pub async fn has_unread_rows(&self, checkpoint: &Checkpoint) -> Result<bool> {
        let Some(position) = checkpoint.exchange.clone() else { return Ok(false) };
        let (end, done) = (self.ledger.exchange_end().await?, CancellationToken::new());
        let mut receiver =
            Receiver::new(&self.plan, checkpoint.manifest.clone(), self.ledger.inbox(position.offset).await?, position);
        let sizer = Sizer::new(&self.plan, &self.environment.cluster);
        done.cancel();
        while receiver.position.offset < end {
            let request = sizer.request(
                checkpoint.txid,
                SpoutKind::default(),
                Duration::from_millis(10),
                &CancellationToken::new(),
            );
            if receiver.cut(request, &done).await?.count > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The round that a shard starts when it first runs, if anything waits for one.
    pub fn new_round(&self, heard: &Exchanged) -> i64 {
        let is_needed = self.goal != Goal::Run || self.plan.spouts.iter().any(|node| node.loads_first);
        // The time makes it later than any round that this shard has missed.
        if is_needed { heard.marks().map(|marks| marks.round + 1).fold(self.clock.now_ms(), i64::max) } else { 0 }
    }
}
