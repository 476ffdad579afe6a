//! A topic of three partitions with gaps in its offsets, and a spout that finds some of them away.

use super::{injector::FaultInjector, steps::Row, timed::DISORDER};
use crate::{
    base::{Error, Result, Txid},
    data::Origin,
    engine::tests::faults::{Faults, Point},
    format::Records,
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, Supply},
    state::Position,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{ops::Range, sync::Arc};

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

    /// Each with its time in seconds, which rises with its offset but for a little disorder.
    pub fn timed_rows(&self, partition: usize, offsets: Range<usize>) -> impl Iterator<Item = (Row, i64)> {
        offsets.filter_map(move |offset| {
            self.partitions[partition][offset].map(|row| (row, 2 * offset as i64 + row.1 % (DISORDER + 3)))
        })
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
    pub luck: Arc<FaultInjector>,
    pub kind: SpoutKind,
    pub next: Offsets,
}

impl Spout {
    fn read(&mut self, until: Offsets, supply: Supply) -> Result<Cut> {
        let (from, input) = (std::mem::replace(&mut self.next, until), self.input.lock());
        let origin = |partition: usize| Origin { source: "input".into(), partition: Some(partition as i32) };
        let part = |partition: usize| {
            let mut records = Records::new(origin(partition));
            for ((k, v), t) in input.timed_rows(partition, from[partition]..until[partition]) {
                records.push(0, Some(serde_json::json!({"k": k, "v": v, "t": t}).to_string().as_bytes()));
            }
            (records.len() > 0).then_some(Part::Records(records))
        };
        let cut = Cut::new((0..PARTITIONS).filter_map(part).collect(), Position::new(&until)?, supply);
        Ok(Cut { origins: (0..PARTITIONS).map(|partition| (origin(partition), Supply::Some)).collect(), ..cut })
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

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        self.luck.pass(Point::Cut).await?;
        let (until, is_away): (Offsets, _) = (batch.until.read()?, self.input.lock().is_away);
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
