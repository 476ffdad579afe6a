//! Derives the properties of one node after another.

use super::{
    catalog::{Catalog, RowSchemas, StateKind, WrittenState},
    context::{Context, Expectations},
    doubt::{Doubt, DoubtKind},
    graph::{Graph, NodeKind},
    operation::{Derived, NodeRole, Operation, OrderNeed, RowOrder},
    properties::{ChangeKind, NodeId, Properties, RowTime},
};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type},
    expr::FieldTypes,
    runtime::{OnError, SpoutNode, TimeOf},
};
use std::{collections::BTreeMap, sync::Arc};

/// What is wrong with one node.
#[derive(Clone)]
pub(crate) struct Mistake {
    pub node: NodeId,
    pub error: Error,
}

/// What has been derived for a graph's first nodes, and in the end for all.
#[derive(Clone)]
pub(crate) struct Analysis {
    /// The properties of each node's rows.
    pub properties: Vec<Properties>,
    /// Each doubt, with its node.
    pub doubts: Vec<(NodeId, Doubt)>,
    /// What each operation leaves of the order of its rows.
    pub orders: BTreeMap<NodeId, RowOrder>,
    pub needs_order: Vec<(NodeId, OrderNeed)>,
    /// By node, the catalog that it saw. Nodes share one for as long as no state is added.
    catalogs: Vec<Arc<Catalog>>,
    /// The catalog that the next node will see.
    pub catalog: Arc<Catalog>,
    expectations: Expectations,
    /// By node. While a graph is still being built there are none, and all types count as pinned.
    field_types: Vec<FieldTypes>,
}

impl Analysis {
    /// `expected` has the rows of states that may be looked up before they are written.
    pub(super) fn new(expected: RowSchemas, expectations: Expectations) -> Self {
        let catalog = Arc::new(Catalog { schemas: expected, ..Catalog::default() });
        Self {
            properties: Vec::new(),
            doubts: Vec::new(),
            orders: BTreeMap::new(),
            needs_order: Vec::new(),
            catalogs: Vec::new(),
            catalog,
            expectations,
            field_types: Vec::new(),
        }
    }

    /// As [`Self::new`], for a graph that has all its nodes.
    pub(super) fn of_whole(graph: &Graph, expected: RowSchemas, expectations: Expectations) -> Self {
        Self { field_types: field_types(graph), ..Self::new(expected, expectations) }
    }

    /// The context of a node that has been reached.
    pub fn context<'a>(&'a self, graph: &'a Graph, id: NodeId) -> Context<'a> {
        let node = &graph.nodes[id];
        Context {
            id,
            label: &node.label,
            stream: &node.stream,
            vocabulary: &node.vocabulary,
            inputs: node.inputs.iter().map(|&input| &self.properties[input]).collect(),
            catalog: &self.catalogs[id],
            shards: graph.options.shards,
            is_replay: graph.replayed.is_some(),
            expectations: self.expectations,
            field_types: self.field_types.get(id).copied().unwrap_or(FieldTypes::Pinned),
        }
    }

    /// Derives the next node. If it has a mistake, it is left out: its rows are taken to be those of its first input.
    pub(super) fn advance(&mut self, graph: &Graph) -> Result<(), Mistake> {
        let id = self.properties.len();
        self.declare(graph, id);
        self.catalogs.push(self.catalog.clone());
        let node = &graph.nodes[id];
        let outcome = match &node.kind {
            NodeKind::Spout(spout) => Ok(of_spout(&graph.spouts[*spout], id)),
            NodeKind::Request => Ok(of_request(&node.stream)),
            NodeKind::Operation(operation) => self.derive_operation(graph, id, &**operation),
        };
        match outcome {
            Ok(properties) => {
                self.properties.push(properties);
                Ok(())
            }
            Err(error) => {
                let first_input = node.inputs.first().map(|&input| self.properties[input].clone());
                self.properties.push(first_input.unwrap_or_else(|| Properties::new(Fields::unnamed([]))));
                Err(Mistake { node: id, error: error.within(&node.label) })
            }
        }
    }

    /// Takes in what the program declared just before it added a node.
    pub(super) fn declare(&mut self, graph: &Graph, id: NodeId) {
        for declaration in &graph.declarations {
            if declaration.from == id {
                Arc::make_mut(&mut self.catalog).schemas.insert(declaration.state.clone(), declaration.schema.clone());
            }
        }
    }

