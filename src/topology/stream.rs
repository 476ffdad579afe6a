//! A stream, and the operations that need no grouping.

use super::{Graph, GroupedStream, NodeKind, Source, Topology, TridentState, strings};
use crate::{
    data::{Error, Field, Fields, Result, check_name},
    expr::Expression,
    operator::{Batch, Each, Filter, OnError, Operator, Project, Rejects, Routing, Step, ToSink},
    sink::{Sink, SinkWriter},
};
use std::sync::Arc;

/// Rows on their way through a topology. Each operation gives a new stream, so one stream can feed several.
#[derive(Clone)]
pub struct Stream {
    topology: Topology,
    /// Meaningless once the topology has a mistake, and then never read.
    node: usize,
    name: Arc<str>,
    /// How many steps it has had under this name.
    steps: usize,
    on_error: OnError,
}

/// The end of a stream while one of its steps is being added.
pub(crate) struct Tip<'a> {
    pub graph: &'a mut Graph,
    pub node: usize,
    rejects: Rejects,
}

impl Tip<'_> {
    pub fn fields(&self) -> Fields {
        self.graph.nodes[self.node].fields.clone()
    }

    pub fn add<O: Operator + 'static>(
        &mut self,
        fields: Fields,
        uses_cells: bool,
        start: impl Fn(&Batch) -> Result<O> + Send + Sync + 'static,
    ) -> Result<()> {
        let start = Box::new(move |batch: &Batch| Ok(Box::new(start(batch)?) as Box<dyn Operator>));
        let step = Step { rejects: self.rejects.clone(), uses_cells, start };
        self.graph.add(NodeKind::Step(Arc::new(step)), vec![self.node], fields).map(|node| self.node = node)
    }

    fn add_stateless(&mut self, fields: Fields, operator: impl Operator + Clone + Sync + 'static) -> Result<()> {
        self.add(fields, false, move |_| Ok(operator.clone()))
    }

    pub fn repartition(&mut self, routing: Routing) -> Result<()> {
        self.graph.add(NodeKind::Repartition(routing), vec![self.node], self.fields()).map(|node| self.node = node)
    }
}

impl Stream {
    pub(super) fn from_spout(topology: &Topology, name: &str, source: Source) -> Self {
        let node =
            topology.edit(|graph| source.add_to(graph, name).map_err(|error| error.within(format!("spout {name}"))));
        Self {
            topology: topology.clone(),
            node: node.unwrap_or(0),
            name: name.into(),
            steps: 0,
            on_error: OnError::Stop,
        }
    }

    /// Adds a step. Messages and metrics call it `<stream>.<number>.<operation>`.
    pub(crate) fn step(&self, operation: &str, add: impl FnOnce(&mut Tip<'_>) -> Result<()>) -> Self {
        Self { steps: self.steps + 1, ..self.extend(&format!("{}.{}.{operation}", self.name, self.steps + 1), add) }
    }

    pub(super) fn extend(&self, label: &str, add: impl FnOnce(&mut Tip<'_>) -> Result<()>) -> Self {
        let node = self.topology.edit(|graph| {
            let rejects = Rejects::new(label, &self.on_error, &graph.base)?;
            let mut tip = Tip { graph, node: self.node, rejects };
            add(&mut tip).map_err(|error| error.within(label))?;
            let Tip { graph, node, .. } = tip;
            graph.streams.iter_mut().filter(|(name, _)| **name == *self.name).for_each(|(_, last)| *last = node);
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

    /// Appends fields, each a name and a SQL expression that may use the fields before it.
    ///
    /// One of them may be `unnest(LIST)`, which makes a row of each item, and none of an empty list.
    pub fn each(&self, fields: impl IntoIterator<Item = (impl Into<String>, impl AsRef<str>)>) -> Self {
        self.step("each", |tip| {
            fields.into_iter().try_for_each(|(name, expression)| {
                let each = Each::new(expression.as_ref(), &tip.fields())?;
                tip.add_stateless(tip.fields().with([Field::new(name, each.ty.clone())])?, each)
            })
        })
    }

    /// Keeps the rows for which a SQL condition is true.
    pub fn filter(&self, condition: &str) -> Self {
        self.step("filter", |tip| {
            tip.add_stateless(tip.fields(), Filter(Expression::condition(condition, &tip.fields())?))
        })
    }

    /// Keeps these fields, in this order.
    pub fn project(&self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.step("project", |tip| {
            let (fields, indices) = tip.fields().select(&strings(fields))?;
            if fields.is_empty() {
                return Err(Error::invalid("it needs at least one field"));
            }
            tip.add_stateless(fields, Project(indices))
        })
    }

    /// Groups the next aggregate by these fields. A null is a key like any other.
    pub fn group_by(&self, fields: impl IntoIterator<Item = impl Into<String>>) -> GroupedStream {
        let key = strings(fields);
        GroupedStream { stream: self.step("group_by", |tip| tip.fields().select(&key).map(drop)), key }
    }

    /// Aggregates all rows across batches. See [`GroupedStream::persistent_aggregate`].
    pub fn persistent_aggregate(
        &self,
        state: &str,
        fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> TridentState {
        GroupedStream { stream: self.clone(), key: Vec::new() }.persistent_aggregate(state, fields)
    }

    /// Gives the rows of both streams. Their fields are matched by position, and keep this stream's names.
    pub fn merge(&self, other: &Self) -> Self {
        self.extend(&format!("merge of {} and {}", self.name, other.name), |tip| {
            if !Arc::ptr_eq(&self.topology.0, &other.topology.0) {
                return Err(Error::invalid("they are streams of different topologies"));
            }
            let (ours, theirs) = (tip.fields(), tip.graph.nodes[other.node].fields.clone());
            if !ours.iter().map(|field| &field.ty).eq(theirs.iter().map(|field| &field.ty)) {
                let message =
                    format!("their types differ: one has {ours}, and the other {theirs}. Use `project` or a cast");
                return Err(Error::invalid(message).about(&other.name));
            }
            tip.node = tip.graph.add(NodeKind::Repartition(Routing::Identity), vec![tip.node, other.node], ours)?;
            Ok(())
        })
    }

    /// Writes each row to a sink, and passes it on.
    pub fn to(&self, sink: Sink) -> Self {
        self.extend(&format!("{}.to", self.name), |tip| {
            let fields = tip.fields();
            let writer = SinkWriter::new(&sink, &fields, &tip.graph.base)?;
            let delete_when =
                sink.delete_when.map(|condition| Expression::condition(&condition, &fields)).transpose()?;
            tip.graph.sinks.push(writer.clone());
            tip.add_stateless(fields, ToSink { writer, delete_when })
        })
    }

    pub(super) fn label(&self, operation: &str) -> String {
        format!("{}.{}.{operation}", self.name, self.steps)
    }
}
