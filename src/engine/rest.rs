//! Whether a shard is *at rest* after a batch: it has taken all the rows that were sent to it, and no timer is due.
//!
//! Only then do its states hold just what the input up to its positions comes to. Nothing here fences, or writes.

use super::{
    batch::{Sizer, Watermarker},
    context::Engine,
    exchange::{Announcer, Receiver},
};
use crate::{
    base::Result,
    kafka::Cluster,
    ledger::Ledger,
    plan::Plan,
    runtime::{NextTimers, Time},
    spout::SpoutKind,
    state::{Checkpoint, Exchanged, Snapshot},
};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// How long each read of the exchange waits.
const POLL: Duration = Duration::from_millis(10);

/// What has been sent to a shard that one of its checkpoints has not taken.
pub(crate) enum Unread {
    Rows,
    /// At most other shards' progress. This is where the shard would stand with that, if the job has an exchange.
    NoRows(Option<Exchanged>),
}

/// Reads the exchange from a checkpoint on. `ledger` is the shard's own partition.
pub(crate) async fn unread(plan: &Plan, ledger: &dyn Ledger, cluster: &Cluster, last: &Checkpoint) -> Result<Unread> {
    let Some(position) = last.exchange.clone() else { return Ok(Unread::NoRows(None)) };
    let end = ledger.exchange_end().await?;
    let inbox = ledger.inbox(position.offset).await?;
    let mut receiver = Receiver::new(plan, last.manifest.clone(), inbox, position);
    let sizer = Sizer::new(plan, cluster);
    // There are no spouts for the receiver to wait for.
    let spouts_done = CancellationToken::new();
    spouts_done.cancel();
    while receiver.position.offset < end {
        let request = sizer.request(last.txid, SpoutKind::EXCHANGE, POLL, &CancellationToken::new());
        if receiver.cut(request, &spouts_done).await?.count > 0 {
            return Ok(Unread::Rows);
        }
    }
    Ok(Unread::NoRows(Some(receiver.position)))
}

impl Engine {
    /// Whether rows were sent to this shard that a checkpoint has not taken. No shard may be running.
    pub async fn has_unread_rows(&self, checkpoint: &Checkpoint) -> Result<bool> {
        let unread = unread(&self.plan, &*self.ledger, &self.environment.cluster, checkpoint).await?;
        Ok(matches!(unread, Unread::Rows))
    }
}

/// Whether the batch after a checkpoint would fire a timer of event time, with no new input.
///
/// `heard` has the shards' progress, and `cells` are of the checkpoint's batch.
pub(crate) async fn are_timers_due(
    plan: &Plan,
    last: &Checkpoint,
    heard: Option<&Exchanged>,
    cells: &dyn Snapshot,
) -> Result<bool> {
    let mut watermarks = Watermarker::new(plan, &last.watermarks);
    if let Some(heard) = heard {
        watermarks.hear(&Announcer::new(plan), heard);
    }
    let mut clocks = watermarks.clocks();
    let next_timers = NextTimers::default();
    // The timers of a table's history always lag by a batch, and change no row that shows.
    for timers in plan.timers.iter().filter(|timers| timers.time == Time::Event && timers.readers.clocks.is_empty()) {
        next_timers.find(&timers.keyspace, last.manifest.state(&timers.keyspace)?.id, cells).await?;
        let horizon = timers.horizon(&clocks, &next_timers, last.time_ms);
        if next_timers.get(&timers.keyspace).is_some_and(|next_timer| next_timer <= horizon) {
            return Ok(true);
        }
        timers.pass_on(&mut clocks, horizon);
    }
    Ok(false)
}
