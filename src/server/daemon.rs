//! Puts each shard's engine together from real parts, and runs them.
//!
//! A daemon has an engine for every shard, whether it owns the shard or stands by. All its engines share one `stop`
//! token, so they end together.

use super::{
    client::Client,
    ends, http,
    listener::{self, Server},
    owners::Owners,
    remote::Remote,
    settings::Settings,
    status,
};
use crate::{
    base::{Error, Result, Shard, blocking},
    cluster::{OwnersGroup, Spare},
    engine::{Backlog, Engine, Goal, Monitor, Ownership, Queries, SoleOwner, SystemClock},
    kafka::Cluster,
    ledger::{KafkaLedger, Ledger, LocalLedger},
    logical::LedgerKind,
    plan::Plan,
    runtime::Counter,
    spout::Environment,
    state::{DataFolder, NumberedStore, RocksStore, Store, StoreMemory},
    topology::Topology,
};
use futures::{StreamExt, stream::FuturesUnordered};
use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use tracing::{Instrument, Span};

/// How often a daemon of several shards checks whether they have all drained.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A checked topology, ready to run in this process.
pub struct Daemon {
    pub(crate) plan: Arc<Plan>,
    pub(crate) owners: Owners,
    /// The settings that concern Kafka.
    pub(crate) cluster: Cluster,
    /// The work that is left, for progress bars and the status.
    pub(crate) backlog: Backlog,
    queries: Arc<Queries>,
    pub(super) settings: Settings,
    pub(super) goal: Goal,
    /// Whether the daemon goes on answering queries after its engines have ended.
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

    /// As [`Self::planned`], for a daemon that reports its progress to another's backlog.
    pub(super) fn with_backlog(plan: Plan, settings: Settings, backlog: Backlog) -> Result<Self> {
        let monitors = Monitor::all(&plan, &backlog)?;
        let cluster = settings.cluster()?;
        let plan = Arc::new(plan);
        let owners = Owners::new(plan.clone(), monitors);
        let queries = Arc::new(Queries::new(
            plan.clone(),
            Arc::new(owners.clone()),
            owners.monitors()[0].clone(),
            Arc::new(SystemClock),
            cluster.memory.queries,
            settings.query_timeout,
        ));
        Ok(Self { plan, owners, cluster, backlog, queries, settings, goal: Goal::Run, stays: false })
    }

    /// A way to ask the daemon's queries from this process, while it runs.
    pub fn client(&self) -> Client {
        Client { queries: self.queries.clone() }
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
        let server = self.serve_http()?;
        let address = server.as_ref().and_then(|server| self.advertised_address(server));
        let spare = if self.settings.standby { Spare::Follows } else { Spare::Waits };
        let engines = self.assemble(&folder, spare, address).await?;
        let _lag_watchers = ends::watch(&self.plan, &engines[0].environment, self.owners.monitors())?;
        let outcome = self.drive(&engines, shutdown).await;
        drop(server);
        Self::close(&engines).await;
        outcome
    }

    /// Starts the HTTP server, unless the settings turn it off.
    fn serve_http(&self) -> Result<Option<Server>> {
        let Some(address) = &self.settings.listen else { return Ok(None) };
        let routes = |guard| http::routes(self.queries.clone(), self.owners.clone(), &self.settings, guard);
        let server = listener::serve(address, &self.settings, routes)?;
        Ok(Some(server))
    }

    /// The address at which other daemons can reach this one, if there can be others and it is known.
    fn advertised_address(&self, server: &Server) -> Option<String> {
        if !self.has_group() {
            return None;
        }
        match &self.settings.advertise {
            Some(address) => Some(address.clone()),
            None if server.address.ip().is_unspecified() => None,
            None => Some(server.address.to_string()),
        }
    }

    /// Whether daemons share out the job's shards through an owners' group. Otherwise this one is the sole owner.
    fn has_group(&self) -> bool {
        self.plan.ledger == LedgerKind::Kafka && !self.cluster.in_process
    }

