//! Trident's table of spout and state pairs.

use crate::{
    data::{Error, Result},
    external::Transactionality::{self, NonTransactional, Opaque, Transactional},
    topology::{Graph, NodeKind},
};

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
    for node in &graph.nodes {
        let input = match &node.kind {
            NodeKind::Spout(index) => spouts[*index],
            // What a state holds on a replay may come from any spout.
            NodeKind::Step(step) if step.access.reads.is_some() && weakest != Transactional => {
                node.inputs.iter().map(|&input| replays[input]).fold(Opaque, weaker)
            }
            _ => node.inputs.iter().map(|&input| replays[input]).fold(Transactional, weaker),
        };
        let state = writes(&node.kind);
        let holds = matches!(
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
        replays.push(input);
        is_exact.push(holds && node.inputs.iter().all(|&input| is_exact[input]));
    }
    Ok(Guarantees { is_recorded: spouts.iter().map(|&kind| kind == Transactional).collect(), is_exact })
}
