//! Puts each shard's engine together from real parts, and runs them.

use super::{client::Client, ends, http, listener, owners::Owners, remote::Remote, settings::Settings, status};
use crate::{
    base::{Budget, Error, Result, Shard, blocking},
    cluster::{OwnersGroup, Spare},
    engine::{Backlog, Engine, Goal, Monitor, Queries, SoleOwner, SystemClock},
    kafka::Cluster,
    ledger::{KafkaLedger, Ledger, LocalLedger},
    plan::Plan,
    runtime::Counter,
    spout::Environment,
    state::{DataFolder, NumberedStore, RocksStore, Store, StoreMemory},
    topology::{LedgerKind, Topology},
};
use futures::{StreamExt, stream::FuturesUnordered};
use std::{
    net::SocketAddr,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tracing::{Instrument, Span};

/// Takes the published snapshots back, which would otherwise keep the stores open for as long as a [`Client`] lives.
struct Withdraws<'a>(&'a [Arc<Monitor>]);

impl Drop for Withdraws<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|monitor| monitor.withdraw());
    }
}

/// A checked topology, ready to run in this process.
pub struct Daemon {
    pub(crate) plan: Arc<Plan>,
    pub(crate) owners: Owners,
    pub(crate) cluster: Cluster,
    pub(crate) backlog: Backlog,
    queries: Arc<Queries>,
    pub(super) settings: Settings,
    pub(super) goal: Goal,
    stays: bool,
}

impl Daemon {
    /// Checks the topology and the settings. It touches neither Kafka nor the disk.
    pub fn new(topology: &Topology, settings: Settings) -> Result<Self> {
        Self::planned(Plan::new(topology)?, settings)
    }

    pub(crate) fn planned(plan: Plan, settings: Settings) -> Result<Self> {
        Self::with_backlog(plan, settings, Backlog::default())
    }

    pub(super) fn with_backlog(plan: Plan, settings: Settings, backlog: Backlog) -> Result<Self> {
        let (monitors, cluster) = (Monitor::all(&plan, &backlog)?, settings.cluster()?);
        let (plan, budget, timeout) = (Arc::new(plan), Budget::new(cluster.memory.queries), settings.query_timeout);
        let owners = Owners::new(plan.clone(), monitors);
        let queries = Arc::new(Queries {
            plan: plan.clone(),
            state: Arc::new(owners.clone()),
            monitor: owners.monitors()[0].clone(),
            clock: Arc::new(SystemClock),
            budget,
            timeout,
        });
        Ok(Self { plan, owners, cluster, backlog, queries, settings, goal: Goal::Run, stays: false })
    }

    /// A way to ask its queries from this process, while it runs.
    pub fn client(&self) -> Client {
        Client(self.queries.clone())
    }

    /// Also ends once Kafka spouts have caught up and committed, and a batch interval brings no more.
    pub fn until_idle(mut self) -> Self {
        self.goal = Goal::CatchUp;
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
        let mut address = None;
        let routes = |guard, bound: SocketAddr| {
            address =
                self.settings.advertise.clone().or_else(|| (!bound.ip().is_unspecified()).then(|| bound.to_string()));
            Ok(http::routes(self.queries.clone(), self.owners.clone(), &self.settings, guard))
        };
        let server = self
            .settings
            .listen
            .as_ref()
            .map(|address| listener::serve(address, &self.settings, routes))
            .transpose()?;
        let spare = if self.settings.standby { Spare::Follows } else { Spare::Waits };
        let engines = self.assemble(&folder, spare, address.filter(|_| self.has_group())).await?;
        let _watching = ends::watch(&self.plan, &engines[0].environment, self.owners.monitors())?;
        let outcome = self.drive(&engines, shutdown).await;
        drop(server);
        Self::close(&engines).await;
        outcome
    }

    pub(super) async fn close(engines: &[Arc<Engine>]) {
        futures::future::join_all(engines.iter().map(|engine| engine.store.close())).await;
    }

    /// A shard that fails ends the others too, each after its batch in hand.
    pub(super) async fn drive(&self, engines: &[Arc<Engine>], shutdown: impl Future<Output = ()>) -> Result<()> {
        let (_ends_queries, stop, failed) =
            (Withdraws(self.owners.monitors()), &engines[0].stop, CancellationToken::new());
        let (mut failure, began) = (None, Instant::now());
        let ended = {
            let mut running = pin!(async {
                let mut tasks: FuturesUnordered<_> = engines.iter().cloned().map(spawn).collect();
                while let Some(outcome) = tasks.next().await {
                    if let Err(error) = outcome.map_err(Error::from).flatten() {
                        failure.get_or_insert(error);
                        failed.cancel();
                    }
                }
                if failure.is_none() && self.goal != Goal::Drain {
                    self.summarize(began.elapsed());
                    if self.stays {
                        stop.cancelled().await;
                    }
                }
            });
            let is_over = tokio::select! {
                biased;
                () = &mut running => true,
                () = failed.cancelled() => false,
                () = self.drained() => false,
                () = shutdown => {
                    tracing::info!("Ending after the batch in hand");
                    false
                }
            };
            stop.cancel();
            is_over || tokio::time::timeout(self.settings.shutdown_timeout, running).await.is_ok()
        };
        let rows: u64 = self.owners.monitors().iter().map(|monitor| monitor.outbox_rows()).sum();
        if rows > 0 && failure.is_none() {
            tracing::warn!(
                "Ending with {rows} committed rows in the outbox. They are safe there: the next daemon that runs the job \
                 writes those that their sink lacks"
            );
        }
        let timeout = humantime::format_duration(self.settings.shutdown_timeout);
        let late = || {
            Error::failed(format!(
                "the batch in hand did not finish within {timeout}. Nothing is lost: the next start replays it"
            ))
        };
        failure.or_else(|| (!ended).then(late)).map_or(Ok(()), Err)
    }

