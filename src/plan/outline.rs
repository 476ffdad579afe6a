//! A topology as a person would draw it: a box for each spout, stream, sink and query.

use crate::{
    state::users_name,
    topology::{Addition, Graph},
};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Default, Serialize)]
pub(crate) struct Outline {
    pub nodes: Vec<Part>,
    pub edges: BTreeSet<Link>,
}

#[derive(Serialize)]
pub(crate) struct Part {
    pub kind: PartKind,
    pub name: String,
    pub steps: Vec<Listed>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PartKind {
    Spout,
    Stream,
    Sink,
    Query,
}

#[derive(Serialize)]
pub(crate) struct Listed {
    /// Its name in messages and metrics.
    pub label: String,
    pub operation: String,
    /// The one that it writes or reads.
    pub state: Option<String>,
}

/// Its ends are indices into [`Outline::nodes`].
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Link {
    pub from: usize,
    pub to: usize,
    /// What goes along it, if not the stream's rows: a state's name, or `dead letters` or `late rows`.
    pub label: Option<String>,
}

impl Outline {
    pub(super) fn of(graph: &Graph) -> Self {
        // By node, the boxes whose rows it has. A merge has no box, and hands on those of its inputs.
        let (mut outline, mut sources) = (Self::default(), Vec::<BTreeSet<usize>>::new());
        for addition in graph.additions.iter().filter(|addition| !addition.nodes.is_empty()) {
            let own = (addition.label != "merge").then(|| outline.add(graph, addition));
            for node in &graph.nodes[addition.nodes.clone()] {
                let inputs: BTreeSet<usize> = node.inputs.iter().flat_map(|&input| &sources[input]).copied().collect();
                own.inspect(|&own| inputs.iter().for_each(|&input| outline.link(input, own, None)));
                sources.push(own.map_or(inputs, |own| [own].into()));
            }
        }
        for (name, last) in &graph.streams {
            if graph.nodes[*last].query.is_none() && outline.nodes.iter().all(|part| part.name != *name) {
                let own = outline.part(PartKind::Stream, name);
                sources[*last].iter().for_each(|&input| outline.link(input, own, None));
            }
        }
        for (reader, node) in graph.nodes.iter().enumerate() {
            if let Some(step) = node.kind.step()
                && let Some(state) = &step.access.reads
                && let Some(writer) = graph.nodes.iter().position(|node| node.writes(state))
                && let (Some(&from), Some(&to)) = (sources[writer].first(), sources[reader].first())
            {
                outline.link(from, to, Some(state));
            }
        }
        outline
    }

    /// Gives the box that the step belongs to.
    fn add(&mut self, graph: &Graph, Addition { stream, label, nodes, sinks }: &Addition) -> usize {
        let nodes = &graph.nodes[nodes.clone()];
        let own = match nodes[0].query {
            Some(query) => self.part(PartKind::Query, &graph.queries[query]),
            None if graph.spouts.iter().any(|spout| spout.name == *stream) => self.part(PartKind::Spout, stream),
            None => self.part(PartKind::Stream, stream),
        };
        let steps = || nodes.iter().filter_map(|node| node.kind.step());
        let operation = label.strip_prefix(&**stream).and_then(|rest| rest.rsplit_once('.')).map(|(_, last)| last);
        if let Some(operation) = operation.filter(|operation| *operation != "to") {
            let state = steps().find_map(|step| step.access.reads.as_ref().or(step.access.writes.as_ref()));
            let state = state.map(|stored| users_name(stored).to_owned());
            self.nodes[own].steps.push(Listed { label: label.clone(), operation: operation.to_owned(), state });
        }
        for sink in &graph.sinks[sinks.clone()] {
            let mut dead_letters = steps().filter_map(|step| step.rejects.dead_letters.as_ref());
            let carries = match operation {
                Some(_) if dead_letters.any(|letters| letters.label == sink.label) => Some("dead letters"),
                None => Some("dead letters"),
                Some("to") => None,
                Some(_) => Some("late rows"),
            };
            let target = self.part(PartKind::Sink, &sink.label);
            self.link(own, target, carries);
        }
        own
    }

    fn part(&mut self, kind: PartKind, name: &str) -> usize {
        self.nodes.iter().position(|part| part.kind == kind && part.name == name).unwrap_or_else(|| {
            self.nodes.push(Part { kind, name: name.to_owned(), steps: Vec::new() });
            self.nodes.len() - 1
        })
    }

    fn link(&mut self, from: usize, to: usize, label: Option<&str>) {
        self.edges.extend((from != to).then(|| Link { from, to, label: label.map(str::to_owned) }));
    }
}
