//! Fuses runs of steps into stages.

use super::{
    exchanges::{ExchangeEdge, format_1_name},
    lower::Lowered,
    order::stage_order,
    program::{Edge, Program, Stage},
};
use crate::{
    base::Result,
    runtime::{Dataflow, FlowExchange, FlowInput, FlowKind, FlowNode, Probe, Routing, Wait},
};
use std::{collections::BTreeMap, sync::Arc};

/// The program of the spouts' streams.
pub(super) fn batch_program(lowered: &Lowered, default_partitions: usize) -> Result<Program> {
    let mut fusion = Fusion::new(&lowered.flow, lowered.graph.options.shards > 1);
    let mut streams_at = BTreeMap::<usize, Vec<&str>>::new();
    for (stream, end) in lowered.ends() {
        streams_at.entry(lowered.outputs[end]).or_default().push(stream);
    }
    for (index, node) in lowered.flow.nodes.iter().enumerate() {
        if node.query.is_none() {
            let stage = fusion.place(index);
            for stream in streams_at.remove(&index).unwrap_or_default() {
                fusion.stages[stage].probes.push(Probe { stream: stream.into(), steps_after: 0 });
            }
        }
    }
    fusion.finish(default_partitions)
}

/// The program of a query. Its first stage takes the request, and the input of its last is the answer.
pub(super) fn query_program(flow: &Dataflow, query: &Arc<str>) -> Result<Program> {
    // A query runs in the daemon that was asked, and reads other shards' cells from there.
    let mut fusion = Fusion::new(flow, false);
    let mut last = 0;
    for (index, node) in flow.nodes.iter().enumerate() {
        if node.query.as_ref() == Some(query) {
            last = fusion.place(index);
        }
    }
    let answer = Edge { stage: fusion.stages.len(), side: 0, routing: Routing::Global, exchange_edge: None };
    fusion.stages[last].outlets.push(answer);
    fusion.stages.push(Stage { partitions: 1, ..Stage::default() });
    fusion.finish(1)
}

/// Stages in the making. A stage's `partitions` is 0 until a hint or the default sets it.
struct Fusion<'a> {
    flow: &'a Dataflow,
    has_exchange: bool,
    /// By node, how many nodes read its rows.
    readers: Vec<usize>,
    /// The stage of each node that has been placed.
    stage_of: Vec<usize>,
    stages: Vec<Stage>,
    exchange_edges: Vec<ExchangeEdge>,
}

impl<'a> Fusion<'a> {
    fn new(flow: &'a Dataflow, has_exchange: bool) -> Self {
        let mut readers = vec![0; flow.nodes.len()];
        for input in flow.nodes.iter().flat_map(|node| &node.inputs) {
            readers[input.node] += 1;
        }
        let stage_of = vec![0; flow.nodes.len()];
        Self { flow, has_exchange, readers, stage_of, stages: Vec::new(), exchange_edges: Vec::new() }
    }

    /// Puts a node at the end of a stage, and gives that stage.
    fn place(&mut self, index: usize) -> usize {
        let node = &self.flow.nodes[index];
        let number = match self.stage_to_join(node) {
            Some(stage) => stage,
            None => self.start_stage(index),
        };
        self.stage_of[index] = number;
        let stage = &mut self.stages[number];
        match &node.kind {
            FlowKind::Spout(spout) => stage.spout = Some(*spout),
            FlowKind::Step(step) => {
                stage.steps.push(step.clone());
                for probe in &mut stage.probes {
                    probe.steps_after += 1;
                }
            }
            FlowKind::Hint(partitions) => stage.partitions = stage.partitions.max(*partitions),
            FlowKind::Request | FlowKind::Repartition { .. } => {}
        }
        number
    }

    /// The stage of a node's input, if the node can be fused with it.
    fn stage_to_join(&self, node: &FlowNode) -> Option<usize> {
        let input = node.inputs.first()?;
        if self.readers[input.node] > 1 || self.exchange_of(input).is_some() {
            return None;
        }
        let number = self.stage_of[input.node];
        let stage = &self.stages[number];
        let can_join = match &node.kind {
            // A step that touches state starts a stage. So what precedes it can run ahead, and a reader can follow a
            // whole writer.
            FlowKind::Step(step) if step.access.waits != Wait::Nothing => {
                stage.spout.is_none() && stage.steps.is_empty()
            }
            FlowKind::Step(_) | FlowKind::Hint(_) => true,
            FlowKind::Spout(_) | FlowKind::Request | FlowKind::Repartition { .. } => false,
        };
        can_join.then_some(number)
    }

    fn exchange_of<'n>(&self, input: &'n FlowInput) -> Option<&'n FlowExchange> {
        if self.has_exchange { input.exchange.as_ref() } else { None }
    }

    /// Adds a stage for a node, with an edge from the stage of each of its inputs.
    fn start_stage(&mut self, index: usize) -> usize {
        let stage = self.stages.len();
        let mut depth = self.depth_of_awaited_table(index);
        for (side, input) in self.flow.nodes[index].inputs.iter().enumerate() {
            let from = self.stage_of[input.node];
            let mut edge = Edge { stage, side, routing: input.routing.clone(), exchange_edge: None };
            depth = depth.max(self.stages[from].depth);
            if let Some(exchange) = self.exchange_of(input) {
                edge.routing = exchange.routing.clone();
                edge.exchange_edge = Some(self.exchange_edges.len());
                let name = format_1_name(self.flow, index, &self.exchange_edges);
                self.exchange_edges.push(ExchangeEdge::new(name, stage, side, exchange));
                depth = depth.max(self.stages[from].depth + 1);
            }
            self.stages[from].outlets.push(edge);
        }
        self.stages.push(Stage { depth, ..Stage::default() });
        stage
    }

    /// Rows that wait for a table go by the table's clocks, so their stage is at least as deep as its writer.
    fn depth_of_awaited_table(&self, index: usize) -> usize {
        if let Some(step) = self.flow.nodes[index].step()
            && step.access.timers.is_some()
            && let Some(table) = &step.access.reads
            && let Some(writer) = self.flow.nodes[..index].iter().position(|node| node.writes(table))
        {
            return self.stages[self.stage_of[writer]].depth;
        }
        0
    }

    fn finish(mut self, default_partitions: usize) -> Result<Program> {
        share_hints(&mut self.stages, default_partitions);
        Ok(Program { order: stage_order(&self.stages)?, stages: self.stages, exchange_edges: self.exchange_edges })
    }
}

/// Stages that no repartition parts have as many partitions: the largest hint among them, or else the default.
fn share_hints(stages: &mut [Stage], default: usize) {
    let mut links = Vec::new();
    for (from, stage) in stages.iter().enumerate() {
        for edge in &stage.outlets {
            if let Routing::Identity = edge.routing {
                links.push((from, edge.stage));
            }
        }
    }
    while let Some(&(from, to)) = links.iter().find(|&&(from, to)| stages[from].partitions != stages[to].partitions) {
        let most = stages[from].partitions.max(stages[to].partitions);
        stages[from].partitions = most;
        stages[to].partitions = most;
    }
    for stage in stages {
        if stage.partitions == 0 {
            stage.partitions = default;
        }
    }
}