    /// Returns once several shards have all reached the goal.
    async fn drained(&self) {
        let monitors = self.owners.monitors();
        if self.goal == Goal::Run || self.stays || monitors.len() == 1 {
            return std::future::pending().await;
        }
        let owned = || monitors.iter().filter(|monitor| !monitor.is_standing_by());
        while owned().next().is_none() || !owned().all(|monitor| monitor.is_drained()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn has_group(&self) -> bool {
        self.plan.ledger == LedgerKind::Kafka && !self.cluster.in_process
    }

    /// An engine for each shard. It runs only while the owners' group gives this daemon that shard.
    pub(super) async fn assemble(
        &self,
        folder: &DataFolder,
        spare: Spare,
        address: Option<String>,
    ) -> Result<Vec<Arc<Engine>>> {
        let (plan, cluster, count) = (&self.plan, &self.cluster, self.plan.shards());
        let ledger = || KafkaLedger::new(cluster, &plan.name, Shard { index: 0, count }, plan.sink_topics.clone());
        let ledger = (plan.ledger == LedgerKind::Kafka).then(ledger).transpose()?;
        let group = self.has_group().then(|| folder.member_id()).transpose()?;
        let group = group.map(|member| OwnersGroup::new(cluster, &plan.name, member, count, spare));
        // What a user's own store shows goes by the owner's txid, so only the owner answers for it.
        if let Some(ledger) = ledger.as_ref().filter(|_| group.is_some() && plan.users_states().next().is_none()) {
            self.owners
                .reach_others(ledger.for_shard(0), Remote::new(&self.settings, self.settings.query_timeout / 2)?);
        }
        let (memory, stop, mut engines) =
            (StoreMemory::new(cluster.memory.store, count), CancellationToken::new(), Vec::new());
        for (shard, monitor) in Shard::all(count).zip(self.owners.monitors()) {
            let (path, memory) =
                (DataFolder::store_path(&self.settings.data_dir, &plan.name, shard.index), memory.clone());
            let rocks = blocking(move || RocksStore::open(&path, memory)).await?;
            let store: Arc<dyn Store> = Arc::new(NumberedStore::new(Arc::new(rocks)));
            let ledger: Arc<dyn Ledger> = match &ledger {
                Some(ledger) => Arc::new(ledger.for_shard(shard.index)),
                None => Arc::new(LocalLedger(store.clone())),
            };
            engines.push(Arc::new(Engine {
                plan: plan.clone(),
                store,
                ledger,
                ownership: group
                    .as_ref()
                    .map_or_else(|| Arc::new(SoleOwner) as _, |group| group.seat(shard, monitor.clone())),
                clock: Arc::new(SystemClock),
                monitor: monitor.clone(),
                environment: self.environment(shard),
                deployment: self.settings.deployment.clone(),
                folder: folder.path.clone(),
                goal: self.goal,
                address: address.clone(),
                stop: stop.clone(),
                calls: TaskTracker::new(),
            }));
        }
        Ok(engines)
    }

    pub(super) fn environment(&self, shard: Shard) -> Environment {
        let (plan, cluster) = (&self.plan, &self.cluster);
        Environment {
            cluster: cluster.clone(),
            shard,
            group: plan.name.clone(),
            fetch_memory: cluster.memory.fetch / plan.spouts.len().max(1),
            own_outputs: plan.sink_topics.iter().map(ToString::to_string).chain(plan.targets.keys().cloned()).collect(),
        }
    }

    fn summarize(&self, time: Duration) {
        let (monitors, seconds) = (self.owners.monitors(), time.as_secs_f64());
        let (recent, tallies) =
            (monitors[0].activity.recent(), [Counter::RecordsIn, Counter::RecordsOut, Counter::LateRows]);
        let ([read, written, late], skipped) = (
            tallies.map(|tally| recent.total(tally)),
            recent.total(Counter::BadRecords) + recent.total(Counter::Tombstones),
        );
        if let Some(txid) = status::summary(monitors).committed_txid {
            tracing::info!(
                "Done: read {read} records, wrote {written}, skipped {skipped}, and {late} were late, in {seconds:.1} s. The last batch is {txid}"
            );
        }
    }
}

fn spawn(engine: Arc<Engine>) -> AbortOnDropHandle<Result<()>> {
    let shard = engine.environment.shard;
    let span = if shard.has_peers() { tracing::error_span!("shard", number = shard.index) } else { Span::none() };
    AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await }.instrument(span)))
}
