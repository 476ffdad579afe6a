//! Fuses runs of steps into stages, and orders them.

use super::crossings::{ExchangeEdge, across};
use crate::{
    base::{Error, Result},
    runtime::{Probe, Routing, Step, Wait},
    topology::{Graph, NodeKind},
};
use std::{collections::BTreeSet, sync::Arc};

/// The stages that one batch or one query runs.
pub(crate) struct Program {
    pub stages: Vec<Stage>,
    /// Each stage comes after those that feed it, and after the writers of the states that it should see written.
    pub order: Vec<usize>,
    pub crossings: Vec<ExchangeEdge>,
}

impl Program {
    /// The highest level of a stage.
    pub fn depth(&self) -> usize {
        self.stages.iter().map(|stage| stage.level).max().unwrap_or(0)
    }
}

/// Steps that one task a partition runs as a chain.
#[derive(Default)]
pub(crate) struct Stage {
    /// The spout whose part of the batch it reads. Otherwise its rows come from earlier stages, or are the request.
    pub spout: Option<usize>,
    pub steps: Vec<Arc<Step>>,
    pub probes: Vec<Probe>,
    pub outlets: Vec<Edge>,
    pub partitions: usize,
    /// How many exchanges its rows may have crossed, or those of a table that they wait for.
    pub level: usize,
}

pub(crate) struct Edge {
    pub stage: usize,
    /// Which of that stage's inputs this is.
    pub side: usize,
    pub routing: Routing,
    /// An index into [`Program::crossings`], if its rows go through the exchange.
    pub crossing: Option<usize>,
}

impl Stage {
    pub fn waits(&self) -> Wait {
        self.steps.iter().map(|step| step.access.waits).max().unwrap_or_default()
    }
}

/// The program of a query, or else of the spouts' streams. A query's first stage takes the request, and its last one's
/// input is the answer.
pub(super) fn cut(graph: &Graph, query: Option<usize>, default_partitions: usize) -> Result<Program> {
    let (mut readers, mut crossings) = (vec![0; graph.nodes.len()], Vec::new());
    graph.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| readers[input] += 1);
    let (mut stages, mut stage_of, mut last) = (Vec::<Stage>::new(), vec![0; graph.nodes.len()], 0);
    let ends = graph.ends();
    for (index, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.query == query) {
        let across = |side| across(&node.kind, side).filter(|_| graph.options.shards > 1 && query.is_none());
        let fused = node
            .inputs
            .first()
            .filter(|&&input| readers[input] == 1 && across(0).is_none())
            .map(|&input| stage_of[input]);
        last = fused.filter(|&stage| can_join(&node.kind, &stages[stage])).unwrap_or_else(|| {
            let (stage, mut level) = (stages.len(), 0);
            for (side, &input) in node.inputs.iter().enumerate() {
                let routing =
                    if let NodeKind::Repartition(all) = &node.kind { all[side].clone() } else { Routing::Identity };
                let crossing =
                    across(side).map(|by| ExchangeEdge::new(graph, index, (stage, side), by.clone(), &crossings));
                let (from, routing) = (&mut stages[stage_of[input]], across(side).cloned().unwrap_or(routing));
                from.outlets.push(Edge { stage, side, routing, crossing: crossing.as_ref().map(|_| crossings.len()) });
                level = level.max(from.level + usize::from(crossing.is_some()));
                crossings.extend(crossing);
            }
            if let NodeKind::Step(step) = &node.kind
                && let Some(table) = step.access.reads.as_ref().filter(|_| step.access.timers.is_some())
                && let Some(writer) = graph.nodes[..index].iter().position(|node| node.writes(table))
            {
                level = level.max(stages[stage_of[writer]].level);
            }
            stages.push(Stage { level, ..Stage::default() });
            stage
        });
        stage_of[index] = last;
        match &node.kind {
            NodeKind::Spout(spout) => stages[last].spout = Some(*spout),
            NodeKind::Step(step) => {
                stages[last].steps.push(step.clone());
                stages[last].probes.iter_mut().for_each(|probe| probe.steps_after += 1);
            }
            NodeKind::Hint(partitions) => stages[last].partitions = stages[last].partitions.max(*partitions),
            NodeKind::Request(_) | NodeKind::Repartition(_) => {}
        }
        let ending = ends.iter().filter(|(_, end)| **end == index);
        stages[last].probes.extend(ending.map(|(&stream, _)| Probe { stream: stream.into(), steps_after: 0 }));
    }
    if query.is_some() {
        let answer = Edge { stage: stages.len(), side: 0, routing: Routing::Global, crossing: None };
        stages[last].outlets.push(answer);
        stages.push(Stage { partitions: 1, ..Stage::default() });
    }
    share_hints(&mut stages, default_partitions);
    Ok(Program { order: order(&stages)?, stages, crossings })
}