    fn derive_operation(&mut self, graph: &Graph, id: NodeId, operation: &dyn Operation) -> Result<Properties> {
        let context = self.context(graph, id);
        check_query(&context, operation.role(), &graph.nodes[id].on_error)?;
        if !operation.is_relational() {
            check_unweighted(&context)?;
        }
        let Derived { mut output, writes, doubts, order, needs_order } = operation.derive(&context)?;
        if !operation.is_relational() {
            output.relation = None;
            // A step that drops a key's last row would leave an earlier one in the table.
            output.reads_as_table &= doubts.iter().all(|doubt| doubt.kind != DoubtKind::PerBatch);
        }
        if operation.role() == NodeRole::Step || !output.reads_as_table {
            output.last_rows_in = None;
        }
        if operation.role() == NodeRole::Step && output.restated_from.as_ref() != writes.as_ref().map(|(name, _)| name)
        {
            output.restated_from = None;
        }
        if let Some((name, kind)) = writes {
            if output.reads_as_table && matches!(kind, StateKind::Rows(_)) {
                output.last_rows_in = Some(name.clone());
            }
            let input = context.input();
            self.catalog.check_writable(&name, &input)?;
            if self.expectations == Expectations::Binding {
                self.catalog.check_expected(&name, &kind)?;
            }
            Arc::make_mut(&mut self.catalog).write(name, WrittenState { kind, input });
        }
        self.doubts.extend(doubts.into_iter().map(|doubt| (id, doubt)));
        self.orders.insert(id, order);
        self.needs_order.extend(needs_order.map(|need| (id, need)));
        Ok(output)
    }
}

/// A node's types are pinned if its rows reach a step that may have stored them, or that insists on them.
fn field_types(graph: &Graph) -> Vec<FieldTypes> {
    let mut types = vec![FieldTypes::Free; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let crosses_shards =
            graph.options.shards > 1 && node.operation().is_some_and(|node| node.role() == NodeRole::Routing);
        if crosses_shards || node.operation().is_some_and(|operation| !operation.takes_any_types()) {
            types[id] = FieldTypes::Pinned;
        }
        if types[id] == FieldTypes::Pinned {
            for &input in &node.inputs {
                types[input] = FieldTypes::Pinned;
            }
        }
    }
    types
}

fn of_spout(spout: &SpoutNode, id: NodeId) -> Properties {
    let has_change_events = spout.decoder.as_ref().is_some_and(|decoder| decoder.reads_change_events());
    Properties {
        changes: if has_change_events { ChangeKind::Restates } else { ChangeKind::Appends },
        time: if spout.time.is_some() { RowTime::Event([id].into()) } else { RowTime::Absent },
        time_fields: Vec::from_iter(spout.time.map(|time| (spout.fields[time.column].name.clone(), TimeOf::default()))),
        is_finite: spout.factory.kind().is_finite,
        ..Properties::new(spout.fields.clone())
    }
}

fn of_request(query: &Arc<str>) -> Properties {
    let fields = Fields::new([Field::new("args", Type::String)]).expect("one field has no twin");
    Properties { query: Some(query.clone()), ..Properties::new(fields) }
}

/// Steps only ever see rows that are added.
fn check_unweighted(context: &Context<'_>) -> Result<()> {
    let weighted = context.inputs.iter().find(|input| input.changes == ChangeKind::Weighted);
    let Some(name) = weighted.and_then(|input| Some(&input.relation.as_ref()?.name)) else { return Ok(()) };
    Err(Error::invalid(format!(
        "the rows of `{name}` change, and a step takes only new ones. Write a view over it, or start the stream with \
         `from: {{changes: {name}}}`"
    )))
}

/// A query runs apart from the batches, and writes nothing.
fn check_query(context: &Context<'_>, role: NodeRole, on_error: &OnError) -> Result<()> {
    let Some(Properties { query, .. }) = context.inputs.first() else { return Ok(()) };
    if context.inputs.iter().any(|input| input.query != *query) {
        return Err(Error::invalid(
            "a query can't be merged or joined with another, or with a spout's stream. Query a state instead",
        ));
    }
    match (query, role, on_error) {
        (Some(_), NodeRole::Sink, _) => Err(Error::invalid("a query's rows are its answer, and can't go to a sink")),
        (Some(_), NodeRole::Step, OnError::DeadLetter(_)) => {
            Err(Error::invalid("a query writes nothing, so it has no dead letters. Use `skip`"))
        }
        _ => Ok(()),
    }
}
