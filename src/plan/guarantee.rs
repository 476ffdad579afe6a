//! Trident's table of spout and state pairs.

use crate::{
    base::{Error, Result},
    external::Transactionality::{self, NonTransactional, Opaque, Transactional},
    runtime::Step,
    topology::{Graph, NodeKind},
};
use std::collections::BTreeSet;

pub(super) struct Guarantees {
    /// For each spout, whether its part of a batch is recorded before the batch has any effect.
    pub is_recorded: Vec<bool>,
    /// For each node, whether all up to it is exactly-once.
    pub is_exact: Vec<bool>,
}

fn weaker(a: Transactionality, b: Transactionality) -> Transactionality {
    [NonTransactional, Opaque].into_iter().find(|&weak| a == weak || b == weak).unwrap_or(Transactional)
}

fn word(kind: Transactionality) -> &'static str {
    match kind {
        NonTransactional => "non-transactional",
        Opaque => "opaque",
        Transactional => "transactional",
    }
}

/// A step upstream of a writer that reads the same state.
fn upstream_reader(graph: &Graph, writer: usize) -> Option<&Step> {
    let step = |node: usize| graph.nodes[node].kind.step();
    let (state, mut upstream) = (&step(writer)?.access.writes, BTreeSet::from([writer]));
    std::iter::from_fn(|| upstream.pop_last().inspect(|&node| upstream.extend(&graph.nodes[node].inputs)))
        .filter_map(step)
        .find(|reader| reader.access.reads == *state)
}

/// Refuses a pair that is not exactly-once, unless the topology allows it. Tine's own states are opaque.
pub(super) fn check(graph: &Graph) -> Result<Guarantees> {
    let writes = |kind: &NodeKind| match kind {
        NodeKind::Step(step) => step
            .access
            .writes
            .as_ref()
            .map(|_| step.access.store.as_ref().map_or(Opaque, |store| store.transactionality())),
        _ => None,
    };
    let wants_replays = graph.nodes.iter().any(|node| writes(&node.kind) == Some(Transactional));
    let kinds = graph.spouts.iter().map(|spout| spout.factory.kind());
    let spouts: Vec<_> = kinds
        .map(|kind| if wants_replays && kind.can_be_transactional { Transactional } else { kind.replays })
        .collect();
    let weakest = spouts.iter().copied().fold(Transactional, weaker);
    let (mut replays, mut is_exact) = (Vec::new(), Vec::<bool>::new());
    for (index, node) in graph.nodes.iter().enumerate() {
        let input = match &node.kind {
            NodeKind::Spout(index) => spouts[*index],
            // What a state holds on a replay may come from any spout.
            NodeKind::Step(step) if step.access.reads.is_some() && weakest != Transactional => {
                node.inputs.iter().map(|&input| replays[input]).fold(Opaque, weaker)
            }
            _ => node.inputs.iter().map(|&input| replays[input]).fold(Transactional, weaker),
        };
        let state = writes(&node.kind);
        let sees_own_attempt = state.filter(|&state| state != Opaque).and_then(|_| upstream_reader(graph, index));
        if let Some(reader) = sees_own_attempt.filter(|_| !graph.options.at_least_once) {
            let cause = "its state is written downstream and is not opaque, so a replay would read what the failed attempt wrote";
            return Err(Error::invalid(cause)
                .advise("Use an opaque state, or ask for `guarantee: at_least_once`")
                .within(&reader.rejects.step));
        }
        let holds = sees_own_attempt.is_none()
            && matches!(
                (input, state.unwrap_or(Opaque)),
                (Transactional, Transactional) | (Transactional | Opaque, Opaque)
            );
        if let (NodeKind::Step(step), Some(state), false) = (&node.kind, state, holds || graph.options.at_least_once) {
            let cause = format!(
                "its input is {} and its state is {}, and that pair is not exactly-once",
                word(input),
                word(state)
            );
            return Err(Error::invalid(cause)
                .advise("Change one, or ask for `guarantee: at_least_once`")
                .within(&step.rejects.step));
        }
        let has_own_timing = matches!(&node.kind, NodeKind::Step(step) if step.access.has_own_timing);
        replays.push(if has_own_timing { weaker(input, Opaque) } else { input });
        is_exact.push(holds && node.inputs.iter().all(|&input| is_exact[input]));
    }
    Ok(Guarantees { is_recorded: spouts.iter().map(|&kind| kind == Transactional).collect(), is_exact })
}
