//! A topic whose partitions are dealt to the shards as Kafka's are, and an opaque spout over it.

use crate::{
    base::{Result, Shard, Txid},
    data::Origin,
    engine::tests::{
        faults::{Faults, Point},
        sim::injector::FaultInjector,
    },
    format::Records,
    spout::{
        Cut, CutRequest, Environment, Needed, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, StretchEnd, Supply,
    },
    state::Position,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use std::sync::Arc;

/// Each partition's records.
pub type Topic = Arc<Mutex<Vec<Vec<Value>>>>;

/// Takes from some of its shard's partitions, by chance, so that two attempts of a batch differ.
#[derive(Clone)]
pub struct Spout {
    topic: Topic,
    injector: Arc<FaultInjector>,
    shard: Shard,
    /// The next offset of every partition. Only those of the shard's own partitions move.
    next: Vec<usize>,
    /// In a replay, where each partition ends.
    stops: Option<Vec<usize>>,
}

impl Spout {
    pub fn new(topic: &Topic, injector: &Arc<FaultInjector>) -> Self {
        Self { topic: topic.clone(), injector: injector.clone(), shard: Shard::ONLY, next: Vec::new(), stops: None }
    }
}

#[async_trait]
impl SpoutFactory for Spout {
    fn kind(&self) -> SpoutKind {
        SpoutKind { uses_kafka: true, ..SpoutKind::default() }
    }

    async fn open(&self, _name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(Self { shard: environment.shard, ..self.clone() }))
    }

    /// Each partition's offset is that of the shard that reads it.
    fn join(&self, positions: Vec<Position>) -> Result<Position> {
        let mut joined = vec![0; self.topic.lock().len()];
        for (shard, position) in Shard::all(positions.len() as u32).zip(&positions) {
            for (partition, offset) in position.read::<Vec<usize>>()?.into_iter().enumerate() {
                if shard.reads(partition as i32) {
                    joined[partition] = offset;
                }
            }
        }
        Position::new(&joined)
    }
}

#[async_trait]
impl OpenSpout for Spout {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.next = match position {
            Some(position) => position.read()?,
            None => vec![0; self.topic.lock().len()],
        };
        Position::new(&self.next)
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        self.injector.pass(Point::Cut).await?;
        let topic = self.topic.lock();
        let mut room = request.max_records;
        let mut parts = Vec::new();
        let mut origins = Vec::new();
        for (partition, (rows, next)) in (0..).zip(topic.iter().zip(&mut self.next)) {
            if !self.shard.reads(partition) {
                continue;
            }
            let rows = &rows[..self.stops.as_ref().map_or(rows.len(), |stops| stops[partition as usize])];
            let origin = Origin { source: "input".into(), partition: Some(partition) };
            let taken = if self.injector.sim.chance(0.8) { room.min(rows.len() - *next) } else { 0 };
            if taken > 0 {
                let mut records = Records::new(origin.clone());
                for row in &rows[*next..*next + taken] {
                    records.push(0, Some(row.to_string().as_bytes()));
                    // A table's decoder asks for each record's key.
                    records.keys.push(None);
                }
                parts.push(Part::Records(records));
            }
            *next += taken;
            room -= taken;
            origins.push((origin, if *next == rows.len() { Supply::CaughtUp } else { Supply::Some }));
        }
        let is_caught_up = origins.iter().all(|(_, supply)| *supply == Supply::CaughtUp);
        let supply = if is_caught_up { Supply::CaughtUp } else { Supply::Some };
        if origins.is_empty() {
            // A shard that has no partition must not hold the watermark back.
            origins.push((Origin { source: "".into(), partition: None }, Supply::Ended));
        }
        Ok(Cut { origins, ..Cut::new(parts, Position::new(&self.next)?, supply) })
    }

    async fn replay(&mut self, _batch: Replay) -> Result<Cut> {
        unreachable!("no batch of an opaque spout is recorded")
    }

    async fn ack(&mut self, _txid: Txid, _position: Position) -> Result<()> {
        Ok(())
    }

    async fn stop_at(&mut self, end: StretchEnd) -> Result<()> {
        let StretchEnd::At(position) = end else { unreachable!("no edit adds a spout") };
        self.stops = Some(position.read()?);
        Ok(())
    }

    async fn gaps(&mut self, _needed: Needed) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
