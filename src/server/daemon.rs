//! Puts an engine together from real parts, and runs it.

use super::{Client, Settings, http, listener};
use crate::{
    cluster::OwnersGroup,
    data::{Budget, Error, Result, blocking},
    engine::{Engine, Monitor, Ownership, Queries, SoleOwner, SystemClock},
    kafka::Cluster,
    ledger::{KafkaLedger, Ledger, LocalLedger},
    plan::Plan,
    spout::Environment,
    state::{DataFolder, RocksStore, Store},
    topology::{LedgerKind, Topology},
};
use std::{pin::pin, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Takes the published snapshot back, which would otherwise keep the store open for as long as a [`Client`] lives.
struct Withdraws<'a>(&'a Monitor);

impl Drop for Withdraws<'_> {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

/// A checked topology, ready to run in this process.
pub struct Daemon {
    pub(crate) plan: Arc<Plan>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) cluster: Cluster,
    queries: Arc<Queries>,
    pub(super) settings: Settings,
    until_idle: bool,
    stays: bool,
}

impl Daemon {
    /// Checks the topology and the settings. It touches neither Kafka nor the disk.
    pub fn new(topology: &Topology, settings: Settings) -> Result<Self> {
        Self::planned(Plan::new(topology)?, settings)
    }

    pub(crate) fn planned(plan: Plan, settings: Settings) -> Result<Self> {
        let (monitor, cluster) = (Monitor::new(&plan)?, settings.cluster()?);
        let (plan, budget, timeout) = (Arc::new(plan), Budget::new(cluster.memory.queries), settings.query_timeout);
        let queries = Arc::new(Queries {
            plan: plan.clone(),
            monitor: monitor.clone(),
            clock: Arc::new(SystemClock),
            budget,
            timeout,
        });
        Ok(Self { plan, monitor, cluster, queries, settings, until_idle: false, stays: false })
    }

    /// A way to ask its queries from this process, while it runs.
    pub fn client(&self) -> Client {
        Client(self.queries.clone())
    }

    /// Also ends once Kafka spouts have caught up and committed.
    pub fn until_idle(mut self) -> Self {
        self.until_idle = true;
        self
    }

    /// Goes on answering queries after the input has ended, until it is shut down.
    pub fn stay(mut self) -> Self {
        self.stays = true;
        self
    }

    /// Runs until every spout has ended, or until the batch in hand is done once `shutdown` is ready.
    ///
    /// While a server is away it waits and tries again. An error needs a person, and loses nothing.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let folder = DataFolder::lock(&self.settings.data_dir, &self.plan.name)?;
        let routes = |guard, _| Ok(http::routes(self.queries.clone(), self.settings.deployment.clone(), guard));
        let server = self
            .settings
            .listen
            .as_ref()
            .map(|address| listener::serve(address, &self.settings, routes))
            .transpose()?;
        let engine = self.assemble(&folder, true).await?;
        let outcome = self.drive(&engine, shutdown).await;
        drop(server);
        engine.store.close().await;
        outcome
    }

    async fn drive(&self, engine: &Engine, shutdown: impl Future<Output = ()>) -> Result<()> {
        let _ends_queries = Withdraws(&self.monitor);
        let mut running = pin!(async {
            engine.run().await?;
            self.summarize();
            if self.stays {
                engine.stop.cancelled().await;
            }
            Ok(())
        });
        tokio::select! {
            outcome = &mut running => return outcome,
            () = shutdown => engine.stop.cancel(),
        }
        tracing::info!("Ending after the batch in hand");
        let timeout = self.settings.shutdown_timeout;
        tokio::time::timeout(timeout, running).await.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(timeout);
            Err(Error::failed(format!(
                "the batch in hand did not finish within {timeout}. Nothing is lost: the next start replays it"
            )))
        })
    }

    pub(super) async fn assemble(&self, folder: &DataFolder, stands_by: bool) -> Result<Engine> {
        let (plan, cluster) = (&self.plan, &self.cluster);
        let (path, memory) = (DataFolder::store_path(&self.settings.data_dir, &plan.name), cluster.memory.store);
        let store: Arc<dyn Store> = Arc::new(blocking(move || RocksStore::open(&path, memory)).await?);

        let ledger: Arc<dyn Ledger> = match plan.ledger {
            LedgerKind::Kafka => Arc::new(KafkaLedger::new(cluster, &plan.name, plan.sink_topics.clone())?),
            LedgerKind::Local => Arc::new(LocalLedger(store.clone())),
        };
        let ownership: Arc<dyn Ownership> = if plan.ledger == LedgerKind::Kafka && !cluster.in_process {
            let mut group = OwnersGroup::new(cluster, &plan.name, folder.member_id()?, self.monitor.clone());
            group.stands_by = stands_by;
            Arc::new(group)
        } else {
            Arc::new(SoleOwner)
        };
        Ok(Engine {
            plan: plan.clone(),
            store,
            ledger,
            ownership,
            clock: Arc::new(SystemClock),
            monitor: self.monitor.clone(),
            environment: self.environment(),
            deployment: self.settings.deployment.clone(),
            folder: folder.path.clone(),
            until_idle: self.until_idle,
            stop: CancellationToken::new(),
            calls: TaskTracker::new(),
        })
    }

    pub(super) fn environment(&self) -> Environment {
        let (plan, cluster) = (&self.plan, &self.cluster);
        Environment {
            cluster: cluster.clone(),
            group: plan.name.clone(),
            fetch_memory: cluster.memory.fetch / plan.spouts.len().max(1),
            own_outputs: plan.sink_topics.iter().map(ToString::to_string).chain(plan.targets.keys().cloned()).collect(),
        }
    }

    fn summarize(&self) {
        let status = self.monitor.status();
        if let Some(txid) = status.committed_txid {
            let records: u64 = status.spouts.values().map(|spout| spout.records).sum();
            tracing::info!("Done: read {records} records. The last batch is {txid}");
        }
    }
}
