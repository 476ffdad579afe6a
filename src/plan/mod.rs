//! Checks a topology as a whole, and cuts it into stages.

mod crossings;
mod guarantee;
mod outline;
mod stages;

pub(crate) use outline::{Outline, PartKind};
pub(crate) use stages::{Program, Stage};

use crate::{
    base::{Error, Result, unknown_name},
    data::Fields,
    external::State,
    kafka::is_tines,
    runtime::{Counter, StateDef, TimerSpec},
    sink::{Destination, SinkWriter, Target},
    state::StateShape,
    topology::{Graph, LedgerKind, Options, SpoutNode, Topology},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// All that the engine needs to know of a job.
pub(crate) struct Plan {
    pub name: String,
    pub options: Options,

    pub ledger: LedgerKind,
    pub spouts: Vec<Arc<SpoutNode>>,
    /// For each spout, whether its part of a batch is recorded before the batch has any effect.
    pub is_recorded: Vec<bool>,
    pub program: Program,
    /// Each with the fields of its answer.
    pub queries: BTreeMap<String, (Program, Fields)>,
    pub states: Arc<[Arc<StateDef>]>,
    /// The states that have timers, upstream ones first.
    pub timed: Arc<[TimerSpec]>,
    /// How many clocks a batch has, over all levels.
    pub clocks: usize,
    /// Those of level 0 that shards tell each other of.
    pub clock_names: Vec<(String, usize)>,
    /// Sets of spouts whose rows meet in a step that goes by event time, and sets that should keep pace with each other.
    pub merged_spouts: Vec<Vec<usize>>,
    pub paced_spouts: Vec<Vec<usize>>,
    /// The states that emit when finite input ends, upstream ones first.
    pub final_states: Vec<String>,
    pub sinks: Vec<SinkWriter>,
    pub sink_topics: Vec<Arc<str>>,
    pub targets: BTreeMap<String, Arc<dyn Target>>,
    /// Each named stream's fields, and whether it is exactly-once.
    pub streams: Vec<(String, Fields, bool)>,
    /// The counts that exist from the start, each with its spout or sink.
    pub tallies: Vec<(Counter, Arc<str>)>,
    graph: Graph,
}

impl Plan {
    pub fn new(topology: &Topology) -> Result<Self> {
        Self::of(topology.graph()?)
    }

    /// The same job on another number of shards.
    pub fn with_shards(&self, shards: u32) -> Result<Self> {
        self.recast(self.spouts.clone(), Options { shards, ..self.options.clone() })
    }

    /// The same steps with other spouts and options.
    pub fn recast(&self, spouts: Vec<Arc<SpoutNode>>, options: Options) -> Result<Self> {
        let mut graph = self.graph.clone();
        (graph.spouts, graph.options) = (spouts, options);
        Self::of(graph)
    }

    fn of(graph: Graph) -> Result<Self> {
        let source = graph.clone();
        if graph.spouts.is_empty() && graph.queries.is_empty() {
            return Err(Error::invalid("a topology needs at least one spout or query"));
        }
        if let Some(name) = graph.layouts.keys().find(|name| graph.states.iter().all(|state| state.name != **name)) {
            return Err(Error::invalid(format!("the state `{name}` is declared, and no step writes it")).about(name));
        }
        let (guarantees, mut queries) = (guarantee::check(&graph)?, BTreeMap::new());
        for (index, name) in graph.queries.iter().enumerate() {
            let answer = graph.nodes.iter().rfind(|node| node.query == Some(index)).map(|node| node.fields.clone());
            queries.insert(name.clone(), (stages::cut(&graph, Some(index), 1)?, answer.unwrap_or_default()));
        }
        let (mut sink_topics, mut targets) = (BTreeSet::new(), BTreeMap::new());
        let mut tallies: Vec<_> =
            graph.timing.late_steps.iter().map(|step| (Counter::LateRows, step.clone())).collect();
        for spout in &graph.spouts {
            tallies.extend([Counter::RecordsIn, Counter::BadRecords].map(|tally| (tally, spout.name.clone())));
        }
        let steps = graph.nodes.iter().filter_map(|node| node.kind.step()).map(|step| &step.rejects);
        tallies
            .extend(steps.filter(|rejects| !rejects.stops).map(|rejects| (Counter::BadRecords, rejects.step.clone())));
        tallies.extend(graph.ends().into_keys().map(|name| (Counter::StreamRows, name.into())));
        for sink in &graph.sinks {
            tallies.push((Counter::RecordsOut, sink.label.clone()));
            match sink.destination.clone() {
                Destination::Topic(topic) => drop(sink_topics.insert(topic)),
                Destination::Outbox(target) => {
                    if targets
                        .insert(target.name().to_owned(), target.clone())
                        .is_some_and(|other: Arc<dyn Target>| other.place() != target.place())
                    {
                        return Err(Error::invalid(format!(
                            "two servers have a sink called {}. Rename one table",
                            target.name()
                        )));
                    }
                }
            }
        }
        if let Some(ledger) = sink_topics.iter().find(|topic| is_tines(topic)) {
            return Err(Error::invalid(format!("`{ledger}` is a ledger or an exchange, and no sink may write to it"))
                .about(ledger));
        }
        let uses_kafka = !sink_topics.is_empty() || graph.spouts.iter().any(|spout| spout.factory.kind().uses_kafka);
        let ledger = graph.options.ledger.unwrap_or(if uses_kafka { LedgerKind::Kafka } else { LedgerKind::Local });
        if ledger == LedgerKind::Local && !sink_topics.is_empty() {
            let message = "a Kafka sink commits in the ledger's transaction, so it needs `ledger: kafka`";
            return Err(Error::invalid(message).about("local"));
        }
        let names = graph.states.iter().map(|state| state.name.clone());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        if graph.options.shards > 1 {
            crossings::check(&graph, ledger)?;
        }
        let program = stages::cut(&graph, None, graph.options.parallelism.unwrap_or_else(cores))?;
        let (mut timed, width) = (graph.timing.timed.clone(), graph.timing.clocks.len());
        crossings::raise(&mut timed, &program, width);
        Ok(Self {
            graph: source,
            ledger,
            clocks: width * (program.depth() + 1),
            clock_names: crossings::clock_names(&graph),
            program,
            queries,
            final_states: names.filter(|name| graph.final_states.contains(name)).collect(),
            sink_topics: sink_topics.into_iter().collect(),
            targets,
            tallies,
            streams: graph
                .streams
                .iter()
                .map(|(name, last)| (name.clone(), graph.nodes[*last].fields.clone(), guarantees.is_exact[*last]))
                .collect(),
            is_recorded: guarantees.is_recorded,
            sinks: graph.sinks,
            timed: timed.into(),
            merged_spouts: graph.timing.merged,
            paced_spouts: graph.timing.paced,
            name: graph.name,
            options: graph.options,
            spouts: graph.spouts,
            states: graph.states.into(),
        })
    }

    pub fn shards(&self) -> u32 {
        self.options.shards
    }

    pub fn clocks_a_level(&self) -> usize {
        self.graph.timing.clocks.len()
    }

    pub fn outline(&self) -> Outline {
        Outline::of(&self.graph)
    }

    /// The fields of the rows that come out of a spout or a named stream.
    pub fn stream(&self, name: &str) -> Result<&Fields> {
        let ends = self.graph.ends();
        let unknown = || unknown_name("spout or stream", name, ends.keys());
        ends.get(name).map(|&node| &self.graph.nodes[node].fields).ok_or_else(|| Error::invalid(unknown()))
    }

    pub fn shapes(&self) -> BTreeMap<String, StateShape> {
        self.states.iter().flat_map(|state| state.shapes()).collect()
    }

    /// The users' states that it writes.
    pub fn users_states(&self) -> impl Iterator<Item = &Arc<dyn State>> {
        self.program.stages.iter().flat_map(|stage| &stage.steps).filter_map(|step| step.access.store.as_ref())
    }

    /// A query's program, and the fields of its answer.
    pub fn query(&self, name: &str) -> Result<&(Program, Fields)> {
        let unknown = || unknown_name("query", name, self.queries.keys());
        self.queries.get(name).ok_or_else(|| Error::invalid(unknown()))
    }

    pub fn state(&self, name: &str) -> Result<&Arc<StateDef>> {
        self.states
            .iter()
            .find(|state| state.name == name)
            .ok_or_else(|| Error::invalid(unknown_name("state", name, self.states.iter().map(|state| &state.name))))
    }
}
