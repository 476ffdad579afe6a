//! Fuses runs of steps into stages.

use crate::{
    operator::{Routing, Step},
    topology::{Graph, NodeKind},
};
use std::sync::Arc;

/// Steps that one task a partition runs as a chain.
#[derive(Default)]
pub(crate) struct Stage {
    /// The spout whose records it decodes. Otherwise its rows come from earlier stages.
    pub spout: Option<usize>,
    pub steps: Vec<Arc<Step>>,
    /// The later stages that take its rows.
    pub outlets: Vec<(usize, Routing)>,
}

impl Stage {
    pub fn uses_cells(&self) -> bool {
        self.steps.iter().any(|step| step.uses_cells)
    }
}

/// A stage ends at a repartition, at a fork, and before a step that uses cells: what precedes that can run ahead.
pub(super) fn cut(graph: &Graph) -> Vec<Stage> {
    let mut readers = vec![0; graph.nodes.len()];
    graph.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| readers[input] += 1);
    let (mut stages, mut stage_of) = (Vec::<Stage>::new(), Vec::<usize>::new());
    for node in &graph.nodes {
        if let NodeKind::Step(step) = &node.kind {
            let (input, index) = (node.inputs[0], stage_of[node.inputs[0]]);
            let stage = &mut stages[index];
            let waits_anyway = stage.uses_cells() || (stage.spout.is_none() && stage.steps.is_empty());
            if readers[input] == 1 && (!step.uses_cells || waits_anyway) {
                stage.steps.push(step.clone());
                stage_of.push(index);
                continue;
            }
        }
        let (mut stage, mut routing, index) = (Stage::default(), Routing::Identity, stages.len());
        match &node.kind {
            NodeKind::Spout(spout) => stage.spout = Some(*spout),
            NodeKind::Step(step) => stage.steps.push(step.clone()),
            NodeKind::Repartition(given) => routing = given.clone(),
        }
        node.inputs.iter().for_each(|&input| stages[stage_of[input]].outlets.push((index, routing.clone())));
        stages.push(stage);
        stage_of.push(index);
    }
    stages
}
