//! A stream, and how a node is added to it.

use super::{
    builder::{Building, Topology},
    source::Source,
};
use crate::{
    base::{Error, Result, check_name},
    logical::{Allowance, DoubtKind, NamedStream, Node, NodeId, NodeKind, NodeRole, Operation, SqlQuery},
    runtime::{ErrorPolicy, OnError},
};
use std::{collections::BTreeMap, sync::Arc};

/// Rows on their way through a topology. Each operation gives a new stream, so one stream can feed several.
#[derive(Clone)]
pub struct Stream {
    topology: Topology,
    /// The node whose rows it has. It is meaningless once the topology has a mistake, and is then never read.
    node: NodeId,
    name: Arc<str>,
    /// How many steps it has had under this name.
    steps: usize,
    on_error: OnError,
}

fn check_query_name(name: &str, Building { graph, .. }: &Building) -> Result<()> {
    check_name("query", name, 200)?;
    if graph.queries().any(|known| **known == *name) || graph.sql_queries.iter().any(|known| known.name == name) {
        return Err(Error::invalid(format!("there is already a query `{name}`")).about(name));
    }
    Ok(())
}

impl Topology {
    /// Starts a stream of a spout's records.
    pub(crate) fn start_spout(&self, name: &str, source: Source) -> Stream {
        Stream::start(self, name, |building| {
            let spout = source.into_spout(name, &building.graph.spouts, &building.vocabulary.base);
            let spout = spout.map_err(|error| error.within(format!("spout {name}")))?;
            building.graph.spouts.push(Arc::new(spout));
            building.add_start(name, NodeKind::Spout(building.graph.spouts.len() - 1))
        })
    }

    /// Starts a query: a stream of one row for each request, with the string field `args`.
    ///
    /// It reads one committed batch. The rows of the last step that is added to it, on any branch, are the answer.
    pub fn new_drpc_stream(&self, name: &str) -> Stream {
        Stream::start(self, name, |building| {
            check_query_name(name, building)?;
            building.add_start(name, NodeKind::Request)
        })
    }

    /// Adds a query that is a `SELECT` over the job's states. Its `$1` is the request's `args`.
    pub fn sql_query(&self, name: &str, sql: impl Into<String>) -> &Self {
        self.edit(|building| {
            check_query_name(name, building)?;
            building.graph.sql_queries.push(SqlQuery { name: name.to_owned(), sql: sql.into() });
            Ok(())
        });
        self
    }

    /// Adds a view over some nodes. Its name is that of its rows too.
    pub(crate) fn start_relation(
        &self,
        name: &str,
        inputs: Vec<NodeId>,
        on_error: OnError,
        operation: impl Operation + 'static,
    ) -> Stream {
        let start = Stream { topology: self.clone(), node: 0, name: name.into(), steps: 0, on_error: OnError::Stop };
        start.on_error(on_error).add_relation(inputs, operation)
    }

    /// By name, the node of each spout, named stream and view so far.
    pub(crate) fn named_nodes(&self) -> BTreeMap<String, NodeId> {
        let names = self
            .edit(|building| Ok(building.graph.named_nodes().map(|(name, node)| (name.to_owned(), node)).collect()));
        names.unwrap_or_default()
    }

    /// Adds an operation over several streams. Unless it is a merge, it is a step of the first.
    pub(crate) fn combine(&self, streams: &[&Stream], operation: impl Operation + 'static) -> Stream {
        let name = operation.name();
        if streams.is_empty() || streams.iter().any(|stream| !stream.topology.is(self)) {
            return self.refuse(name, Error::invalid(format!("{name} needs streams of this topology")));
        }
        let first = streams[0];
        let inputs = streams.iter().map(|stream| stream.node).collect();
        if operation.role() == NodeRole::Merge {
            // A merge does not go on from its first input, whose name so keeps its own fields.
            let merged = Stream { name: format!("{}+{name}", first.name).into(), steps: 0, ..first.clone() };
            return merged.add_node(name.to_owned(), inputs, operation);
        }
        let next = first.after_steps(first.steps + 1);
        next.add_node(next.label(name), inputs, operation)
    }

    /// Keeps a mistake, and gives a stream that stands for the one which could not be made.
    pub(crate) fn refuse(&self, name: &str, mistake: Error) -> Stream {
        Stream::start(self, name, |_| Err(mistake))
    }
}

impl Stream {
    fn start(topology: &Topology, name: &str, add: impl FnOnce(&mut Building) -> Result<NodeId>) -> Self {
        let node = topology.edit(add).unwrap_or(0);
        Self { topology: topology.clone(), node, name: name.into(), steps: 0, on_error: OnError::Stop }
    }

