//! Stand-ins for the engine's other traits, and an engine made of them.

use super::faults::{Faults, Point};
use crate::{
    base::{Result, Txid, planted},
    data::{Chunk, Column, Origin, Type},
    engine::{Engine, Ownership, WallClock, monitor::Monitor},
    format::Records,
    kafka::Cluster,
    ledger::Ledger,
    plan::Plan,
    runtime::{Operator, Output},
    server::Settings,
    sink::{Job, Prepared, Target},
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, Supply},
    state::{OverlayStore, Position, Receipt, Snapshot, Store, Update, WriteBatch, key},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::{Arc, LazyLock};
use tokio::{sync::watch, time::Instant};

pub fn monitors(plan: &Plan) -> Vec<Arc<Monitor>> {
    Monitor::all(plan, &Default::default()).unwrap()
}

pub fn engine(
    plan: Arc<Plan>,
    monitor: Arc<Monitor>,
    store: Arc<dyn Store>,
    ledger: Arc<dyn Ledger>,
    ownership: Arc<dyn Ownership>,
    clock: Arc<TestClock>,
) -> Engine {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Settings::default().cluster().unwrap());
    let mut cluster = CLUSTER.clone();
    // A cache of a few cells, so that both it and the store are read.
    cluster.memory.cell_cache = 1000;
    let (group, own_outputs, folder, stop, calls) = Default::default();
    Engine {
        monitor,
        plan,
        store,
        ledger,
        ownership,
        clock,
        environment: Environment { cluster, shard: crate::base::Shard::ONLY, group, fetch_memory: 0, own_outputs },
        deployment: "test".to_owned(),
        folder,
        goal: crate::engine::Goal::Run,
        address: None,
        stop,
        calls,
    }
}

/// The time since an instant, from a given reading on.
pub struct TestClock(pub Instant, pub i64);

impl WallClock for TestClock {
    fn now_ms(&self) -> i64 {
        self.0.elapsed().as_millis() as i64 + self.1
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

pub struct TestStore(pub Arc<OverlayStore>, pub Arc<dyn Faults>);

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
        Ok(Cut::new(vec![Part::Records(records)], Position::new(&self.next)?, supply))
    }
}

#[async_trait]
impl SpoutFactory for TestSpout {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _name: &str, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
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

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        self.read(batch.until.read::<usize>()? - self.next)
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

pub struct TestTarget(pub Arc<Mutex<Table>>, pub Arc<dyn Faults>);

#[async_trait]
impl Target for TestTarget {
    fn name(&self) -> &str {
        "stdout"
    }

    async fn prepare(&self, _job: &Job, _committed: Txid) -> Result<Prepared> {
        Ok(Prepared::default())
    }

    async fn apply(&self, _job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        self.1.pass(Point::Apply).await?;
        {
            let mut table = self.0.lock();
            table.offers.push(txid.0);
            if table.txid < txid || planted!(TargetIgnoresTxid) {
                table.txid = txid;
                table.lines.extend(std::str::from_utf8(&content).unwrap().lines().map(str::to_owned));
            }
        }
        self.1.pass(Point::Applied).await?;
        Ok(None)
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
