//! One job, its input, ledger and target, and daemons that each have a disk of their own.

use super::{
    faults::{Held, Point, Traps},
    ledger::TestLedger,
    log::{KEEPS_DELETES, Log},
    parts::{DeleteNode, Table, TestClock, TestOwnership, TestSpout, TestStore, TestTarget, Topic, engine, monitors},
};
use crate::{
    base::Result,
    data::Type,
    engine::{Committed, Monitor, Query},
    format::Format,
    logical::LedgerKind,
    plan::Plan,
    sink::Sink,
    spout::SpoutKind,
    state::{OverlayStore, StateId, Store, USUAL_STALE_BYTES},
    topology::{Source, Stream, Topology},
};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

pub struct World {
    pub topic: Arc<Mutex<Topic>>,
    pub log: Arc<Mutex<Log>>,
    pub table: Arc<Mutex<Table>>,
    /// By the name of the daemon. A disk outlives its daemon.
    pub disks: HashMap<char, Arc<OverlayStore>>,
    /// The daemon that the owners' group names.
    pub owner: watch::Sender<char>,
    /// Daemons that start meanwhile keep the job at format 1.
    pub has_old_daemon: bool,
    pub spout: SpoutKind,
    pub batch_memory: usize,
    pub build: Build,
    began: Instant,
}

/// Adds the job's steps to its input.
pub type Build = Box<dyn Fn(&Topology, Stream)>;

/// The usual job: the state `totals` adds up `n` by `key`, and a row with no `n` deletes its key.
pub fn totals(input: &Stream) {
    input.filter_sql("n IS NULL").step(DeleteNode);
    let state = input.filter_sql("n IS NOT NULL").group_by(&["key"]).persistent_aggregate("totals", [("n", "sum(n)")]);
    state.new_values_stream().each_sql(&[("row", "key || '=' || n")]).project(&["row"]).to(Sink::stdout().text());
}

/// Waits long enough for every daemon to do all that it can. Time is simulated, so it costs nothing.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(5)).await;
}

impl World {
    pub fn new() -> Self {
        Self {
            topic: Arc::default(),
            log: Arc::new(Mutex::new(Log::new(KEEPS_DELETES, 1, USUAL_STALE_BYTES))),
            table: Arc::default(),
            disks: HashMap::new(),
            owner: watch::Sender::new('A'),
            has_old_daemon: false,
            spout: SpoutKind::default(),
            batch_memory: 64 << 20,
            build: Box::new(|_, input| totals(&input)),
            began: Instant::now(),
        }
    }

    /// Sends a record for each word: `x` adds 1 to x, and `-x` deletes it.
    pub fn send(&self, words: &str) {
        self.topic.lock().lines.extend(words.split_whitespace().map(|word| match word.strip_prefix('-') {
            Some(key) => format!(r#"{{"key": "{key}"}}"#),
            None => format!(r#"{{"key": "{word}", "n": 1}}"#),
        }));
    }

    /// Sends each part as a batch of its own.
    pub async fn commit(&self, batches: &[&str]) {
        for words in batches {
            self.send(words);
            settle().await;
        }
    }

    pub fn output(&self) -> String {
        self.table.lock().lines.join(" ")
    }

    /// Starts a daemon as the owner, and lets it recover.
    pub async fn start(&mut self, name: char) -> Daemon {
        let daemon = self.spawn(name);
        settle().await;
        daemon
    }

    /// Starts a daemon as the owner. It runs from the next `await` on, so traps can be set first.
    pub fn spawn(&mut self, name: char) -> Daemon {
        self.owner.send_replace(name);
        let topology = Topology::new("test");
        let traps = Arc::new(Traps::default());
        let spout = Arc::new(TestSpout { topic: self.topic.clone(), kind: self.spout, next: 0 });
        let source =
            Source::decoded(Format::json().field("key", Type::String).field("n", Type::Int), false, |_, _| Ok(spout));
        (self.build)(&topology, topology.ledger(LedgerKind::Kafka).parallelism(1).new_stream("input", source));
        let mut plan = Plan::new(&topology).unwrap();
        plan.targets
            .insert("stdout".to_owned(), Arc::new(TestTarget { table: self.table.clone(), faults: traps.clone() }));
        let plan = Arc::new(plan);
        let disk = self.disks.entry(name).or_default().clone();
        let mut engine = engine(
            plan.clone(),
            monitors(&plan).remove(0),
            Arc::new(TestStore { store: disk.clone(), faults: traps.clone() }),
            Arc::new(TestLedger::only(&self.log, traps.clone())),
            Arc::new(TestOwnership { owner: self.owner.subscribe(), name, has_old_daemon: self.has_old_daemon }),
            Arc::new(TestClock { began: self.began, began_ms: 0 }),
        );
        engine.environment.cluster.memory.batches = self.batch_memory;
        let monitor = engine.monitor.clone();
        Daemon {
            traps,
            monitor,
            plan,
            disk,
            task: AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await })),
        }
    }
}

/// An engine that is running. To drop it is `kill -9`.
pub struct Daemon {
    pub traps: Arc<Traps>,
    pub monitor: Arc<Monitor>,
    pub task: AbortOnDropHandle<Result<()>>,
    pub plan: Arc<Plan>,
    disk: Arc<OverlayStore>,
}

impl Daemon {
    /// Returns once a call has reached the point, and holds it there.
    pub async fn hold(&self, point: Point) -> Held {
        let reached = tokio::time::timeout(Duration::from_secs(60), self.traps.set(point)).await;
        reached.unwrap_or_else(|_| panic!("nothing reached {point:?}")).unwrap()
    }

    pub async fn kill_at(self, point: Point) {
        let _held = self.hold(point).await;
        self.task.abort();
        self.task.await.unwrap_err();
    }

    /// What a query finds, such as `x=1 y=2`.
    pub async fn totals(&self) -> String {
        self.read(&self.monitor.committed().expect("it answers no queries")).await
    }

    pub async fn read(&self, committed: &Committed) -> String {
        let mut rows = Vec::new();
        let collect = |json: &[u8]| {
            let row: serde_json::Value = serde_json::from_slice(json).unwrap();
            rows.push(format!("{}={}", row["key"].as_str().unwrap(), row["n"]));
            Ok(())
        };
        committed.rows(&Query::new(&self.plan.states[0], &[]).unwrap(), collect).await.unwrap();
        rows.join(" ")
    }

    /// How many entries of a state are on its disk.
    pub async fn stored(&self, state: StateId) -> usize {
        self.disk.snapshot().await.unwrap().scan(&state.key(&[]), None, usize::MAX).await.unwrap().len()
    }

    pub fn replays(&self) -> u64 {
        self.monitor.metrics.replays.get()
    }
}