    /// Adds the stream's next step. Messages and metrics call it `<stream>.<number>.<operation>`.
    pub(crate) fn step(&self, operation: impl Operation + 'static) -> Self {
        self.topology.combine(&[self], operation)
    }

    /// Adds an operation that belongs to the step before, and so has its number.
    pub(crate) fn continue_step(&self, operation: impl Operation + 'static) -> Self {
        self.add_node(self.label(operation.name()), vec![self.node], operation)
    }

    /// Adds an operation that has no number, as a sink has none.
    pub(crate) fn unnumbered(&self, operation: impl Operation + 'static) -> Self {
        self.add_node(format!("{}.{}", self.name, operation.name()), vec![self.node], operation)
    }

    /// Makes a table of a spout's records. The spout's name then stands for that.
    pub(crate) fn relation(&self, operation: impl Operation + 'static) -> Self {
        self.add_relation(vec![self.node], operation)
    }

    fn add_relation(&self, inputs: Vec<NodeId>, operation: impl Operation + 'static) -> Self {
        let rows = self.add_node(self.name.to_string(), inputs, operation);
        self.topology.edit(|building| {
            building.graph.streams.push(NamedStream { name: self.name.to_string(), last: rows.node });
            Ok(())
        });
        rows
    }

    /// The same rows, for steps that leave this stream's name where it is.
    pub(crate) fn branch(&self, suffix: &str) -> Self {
        Self { name: format!("{}+{suffix}", self.name).into(), steps: 0, on_error: OnError::Stop, ..self.clone() }
    }

    /// The same stream, as if it had had so many steps. A registered step counts as one, however many it adds.
    pub(crate) fn after_steps(&self, steps: usize) -> Self {
        Self { steps, ..self.clone() }
    }

    pub(crate) fn topology(&self) -> &Topology {
        &self.topology
    }

    pub(crate) fn own_name(&self) -> &str {
        &self.name
    }

    fn label(&self, operation: &str) -> String {
        format!("{}.{}.{operation}", self.name, self.steps)
    }

    fn add_node(&self, label: String, inputs: Vec<NodeId>, operation: impl Operation + 'static) -> Self {
        let node = self.topology.edit(|building| {
            let node = building.graph.add(Node {
                kind: NodeKind::Operation(Arc::new(operation)),
                inputs,
                stream: self.name.clone(),
                label: label.into(),
                on_error: self.on_error.clone(),
                vocabulary: building.vocabulary.clone(),
                place: None,
            })?;
            building.graph.move_name(&self.name, self.node, node);
            Ok(node)
        });
        Self { node: node.unwrap_or(0), ..self.clone() }
    }

    /// Silences one kind of warning, such as `per-batch`, for all the steps of the stream of this name.
    pub fn allow(&self, warning: &str) -> Self {
        self.topology.edit(|building| {
            let warning = DoubtKind::known_name(warning)?;
            building.graph.allowances.push(Allowance { warning, stream: self.name.clone(), at: self.node });
            Ok(())
        });
        self.clone()
    }

    /// Names the steps that follow, in messages and metrics. They stop at a bad row, until told otherwise.
    pub fn name(&self, name: &str) -> Self {
        self.topology.edit(|building| {
            check_name("stream", name, 200)?;
            building.graph.streams.push(NamedStream { name: name.to_owned(), last: self.node });
            Ok(())
        });
        Self { name: name.into(), steps: 0, on_error: OnError::Stop, ..self.clone() }
    }

    /// Sets what becomes of a row for which one of the following steps fails, as by an overflow.
    pub fn on_error(&self, on_error: OnError) -> Self {
        // A sink for dead letters is checked here, even if no step follows.
        self.topology.edit(|building| ErrorPolicy::new(&self.name, &on_error, &building.vocabulary.base));
        Self { on_error, ..self.clone() }
    }

    /// The names of its fields. There are none once the topology has a mistake.
    ///
    /// ```
    /// # use tine::{Format, Source, Topology};
    /// let lines = Topology::new("t").new_stream("lines", Source::file("*.txt", Format::text()));
    /// assert_eq!(lines.each_sql(&[("size", "length(line)")]).output_fields(), ["line", "size"]);
    /// ```
    pub fn output_fields(&self) -> Vec<String> {
        self.topology.edit(|building| Ok(building.field_names(self.node))).unwrap_or_default()
    }

    /// Adds a reusable sub-pipeline: any function from a stream to a stream.
    pub fn apply_assembly(&self, assembly: impl FnOnce(&Self) -> Self) -> Self {
        assembly(self)
    }
}
