//! Stand-ins for the engine's traits, each with points at which a test can hold it or make it fail.

use crate::{
    data::{Chunk, Column, Error, Origin, Result, Txid, Type},
    engine::{Clock, Ownership},
    format::Records,
    ledger::{Changes, Description, End, Head, Ledger, Transaction},
    operator::{Operator, Output},
    sink::{Job, Target},
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, SpoutFactory, SpoutKind, Supply},
    state::{
        Checkpoint, Key, LedgerId, OverlayStore, Position, Snapshot, Stamped, Store, Update, WriteBatch, journal, key,
    },
};
use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
    time::Duration,
};
use tokio::{
    sync::{oneshot, watch},
    time::Instant,
};

pub const KEEPS_DELETES: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Point {
    Fence,
    /// Before a write to the store lands.
    Write,
    Prepare,
    /// Before a commit takes effect, and after.
    Commit,
    Committed,
    Apply,
    /// Before each record of a replay is read.
    Replay,
}

/// Dropping it lets the call go on.
pub struct Held(oneshot::Sender<()>);

impl Held {
    pub fn fail(self) {
        self.0.send(()).ok();
    }
}

/// One daemon's traps.
#[derive(Default)]
pub struct Traps(Mutex<HashMap<Point, oneshot::Sender<Held>>>);

impl Traps {
    /// Holds the next call that reaches the point.
    pub fn set(&self, point: Point) -> oneshot::Receiver<Held> {
        let (sender, reached) = oneshot::channel();
        self.0.lock().insert(point, sender);
        reached
    }

    async fn pass(&self, point: Point) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let Some(trap) = self.0.lock().remove(&point) else { return Ok(()) };
        let (sender, must_fail) = oneshot::channel();
        trap.send(Held(sender)).ok();
        must_fail.await.map_or(Ok(()), |()| Err(Error::unavailable(format!("a fault at {point:?}"))))
    }
}

pub struct TestClock(pub Instant);

impl Clock for TestClock {
    fn now_ms(&self) -> i64 {
        self.0.elapsed().as_millis() as i64
    }
}

/// A daemon asks before it fences, and never notices by itself that it has lost the shard.
pub struct TestOwnership {
    pub owner: watch::Receiver<char>,
    pub name: char,
}

#[async_trait]
impl Ownership for TestOwnership {
    async fn acquire(&self) -> Result<()> {
        self.owner.clone().wait_for(|owner| *owner == self.name).await.unwrap();
        Ok(())
    }

    async fn lost(&self) {
        std::future::pending().await
    }
}

pub struct TestStore(pub Arc<OverlayStore>, pub Arc<Traps>);

#[async_trait]
impl Store for TestStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.0.snapshot().await
    }

    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        self.1.pass(Point::Write).await?;
        self.0.write(batch, sync).await
    }

    async fn clear(&self) -> Result<()> {
        self.0.clear().await
    }

    fn size(&self) -> u64 {
        0
    }
}

/// The ledger topic: its committed records by offset.
#[derive(Default)]
pub struct Log {
    records: BTreeMap<i64, (Key, Option<Vec<u8>>)>,
    end: i64,
    pub epoch: u64,
    /// Every checkpoint that was committed, which compaction leaves alone.
    pub history: Vec<Checkpoint>,
}

impl Log {
    fn append(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        self.records.insert(self.end, (key.into(), value));
        self.end += 1;
    }

    /// Keeps only each key's last record, and with `drops_deletes` not even that if it is a delete.
    pub fn compact(&mut self, drops_deletes: bool) {
        let last: HashMap<Key, i64> = self.records.iter().map(|(offset, (key, _))| (key.clone(), *offset)).collect();
        self.records.retain(|offset, (key, value)| last[key] == *offset && (value.is_some() || !drops_deletes));
    }
}

pub struct TestLedger {
    pub log: Arc<Mutex<Log>>,
    pub traps: Arc<Traps>,
    /// The epoch that it fenced with, and its open transaction.
    pub producer: Mutex<(u64, Option<Arc<Transaction>>)>,
}

#[async_trait]
impl Ledger for TestLedger {
    async fn open(&self, _create: bool) -> Result<Option<Description>> {
        let id = LedgerId::Kafka { cluster: "test".to_owned(), topic: "test".to_owned() };
        Ok(Some(Description { id, keeps_deletes: KEEPS_DELETES }))
    }

    async fn fence(&self) -> Result<()> {
        self.traps.pass(Point::Fence).await?;
        let mut log = self.log.lock();
        log.epoch += 1;
        *self.producer.lock() = (log.epoch, None);
        Ok(())
    }

    async fn head(&self, _end: End) -> Result<Option<Head>> {
        let log = self.log.lock();
        Ok(log.history.last().map(|checkpoint| Head { checkpoint: checkpoint.clone(), offset: log.end }))
    }

