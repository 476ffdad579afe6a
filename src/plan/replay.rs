//! The plan of a *replay*: a part of a job, on one shard with the local ledger, that writes nothing but its own states.

use super::{job::Plan, lower::Lowered, results::KeyedSink};
use crate::{
    base::{Error, Result},
    logical::{ChangeKind, Graph, LedgerKind, Node, NodeId, NodeKind, NodeRole, Operation, Options, derive_properties},
    operator::mirror,
    runtime::{ErrorPolicy, OnError, SpoutNode},
};
use std::sync::Arc;

/// A step that only a replay has.
#[derive(Clone)]
pub(crate) struct ExtraStep {
    /// The node whose inputs and `on_error` it has.
    pub beside: NodeId,
    /// With `None` it has that node's label too.
    pub label: Option<Arc<str>>,
    pub operation: Arc<dyn Operation>,
}

impl Plan {
    /// The plan that makes these states and runs these further steps, and does nothing that they don't need.
    pub fn for_replay<'a>(&self, states: impl IntoIterator<Item = &'a str>, extra: Vec<ExtraStep>) -> Result<Self> {
        let mut graph = self.lowered.graph.clone();
        let mut wanted = states.into_iter().map(|state| self.writer(state)).collect::<Result<Vec<_>>>()?;
        let mut inputs = wanted.clone();
        for ExtraStep { beside, label, operation } in extra {
            inputs.extend(&graph.nodes[beside].inputs);
            wanted.push(graph.nodes.len());
            let node = graph.nodes[beside].clone();
            let label = label.unwrap_or(node.label);
            graph.nodes.push(Node { kind: NodeKind::Operation(operation), label, ..node });
        }
        if let Some(step) = self.step_of_users_store(inputs) {
            return Err(Error::invalid(format!("{step} uses a store of your own, which a replay must not touch")));
        }
        replay_of(graph, wanted)
    }

    /// The step that keeps the last row of each of a sink's keys, in a state of this name.
    pub fn mirror_of(&self, keyed: &KeyedSink, state: &str) -> Result<ExtraStep> {
        let rows = &self.lowered.analysis.properties[keyed.node];
        let operation = if rows.changes == ChangeKind::Weighted {
            mirror::of_changes(state, &keyed.key)?
        } else {
            mirror::of_rows(state, &keyed.key, keyed.sink.delete_when.as_deref())
        };
        Ok(ExtraStep { beside: keyed.node, label: None, operation })
    }

    /// For a table with a history, the step that keeps each origin's last rows. It is labelled as its state, `rows`.
    pub fn by_origin_of(&self, table: &str, rows: &str) -> Result<Option<ExtraStep>> {
        let beside = self.writer(table)?;
        let operation = self.lowered.graph.nodes[beside].operation().and_then(|operation| operation.by_origin(rows));
        Ok(operation.map(|operation| ExtraStep { beside, label: Some(rows.into()), operation }))
    }

    /// Whether a replay needs the rows of a spout.
    pub fn replays_spout(&self, spout: &str) -> bool {
        let wanted = self.lowered.graph.replayed.iter().flatten().copied();
        self.spouts_upstream(wanted).iter().any(|node| *node.name == *spout)
    }

    /// Whether a replay needs a table, and can do with the rows that it has now: only views get its changes, and no step
    /// looks one of those up while it fills itself. The mirror of a view's sink is such a view too.
    pub fn needs_only_rows_of(&self, table: &str) -> bool {
        let Lowered { graph, analysis, .. } = &self.lowered;
        let (Some(replayed), Some(writer)) = (&graph.replayed, graph.writer(table)) else { return false };
        let is_reached = graph.downstream(writer, |_| true);
        let needs_changes = |&node: &NodeId| {
            let is_step = analysis.properties[node].relation.is_none();
            (is_step && is_reached[node]) || graph.looked_up_by(node).is_some_and(|state| is_reached[state])
        };
        self.is_table(table) && replayed.contains(&writer) && !replayed.iter().any(needs_changes)
    }

    pub fn is_replay(&self) -> bool {
        self.lowered.graph.replayed.is_some()
    }
}

/// Plans the replay of some of a graph's nodes, and of all that they need.
pub(super) fn replay_of(mut graph: Graph, wanted: Vec<NodeId>) -> Result<Plan> {
    let mut replayed = graph.upstream(wanted);
    replayed.retain(|&id| graph.nodes[id].operation().is_none_or(|operation| operation.role() != NodeRole::Sink));
    graph.replayed = Some(replayed);
    for node in graph.nodes.iter_mut().filter(|node| matches!(node.on_error, OnError::DeadLetter(_))) {
        node.on_error = OnError::Skip;
    }
    for spout in &mut graph.spouts {
        let on_error = ErrorPolicy { dead_letters: None, ..spout.on_error.clone() };
        *spout = Arc::new(SpoutNode { on_error, ..SpoutNode::clone(spout) });
    }
    // Types depend on whether the job has shards, so its options change only afterwards.
    let analysis = derive_properties(&graph).map_err(|mistake| mistake.error)?;
    let mut lowered = Lowered::new(graph, analysis)?;
    let Options { parallelism, max_bytes, at_least_once, .. } = lowered.graph.options;
    lowered.graph.options =
        Options { parallelism, max_bytes, at_least_once, ledger: Some(LedgerKind::Local), ..Options::default() };
    Plan::of(lowered)
}