/// A step that touches state starts a stage: what precedes it can run ahead, and a reader can follow a whole writer.
fn can_join(kind: &NodeKind, stage: &Stage) -> bool {
    match kind {
        NodeKind::Step(step) => step.access.waits == Wait::Nothing || (stage.spout.is_none() && stage.steps.is_empty()),
        NodeKind::Hint(_) => true,
        NodeKind::Spout(_) | NodeKind::Request(_) | NodeKind::Repartition(_) => false,
    }
}

/// Stages that no repartition parts have as many partitions: the largest hint among them, or else the default.
fn share_hints(stages: &mut [Stage], default: usize) {
    let links = stages.iter().enumerate().flat_map(|(from, stage)| stage.outlets.iter().map(move |edge| (from, edge)));
    let links: Vec<_> = links
        .filter(|(_, edge)| matches!(edge.routing, Routing::Identity))
        .map(|(from, edge)| (from, edge.stage))
        .collect();
    while let Some(&(a, b)) = links.iter().find(|&&(a, b)| stages[a].partitions != stages[b].partitions) {
        let most = stages[a].partitions.max(stages[b].partitions);
        (stages[a].partitions, stages[b].partitions) = (most, most);
    }
    stages.iter_mut().filter(|stage| stage.partitions == 0).for_each(|stage| stage.partitions = default);
}

fn order(stages: &[Stage]) -> Result<Vec<usize>> {
    // Rows flow only to later stages.
    let (mut needs, mut upstream) = (vec![BTreeSet::new(); stages.len()], vec![BTreeSet::new(); stages.len()]);
    for (from, stage) in stages.iter().enumerate() {
        let reached: Vec<usize> = upstream[from].iter().copied().chain([from]).collect();
        for edge in &stage.outlets {
            needs[edge.stage].insert(from);
            upstream[edge.stage].extend(&reached);
        }
    }
    let steps =
        || stages.iter().enumerate().flat_map(|(index, stage)| stage.steps.iter().map(move |step| (index, step)));
    let mut waiting_readers = Vec::new();
    for (reader, step) in steps().filter(|(_, step)| step.access.reads.is_some()) {
        if let Some((writer, _)) = steps()
            .find(|(writer, other)| other.access.writes == step.access.reads && !upstream[*writer].contains(&reader))
        {
            needs[reader].insert(writer);
            waiting_readers.push((reader, step));
        }
    }
    let (mut order, mut done) = (Vec::new(), vec![false; stages.len()]);
    let is_ready = |done: &[bool], stage: usize| !done[stage] && needs[stage].iter().all(|&needed| done[needed]);
    // What can run ahead goes first.
    while let Some(stage) =
        (0..stages.len()).filter(|&stage| is_ready(&done, stage)).min_by_key(|&stage| stages[stage].waits())
    {
        done[stage] = true;
        order.push(stage);
    }
    match waiting_readers.iter().find(|(reader, _)| !done[*reader]) {
        None => Ok(order),
        Some((_, step)) => {
            let state = step.access.reads.as_deref().unwrap_or_default();
            let cause = format!(
                "it waits for `{state}` to be written, whose writer waits in a circle for a state that this stream writes"
            );
            Err(Error::invalid(cause)
                .advise("Put both queries in one stream, before both writers")
                .within(&step.rejects.step)
                .about(state))
        }
    }
}
