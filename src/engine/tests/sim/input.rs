//! A topic of three partitions with gaps in its offsets, and a spout that finds some of them away.

use super::{luck::Luck, steps::Row};
use crate::{
    data::{Error, Origin, Result, Txid},
    engine::tests::faults::{Faults, Point},
    format::Records,
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, SpoutFactory, SpoutKind, Supply},
    state::Position,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;

pub const PARTITIONS: usize = 3;

pub type Offsets = [usize; PARTITIONS];

#[derive(Default)]
pub struct Input {
    /// `None` is a marker, or an aborted record.
    pub partitions: [Vec<Option<Row>>; PARTITIONS],
    pub is_away: [bool; PARTITIONS],
    pub acked: Txid,
}

impl Input {
    pub fn end(&self) -> Offsets {
        self.partitions.each_ref().map(Vec::len)
    }

    /// In a batch's order.
    pub fn rows(&self, from: Offsets, until: Offsets) -> Vec<Row> {
        (0..PARTITIONS)
            .flat_map(|index| &self.partitions[index][from[index]..until[index]])
            .flatten()
            .copied()
            .collect()
    }
}

#[derive(Clone)]
pub struct Spout {
    pub input: Arc<Mutex<Input>>,
    pub luck: Arc<Luck>,
    pub kind: SpoutKind,
    pub next: Offsets,
}

impl Spout {
    fn read(&mut self, until: Offsets, supply: Supply) -> Result<Cut> {
        let mut records = Records::new(Origin { source: "input".into(), partition: None });
        for (k, v) in self.input.lock().rows(std::mem::replace(&mut self.next, until), until) {
            records.push(0, Some(serde_json::json!({"k": k, "v": v}).to_string().as_bytes()));
        }
        let parts = Some(records).filter(|records| records.len() > 0).map(Part::Records).into_iter().collect();
        Ok(Cut { parts, position: Position::new(&until)?, supply, lag: None })
    }
}

#[async_trait]
impl SpoutFactory for Spout {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _name: &str, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl OpenSpout for Spout {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.next = position.map_or(Ok(Offsets::default()), |position| position.read())?;
        Position::new(&self.next)
    }

    /// Takes what has come from a partition or another, so a second attempt rarely has the first one's records.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        if self.input.lock().end().iter().sum::<usize>() < self.next.iter().sum::<usize>() + request.max_records {
            request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        }
        self.luck.pass(Point::Cut).await?;
        let (mut until, mut room, fortune) = (self.next, request.max_records, self.luck.fortune.clone());
        let (end, is_away) = {
            let input = self.input.lock();
            (input.end(), input.is_away)
        };
        let first = fortune.below(PARTITIONS);
        for index in (first..PARTITIONS).chain(0..first).filter(|&index| !is_away[index] && fortune.chance(0.8)) {
            let taken = room.min(end[index] - until[index]);
            (until[index], room) = (until[index] + taken, room - taken);
        }
        self.read(until, if room == 0 { Supply::Plenty } else { Supply::Some })
    }

    async fn replay(&mut self, until: Position, _records: usize) -> Result<Cut> {
        self.luck.pass(Point::Cut).await?;
        let (until, is_away): (Offsets, _) = (until.read()?, self.input.lock().is_away);
        if (0..PARTITIONS).any(|index| is_away[index] && until[index] > self.next[index]) {
            return Err(Error::unavailable("a replay needs a partition that is away"));
        }
        self.luck.fortune.count("replays of a recorded batch", self.luck.name);
        self.read(until, Supply::Some)
    }

    async fn ack(&mut self, txid: Txid, _position: Position) -> Result<()> {
        let mut input = self.input.lock();
        input.acked = input.acked.max(txid);
        Ok(())
    }
}
