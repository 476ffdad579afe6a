//! A topic of three partitions with gaps in its offsets, and a spout that finds some of them away.

use super::{injector::FaultInjector, steps::Row, timed::DISORDER};
use crate::{
    base::{Error, Result, Txid},
    data::Origin,
    engine::tests::faults::{Faults, Point},
    format::Records,
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, Supply},
    state::{Checkpoint, Position},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{ops::Range, sync::Arc};

pub const PARTITIONS: usize = 3;

pub type Offsets = [usize; PARTITIONS];

/// Where a checkpoint says that the spout stands.
pub fn offsets(checkpoint: &Checkpoint) -> Offsets {
    checkpoint.positions["input"].read().unwrap()
}

#[derive(Default)]
pub struct Input {
    /// `None` is a marker, or an aborted record.
    pub partitions: [Vec<Option<Row>>; PARTITIONS],
    pub is_away: [bool; PARTITIONS],
    /// The last batch that any spout has heard had committed.
    pub acked: Txid,
}

impl Input {
    pub fn end(&self) -> Offsets {
        self.partitions.each_ref().map(Vec::len)
    }

    /// A partition's rows, each with its time in seconds, which rises with its offset but for a little disorder.
    pub fn timed_rows(&self, partition: usize, offsets: Range<usize>) -> impl Iterator<Item = (Row, i64)> {
        offsets.filter_map(move |offset| {
            let (k, v) = self.partitions[partition][offset]?;
            Some(((k, v), 2 * offset as i64 + v % (DISORDER + 3)))
        })
    }

    /// The rows between two positions, in a batch's order.
    pub fn rows(&self, from: Offsets, until: Offsets) -> Vec<Row> {
        let mut rows = Vec::new();
        for (index, partition) in self.partitions.iter().enumerate() {
            rows.extend(partition[from[index]..until[index]].iter().flatten());
        }
        rows
    }
}

#[derive(Clone)]
pub struct Spout {
    pub input: Arc<Mutex<Input>>,
    pub injector: Arc<FaultInjector>,
    pub kind: SpoutKind,
    pub next: Offsets,
}

impl Spout {
    fn read(&mut self, until: Offsets, supply: Supply) -> Result<Cut> {
        let input = self.input.lock();
        let mut parts = Vec::new();
        let mut origins = Vec::new();
        for (partition, (&from, &until)) in self.next.iter().zip(&until).enumerate() {
            let origin = Origin { source: "input".into(), partition: Some(partition as i32) };
            let mut records = Records::new(origin.clone());
            for ((k, v), t) in input.timed_rows(partition, from..until) {
                records.push(0, Some(serde_json::json!({"k": k, "v": v, "t": t}).to_string().as_bytes()));
            }
            if records.len() > 0 {
                parts.push(Part::Records(records));
            }
            origins.push((origin, Supply::Some));
        }
        self.next = until;
        Ok(Cut { origins, ..Cut::new(parts, Position::new(&until)?, supply) })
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
        self.next = match position {
            Some(position) => position.read()?,
            None => Offsets::default(),
        };
        Position::new(&self.next)
    }

    /// Takes what has come from a partition or another, so a second attempt rarely has the first one's records.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        if self.input.lock().end().iter().sum::<usize>() < self.next.iter().sum::<usize>() + request.max_records {
            request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        }
        self.injector.pass(Point::Cut).await?;
        let sim = &self.injector.sim;
        let end = self.input.lock().end();
        let is_away = self.input.lock().is_away;
        let mut until = self.next;
        let mut room = request.max_records;
        let first = sim.below(PARTITIONS);
        for index in (first..PARTITIONS).chain(0..first) {
            if !is_away[index] && sim.chance(0.8) {
                let taken = room.min(end[index] - until[index]);
                until[index] += taken;
                room -= taken;
            }
        }
        self.read(until, if room == 0 { Supply::Plenty } else { Supply::Some })
    }

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        self.injector.pass(Point::Cut).await?;
        let until: Offsets = batch.until.read()?;
        let is_away = self.input.lock().is_away;
        if (0..PARTITIONS).any(|index| is_away[index] && until[index] > self.next[index]) {
            return Err(Error::unavailable("a replay needs a partition that is away"));
        }
        self.injector.sim.count("replays of a recorded batch", self.injector.name);
        self.read(until, Supply::Some)
    }

    async fn ack(&mut self, txid: Txid, _position: Position) -> Result<()> {
        let mut input = self.input.lock();
        input.acked = input.acked.max(txid);
        Ok(())
    }
}
