//! The pass that lowers a logical plan to a dataflow.

use crate::{
    base::Result,
    data::Fields,
    logical::{Analysis, Graph, LoweredNodes, NodeId, NodeKind, NodeRole, Reordering, reorderings},
    runtime::{Dataflow, ErrorPolicy, FlowKind, FlowNode, FlowSink, SinkInput},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// A logical plan that has been checked, with the dataflow that carries it out.
#[derive(Clone)]
pub(super) struct Lowered {
    pub graph: Graph,
    pub analysis: Analysis,
    pub flow: Dataflow,
    /// By logical node, the node of the dataflow whose rows are its output.
    pub outputs: Vec<usize>,
    /// See [`LoweredNodes::writers`].
    pub writers: BTreeMap<String, NodeId>,
    pub reorderings: BTreeSet<Reordering>,
}

impl Lowered {
    pub fn new(graph: Graph, analysis: Analysis) -> Result<Self> {
        let mut lowered = LoweredNodes { reorderings: reorderings(&graph, &analysis), ..LoweredNodes::default() };
        for (index, spout) in graph.spouts.iter().enumerate() {
            if let Some(time) = spout.time {
                assert_eq!(time.clock, lowered.flow.clocks.len(), "the spouts' clocks come first, in order");
                lowered.flow.clocks.push(vec![index]);
            }
        }
        for (id, node) in graph.nodes.iter().enumerate() {
            let is_left_out = graph.replayed.as_ref().is_some_and(|replayed| !replayed.contains(&id));
            let output = match &node.kind {
                NodeKind::Spout(index) => {
                    let spout = &graph.spouts[*index];
                    if let Some(time) = spout.time {
                        lowered.clocks.insert(id, time.clock);
                    }
                    add_dead_letters(&mut lowered.flow, &spout.on_error, id);
                    add_start(&mut lowered.flow, FlowKind::Spout(*index), None)
                }
                // Only a sink is left out before a node that runs, and that passes its rows on.
                _ if is_left_out => node.inputs.first().map_or(0, |&input| lowered.outputs[input]),
                NodeKind::Request => add_start(&mut lowered.flow, FlowKind::Request, Some(node.stream.clone())),
                NodeKind::Operation(operation) => {
                    let on_error = ErrorPolicy::new(&node.label, &node.on_error, &node.vocabulary.base)?;
                    let last = lowered.lower_operation(&graph, &analysis, on_error.clone())?;
                    if matches!(operation.role(), NodeRole::Step | NodeRole::Sink) {
                        add_dead_letters(&mut lowered.flow, &on_error, id);
                    }
                    last
                }
            };
            lowered.outputs.push(output);
        }
        let LoweredNodes { flow, outputs, writers, reorderings, .. } = lowered;
        Ok(Self { graph, analysis, flow, outputs, writers, reorderings })
    }

    /// By name, the logical node whose rows come out of each spout and named stream.
    pub fn ends(&self) -> BTreeMap<&str, NodeId> {
        self.graph.ends(&self.analysis.properties)
    }

    pub fn fields(&self, node: NodeId) -> &Fields {
        &self.analysis.properties[node].fields
    }
}

fn add_start(flow: &mut Dataflow, kind: FlowKind, query: Option<Arc<str>>) -> usize {
    flow.nodes.push(FlowNode { kind, inputs: Vec::new(), query });
    flow.nodes.len() - 1
}

fn add_dead_letters(flow: &mut Dataflow, on_error: &ErrorPolicy, logical_node: NodeId) {
    if let Some(writer) = &on_error.dead_letters {
        flow.sinks.push(FlowSink { writer: writer.clone(), takes: SinkInput::DeadLetters, logical_node });
    }
}
