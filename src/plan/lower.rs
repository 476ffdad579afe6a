//! The pass that lowers a logical plan to a dataflow.

use crate::{
    base::Result,
    data::Fields,
    logical::{Analysis, Graph, Lowering, NodeId, NodeKind, NodeRole},
    runtime::{Dataflow, ErrorPolicy, FlowKind, FlowNode, FlowSink, SinkInput},
};
use std::{collections::BTreeMap, sync::Arc};

/// A logical plan that has been checked, with the dataflow that carries it out.
#[derive(Clone)]
pub(super) struct Lowered {
    pub graph: Graph,
    pub analysis: Analysis,
    pub flow: Dataflow,
    /// By logical node, the node of the dataflow whose rows are its output.
    pub outputs: Vec<usize>,
}

impl Lowered {
    pub fn new(graph: Graph, analysis: Analysis) -> Result<Self> {
        let mut flow = Dataflow::default();
        for (index, spout) in graph.spouts.iter().enumerate() {
            if let Some(time) = spout.time {
                assert_eq!(time.clock, flow.clocks.len(), "the spouts' clocks come first, in order");
                flow.clocks.push(vec![index]);
            }
        }
        let mut clocks = BTreeMap::new();
        let mut outputs = Vec::<usize>::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            let output = match &node.kind {
                NodeKind::Spout(index) => {
                    let spout = &graph.spouts[*index];
                    if let Some(time) = spout.time {
                        clocks.insert(id, time.clock);
                    }
                    add_dead_letters(&mut flow, &spout.on_error, id);
                    add_start(&mut flow, FlowKind::Spout(*index), None)
                }
                NodeKind::Request => add_start(&mut flow, FlowKind::Request, Some(node.stream.clone())),
                NodeKind::Operation(operation) => {
                    let on_error = ErrorPolicy::new(&node.label, &node.on_error, &node.vocabulary.base)?;
                    if matches!(operation.role(), NodeRole::Step | NodeRole::Sink) {
                        add_dead_letters(&mut flow, &on_error, id);
                    }
                    let context = analysis.context(&graph, id);
                    let mut lowering = Lowering {
                        flow: &mut flow,
                        spouts: &graph.spouts,
                        clocks: &mut clocks,
                        context: &context,
                        output: &analysis.properties[id],
                        on_error,
                        tips: node.inputs.iter().map(|&input| outputs[input]).collect(),
                    };
                    operation.lower(&context, &mut lowering).map_err(|error| error.within(&node.label))?;
                    lowering.tips[0]
                }
            };
            outputs.push(output);
        }
        Ok(Self { graph, analysis, flow, outputs })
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
