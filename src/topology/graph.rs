//! A topology as the planner reads it. A node's inputs come before it, so the graph has no cycle.

use super::{
    LedgerKind,
    registry::Registry,
    timing::{RowTime, Timing},
};
use crate::{
    base::{Error, Result},
    data::Fields,
    format::Decoder,
    operator::{Aggregation, Feed},
    runtime::{ErrorPolicy, Routing, StateDef, Step},
    sink::SinkWriter,
    spout::{SpoutFactory, SpoutTime},
};
use std::{collections::BTreeMap, ops::Range, path::PathBuf, sync::Arc, time::Duration};

/// Chunks are pushed through a stage by recursion, so its length needs a limit.
const MAX_NODES: usize = 2000;

#[derive(Clone)]
pub(crate) struct Graph {
    pub name: String,
    pub options: Options,
    pub nodes: Vec<Node>,
    pub spouts: Vec<Arc<SpoutNode>>,
    pub states: Vec<Arc<StateDef>>,
    /// The names of the states that emit when finite input ends.
    pub final_states: Vec<String>,
    pub sinks: Vec<SinkWriter>,
    /// Each named stream and its last node.
    pub streams: Vec<(String, usize)>,
    pub queries: Vec<String>,
    /// The names of all states that a step writes, users' too.
    pub written: Vec<String>,
    /// Each state that can be queried: its key, and all its fields.
    pub layouts: BTreeMap<String, (Fields, Fields)>,
    pub timing: Timing,
    pub additions: Vec<Addition>,
    /// How many nodes only check the size of rows. They are not the user's, so [`MAX_NODES`] leaves them out.
    pub(super) row_limits: usize,
    pub(super) registry: Registry,
    pub(super) base: PathBuf,
}

/// What one call of the builder added.
#[derive(Clone)]
pub(crate) struct Addition {
    pub stream: Arc<str>,
    /// The step's name in messages and metrics.
    pub label: String,
    pub nodes: Range<usize>,
    pub sinks: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub shards: u32,
    pub parallelism: Option<usize>,
    pub max_records: Option<usize>,
    pub max_bytes: Option<usize>,
    pub interval: Duration,
    pub max_pending: usize,
    pub ledger: Option<LedgerKind>,
    pub at_least_once: bool,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub kind: NodeKind,
    pub inputs: Vec<usize>,
    pub fields: Fields,
    /// Whether every spout upstream ends.
    pub is_finite: bool,
    pub time: RowTime,
    /// For a repartition of prepared or combined rows, the aggregates that they are for.
    pub carries: Option<(Arc<Aggregation>, Feed)>,
    /// The query that it is part of, as an index into [`Graph::queries`].
    pub query: Option<usize>,
}

#[derive(Clone)]
pub(crate) enum NodeKind {
    /// An index into [`Graph::spouts`].
    Spout(usize),
    /// An index into [`Graph::queries`].
    Request(usize),
    Step(Arc<Step>),
    Hint(usize),
    /// The rows of all its inputs, each dealt by its own routing.
    Repartition(Vec<Routing>),
}

#[derive(Clone)]
pub(crate) struct SpoutNode {
    pub name: Arc<str>,
    pub factory: Arc<dyn SpoutFactory>,
    pub fields: Fields,
    /// `None` for a spout that emits rows.
    pub decoder: Option<Arc<Decoder>>,
    pub rejects: ErrorPolicy,
    pub time: Option<SpoutTime>,
    pub loads_first: bool,
}

impl Graph {
    pub(super) fn new(name: &str) -> Self {
        let options = Options {
            shards: 1,
            parallelism: None,
            max_records: None,
            max_bytes: None,
            interval: Duration::from_millis(100),
            max_pending: 2,
            ledger: None,
            at_least_once: false,
        };
        let (nodes, spouts, states, final_states, sinks, streams, base) = Default::default();
        let (queries, written, layouts, registry) = Default::default();
        Self {
            name: name.to_owned(),
            options,
            queries,
            written,
            layouts,
            timing: Timing::default(),
            additions: Vec::new(),
            row_limits: 0,
            registry,
            nodes,
            spouts,
            states,
            final_states,
            sinks,
            streams,
            base,
        }
    }

