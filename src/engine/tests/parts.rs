//! Stand-ins for the engine's other traits, and an engine made of them.

use super::faults::{Faults, Point};
use crate::{
    base::{Result, Shard, Txid, planted},
    data::{Chunk, Column, Origin, Type},
    engine::{Backlog, Engine, Goal, Monitor, Ownership, WallClock},
    format::Records,
    kafka::Cluster,
    ledger::Ledger,
    logical::{Context, Derived, Lowering, Operation},
    plan::Plan,
    runtime::{Access, Operator, Output, Wait},
    server::Settings,
    sink::{Job, Prepared, Target},
    spout::{Cut, CutRequest, Environment, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, Supply},
    state::{OverlayStore, Position, Receipt, Snapshot, Store, WriteBatch, key},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, LazyLock},
};
use tokio::{sync::watch, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// A monitor for each of a plan's shards.
pub fn monitors(plan: &Plan) -> Vec<Arc<Monitor>> {
    Monitor::all(plan, &Backlog::default()).unwrap()
}

/// An engine for the only shard of a job, which runs until it is stopped.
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
    let environment = Environment {
        cluster,
        shard: Shard::ONLY,
        group: String::new(),
        fetch_memory: 0,
        own_outputs: Default::default(),
    };
    Engine {
        monitor,
        plan,
        store,
        ledger,
        ownership,
        clock,
        environment,
        deployment: "test".to_owned(),
        folder: PathBuf::new(),
        goal: Goal::Run,
        address: None,
        stop: CancellationToken::new(),
        calls: TaskTracker::new(),
    }
}

/// A wall clock that follows tokio's. It read `began_ms` at the instant `began`.
pub struct TestClock {
    pub began: Instant,
    pub began_ms: i64,
}

impl WallClock for TestClock {
    fn now_ms(&self) -> i64 {
        self.began_ms + self.began.elapsed().as_millis() as i64
    }
}

/// A daemon asks before it fences, and never notices by itself that it has lost the shard.
pub struct TestOwnership {
    pub owner: watch::Receiver<char>,
    pub name: char,
    pub has_old_daemon: bool,
}

#[async_trait]
impl Ownership for TestOwnership {
    async fn acquire(&self) -> Result<()> {
        self.owner.clone().wait_for(|owner| *owner == self.name).await.unwrap();
        Ok(())
    }

    async fn are_all_up_to_date(&self) -> Result<bool> {
        Ok(!self.has_old_daemon)
    }

    async fn lost(&self) {
        std::future::pending().await
    }
}

/// A store in memory, whose writes can be held or made to fail.
pub struct TestStore {
    pub store: Arc<OverlayStore>,
    pub faults: Arc<dyn Faults>,
}

#[async_trait]
impl Store for TestStore {
    async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.store.snapshot().await
    }

    async fn write(&self, batch: WriteBatch, sync: bool) -> Result<()> {
        self.faults.pass(Point::Write).await?;
        self.store.write(batch, sync).await
    }

    async fn clear(&self) -> Result<()> {
        self.store.clear().await
    }

    fn size(&self) -> u64 {
        0
    }
}

/// An input topic of one partition.
#[derive(Default)]
pub struct Topic {
    pub lines: Vec<String>,
    /// The position that a spout last heard had committed.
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
        let topic = self.topic.lock();
        let mut records = Records::new(Origin { source: "test".into(), partition: Some(0) });
        for line in topic.lines.iter().skip(self.next).take(count) {
            records.push(self.next as i64, Some(line.as_bytes()));
            self.next += 1;
        }
        let supply = if records.len() == count {
            Supply::Plenty
        } else if self.kind.is_finite {
            Supply::Ended
        } else {
            Supply::CaughtUp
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
        self.next = match position {
            Some(position) => position.read()?,
            None => 0,
        };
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

/// What a target writes to. All daemons share it, as they would a database.
#[derive(Default)]
pub struct Table {
    /// The last batch that the table took.
    pub txid: Txid,
    pub lines: Vec<String>,
    /// Every batch that it was offered, taken or not.
    pub offers: Vec<u64>,
}

pub struct TestTarget {
    pub table: Arc<Mutex<Table>>,
    pub faults: Arc<dyn Faults>,
}

#[async_trait]
impl Target for TestTarget {
    fn name(&self) -> &str {
        "stdout"
    }

    async fn prepare(&self, _job: &Job, _committed: Txid) -> Result<Prepared> {
        Ok(Prepared::default())
    }

    async fn apply(&self, _job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        self.faults.pass(Point::Apply).await?;
        {
            let mut table = self.table.lock();
            table.offers.push(txid.0);
            if table.txid < txid || planted!(TargetIgnoresTxid) {
                table.txid = txid;
                table.lines.extend(std::str::from_utf8(&content).unwrap().lines().map(str::to_owned));
            }
        }
        self.faults.pass(Point::Applied).await?;
        Ok(None)
    }
}

/// Deletes the cells of `totals` whose keys are in its rows' first field.
pub struct DeleteNode;

impl Operation for DeleteNode {
    fn name(&self) -> &'static str {
        "delete"
    }

    fn arguments(&self) -> String {
        String::new()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        Ok(context.input().into())
    }

    fn lower(&self, _context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.step(Access { waits: Wait::Written, ..Access::default() }, |_| Ok(Deleter::default()));
        Ok(())
    }
}

#[derive(Default)]
struct Deleter {
    keys: BTreeSet<Vec<u8>>,
}

#[async_trait]
impl Operator for Deleter {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        for row in 0..chunk.len() {
            let mut encoded = Vec::new();
            key::encode(&mut encoded, &Column::new(&chunk.columns[0], &Type::String).get(row));
            self.keys.insert(encoded);
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let state = out.task.batch.manifest.state("totals")?.id;
        let keys = self.keys.iter().map(|key| state.key(key)).collect();
        out.task.batch.cells.delete(keys).await
    }
}
