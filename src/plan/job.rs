//! The plan of a whole job.

use super::{
    explain::{explain_nodes, explain_stages},
    guarantee::check_guarantees,
    lower::Lowered,
    meanings::meanings,
    outline::Outline,
    program::Program,
    select::{Select, tables},
    sharding::{check_sharding, clock_names, timers_at_depth},
    stages::{batch_program, query_program},
    warnings::Warnings,
};
use crate::{
    base::{Error, Result, Warning, unknown_name},
    data::Fields,
    external::State,
    kafka::is_tines,
    logical::{
        ChangeKind, Graph, LedgerKind, Meaning, NamedStream, Options, RelationFacts, SqlQuery, derive_properties,
    },
    runtime::{Check, Counter, FlowNode, FlowView, Placement, SpoutNode, StartScan, StateDef, TimerSpec},
    sink::{SinkWriter, Target},
    sql::Parameter,
    state::{Fate, Manifest, StateShape, users_name},
    topology::Topology,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

/// All that the engine needs to know of a job.
pub(crate) struct Plan {
    pub name: String,
    pub options: Options,
    pub ledger: LedgerKind,
    pub spouts: Vec<Arc<SpoutNode>>,
    /// For each spout, whether its part of a batch is recorded before the batch has any effect.
    pub is_recorded: Vec<bool>,
    /// What each batch runs.
    pub program: Program,
    pub queries: BTreeMap<String, NamedQuery>,
    pub streams: Vec<StreamSummary>,
    pub warnings: Warnings,

    /// The states that users know by name. Those that only serve a view are left out.
    pub states: Arc<[Arc<StateDef>]>,
    /// The states that emit when finite input ends, upstream ones first.
    pub final_states: Vec<String>,

    /// All timers, upstream ones first.
    pub timers: Arc<[TimerSpec]>,
    /// How many event clocks a batch has, over all exchange depths.
    pub clocks: usize,
    /// The name and the index of each clock of depth 0 that shards tell each other of.
    pub clock_names: Vec<(String, usize)>,
    /// See [`Dataflow::merged_spouts`](crate::runtime::Dataflow::merged_spouts).
    pub merged_spouts: Vec<Vec<usize>>,
    /// See [`Dataflow::paced_spouts`](crate::runtime::Dataflow::paced_spouts).
    pub paced_spouts: Vec<Vec<usize>>,

    pub sinks: Vec<SinkWriter>,
    /// The topics of the sinks that write in the batch's transaction.
    pub sink_topics: Vec<Arc<str>>,
    /// By name, the targets of the sinks that write through the outbox.
    pub targets: BTreeMap<String, Arc<dyn Target>>,
    /// The counters that exist from the start, each with its spout, stream, step or sink.
    pub counters: Vec<(Counter, Arc<str>)>,

    pub(super) lowered: Lowered,
    /// By node. Most commands never ask for them.
    meanings: OnceLock<Result<Vec<Meaning>>>,
}

/// A DRPC query.
pub(crate) struct NamedQuery {
    /// The fields of its answer.
    pub fields: Fields,
    pub body: QueryBody,
}

pub(crate) enum QueryBody {
    Steps(Program),
    Sql {
        text: String,
        /// The states that it reads.
        states: BTreeSet<String>,
    },
}

/// What `tine validate` says of a named stream.
pub(crate) struct StreamSummary {
    pub name: String,
    pub fields: Fields,
    pub is_exactly_once: bool,
    pub changes: ChangeKind,
    /// The fields by which its rows are unique, or restate each other.
    pub key: Option<Vec<String>>,
    /// Set for a table or a view.
    pub relation: Option<Arc<RelationFacts>>,
}

impl Plan {
    /// Fails with the topology's first mistake.
    pub fn new(topology: &Topology) -> Result<Self> {
        let graph = topology.graph();
        // No node is added after a call that was wrong in itself, so a node's mistake is the earlier.
        let analysis = derive_properties(&graph).map_err(|mistake| mistake.error)?;
        topology.check()?;
        if graph.nodes.is_empty() {
            return Err(Error::invalid("a topology needs at least one spout or query"));
        }
        if let Some(name) = analysis.catalog.unwritten() {
            return Err(Error::invalid(format!("the state `{name}` is declared, and no step writes it")).about(name));
        }
        Self::of(Lowered::new(graph, analysis)?)
    }

    /// The same job on another number of shards.
    pub fn with_shards(&self, shards: u32) -> Result<Self> {
        self.recast(self.spouts.clone(), Options { shards, ..self.options.clone() })
    }

    /// The same steps with other options, and other spouts of the same fields and times.
    pub fn recast(&self, spouts: Vec<Arc<SpoutNode>>, options: Options) -> Result<Self> {
        let mut lowered = self.lowered.clone();
        lowered.graph.spouts = spouts;
        lowered.graph.options = options;
        Self::of(lowered)
    }

    pub(super) fn of(lowered: Lowered) -> Result<Self> {
        let Lowered { graph, flow, .. } = &lowered;
        let guarantees = check_guarantees(&lowered)?;
        let is_replay = graph.replayed.is_some();
        let queries = if is_replay { BTreeMap::new() } else { plan_queries(&lowered)? };
        let sinks: Vec<SinkWriter> = flow.sinks.iter().map(|sink| sink.writer.clone()).collect();
        let targets = outbox_targets(&sinks)?;
        let sink_topics = sink_topics(&sinks)?;
        let ledger = choose_ledger(graph, &sink_topics)?;
        if graph.options.shards > 1 {
            check_sharding(&lowered, ledger)?;
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let program = batch_program(&lowered, graph.options.parallelism.unwrap_or_else(cores))?;
        let summarize = |stream: &NamedStream| StreamSummary {
            name: stream.name.clone(),
            fields: lowered.fields(stream.last).clone(),
            changes: lowered.analysis.properties[stream.last].changes,
            key: lowered.analysis.properties[stream.last].key.clone(),
            relation: lowered.analysis.properties[stream.last]
                .relation
                .clone()
                .filter(|facts| facts.name == stream.name),
            is_exactly_once: guarantees.is_exact[lowered.outputs[stream.last]],
        };
        let state_names = flow.states.iter().map(|state| state.name.clone());
        Ok(Self {
            name: graph.name.clone(),
            options: graph.options.clone(),
            ledger,
            spouts: graph.spouts.clone(),
            streams: graph.streams.iter().map(summarize).collect(),
            is_recorded: guarantees.is_recorded,
            queries,
            warnings: if is_replay { Warnings::default() } else { Warnings::of(&lowered, &program) },
            states: flow.states.iter().filter(|state| !state.is_part()).cloned().collect(),
            final_states: state_names.filter(|name| flow.final_states.contains(name)).collect(),
            timers: timers_at_depth(flow, &program).into(),
            clocks: flow.clocks.len() * (program.depth() + 1),
            clock_names: clock_names(&lowered),
            merged_spouts: flow.merged_spouts.clone(),
            paced_spouts: flow.paced_spouts.clone(),
            sinks,
            sink_topics,
            targets,
            counters: counters(&lowered),
            program,
            lowered,
            meanings: OnceLock::new(),
        })
    }

    pub fn shards(&self) -> u32 {
        self.options.shards
    }

    /// What each node's rows mean.
    pub(super) fn meanings(&self) -> Result<&[Meaning]> {
        self.meanings.get_or_init(|| meanings(&self.lowered)).as_deref().map_err(Error::clone)
    }

    /// How many event clocks each exchange depth has.
    pub fn clocks_a_depth(&self) -> usize {
        self.lowered.flow.clocks.len()
    }

    /// Whether a spout has a primary key.
    pub fn is_table(&self, spout: &str) -> bool {
        is_table(&self.lowered, spout)
    }

    /// The views that have any state.
    pub fn views(&self) -> &[FlowView] {
        &self.lowered.flow.views
    }

    pub fn checks(&self) -> &[Check] {
        &self.lowered.flow.checks
    }

    pub fn outline(&self) -> Outline {
        let mut outline = Outline::of(&self.lowered);
        for (name, query) in &self.queries {
            if let QueryBody::Sql { states, .. } = &query.body {
                outline.add_sql_query(name, states);
            }
        }
        outline
    }

    /// The lines of `tine validate --plan`.
    pub fn explain(&self) -> Vec<String> {
        [explain_nodes(&self.lowered), explain_stages(&self.lowered, &self.program)].concat()
    }

    /// The fields of the rows that come out of a spout or a named stream. Rows that change have their `diff` too.
    pub fn stream(&self, name: &str) -> Result<Fields> {
        let ends = self.lowered.ends();
        match ends.get(name).map(|&node| &self.lowered.analysis.properties[node]) {
            Some(rows) if rows.changes == ChangeKind::Weighted => rows.fields_with_diff(),
            Some(rows) => Ok(rows.fields.clone()),
            None => Err(Error::invalid(unknown_name("spout or stream", name, ends.keys()))),
        }
    }

    /// What a start makes of each state of a stored manifest, and of each new one.
    pub fn fates(&self, stored: &Manifest) -> BTreeMap<String, Fate> {
        stored.fates(&self.shapes(stored))
    }

    /// A stored manifest as this plan needs it. An edit that cells don't survive is refused.
    pub fn manifest_from(&self, stored: &Manifest) -> Result<Manifest> {
        stored.edited(&self.shapes(stored))
    }

    fn shapes(&self, stored: &Manifest) -> BTreeMap<String, StateShape> {
        self.lowered.flow.states.iter().flat_map(|state| state.shapes(stored)).collect()
    }

    /// The warnings of the states that keep what an earlier release made of them.
    pub fn warnings_of_stored(&self, stored: &Manifest) -> Vec<Warning> {
        let former_kinds = self.states.iter().filter_map(|state| state.former_in(stored));
        former_kinds.map(|former| self.warnings.for_topology(&former.warning)).collect()
    }

    /// The states that would be wrong if this one began afresh and they did not.
    ///
    /// A table or a view would give them its rows a second time. A view would keep totals that are no longer there.
    pub fn states_resting_on(&self, state: &str) -> Vec<&str> {
        let Lowered { graph, analysis, .. } = &self.lowered;
        let Some(writer) = graph.writer(state) else { return Vec::new() };
        let is_relation = |node: usize| analysis.properties[node].relation.is_some();
        let restates = analysis.properties[writer].changes == ChangeKind::RestatesLast;
        let is_reached = graph.downstream(writer, |_| true);
        let rests = |node: usize| is_reached[node] && (is_relation(writer) || (restates && is_relation(node)));
        self.states
            .iter()
            .map(|state| state.name.as_str())
            .filter(|name| graph.writer(name).is_some_and(rests))
            .collect()
    }

    /// The users' states that the job writes.
    pub fn users_states(&self) -> impl Iterator<Item = &Arc<dyn State>> {
        self.program.stages.iter().flat_map(|stage| &stage.steps).filter_map(|step| step.access.store.as_ref())
    }

    /// Plans a `SELECT` over the job's states.
    pub fn select(&self, sql: &str, parameters: &[Parameter], now_ms: i64) -> Result<Select> {
        Select::new(&self.lowered, sql, parameters, now_ms)
    }

    /// The fields of the rows that a state shows, and how to read those. `None` if it shows none.
    pub fn scan_of(&self, state: &Arc<StateDef>) -> Option<(Fields, StartScan)> {
        Some((state.scanned_fields()?.clone(), self.lowered.flow.scan_of(state)))
    }

    /// The name and the fields of all that a `SELECT` can read.
    pub fn tables(&self) -> impl Iterator<Item = (String, Fields)> {
        tables(&self.lowered).map(|table| (table.input.name, table.input.fields))
    }

    pub fn query(&self, name: &str) -> Result<&NamedQuery> {
        self.queries.get(name).ok_or_else(|| Error::invalid(unknown_name("query", name, self.queries.keys())))
    }

    /// Tells a cell's shard among so many. `rest` is a key of the keyspace without its id, or the start of one.
    pub fn place(&self, keyspace: &str, rest: &[u8], shards: u32) -> Result<Placement> {
        let state = match self.lowered.flow.states.iter().find(|state| state.has_keyspace(keyspace)) {
            Some(state) => state,
            None => self.state(users_name(keyspace))?,
        };
        Ok(state.place(keyspace, rest, shards))
    }

    pub fn state(&self, name: &str) -> Result<&Arc<StateDef>> {
        let names = || self.states.iter().map(|state| &state.name);
        let state = self.states.iter().find(|state| state.name == name);
        state.ok_or_else(|| Error::invalid(unknown_name("state", name, names())))
    }
}

fn plan_queries(lowered: &Lowered) -> Result<BTreeMap<String, NamedQuery>> {
    let mut queries = BTreeMap::new();
    for query in lowered.graph.queries() {
        // The answer is the output of the query's last step. A node that added none, as a grouping, does not count.
        let last_step = lowered.flow.nodes.iter().rposition(|node| node.query.as_ref() == Some(query));
        let answer = lowered.outputs.iter().position(|&output| Some(output) == last_step);
        let fields = lowered.fields(answer.expect("a query has at least its request")).clone();
        let body = QueryBody::Steps(query_program(&lowered.flow, query)?);
        queries.insert(query.to_string(), NamedQuery { fields, body });
    }
    for SqlQuery { name, sql } in &lowered.graph.sql_queries {
        // A null fits wherever a value may stand. The others are for a count of rows and for a window's length.
        let with = |value: Option<&str>| Select::new(lowered, sql, &[value.map(str::to_owned)], 0);
        let select = with(None).or_else(|error| with(Some("1")).or_else(|_| with(Some("1 hour"))).map_err(|_| error));
        let select = select.map_err(|error| error.within(format!("query {name}")))?;
        let body = QueryBody::Sql { text: sql.clone(), states: select.states().map(str::to_owned).collect() };
        queries.insert(name.clone(), NamedQuery { fields: select.fields, body });
    }
    Ok(queries)
}

fn outbox_targets(sinks: &[SinkWriter]) -> Result<BTreeMap<String, Arc<dyn Target>>> {
    let mut targets = BTreeMap::<String, Arc<dyn Target>>::new();
    for target in sinks.iter().filter_map(SinkWriter::target) {
        let name = target.name();
        let namesake = targets.insert(name.to_owned(), target.clone());
        if namesake.is_some_and(|namesake| namesake.place() != target.place()) {
            return Err(Error::invalid(format!("two sinks in different places are both called {name}. Rename one")));
        }
    }
    Ok(targets)
}

fn sink_topics(sinks: &[SinkWriter]) -> Result<Vec<Arc<str>>> {
    let mut topics = BTreeSet::new();
    for topic in sinks.iter().flat_map(SinkWriter::topics) {
        if is_tines(&topic) {
            let message = format!("`{topic}` is a ledger or an exchange, and no sink may write to it");
            return Err(Error::invalid(message).about(&topic));
        }
        topics.insert(topic);
    }
    Ok(topics.into_iter().collect())
}

fn choose_ledger(graph: &Graph, sink_topics: &[Arc<str>]) -> Result<LedgerKind> {
    let writes_kafka = !sink_topics.is_empty();
    let reads_kafka = graph.spouts.iter().any(|spout| spout.factory.kind().uses_kafka);
    match graph.options.ledger {
        Some(LedgerKind::Local) if writes_kafka => {
            let message = "a Kafka sink commits in the ledger's transaction, so it needs `ledger: kafka`";
            Err(Error::invalid(message).about("local"))
        }
        Some(chosen) => Ok(chosen),
        None if writes_kafka || reads_kafka => Ok(LedgerKind::Kafka),
        None => Ok(LedgerKind::Local),
    }
}

fn is_table(Lowered { graph, analysis, .. }: &Lowered, spout: &str) -> bool {
    let Some(writer) = graph.writer(spout) else { return false };
    *graph.nodes[writer].stream == *spout && analysis.properties[writer].relation.is_some()
}

fn counters(lowered: &Lowered) -> Vec<(Counter, Arc<str>)> {
    let mut counters = Vec::new();
    for spout in &lowered.graph.spouts {
        counters.push((Counter::RecordsIn, spout.name.clone()));
        counters.push((Counter::BadRecords, spout.name.clone()));
        if is_table(lowered, &spout.name) {
            counters.push((Counter::MovedKeys, spout.name.clone()));
        }
    }
    for step in lowered.flow.nodes.iter().filter_map(FlowNode::step) {
        if !step.on_error.stops {
            counters.push((Counter::BadRecords, step.on_error.step.clone()));
        }
    }
    for step in &lowered.flow.late_steps {
        counters.push((Counter::LateRows, step.clone()));
    }
    for step in lowered.flow.nodes.iter().filter_map(FlowNode::step) {
        if step.access.reads.is_some() && step.access.timers.is_some() {
            counters.push((Counter::IdleLookups, step.on_error.step.clone()));
        }
    }
    for stream in lowered.ends().into_keys() {
        counters.push((Counter::StreamRows, stream.into()));
    }
    for sink in &lowered.flow.sinks {
        counters.push((Counter::RecordsOut, sink.writer.label.clone()));
    }
    counters
}
