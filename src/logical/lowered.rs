//! Has one operation after another add its steps to a dataflow.

use super::{
    analysis::Analysis,
    catalog::{Catalog, RowSchema},
    context::{Context, Expectations, Vocabulary},
    graph::Graph,
    lowering::Lowering,
    order::Reordering,
    properties::{NodeId, Properties},
};
use crate::{
    base::Result,
    expr::FieldTypes,
    runtime::{Dataflow, ErrorPolicy, StateDef},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// What lowering has made of the nodes so far.
#[derive(Default)]
pub(crate) struct LoweredNodes {
    pub flow: Dataflow,
    /// The index of each event clock, by the logical node that has it.
    pub clocks: BTreeMap<NodeId, usize>,
    /// By logical node, the node of the dataflow whose rows are its output.
    pub outputs: Vec<usize>,
    /// By the name of each state that users know, the logical node that declares it.
    pub writers: BTreeMap<String, NodeId>,
    pub reorderings: BTreeSet<Reordering>,
}

impl LoweredNodes {
    /// Has the operation of the next node add its steps. Gives the last of them.
    pub fn lower_operation(&mut self, graph: &Graph, analysis: &Analysis, on_error: ErrorPolicy) -> Result<usize> {
        let id = self.outputs.len();
        let node = &graph.nodes[id];
        let context = analysis.context(graph, id);
        let states_before = self.flow.states.len();
        let mut lowering = Lowering {
            flow: &mut self.flow,
            spouts: &graph.spouts,
            clocks: &mut self.clocks,
            context: &context,
            output: &analysis.properties[id],
            must_keep_order: self.reorderings.iter().any(|reordering| reordering.culprit == id),
            parallelism: graph.options.parallelism,
            on_error,
            tips: node.inputs.iter().map(|&input| self.outputs[input]).collect(),
        };
        let operation = node.operation().expect("the node is an operation");
        operation.lower(&context, &mut lowering).map_err(|error| error.within(&node.label))?;
        let last = lowering.tips[0];
        for state in self.flow.states[states_before..].iter().filter(|state| !state.is_part()) {
            assert_as_derived(state, &analysis.catalog);
            self.writers.insert(state.name.clone(), id);
        }
        Ok(last)
    }
}

/// The dataflow of a query whose steps are no part of a topology. They fail with their first bad row.
pub(crate) fn lower_alone(
    query: &Arc<str>,
    add_steps: impl FnOnce(&mut Lowering<'_>) -> Result<()>,
) -> Result<Dataflow> {
    let context = Context {
        id: 0,
        label: query,
        stream: query,
        vocabulary: &Vocabulary::default(),
        inputs: Vec::new(),
        catalog: &Catalog::default(),
        shards: 1,
        is_replay: false,
        expectations: Expectations::Binding,
        field_types: FieldTypes::Free,
    };
    let mut flow = Dataflow::default();
    add_steps(&mut Lowering {
        flow: &mut flow,
        spouts: &[],
        clocks: &mut BTreeMap::new(),
        context: &context,
        output: &Properties { query: Some(query.clone()), ..context.input() },
        must_keep_order: false,
        parallelism: None,
        on_error: ErrorPolicy::fixed(query),
        tips: Vec::new(),
    })?;
    Ok(flow)
}

/// Lookups are typed by what a node derived of its state, and decoded by what it declared. So the two must agree.
fn assert_as_derived(state: &StateDef, catalog: &Catalog) {
    let derived = catalog.written(&state.name).expect("a node declares only the state that it said it writes");
    let declared = match state.hidden_content() {
        None => Some(RowSchema { key: state.key.clone(), fields: state.fields.clone() }),
        Some(_) => None,
    };
    assert!(derived.kind.schema() == declared.as_ref(), "the state {} is declared with other rows", state.name);
}