    /// One record a page, each looked up only when it is asked for, so that compaction can overtake the reader.
    async fn changes(&self, offsets: Range<i64>) -> Result<Changes> {
        let reader = (self.log.clone(), self.traps.clone(), offsets);
        let pages = futures::stream::try_unfold(reader, async |(log, traps, offsets)| {
            traps.pass(Point::Replay).await?;
            let next =
                log.lock().records.range(offsets.clone()).next().map(|(offset, record)| (offset + 1, record.clone()));
            Ok(next.map(|(reached, (key, value))| {
                let mut page = WriteBatch::default();
                match value {
                    Some(value) => page.put(&key, |out| out.extend(value)),
                    None => page.delete(&key),
                }
                ((page, reached), (log, traps, reached..offsets.end))
            }))
        });
        Ok(pages.boxed())
    }

    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()> {
        self.traps.pass(Point::Prepare).await?;
        self.producer.lock().1 = Some(transaction);
        Ok(())
    }

    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64> {
        self.traps.pass(Point::Commit).await?;
        let end = {
            let (mut log, (epoch, transaction)) = (self.log.lock(), &mut *self.producer.lock());
            let transaction =
                transaction.take().filter(|_| *epoch == log.epoch).ok_or_else(|| Error::unavailable("fenced"))?;
            for (key, cell) in &transaction.cells {
                let mut stamped = Vec::new();
                let value = cell.value.as_ref().map(|value| Stamped::encode(&mut stamped, cell.txid, value));
                log.append(key, value.map(|()| stamped));
            }
            log.append(journal::LEDGER_KEY, Some(Vec::new()));
            log.history.push(checkpoint);
            log.end
        };
        self.traps.pass(Point::Committed).await.map(|()| end)
    }
}

#[derive(Default)]
pub struct Topic {
    pub lines: Vec<String>,
    pub acked: usize,
}

#[derive(Clone)]
pub struct TestSpout {
    pub topic: Arc<Mutex<Topic>>,
    pub kind: SpoutKind,
    pub next: usize,
}

impl TestSpout {
    fn read(&mut self, count: usize) -> Result<Cut> {
        let (topic, mut records) =
            (self.topic.lock(), Records::new(Origin { source: "test".into(), partition: Some(0) }));
        for line in topic.lines.iter().skip(self.next).take(count) {
            records.push(self.next as i64, Some(line.as_bytes()));
            self.next += 1;
        }
        let supply = match records.len() == count {
            true => Supply::Plenty,
            false if self.kind.is_finite => Supply::Ended,
            false => Supply::CaughtUp,
        };
        Ok(Cut {
            parts: vec![Part::Records(records)],
            position: Position::new(&self.next)?,
            group_offsets: Vec::new(),
            supply,
            lag: None,
        })
    }
}

#[async_trait]
impl SpoutFactory for TestSpout {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl OpenSpout for TestSpout {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.next = position.map_or(Ok(0), |position| position.read())?;
        Position::new(&self.next)
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        if self.topic.lock().lines.len() < self.next + request.max_records {
            request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        }
        self.read(request.max_records)
    }

    async fn replay(&mut self, until: Position, _records: usize) -> Result<Cut> {
        self.read(until.read::<usize>()? - self.next)
    }

    async fn ack(&mut self, _txid: Txid, position: Position) -> Result<()> {
        self.topic.lock().acked = position.read()?;
        Ok(())
    }
}

/// A target that all daemons share, as they would a database.
#[derive(Default)]
pub struct Table {
    pub txid: Txid,
    pub lines: Vec<String>,
    /// Every batch that it was offered, taken or not.
    pub offers: Vec<u64>,
}

pub struct TestTarget(pub Arc<Mutex<Table>>, pub Arc<Traps>);

#[async_trait]
impl Target for TestTarget {
    fn name(&self) -> &str {
        "stdout"
    }

    async fn prepare(&self, _job: &Job, _committed: Txid) -> Result<()> {
        Ok(())
    }

    async fn apply(&self, _job: &Job, txid: Txid, content: Vec<u8>) -> Result<()> {
        self.1.pass(Point::Apply).await?;
        let mut table = self.0.lock();
        table.offers.push(txid.0);
        if table.txid < txid {
            table.txid = txid;
            table.lines.extend(String::from_utf8(content).unwrap().lines().map(str::to_owned));
        }
        Ok(())
    }
}

/// Deletes the cells of `totals` whose keys are in its rows' first field.
#[derive(Default)]
pub struct Deleter(std::collections::BTreeSet<Vec<u8>>);

#[async_trait]
impl Operator for Deleter {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        for row in 0..chunk.len() {
            let mut encoded = Vec::new();
            key::encode(&mut encoded, &Column::new(&chunk.columns[0], &Type::String).get(row));
            self.0.insert(encoded);
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let state = out.task.batch.manifest.state("totals")?.id;
        out.task
            .batch
            .cells
            .update(self.0.iter().map(|key| state.key(key)).collect(), |_, _, _| Ok(Update::Delete))
            .await
    }
}
