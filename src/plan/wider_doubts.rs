//! The doubts that no single node can see, since they come from how several fit together.

use super::{
    lower::Lowered,
    program::Program,
    sharding::{Route, routes},
};
use crate::{
    logical::{Cause, ChangeKind, Doubt, DoubtKind, Graph, NodeId, Reordering, StateUse},
    runtime::SinkInput,
};
use std::collections::BTreeMap;

pub(super) fn wider_doubts(lowered: &Lowered, program: &Program) -> Vec<(NodeId, Doubt)> {
    let mut doubts = lookups_of_own_rows(lowered);
    doubts.extend(misleading_paths(lowered));
    doubts.extend(lost_orders(lowered, program));
    if lowered.graph.options.shards > 1 {
        doubts.extend(overtaking_lookups(lowered));
    }
    doubts
}

/// Each node that looks up one of Tine's states, with that state.
fn lookups(graph: &Graph) -> impl Iterator<Item = (NodeId, &str)> {
    graph.nodes.iter().enumerate().filter_map(|(id, node)| match node.state()? {
        StateUse::Reads(state) => Some((id, state)),
        StateUse::Writes(_) | StateUse::ReadsExternal(_) => None,
    })
}

/// Whether a lookup is `as_of` a time, and so waits for the table's watermark.
fn waits(lowered: &Lowered, lookup: NodeId) -> bool {
    lowered.flow.nodes[lowered.outputs[lookup]].step().is_some_and(|step| step.access.timers.is_some())
}

/// The lookups of a state that rows of the same spout write. Such a row sees the state as a whole batch has left it.
fn lookups_of_own_rows(lowered: &Lowered) -> Vec<(NodeId, Doubt)> {
    let graph = &lowered.graph;
    let origins = graph.origins();
    let mut doubts = Vec::new();
    for (id, state) in lookups(graph) {
        let Some(writer) = graph.writer(state).filter(|&writer| !origins[writer].is_disjoint(&origins[id])) else {
            continue;
        };
        let is_written_later = graph.downstream(id, |_| true)[writer];
        let cause = if is_written_later {
            "is written after this step, so each row sees it as the batch before left it. On a backlog, a key's second \
             payment then does not see its first"
        } else if waits(lowered, id) || lowered.analysis.properties[id].changes == ChangeKind::RestatesLast {
            // Running totals are of the end of their batch too.
            continue;
        } else {
            "is written from the same spout, so each row sees it as the row's whole batch has left it. On a backlog, a \
             key's first payment then sees its last"
        };
        let cure = "For the row before, keep a table with `history` in a stream of its own, and look it up `as_of` a \
                    time just before the row's";
        let doubt = Doubt::new(DoubtKind::PerBatch, format!("`{state}` {cause}. {cure}"));
        doubts.push((id, Doubt { holds_in_one_batch: is_written_later, ..doubt }));
    }
    doubts
}

fn misleading_paths(lowered: &Lowered) -> Vec<(NodeId, Doubt)> {
    let mut doubts = Vec::new();
    for sink in &lowered.flow.sinks {
        // A spout has no `allow`, so a warning of its dead letters could not be silenced.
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

/// For each step and cause, the gravest way in which its rows lose their order.
fn lost_orders(lowered: &Lowered, program: &Program) -> Vec<(NodeId, Doubt)> {
    let graph = &lowered.graph;
    let mut gravest = BTreeMap::<(NodeId, Cause), Reordering>::new();
    for &reordering in &lowered.reorderings {
        let shows = match reordering.cause {
            Cause::Dealing if graph.allows(reordering.culprit, DoubtKind::RowOrder) => false,
            Cause::Dealing => deals_apart(lowered, program, reordering.culprit),
            Cause::Merging => reordering.is_certain,
        };
        if shows {
            let known = gravest.entry((reordering.victim, reordering.cause)).or_insert(reordering);
            if !known.is_certain {
                *known = reordering;
            }
        }
    }
    gravest.into_values().map(|reordering| (reordering.victim, doubt_of(reordering, graph))).collect()
}

/// Whether a step that deals rows has several shards or partitions to deal them to.
pub(super) fn deals_apart(lowered: &Lowered, program: &Program, id: NodeId) -> bool {
    lowered.graph.options.shards > 1 || runs_in_parallel(lowered, program, id)
}

/// Whether a step that has asked for one partition has got several.
fn runs_in_parallel(lowered: &Lowered, program: &Program, id: NodeId) -> bool {
    let Some(StateUse::Writes(state)) = lowered.graph.nodes[id].state() else { return false };
    let mut steps = program.stages.iter().filter(|stage| stage.partitions > 1).flat_map(|stage| &stage.steps);
    lowered.flow.ordered_states.iter().any(|ordered| ordered == state)
        && steps.any(|step| step.access.writes.as_deref() == Some(state))
}

fn doubt_of(reordering: Reordering, graph: &Graph) -> Doubt {
    let subject = "its result depends on the order of a key's rows";
    let cure = "Keep the right row with `last_value(x ORDER BY ts)` in a `persistent_aggregate`";
    if reordering.cause == Cause::Merging {
        let message = format!(
            "{subject}, and a merge brings all of a batch's rows that took one way before those that took another. So an \
             older row may come after a newer one, and win. {cure}"
        );
        return Doubt { holds_in_one_batch: true, ..Doubt::new(DoubtKind::PerBatch, message) };
    }
    let culprit = &graph.nodes[reordering.culprit].label;
    let has_shards = graph.options.shards > 1;
    let (places, other_cure) =
        if has_shards { ("shards", "set `shards: 1`") } else { ("partitions", "leave `parallelism` unset") };
    let mut message = format!(
        "{subject}, and {culprit} has dealt those to different {places}. So an older row may overtake a newer one, and \
         win. {cure}, or {other_cure}"
    );
    if !reordering.is_certain {
        message += ". If each key has only one row, or only its history is read, allow this warning";
    }
    Doubt { stops_new_job: has_shards && reordering.is_certain, ..Doubt::new(DoubtKind::RowOrder, message) }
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
    for (id, state) in lookups(&lowered.graph).filter(|(id, _)| !waits(lowered, *id)) {
        let Some(writer) = flow.nodes.iter().position(|node| node.writes(state)) else { continue };
        let reads = &routes[lowered.outputs[id]];
        if routes[writer].iter().any(|write| reads.iter().any(|read| may_be_behind(write, read))) {
            let message = format!(
                "the rows that write `{state}` cross more exchanges than those that look it up, so a lookup may run before \
                 a write that one shard would have made first. It then finds an old value, and a change counts twice. Look \
                 it up `as_of` the row's time, or set `shards: 1`"
            );
            doubts.push((id, Doubt { stops_new_job: true, ..Doubt::new(DoubtKind::RowOrder, message) }));
        }
    }
    doubts
}