    /// The node whose rows come out of each spout and named stream, but for those of queries.
    pub fn ends(&self) -> BTreeMap<&str, usize> {
        let spouts = self.nodes.iter().enumerate().filter_map(|(index, node)| match node.kind {
            NodeKind::Spout(spout) => Some((&*self.spouts[spout].name, index)),
            _ => None,
        });
        let streams = self.streams.iter().filter(|(_, last)| self.nodes[*last].query.is_none());
        spouts.chain(streams.map(|(name, last)| (name.as_str(), *last))).collect()
    }

    /// Notes that what `add` adds belongs to a step of a stream.
    pub(super) fn add_as(
        &mut self,
        stream: &str,
        label: &str,
        add: impl FnOnce(&mut Self) -> Result<usize>,
    ) -> Result<usize> {
        let (first_node, first_sink, last) = (self.nodes.len(), self.sinks.len(), add(self)?);
        let (nodes, sinks) = (first_node..self.nodes.len(), first_sink..self.sinks.len());
        self.additions.push(Addition { stream: stream.into(), label: label.to_owned(), nodes, sinks });
        Ok(last)
    }

    pub(super) fn add(&mut self, kind: NodeKind, inputs: Vec<usize>, fields: Fields) -> Result<usize> {
        if self.nodes.len() >= MAX_NODES + self.row_limits {
            return Err(Error::invalid(format!(
                "a topology has at most {MAX_NODES} operations. Split it into several"
            )));
        }
        let (is_finite, rejects) = match &kind {
            NodeKind::Spout(index) => {
                (self.spouts[*index].factory.kind().is_finite, Some(&self.spouts[*index].rejects))
            }
            other => {
                let rejects = other.step().map(|step| &step.rejects);
                (inputs.iter().all(|&input| self.nodes[input].is_finite), rejects)
            }
        };
        let query = if let NodeKind::Request(query) = kind {
            Some(query)
        } else {
            inputs.first().and_then(|&input| self.nodes[input].query)
        };
        if inputs.iter().any(|&input| self.nodes[input].query != query) {
            return Err(Error::invalid(
                "a query can't be merged or joined with another, or with a spout's stream. Query a state instead",
            ));
        }
        if query.is_some() && rejects.is_some_and(|rejects| rejects.dead_letters.is_some()) {
            return Err(Error::invalid("a query writes nothing, so it has no dead letters. Use `skip`"));
        }
        self.sinks.extend(rejects.and_then(|rejects| rejects.dead_letters.clone()));
        let time = match kind {
            NodeKind::Spout(index) => {
                self.spouts[index].time.map_or(RowTime::Absent, |time| RowTime::Event(vec![time.clock]))
            }
            _ => RowTime::merged(inputs.iter().map(|&input| &self.nodes[input].time)),
        };
        self.nodes.push(Node { kind, inputs, fields, is_finite, time, carries: None, query });
        Ok(self.nodes.len() - 1)
    }
}

impl NodeKind {
    pub fn step(&self) -> Option<&Step> {
        if let Self::Step(step) = self { Some(step) } else { None }
    }
}

impl Node {
    pub fn writes(&self, state: &str) -> bool {
        matches!(&self.kind, NodeKind::Step(step) if step.access.writes.as_deref() == Some(state))
    }
}

impl SpoutNode {
    /// Logs what its first records gave cause to doubt.
    pub fn warn(&self, is_last: bool) {
        for warning in self.decoder.iter().flat_map(|decoder| decoder.warnings(is_last)) {
            tracing::warn!("Spout {}: {warning}", self.name);
        }
    }

    pub fn blame(&self, error: Error) -> Error {
        error.for_spout(&self.name).in_step(&format!("spout {}", self.name))
    }
}
