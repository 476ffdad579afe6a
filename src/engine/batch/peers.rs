//! The intake's dealings with the other shards: their rows, their watermarks, and who must wait for whom.

use super::{pipeline::Pipeline, watermarks::Watermarker};
use crate::{
    base::Result,
    engine::{
        Engine,
        exchange::{Announcer, Barriers, Received, Receiver, Retention},
    },
    runtime::EventClock,
    spout::CutRequest,
    state::{Exchanged, ShardProgress},
};
use tokio_util::sync::CancellationToken;

/// One shard's end of the exchange, from one recovery to the next.
pub(crate) struct Peers<'a> {
    engine: &'a Engine,
    receiver: Receiver<'a>,
    announcer: Announcer<'a>,
    barriers: Barriers,
    retention: Retention,
    /// The last cut was too full to take all messages. They go before more input, which would only make more of them.
    is_behind: bool,
    /// The shard that the spouts wait for, as the monitor was last told.
    laggard: Option<usize>,
}

impl<'a> Peers<'a> {
    /// `own_barrier` is the barrier that this shard has started, or 0.
    pub fn new(engine: &'a Engine, receiver: Receiver<'a>, retention: Retention, own_barrier: i64) -> Self {
        let mut barriers = Barriers::new(engine.plan.program.depth(), own_barrier);
        barriers.hear(&receiver.position);
        let announcer = Announcer::new(&engine.plan);
        Self { engine, receiver, announcer, barriers, retention, is_behind: false, laggard: None }
    }

    /// Where this shard stands in the exchange after the last cut, and what it has heard of each shard.
    pub fn position(&self) -> &Exchanged {
        &self.receiver.position
    }

    /// Whether some shard may have yet to take table rows that were there when this one started.
    pub fn is_loading(&self) -> bool {
        self.engine.plan.spouts.iter().any(|node| node.loads_first) && !self.barriers.are_all_loaded(self.position())
    }

    /// Whether every shard has caught up since the latest barrier began, and all that came of it has committed.
    pub fn are_drained(&self) -> bool {
        self.barriers.are_all_drained(self.position())
    }

    /// The exchange's backpressure: whether the spouts must wait, because this shard or another is behind in reading.
    pub fn holds_spouts(&mut self, now_ms: i64) -> bool {
        let laggard = self.retention.laggard(self.position(), now_ms);
        if laggard != self.laggard {
            self.laggard = laggard;
            let trouble = laggard.map(|shard| {
                format!("Input waits for shard {shard}, whose rows in the exchange might otherwise expire unread")
            });
            self.engine.monitor.note(trouble);
        }
        self.is_behind || laggard.is_some()
    }

    /// Takes the exchange's part of the next batch.
    pub async fn receive(&mut self, request: CutRequest, spouts_done: &CancellationToken) -> Result<Received> {
        let received = self.receiver.cut(request, spouts_done).await?;
        self.is_behind = received.is_full;
        Ok(received)
    }

    /// Hands the watermarker the clocks that the shards have announced.
    pub fn pass_watermarks(&self, watermarks: &mut Watermarker<'_>) {
        watermarks.hear(&self.announcer, self.position());
    }

    /// Notes that this shard's spouts with `load_first` have caught up.
    pub fn note_loaded(&mut self) {
        self.barriers.pass_as_loaded();
    }

    /// Notes that all this shard's spouts have caught up, and that these are its clocks.
    pub fn note_caught_up(&mut self, clocks: &[EventClock]) {
        // An idle clock follows the other shards, so it may yet move and fire timers.
        let follows_others = self.engine.plan.clock_names.iter().any(|(_, id)| clocks[*id].is_idle);
        if !follows_others || self.barriers.are_busy_shards_drained(self.position()) {
            self.barriers.pass_as_drained();
        }
    }

    /// Takes on the latest barrier, and gives whether the last cut brought a new one.
    pub fn hear_new_barrier(&mut self) -> bool {
        self.barriers.hear(&self.receiver.position)
    }

    /// The progress to announce, without its clocks.
    pub fn draft(&self) -> ShardProgress {
        self.barriers.draft(self.position(), self.retention.last_heartbeat(self.receiver.read_until_ms))
    }

    /// Whether the others should hear from this shard, even with no rows. No batch may be pending.
    pub fn has_news(&self, pipeline: &Pipeline<'_>, clocks: Vec<EventClock>, now_ms: i64) -> bool {
        let announced = pipeline.announced.lock();
        self.announcer.announce(&announced, self.draft(), clocks, &pipeline.next_timers, now_ms) != *announced
    }
}
