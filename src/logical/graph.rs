//! The nodes of a logical plan.

use super::{
    catalog::RowSchema,
    context::Vocabulary,
    doubt::{Doubt, DoubtKind},
    operation::{NodeRole, Operation, StateUse},
    options::Options,
    properties::{NodeId, Properties},
};
use crate::{
    base::{Error, Result},
    runtime::{OnError, SpoutNode},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// Chunks are pushed through a stage by recursion, so a topology's size needs a limit.
const MAX_OPERATIONS: usize = 2000;

/// A whole topology. A node's inputs come before it, so it has no cycle.
#[derive(Clone)]
pub(crate) struct Graph {
    pub name: String,
    pub options: Options,
    pub nodes: Vec<Node>,
    pub spouts: Vec<Arc<SpoutNode>>,
    pub streams: Vec<NamedStream>,
    pub declarations: Vec<ForwardDeclaration>,
    pub sql_queries: Vec<SqlQuery>,
    /// The warnings that the user has silenced.
    pub allowances: Vec<Allowance>,
    /// The topology file's name, if there is one.
    pub file: Option<String>,
    /// What is doubtful in that file's own spelling.
    pub file_doubts: Vec<FileDoubt>,
    /// Set for a replay: the only operations that run. It writes to no sink, and has no queries.
    pub replayed: Option<BTreeSet<NodeId>>,
    /// The sum of the nodes' sizes.
    size: usize,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub kind: NodeKind,
    pub inputs: Vec<NodeId>,
    /// The name of its spout, stream or query.
    pub stream: Arc<str>,
    /// Its name in messages and metrics, such as `totals.2.filter`.
    pub label: Arc<str>,
    pub on_error: OnError,
    pub vocabulary: Arc<Vocabulary>,
    /// `None` unless it came from a topology file.
    pub place: Option<FilePlace>,
}

#[derive(Clone)]
pub(crate) enum NodeKind {
    /// An index into [`Graph::spouts`].
    Spout(usize),
    /// The start of a query: one row for each request.
    Request,
    Operation(Arc<dyn Operation>),
}

/// A place in a text file. Both numbers count from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FilePlace {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone)]
pub(crate) struct NamedStream {
    pub name: String,
    /// The node whose rows come out of it.
    pub last: NodeId,
}

/// A DRPC query that is written as a `SELECT`. It has no nodes, since each request is planned by itself.
#[derive(Clone)]
pub(crate) struct SqlQuery {
    pub name: String,
    pub sql: String,
}

#[derive(Clone)]
pub(crate) struct FileDoubt {
    pub place: FilePlace,
    /// The stream that it stands in, if any.
    pub stream: Option<String>,
    pub doubt: Doubt,
}

/// Silences one kind of warning for the steps of a stream.
#[derive(Clone)]
pub(crate) struct Allowance {
    /// One of [`DoubtKind::NAMES`].
    pub warning: &'static str,
    pub stream: Arc<str>,
    /// The node that the stream stood at. If that is a merge, it is the stream's own.
    pub at: NodeId,
}

/// A program's word on the rows of a state, which lets it look them up before it has added their writer.
#[derive(Clone)]
pub(crate) struct ForwardDeclaration {
    /// It holds for this node and the later ones.
    pub from: NodeId,
    pub state: String,
    pub schema: RowSchema,
}

impl Node {
    pub fn operation(&self) -> Option<&dyn Operation> {
        match &self.kind {
            NodeKind::Operation(operation) => Some(&**operation),
            NodeKind::Spout(_) | NodeKind::Request => None,
        }
    }

    pub fn state(&self) -> Option<StateUse<'_>> {
        self.operation()?.state()
    }
}

