//! Has one operation after another add its steps to a dataflow.

use super::{
    analysis::Analysis,
    catalog::{Catalog, RowSchema},
    graph::Graph,
    lowering::Lowering,
    order::Reordering,
    properties::NodeId,
};
use crate::{
    base::Result,
    runtime::{Dataflow, ErrorPolicy, StateDef},
};
use std::collections::{BTreeMap, BTreeSet};

/// What lowering has made of the nodes so far.
#[derive(Default)]
pub(crate) struct LoweredNodes {
    pub flow: Dataflow,
    /// The index of each event clock, by the logical node that has it.
    pub clocks: BTreeMap<NodeId, usize>,
    /// By logical node, the node of the dataflow whose rows are its output.
    pub outputs: Vec<usize>,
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
        }
        Ok(last)
    }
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
