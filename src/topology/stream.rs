//! A stream, and how a step is added to it.

use super::{
    Topology,
    graph::{Graph, NodeKind},
    strings,
};
use crate::{
    base::{Error, Result, check_name},
    data::Fields,
    expr::{Expression, Scope},
    operator::{Aggregation, Feed},
    runtime::{Access, Batch, ErrorPolicy, OnError, Operator, Routing, Step, ToSink},
    sink::{Sink, SinkWriter},
};
use std::sync::Arc;

/// Rows on their way through a topology. Each operation gives a new stream, so one stream can feed several.
#[derive(Clone)]
pub struct Stream {
    pub(super) topology: Topology,
    /// Meaningless once the topology has a mistake, and then never read.
    pub(super) node: usize,
    pub(super) name: Arc<str>,
    /// How many steps it has had under this name.
    steps: usize,
    on_error: OnError,
}

/// The end of a stream while one of its steps is being added.
pub(crate) struct Tip<'a> {
    pub graph: &'a mut Graph,
    pub node: usize,
    pub(super) rejects: ErrorPolicy,
}

impl Tip<'_> {
    pub fn fields(&self) -> Fields {
        self.graph.nodes[self.node].fields.clone()
    }

    pub(super) fn scope(&self) -> Scope {
        Scope { fields: self.fields(), functions: self.graph.registry.functions.clone() }
    }

    pub(super) fn select(&self, names: &[&str]) -> Result<(Fields, Vec<usize>)> {
        self.fields().select(&strings(names.iter().copied()))
    }

    pub fn add<O: Operator + 'static>(
        &mut self,
        fields: Fields,
        access: Access,
        start: impl Fn(&Batch) -> Result<O> + Send + Sync + 'static,
    ) -> Result<()> {
        let start = Box::new(move |batch: &Batch| Ok(Box::new(start(batch)?) as Box<dyn Operator>));
        let step = Step { rejects: self.rejects.clone(), access, start };
        self.graph.add(NodeKind::Step(Arc::new(step)), vec![self.node], fields).map(|node| self.node = node)
    }

    pub(super) fn add_stateless(
        &mut self,
        fields: Fields,
        operator: impl Operator + Clone + Sync + 'static,
    ) -> Result<()> {
        self.add(fields, Access::default(), move |_| Ok(operator.clone()))
    }

    pub(super) fn sink(&mut self, sink: &Sink, fields: &Fields) -> Result<ToSink> {
        let (writer, scope) =
            (SinkWriter::new(sink, fields, &self.graph.base)?, Scope { fields: fields.clone(), ..self.scope() });
        let delete_when =
            sink.delete_when.as_ref().map(|condition| Expression::condition(condition, &scope)).transpose()?;
        self.graph.sinks.push(writer.clone());
        Ok(ToSink { writer, delete_when })
    }

    /// For rows whose fields alone don't say what they hold.
    pub(super) fn repartition_for(
        &mut self,
        aggregation: &Arc<Aggregation>,
        feed: Feed,
        routing: Routing,
    ) -> Result<()> {
        self.repartition(routing)?;
        self.graph.nodes[self.node].carries = Some((aggregation.clone(), feed));
        Ok(())
    }

    pub(super) fn repartition(&mut self, routing: Routing) -> Result<()> {
        self.graph
            .add(NodeKind::Repartition(vec![routing]), vec![self.node], self.fields())
            .map(|node| self.node = node)
    }
}

impl Stream {
    pub(super) fn start(topology: &Topology, name: &str, add: impl FnOnce(&mut Graph) -> Result<usize>) -> Self {
        let node = topology.edit(|graph| graph.add_as(name, name, add)).unwrap_or(0);
        Self { topology: topology.clone(), node, name: name.into(), steps: 0, on_error: OnError::Stop }
    }

    /// Adds a step. Messages and metrics call it `<stream>.<number>.<operation>`.
    pub(crate) fn step(&self, operation: &str, add: impl FnOnce(&mut Tip<'_>) -> Result<()>) -> Self {
        let next = self.after_steps(self.steps + 1);
        next.extend(&next.label(operation), add)
    }

    /// The same stream, as if it had had so many steps.
    pub(crate) fn after_steps(&self, steps: usize) -> Self {
        Self { steps, ..self.clone() }
    }

    pub(super) fn label(&self, operation: &str) -> String {
        format!("{}.{}.{operation}", self.name, self.steps)
    }

    pub(super) fn unlisted(&self, suffix: &str) -> Self {
        Self { name: format!("{}+{suffix}", self.name).into(), steps: 0, ..self.clone() }
    }

    pub(super) fn extend(&self, label: &str, add: impl FnOnce(&mut Tip<'_>) -> Result<()>) -> Self {
        let node = self.topology.edit(|graph| {
            let rejects = ErrorPolicy::new(label, &self.on_error, &graph.base)?;
            let node = graph.add_as(&self.name, label, |graph| {
                let mut tip = Tip { graph, node: self.node, rejects };
                add(&mut tip).map(|()| tip.node).map_err(|error| error.within(label))
            })?;
            graph
                .streams
                .iter_mut()
                .filter(|(name, last)| **name == *self.name && *last == self.node)
                .for_each(|(_, last)| *last = node);
            Ok(node)
        });
        Self { node: node.unwrap_or(0), ..self.clone() }
    }

    /// Names the steps that follow, in messages and metrics. They stop at a bad row, until told otherwise.
    pub fn name(&self, name: &str) -> Self {
        self.topology
            .edit(|graph| check_name("stream", name, 200).map(|()| graph.streams.push((name.to_owned(), self.node))));
        Self { name: name.into(), steps: 0, on_error: OnError::Stop, ..self.clone() }
    }

    /// Sets what becomes of a row for which one of the following steps fails, as by an overflow.
    pub fn on_error(&self, on_error: OnError) -> Self {
        Self { on_error, ..self.clone() }.extend(&self.name, |_| Ok(()))
    }

    /// The names of its fields. There are none once the topology has a mistake.
    ///
    /// ```
    /// # use tine::{Format, Source, Topology};
    /// let lines = Topology::new("t").new_stream("lines", Source::file("*.txt", Format::text()));
    /// assert_eq!(lines.each_sql(&[("size", "length(line)")]).output_fields(), ["line", "size"]);
    /// ```
    pub fn output_fields(&self) -> Vec<String> {
        self.topology.edit(|graph| Ok(strings(graph.nodes[self.node].fields.names()))).unwrap_or_default()
    }

    /// Adds a reusable sub-pipeline: any function from a stream to a stream.
    pub fn apply_assembly(&self, assembly: impl FnOnce(&Self) -> Self) -> Self {
        assembly(self)
    }

    /// Writes each row to a sink, and passes it on.
    pub fn to(&self, sink: Sink) -> Self {
        self.extend(&format!("{}.to", self.name), |tip| {
            if tip.graph.nodes[tip.node].query.is_some() {
                return Err(Error::invalid("a query's rows are its answer, and can't go to a sink"));
            }
            let operator = tip.sink(&sink, &tip.fields())?;
            tip.add_stateless(tip.fields(), operator)
        })
    }
}
