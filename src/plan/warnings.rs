//! Turns doubts into warnings, unless they are harmless in the plan as a whole, or the user has allowed them.
//!
//! A warning never stops a job that has run before. Some of those about shards do stop a new one.

use super::{lower::Lowered, program::Program, wider_doubts::wider_doubts};
use crate::{
    base::{Error, Result, Warning, planted, with_topology},
    logical::{ChangeKind, Doubt, DoubtKind, FileDoubt, FilePlace, Graph, NodeId, Operation, StateUse},
};
use std::{collections::BTreeSet, sync::Arc};

/// What is doubtful in a topology.
#[derive(Clone, Default)]
pub(crate) struct Warnings {
    /// They hold for any input.
    pub certain: Vec<Warning>,
    /// They hold for files too, but only once those take more than one batch. Each comes with its stream.
    pub of_several_batches: Vec<(Arc<str>, Warning)>,
    /// The streams whose rows the user has allowed to depend on batches, and those that get their rows.
    pub streams_per_batch: BTreeSet<Arc<str>>,
    /// The states that those streams write.
    pub states_per_batch: BTreeSet<String>,
    /// The first warning that stops a new job.
    refusal: Option<Warning>,
    /// The topology's file, if it has one.
    file: Option<String>,
}

impl Warnings {
    pub(super) fn of(lowered: &Lowered, program: &Program) -> Self {
        let graph = &lowered.graph;
        let mut warnings = Self { file: graph.file.clone(), ..Self::default() };
        warnings.note_allowed_batches(graph);
        for FileDoubt { place, stream, doubt } in &graph.file_doubts {
            let mut allowances =
                graph.allowances.iter().filter(|allowance| Some(&*allowance.stream) == stream.as_deref());
            if !allowances.any(|allowance| allowance.warning == doubt.kind.name()) {
                warnings.certain.push(warning(graph, Some(*place), doubt.kind, doubt.message.clone()));
            }
        }

        let mut doubts = lowered.analysis.doubts.clone();
        doubts.extend(wider_doubts(lowered, program));
        doubts.sort_by_key(|(node, _)| *node);
        for (id, doubt) in doubts {
            if !graph.allows(id, doubt.kind) && matters(lowered, id, doubt.kind) {
                warnings.add(lowered, id, &doubt);
            }
        }
        warnings
    }

    fn add(&mut self, lowered: &Lowered, id: NodeId, doubt: &Doubt) {
        let node = &lowered.graph.nodes[id];
        let mut warning = warning(&lowered.graph, node.place, doubt.kind, format!("{}: {}", node.label, doubt.message));
        if doubt.stops_new_job {
            self.refusal.get_or_insert_with(|| warning.clone());
            warning.message += ". A job that has never run is refused for this, unless the stream allows it";
        }
        if doubt.kind == DoubtKind::PerBatch && !doubt.holds_in_one_batch && lowered.analysis.properties[id].is_finite {
            self.of_several_batches.push((node.stream.clone(), warning));
        } else if !self.certain.contains(&warning) {
            self.certain.push(warning);
        }
    }

    fn note_allowed_batches(&mut self, graph: &Graph) {
        let mut may_vary = vec![false; graph.nodes.len()];
        for (id, node) in graph.nodes.iter().enumerate() {
            may_vary[id] = graph.allows(id, DoubtKind::PerBatch)
                || node.inputs.iter().any(|&input| may_vary[input])
                || node.state().is_some_and(|state| self.states_per_batch.contains(state.name()));
            if may_vary[id]
                && let Some(StateUse::Writes(state)) = node.state()
            {
                self.states_per_batch.insert(state.to_owned());
            }
        }
        let streams = graph.streams.iter().filter(|stream| may_vary[stream.last]);
        self.streams_per_batch = streams.map(|stream| stream.name.as_str().into()).collect();
    }

    /// A warning with the topology's file in the reset that it names.
    pub(super) fn for_topology(&self, warning: &Warning) -> Warning {
        let Some(file) = &self.file else { return warning.clone() };
        Warning { name: warning.name, message: with_topology(&warning.message, file) }
    }

    /// Fails if a job must not begin to run on this many shards.
    pub fn check_new_job(&self) -> Result<()> {
        let Some(warning) = &self.refusal else { return Ok(()) };
        if planted!(AnyTopologyOnShards) {
            return Ok(());
        }
        let cure = format!("If it is right as it is, give the stream `allow: [{}]`", warning.name);
        Err(Error::invalid(warning.message.clone()).advise(&cure))
    }
}

fn warning(graph: &Graph, place: Option<FilePlace>, kind: DoubtKind, message: String) -> Warning {
    let message = match (&graph.file, place) {
        (Some(file), Some(FilePlace { line, column })) => format!("{file}:{line}:{column}: {message}"),
        _ => message,
    };
    Warning { name: kind.name(), message }
}

/// Whether a node's doubt shows in anything that the job keeps or writes.
fn matters(lowered: &Lowered, id: NodeId, kind: DoubtKind) -> bool {
    let graph = &lowered.graph;
    let operations = |is_reached: Vec<bool>| {
        let reached = (0..graph.nodes.len()).filter(move |&node| is_reached[node]);
        reached.filter_map(|node| Some((node, graph.nodes[node].operation()?)))
    };
    match kind {
        DoubtKind::PerBatch => {
            let keeps_rows = |operation: &dyn Operation| {
                operation.sink().is_some() || matches!(operation.state(), Some(StateUse::Writes(_)))
            };
            let mut is_reached = graph.downstream(id, |_| true);
            is_reached[id] = true;
            operations(is_reached).any(|(_, operation)| keeps_rows(operation))
        }
        DoubtKind::ForgetsTotals => {
            let restates = |node: NodeId| lowered.analysis.properties[node].changes != ChangeKind::Appends;
            let upserts = |operation: &dyn Operation| operation.sink().is_some_and(|sink| !sink.key_names().is_empty());
            operations(graph.downstream(id, restates))
                .any(|(node, operation)| upserts(operation) && !graph.allows(node, kind))
        }
        _ => true,
    }
}
