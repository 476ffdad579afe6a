//! Opens the spouts and the exchange, and puts them where the last committed batch left them.

use super::admission::open_spout;
use crate::{
    base::{Error, Result, Txid, reset_command},
    engine::{Engine, exchange::Retention},
    ledger::{Description, Inbox},
    runtime::SpoutNode,
    spout::{Idle, OpenSpout},
    state::{Checkpoint, Exchanged, Position},
};

/// A shard's partition of the exchange, open at its committed position.
pub(crate) struct OpenExchange {
    pub inbox: Box<dyn Inbox>,
    pub position: Exchanged,
    pub retention: Retention,
}

/// Opens the plan's spouts, in its order. `truth` is `None` before fencing.
pub(super) async fn open_spouts(engine: &Engine, truth: Option<&Checkpoint>) -> Result<Vec<Box<dyn OpenSpout>>> {
    let environment = engine.share();
    let mut spouts = Vec::<Box<dyn OpenSpout>>::new();
    for node in &engine.plan.spouts {
        if engine.goal.is_drain() && truth.is_some_and(|truth| can_drain_without(node, truth)) {
            spouts.push(Box::new(Idle));
        } else {
            spouts.push(open_spout(node, &environment).await?);
        }
    }
    Ok(spouts)
}

/// A drain reads only batches that are recorded, so it works even if a spout's topic is gone or was made again.
fn can_drain_without(node: &SpoutNode, truth: &Checkpoint) -> bool {
    let has_position = truth.positions.contains_key(&*node.name);
    let has_recorded_part = truth.planned.iter().any(|batch| batch.until.contains_key(&*node.name));
    node.factory.kind().uses_kafka && has_position && !has_recorded_part
}

/// Moves each spout to its committed position. Where a spout is new, notes in the checkpoint where it starts.
pub(super) async fn resume_spouts(
    engine: &Engine,
    spouts: &mut [Box<dyn OpenSpout>],
    truth: &mut Checkpoint,
) -> Result<()> {
    for (node, spout) in engine.plan.spouts.iter().zip(spouts) {
        let committed = truth.positions.get(&*node.name);
        let start = resume(&mut **spout, truth.txid, committed).await.map_err(|error| node.blame(error))?;
        truth.positions.entry(node.name.to_string()).or_insert(start);
    }
    Ok(())
}

/// The spout may not have heard of the last commit, and must before it is told that the later batches were dropped.
async fn resume(spout: &mut dyn OpenSpout, committed: Txid, position: Option<&Position>) -> Result<Position> {
    if let Some(position) = position
        && committed > Txid(0)
    {
        spout.ack(committed, position.clone()).await?;
    }
    spout.seek(position.cloned()).await
}

/// Opens this shard's partition of the exchange, and notes in the checkpoint which exchange edges the plan has.
pub(super) async fn open_exchange(
    engine: &Engine,
    description: &Description,
    truth: &mut Checkpoint,
) -> Result<OpenExchange> {
    let Some((topic, retention)) = &description.exchange else {
        return Err(Error::unavailable("the new exchange topic is not there yet"));
    };
    let first_position = || Exchanged::new(topic.clone(), 0, engine.plan.shards(), engine.clock.now_ms());
    let position = truth.exchange.get_or_insert_with(first_position);
    if position.topic.contradicts(topic) {
        return Err(Error::failed(format!(
            "the exchange topic was deleted, and the rows that were unread in it are lost. To start afresh, run {}",
            reset_command("--all")
        )));
    }
    position.topic.learn(topic);
    position.edges = engine.plan.program.exchange_edges.iter().map(|edge| (edge.name.clone(), edge.id)).collect();
    let inbox = engine.ledger.inbox(position.offset).await?;
    Ok(OpenExchange { inbox, position: position.clone(), retention: Retention(*retention) })
}
