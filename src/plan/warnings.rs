//! Turns the doubts of a plan's nodes into warnings, and adds those that only the whole plan shows.
//!
//! A warning never stops a job that has run before. Those that name a plainly wrong answer do stop a new one.

use super::{
    lower::Lowered,
    sharding::{Route, routes},
};
use crate::{
    base::{Error, Result, Warning, with_topology},
    logical::{ChangeKind, Doubt, DoubtKind, FilePlace, Graph, NodeId, Operation, Reordering, StateUse},
    runtime::SinkInput,
};

/// What is doubtful in a topology.
#[derive(Clone, Default)]
pub(crate) struct Warnings {
    /// They hold for any input.
    pub certain: Vec<Warning>,
    /// They hold for files too, but only once those take more than one batch.
    pub of_several_batches: Vec<Warning>,
    /// The user has said that some result may depend on batches.
    pub allows_per_batch: bool,
    /// The topology's file, if it has one.
    file: Option<String>,
}

impl Warnings {
    pub(super) fn of(lowered: &Lowered) -> Self {
        let graph = &lowered.graph;
        let mut doubts = lowered.analysis.doubts.clone();
        doubts.extend(lookups_of_later_writes(graph));
        doubts.extend(misleading_paths(lowered));
        if graph.options.shards > 1 {
            doubts.extend(lost_orders(lowered));
            doubts.extend(overtaking_lookups(lowered));
        }
        doubts.sort_by_key(|(node, _)| *node);

        let allows_per_batch = graph.allowances.iter().any(|allowance| allowance.kind == DoubtKind::PerBatch);
        let mut warnings = Self { allows_per_batch, file: graph.file.clone(), ..Self::default() };
        for (place, stream, doubt) in &graph.file_doubts {
            let is_allowed = graph
                .allowances
                .iter()
                .any(|known| known.kind == doubt.kind && Some(&*known.stream) == stream.as_deref());
            if !is_allowed {
                warnings.certain.push(warning(graph, Some(*place), doubt.kind, doubt.message.clone()));
            }
        }
        for (id, doubt) in doubts {
            if graph.allows(id, doubt.kind) || !matters(lowered, id, doubt.kind) {
                continue;
            }
            let node = &graph.nodes[id];
            let warning = warning(graph, node.place, doubt.kind, format!("{}: {}", node.label, doubt.message));
            let is_of_files = doubt.kind == DoubtKind::PerBatch && lowered.analysis.properties[id].is_finite;
            let list = if is_of_files { &mut warnings.of_several_batches } else { &mut warnings.certain };
            if !list.contains(&warning) {
                list.push(warning);
            }
        }
        warnings
    }

    /// A warning with the topology's file in the reset that it names.
    pub(super) fn for_topology(&self, warning: &Warning) -> Warning {
        let Some(file) = &self.file else { return warning.clone() };
        Warning { name: warning.name, message: with_topology(&warning.message, file) }
    }

    /// Fails if a job that has never run must not begin.
    pub fn check_new_job(&self) -> Result<()> {
        self.refuse(&[DoubtKind::ShardOrder, DoubtKind::FileFormat])
    }

    /// Fails if a job must not go from one shard to several.
    pub fn check_new_shards(&self) -> Result<()> {
        self.refuse(&[DoubtKind::ShardOrder])
    }

    fn refuse(&self, kinds: &[DoubtKind]) -> Result<()> {
        let Some(warning) = self.certain.iter().find(|warning| kinds.iter().any(|kind| kind.name() == warning.name))
        else {
            return Ok(());
        };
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
            operations(graph.downstream(id, |_| true)).any(|(_, operation)| keeps_rows(operation))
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

/// Each node that looks up one of Tine's states, with that state.
fn lookups(graph: &Graph) -> impl Iterator<Item = (NodeId, &str)> {
    graph.nodes.iter().enumerate().filter_map(|(id, node)| match node.state()? {
        StateUse::Reads(state) => Some((id, state)),
        StateUse::Writes(_) | StateUse::ReadsExternal(_) => None,
    })
}

fn lookups_of_later_writes(graph: &Graph) -> Vec<(NodeId, Doubt)> {
    let mut doubts = Vec::new();
    for (id, state) in lookups(graph) {
        if graph.writer(state).is_some_and(|writer| graph.downstream(id, |_| true)[writer]) {
            let message = format!(
                "`{state}` is written after this step, so each row sees it as the batch before left it. On a backlog, a \
                 key's second payment then does not see its first. For the row before, give the table `history`, write it \
                 in a stream of its own, and look it up `as_of` a time just before the row's"
            );
            doubts.push((id, Doubt::new(DoubtKind::PerBatch, message)));
        }
    }
    doubts
}

fn misleading_paths(lowered: &Lowered) -> Vec<(NodeId, Doubt)> {
    let mut doubts = Vec::new();
    for sink in &lowered.flow.sinks {
        // A spout has no `allow`, so its dead letters could not go on.
        let is_of_spout = matches!(sink.takes, SinkInput::DeadLetters)
            && lowered.graph.nodes[sink.logical_node].operation().is_none();
        if let Some(message) = &sink.writer.misleading_path
            && !is_of_spout
        {
            doubts.push((sink.logical_node, Doubt::new(DoubtKind::FileFormat, message)));
        }
    }
    doubts
}

fn lost_orders(lowered: &Lowered) -> Vec<(NodeId, Doubt)> {
    let mut doubts = Vec::new();
    for &Reordering { culprit, victim } in &lowered.reorderings {
        let message = format!(
            "its result depends on the order of a key's rows, and {} has dealt those to different shards. So an older row \
             may overtake a newer one, and win. Choose by a field of the rows, as `last_value(x ORDER BY ts)` does, or \
             add this step's key to that step's, or set `shards: 1`",
            lowered.graph.nodes[culprit].label
        );
        if !lowered.graph.allows(culprit, DoubtKind::ShardOrder) {
            doubts.push((victim, Doubt::new(DoubtKind::ShardOrder, message)));
        }
    }
    doubts
}

/// The lookups that may run before a write which one shard would have made first.
fn overtaking_lookups(lowered: &Lowered) -> Vec<(NodeId, Doubt)> {
    let flow = &lowered.flow;
    let routes = routes(flow);
    // Both end with the exchange to the key's shard. A write that has gone no other way before that can't be behind.
    let may_be_behind = |write: &Route, read: &Route| {
        let way = |route: &Route| route.exchanges[..route.exchanges.len().saturating_sub(1)].to_vec();
        write.origin == read.origin && !way(read).starts_with(&way(write))
    };
    let mut doubts = Vec::new();
    for (id, state) in lookups(&lowered.graph) {
        let reader = lowered.outputs[id];
        let Some(writer) = flow.nodes.iter().position(|node| node.writes(state)) else { continue };
        // A lookup `as_of` waits for the table's watermark.
        let waits = flow.nodes[reader].step().is_some_and(|step| step.access.timers.is_some());
        if !waits && routes[writer].iter().any(|write| routes[reader].iter().any(|read| may_be_behind(write, read))) {
            let message = format!(
                "the rows that write `{state}` cross more exchanges than those that look it up, so a lookup may run before \
                 a write that one shard would have made first. Changes of 1 to 200 then add up to 380. Look it up \
                 `as_of` the row's time, or set `shards: 1`"
            );
            doubts.push((id, Doubt::new(DoubtKind::ShardOrder, message)));
        }
    }
    doubts
}