    /// Makes an engine for each shard, which runs it only while the owners' group gives this daemon that shard.
    ///
    /// `spare` says what an engine does meanwhile, and `address` is where other daemons can ask for committed state.
    pub(super) async fn assemble(
        &self,
        folder: &DataFolder,
        spare: Spare,
        address: Option<String>,
    ) -> Result<Vec<Arc<Engine>>> {
        let kafka_ledger = self.kafka_ledger()?;
        let group = self.owners_group(folder, spare)?;
        // What a user's own store shows goes by the owner's txid, so only the owner answers queries of such a job.
        if let Some(ledger) = &kafka_ledger
            && group.is_some()
            && self.plan.users_states().next().is_none()
        {
            // Half of the timeout leaves a query time to try a second address.
            let remote = Remote::new(&self.settings, self.settings.query_timeout / 2)?;
            self.owners.reach_others(ledger.for_shard(0), remote);
        }
        let memory = StoreMemory::new(self.cluster.memory.store, self.plan.shards());
        let stop = CancellationToken::new();
        let mut engines = Vec::new();
        for (shard, monitor) in Shard::all(self.plan.shards()).zip(self.owners.monitors()) {
            let store = self.open_store(shard, memory.clone()).await?;
            let ledger = ledger_of(kafka_ledger.as_ref(), shard, &store);
            let ownership: Arc<dyn Ownership> = match &group {
                Some(group) => group.seat(shard, monitor.clone()),
                None => Arc::new(SoleOwner),
            };
            engines.push(Arc::new(Engine {
                plan: self.plan.clone(),
                store,
                ledger,
                ownership,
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

    /// Makes an engine for each of another daemon's that have ended. It has that one's store and its claim to the shard.
    pub(super) fn take_over(&self, ended: &[Arc<Engine>]) -> Result<Vec<Arc<Engine>>> {
        let kafka_ledger = self.kafka_ledger()?;
        let stop = CancellationToken::new();
        let successor = |(engine, monitor): (&Arc<Engine>, &Arc<Monitor>)| {
            Arc::new(Engine {
                plan: self.plan.clone(),
                ledger: ledger_of(kafka_ledger.as_ref(), engine.environment.shard, &engine.store),
                monitor: monitor.clone(),
                environment: self.environment(engine.environment.shard),
                goal: self.goal,
                stop: stop.clone(),
                ..Engine::clone(engine)
            })
        };
        Ok(ended.iter().zip(self.owners.monitors()).map(successor).collect())
    }

    /// The first shard's ledger, from which the others' are made. `None` for a job with the local ledger.
    fn kafka_ledger(&self) -> Result<Option<KafkaLedger>> {
        match self.plan.ledger {
            LedgerKind::Local => Ok(None),
            LedgerKind::Kafka => {
                let first = Shard { index: 0, count: self.plan.shards() };
                let ledger = KafkaLedger::new(&self.cluster, &self.plan.name, first, self.plan.sink_topics.clone())?;
                Ok(Some(ledger))
            }
        }
    }

    fn owners_group(&self, folder: &DataFolder, spare: Spare) -> Result<Option<Arc<OwnersGroup>>> {
        if !self.has_group() {
            return Ok(None);
        }
        let member = folder.member_id()?;
        Ok(Some(OwnersGroup::new(&self.cluster, &self.plan.name, member, self.plan.shards(), spare)))
    }

    async fn open_store(&self, shard: Shard, memory: StoreMemory) -> Result<Arc<dyn Store>> {
        let path = DataFolder::store_path(&self.settings.data_dir, &self.plan.name, shard.index);
        let rocks = blocking(move || RocksStore::open(&path, memory)).await?;
        Ok(Arc::new(NumberedStore::new(Arc::new(rocks))))
    }

    /// What a shard's spouts are opened with.
    pub(super) fn environment(&self, shard: Shard) -> Environment {
        let sink_topics = self.plan.sink_topics.iter().map(ToString::to_string);
        Environment {
            cluster: self.cluster.clone(),
            shard,
            group: self.plan.name.clone(),
            fetch_memory: self.cluster.memory.fetch / self.plan.spouts.len().max(1),
            own_outputs: sink_topics.chain(self.plan.targets.keys().cloned()).collect(),
        }
    }

    /// Runs the engines until they have ended or drained, one has failed, or `shutdown` is ready.
    ///
    /// Engines that are still running then get the shutdown timeout to finish their batch in hand. The error is that
    /// of the first engine that failed.
    pub(super) async fn drive(&self, engines: &[Arc<Engine>], shutdown: impl Future<Output = ()>) -> Result<()> {
        let _ends_queries = WithdrawOnDrop { monitors: self.owners.monitors() };
        let failed = CancellationToken::new();
        // The failure is kept outside `running`, which is dropped unfinished if the timeout passes.
        let mut failure = None;
        let has_ended = {
            let mut running = pin!(self.run_engines(engines, &mut failure, &failed));
            let ended_by_itself = tokio::select! {
                biased;
                () = &mut running => true,
                () = failed.cancelled() => false,
                () = self.drained() => false,
                () = shutdown => {
                    tracing::info!("Ending after the batch in hand");
                    false
                }
            };
            engines[0].stop.cancel();
            ended_by_itself || tokio::time::timeout(self.settings.shutdown_timeout, running).await.is_ok()
        };
        if let Some(error) = failure {
            return Err(error);
        }
        self.warn_of_outbox_rows();
        if !has_ended {
            let timeout = humantime::format_duration(self.settings.shutdown_timeout);
            return Err(Error::failed(format!(
                "the batch in hand did not finish within {timeout}. Nothing is lost: the next start replays it"
            )));
        }
        Ok(())
    }

    /// Runs each engine as a task, and waits for all. The first error goes to `failure`, and cancels `failed`.
    async fn run_engines(&self, engines: &[Arc<Engine>], failure: &mut Option<Error>, failed: &CancellationToken) {
        let began = Instant::now();
        let mut tasks: FuturesUnordered<_> = engines.iter().cloned().map(spawn).collect();
        while let Some(joined) = tasks.next().await {
            if let Err(error) = joined.map_err(Error::from).flatten() {
                failure.get_or_insert(error);
                failed.cancel();
            }
        }
        if failure.is_none() && !self.goal.is_drain() {
            self.log_totals(began.elapsed());
            if self.stays {
                engines[0].stop.cancelled().await;
            }
        }
    }

    /// Returns once all the shards that this daemon runs have reached the goal.
    ///
    /// One of several shards does not end by itself, since the others may yet send it rows. A sole shard does, so for
    /// it this never returns, nor does it for a daemon that is meant to keep running.
    async fn drained(&self) {
        let monitors = self.owners.monitors();
        if self.goal == Goal::Run || self.stays || monitors.len() == 1 {
            return std::future::pending().await;
        }
        let owned = || monitors.iter().filter(|monitor| !monitor.is_standing_by());
        while owned().next().is_none() || !owned().all(|monitor| monitor.is_drained()) {
            tokio::time::sleep(DRAIN_POLL_INTERVAL).await;
        }
    }

    /// Closes the stores of engines that have ended.
    pub(super) async fn close(engines: &[Arc<Engine>]) {
        futures::future::join_all(engines.iter().map(|engine| engine.store.close())).await;
    }

    fn warn_of_outbox_rows(&self) {
        let rows = status::outbox_rows(self.owners.monitors());
        if rows > 0 {
            tracing::warn!(
                "Ending with {rows} committed rows in the outbox. They are safe there: the next daemon that runs the \
                 job writes those that their sink lacks"
            );
        }
    }

    fn log_totals(&self, time: Duration) {
        let monitors = self.owners.monitors();
        // All shards of a daemon share one record of activity.
        let recent = monitors[0].activity.recent();
        let read = recent.total(Counter::RecordsIn);
        let written = recent.total(Counter::RecordsOut);
        let skipped = recent.total(Counter::BadRecords) + recent.total(Counter::Tombstones);
        let late = recent.total(Counter::LateRows);
        let seconds = time.as_secs_f64();
        if let Some(txid) = status::summary(monitors).committed_txid {
            tracing::info!(
                "Done: read {read} records, wrote {written}, skipped {skipped}, and {late} were late, in \
                 {seconds:.1} s. The last batch is {txid}"
            );
        }
    }
}

fn ledger_of(kafka_ledger: Option<&KafkaLedger>, shard: Shard, store: &Arc<dyn Store>) -> Arc<dyn Ledger> {
    match kafka_ledger {
        Some(ledger) => Arc::new(ledger.for_shard(shard.index)),
        None => Arc::new(LocalLedger(store.clone())),
    }
}

/// Starts an engine's task. Where there are several shards, its log lines name its own.
fn spawn(engine: Arc<Engine>) -> AbortOnDropHandle<Result<()>> {
    let shard = engine.environment.shard;
    let span = if shard.has_peers() { tracing::error_span!("shard", number = shard.index) } else { Span::none() };
    AbortOnDropHandle::new(tokio::spawn(async move { engine.run().await }.instrument(span)))
}

/// Takes the published snapshots back, which would otherwise keep the stores open for as long as a [`Client`] lives.
struct WithdrawOnDrop<'a> {
    monitors: &'a [Arc<Monitor>],
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        for monitor in self.monitors {
            monitor.withdraw();
        }
    }
}
