//! A topology as a person would draw it: a box for each spout, stream, view, sink and query.

use super::lower::Lowered;
use crate::{
    logical::{NodeId, NodeRole, Operation, StateUse},
    runtime::SinkInput,
};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default, Serialize)]
pub(crate) struct Outline {
    pub nodes: Vec<OutlineBox>,
    pub edges: BTreeSet<Arrow>,
    /// By state, the box that writes it.
    #[serde(skip)]
    writers: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub(crate) struct OutlineBox {
    pub kind: BoxKind,
    pub name: String,
    pub steps: Vec<ListedStep>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BoxKind {
    Spout,
    Stream,
    View,
    Sink,
    Query,
}

#[derive(Serialize)]
pub(crate) struct ListedStep {
    /// The step's name in messages and metrics.
    pub label: String,
    pub operation: String,
    /// The state that the step writes or reads.
    pub state: Option<String>,
}

/// Its ends are indices into [`Outline::nodes`].
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Arrow {
    pub from: usize,
    pub to: usize,
    /// What goes along it, if not the stream's rows: a state's name, or `dead letters` or `late rows`.
    pub label: Option<String>,
}

impl Outline {
    pub(super) fn of(lowered: &Lowered) -> Self {
        let graph = &lowered.graph;
        let mut outline = Self::default();
        // By node, the boxes that its rows come out of. A node with no box hands on those of its inputs.
        let mut sources = Vec::<BTreeSet<usize>>::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            let inputs: BTreeSet<usize> = node.inputs.iter().flat_map(|&input| &sources[input]).copied().collect();
            if matches!(node.operation().map(Operation::role), Some(NodeRole::Merge | NodeRole::Grouping)) {
                sources.push(inputs);
                continue;
            }
            let own = outline.add_node(lowered, id);
            outline.link_all(&inputs, own);
            sources.push([own].into());
        }
        // A stream that has no steps still gets its box.
        for stream in &graph.streams {
            let is_of_query = lowered.analysis.properties[stream.last].query.is_some();
            if !is_of_query && outline.nodes.iter().all(|drawn| drawn.name != stream.name) {
                let own = outline.find_or_add(BoxKind::Stream, &stream.name);
                outline.link_all(&sources[stream.last], own);
            }
        }
        for (reader, node) in graph.nodes.iter().enumerate() {
            if let Some(StateUse::Reads(state) | StateUse::ReadsExternal(state)) = node.state()
                && let Some(&from) = outline.writers.get(state)
                && let Some(&to) = sources[reader].first()
            {
                outline.link(from, to, Some(state));
            }
        }
        outline
    }

    /// Draws a query that has no steps, with an arrow from the writer of each state that it reads.
    pub(super) fn add_sql_query(&mut self, name: &str, states: &BTreeSet<String>) {
        let own = self.find_or_add(BoxKind::Query, name);
        for state in states {
            if let Some(&writer) = self.writers.get(state) {
                self.link(writer, own, Some(state));
            }
        }
    }

    /// Draws a node and its sinks. Gives the box that the node belongs to.
    fn add_node(&mut self, lowered: &Lowered, id: NodeId) -> usize {
        let node = &lowered.graph.nodes[id];
        let is_of_spout = lowered.graph.spouts.iter().any(|spout| spout.name == node.stream);
        let rows = &lowered.analysis.properties[id];
        let own = match &rows.query {
            Some(query) => self.find_or_add(BoxKind::Query, query),
            None if is_of_spout => self.find_or_add(BoxKind::Spout, &node.stream),
            None if rows.relation.is_some() => self.find_or_add(BoxKind::View, &node.stream),
            None => self.find_or_add(BoxKind::Stream, &node.stream),
        };
        if let Some(operation) = node.operation()
            && operation.role() != NodeRole::Sink
        {
            self.nodes[own].steps.push(ListedStep {
                label: node.label.to_string(),
                operation: operation.name().to_owned(),
                state: operation.state().map(|state| state.name().to_owned()),
            });
        }
        if let Some(StateUse::Writes(state)) = node.state() {
            self.writers.insert(state.to_owned(), own);
        }
        for sink in lowered.flow.sinks.iter().filter(|sink| sink.logical_node == id) {
            let label = match sink.takes {
                SinkInput::Rows => None,
                SinkInput::DeadLetters => Some("dead letters"),
                SinkInput::LateRows => Some("late rows"),
            };
            let target = self.find_or_add(BoxKind::Sink, &sink.writer.label);
            self.link(own, target, label);
        }
        own
    }

    fn find_or_add(&mut self, kind: BoxKind, name: &str) -> usize {
        if let Some(index) = self.nodes.iter().position(|drawn| drawn.kind == kind && drawn.name == name) {
            return index;
        }
        self.nodes.push(OutlineBox { kind, name: name.to_owned(), steps: Vec::new() });
        self.nodes.len() - 1
    }

    fn link_all(&mut self, sources: &BTreeSet<usize>, to: usize) {
        for &from in sources {
            self.link(from, to, None);
        }
    }

    fn link(&mut self, from: usize, to: usize, label: Option<&str>) {
        if from != to {
            self.edges.insert(Arrow { from, to, label: label.map(str::to_owned) });
        }
    }
}