impl Graph {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            options: Options::default(),
            nodes: Vec::new(),
            spouts: Vec::new(),
            streams: Vec::new(),
            declarations: Vec::new(),
            sql_queries: Vec::new(),
            allowances: Vec::new(),
            file: None,
            file_doubts: Vec::new(),
            replayed: None,
            size: 0,
        }
    }

    pub fn add(&mut self, node: Node) -> Result<NodeId> {
        let id = self.nodes.len();
        assert!(node.inputs.iter().all(|&input| input < id), "a node's inputs come before it");
        self.size += node.operation().map_or(1, Operation::size);
        if self.size > MAX_OPERATIONS {
            let message = format!("a topology has at most {MAX_OPERATIONS} operations. Split it into several");
            return Err(Error::invalid(message).within(&node.label));
        }
        self.nodes.push(node);
        Ok(id)
    }

    /// Has a stream's name follow the first branch that goes on from it. A grouping alone is no branch yet.
    pub fn move_name(&mut self, name: &str, mut from: NodeId, to: NodeId) {
        let is_grouping = |id: NodeId| self.nodes[id].operation().is_some_and(|node| node.role() == NodeRole::Grouping);
        if is_grouping(to) {
            return;
        }
        while is_grouping(from) {
            from = self.nodes[from].inputs[0];
        }
        for stream in &mut self.streams {
            if stream.name == name && stream.last == from {
                stream.last = to;
            }
        }
    }

    /// The names of the queries, in the order in which they were added.
    pub fn queries(&self) -> impl Iterator<Item = &Arc<str>> {
        self.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Request)).map(|node| &node.stream)
    }

    pub fn allows(&self, node: NodeId, kind: DoubtKind) -> bool {
        let Node { stream, .. } = &self.nodes[node];
        let is_merge = self.nodes[node].operation().is_some_and(|operation| operation.role() == NodeRole::Merge);
        let covers = |allowance: &Allowance| allowance.stream == *stream || (is_merge && allowance.at == node);
        self.allowances.iter().any(|allowance| allowance.warning == kind.name() && covers(allowance))
    }

    /// By node, whether the rows of `start` reach it, through only nodes that `passes` lets them by.
    pub fn downstream(&self, start: NodeId, passes: impl Fn(NodeId) -> bool) -> Vec<bool> {
        let mut is_reached = vec![false; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().skip(start + 1) {
            is_reached[id] = node.inputs.iter().any(|&input| input == start || (is_reached[input] && passes(input)));
        }
        is_reached
    }

    /// These nodes, and all whose rows reach them, also by way of a lookup.
    pub fn upstream(&self, nodes: impl IntoIterator<Item = NodeId>) -> BTreeSet<NodeId> {
        let mut found = BTreeSet::new();
        let mut waiting = Vec::from_iter(nodes);
        while let Some(id) = waiting.pop() {
            if found.insert(id) {
                waiting.extend(&self.nodes[id].inputs);
                waiting.extend(self.looked_up_by(id));
            }
        }
        found
    }

    /// The node that writes the state which a node looks up.
    pub fn looked_up_by(&self, node: NodeId) -> Option<NodeId> {
        match self.nodes[node].state()? {
            StateUse::Reads(state) => self.writer(state),
            StateUse::Writes(_) | StateUse::ReadsExternal(_) => None,
        }
    }

    /// By node, the spouts whose rows reach it.
    pub fn origins(&self) -> Vec<BTreeSet<NodeId>> {
        let mut origins = Vec::<BTreeSet<NodeId>>::new();
        for (id, node) in self.nodes.iter().enumerate() {
            let mut own: BTreeSet<NodeId> = node.inputs.iter().flat_map(|&input| origins[input].clone()).collect();
            if node.inputs.is_empty() {
                own.insert(id);
            }
            origins.push(own);
        }
        origins
    }

    /// The first node that writes a state.
    pub fn writer(&self, state: &str) -> Option<NodeId> {
        self.nodes.iter().position(|node| node.state() == Some(StateUse::Writes(state)))
    }

    /// The node whose rows come out of each spout and named stream. A table comes after its spout, under the same name.
    pub fn named_nodes(&self) -> impl Iterator<Item = (&str, NodeId)> {
        let spouts = self.nodes.iter().zip(0..).filter(|(node, _)| matches!(node.kind, NodeKind::Spout(_)));
        let streams = self.streams.iter().map(|stream| (stream.name.as_str(), stream.last));
        spouts.map(|(node, id)| (&*node.stream, id)).chain(streams)
    }

    /// As [`Self::named_nodes`], by name. Streams inside queries are left out.
    pub fn ends(&self, properties: &[Properties]) -> BTreeMap<&str, NodeId> {
        self.named_nodes().filter(|(_, node)| properties[*node].query.is_none()).collect()
    }
}
