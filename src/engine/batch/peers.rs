//! The intake's dealings with the other shards: their rows, their watermarks, and who must wait for whom.

use super::{pipeline::Pipeline, watermarks::Watermarker};
use crate::{
    base::Result,
    engine::{
        Engine,
        exchange::{Announcer, Barriers, Pauses, Received, Receiver, Retention, is_pause_under_way},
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
    pauses: Pauses,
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
        let pauses = Pauses::new(engine.plan.program.depth(), &receiver.position);
        Self { engine, receiver, announcer, barriers, pauses, retention, is_behind: false, laggard: None }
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

    pub fn is_pausing(&self) -> bool {
        is_pause_under_way(self.position())
    }

    /// Whether a pause is under way, and this shard has all the rows that any input so far will bring it.
    pub fn is_at_rest(&self) -> bool {
        self.pauses.is_at_rest(self.position())
    }

    /// Whether the spouts must wait: for a pause, or as backpressure, because this shard or another is behind in reading.
    pub fn holds_spouts(&mut self, now_ms: i64) -> bool {
        let laggard = self.retention.laggard(self.position(), now_ms);
        if laggard != self.laggard {
            self.laggard = laggard;
            let trouble = laggard.map(|shard| {
                format!("Input waits for shard {shard}, whose rows in the exchange might otherwise expire unread")
            });
            self.engine.monitor.note(trouble);
        }
        self.is_behind || laggard.is_some() || self.is_pausing()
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

    /// Notes that only the spouts can give this shard new rows of its own, so that it takes part in a pause.
    pub fn note_ready_to_pause(&mut self) {
        self.pauses.enter(&self.receiver.position);
    }

    pub fn ask_for_pause(&mut self) {
        self.pauses.ask(&self.receiver.position);
    }

    /// The progress to announce, without its clocks.
    pub fn draft(&self, pipeline: &Pipeline<'_>) -> ShardProgress {
        let read_until_ms = self.retention.last_heartbeat(self.receiver.read_until_ms);
        let mut draft = self.barriers.draft(self.position(), read_until_ms);
        self.pauses.add_to(&mut draft, self.position());
        draft.is_filling = !pipeline.committed.borrow().fills.is_empty();
        draft
    }

    /// Whether the others should hear from this shard, even with no rows. No batch may be pending.
    pub fn has_news(&self, pipeline: &Pipeline<'_>, clocks: Vec<EventClock>, now_ms: i64) -> bool {
        let mut draft = self.draft(pipeline);
        if pipeline.committed.borrow().held_failures.is_some() {
            draft.withhold_ends();
        }
        let announced = pipeline.announced.lock();
        self.announcer.announce(&announced, draft, clocks, &pipeline.next_timers, now_ms) != *announced
    }
}
