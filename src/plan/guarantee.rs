//! Trident's table of spout and state pairs: which of them are exactly-once.
//!
//! | input on a replay | transactional state | opaque state | non-transactional state |
//! | --- | --- | --- | --- |
//! | transactional: the same rows | yes | yes | no |
//! | opaque: maybe other rows, each in one batch | no | yes | no |
//! | non-transactional | no | no | no |
//!
//! Tine's own states are opaque.

use super::lower::Lowered;
use crate::{
    base::{Error, Result},
    external::Transactionality::{self, NonTransactional, Opaque, Transactional},
    runtime::{Dataflow, FlowKind, FlowNode, Step},
};
use std::collections::BTreeSet;

pub(super) struct Guarantees {
    /// For each spout, whether its part of a batch is recorded before the batch has any effect.
    pub is_recorded: Vec<bool>,
    /// For each node of the dataflow, whether all up to it is exactly-once.
    pub is_exact: Vec<bool>,
}

/// Refuses a pair that is not exactly-once, unless the topology allows it.
pub(super) fn check_guarantees(lowered: &Lowered) -> Result<Guarantees> {
    let flow = &lowered.flow;
    let spouts = spout_replays(lowered);
    let are_all_transactional = spouts.iter().all(|&replay| replay == Transactional);
    // By node: what a replay of a batch gives it.
    let mut replays = Vec::<Transactionality>::new();
    let mut is_exact = Vec::<bool>::new();
    for (index, node) in flow.nodes.iter().enumerate() {
        let mut replay = match node.kind {
            FlowKind::Spout(spout) => spouts[spout],
            _ => node.inputs.iter().map(|input| replays[input.node]).fold(Transactional, weaker),
        };
        let access = node.step().map(|step| &step.access);
        if access.is_some_and(|access| access.reads.is_some()) && !are_all_transactional {
            // What a state holds on a replay may come from any spout.
            replay = weaker(replay, Opaque);
        }
        let holds = match check_writer(flow, index, replay) {
            Ok(()) => replay != NonTransactional,
            Err(_) if lowered.graph.options.at_least_once => false,
            Err(refusal) => return Err(refusal),
        };
        is_exact.push(holds && node.inputs.iter().all(|input| is_exact[input.node]));
        if access.is_some_and(|access| access.has_own_timing) {
            replay = weaker(replay, Opaque);
        }
        replays.push(replay);
    }
    Ok(Guarantees { is_recorded: spouts.iter().map(|&replay| replay == Transactional).collect(), is_exact })
}

/// What a replay gives from each spout. Those that can be transactional are, if some state needs that.
fn spout_replays(lowered: &Lowered) -> Vec<Transactionality> {
    let mut steps = lowered.flow.nodes.iter().filter_map(FlowNode::step);
    let is_needed = steps.any(|step| written_state(step) == Some(Transactional));
    let kinds = lowered.graph.spouts.iter().map(|spout| spout.factory.kind());
    kinds.map(|kind| if is_needed && kind.can_be_transactional { Transactional } else { kind.replays }).collect()
}

/// The kind of the state that a step writes, if it writes one.
fn written_state(step: &Step) -> Option<Transactionality> {
    match (&step.access.writes, &step.access.store) {
        (None, _) => None,
        (Some(_), None) => Some(Opaque),
        (Some(_), Some(store)) => Some(store.transactionality()),
    }
}

/// Fails if a node writes a state that would not be exactly-once over this input.
fn check_writer(flow: &Dataflow, node: usize, input: Transactionality) -> Result<()> {
    let Some(step) = flow.nodes[node].step() else { return Ok(()) };
    let Some(state) = written_state(step) else { return Ok(()) };
    if state != Opaque
        && let Some(reader) = upstream_reader(flow, node, &step.access.writes)
    {
        let cause =
            "its state is written downstream and is not opaque, so a replay would read what the failed attempt wrote";
        let cure = "Use an opaque state, or ask for `guarantee: at_least_once`";
        return Err(Error::invalid(cause).advise(cure).within(&reader.on_error.step));
    }
    if matches!((input, state), (Transactional, Transactional) | (Transactional | Opaque, Opaque)) {
        return Ok(());
    }
    let cause =
        format!("its input is {} and its state is {}, and that pair is not exactly-once", word(input), word(state));
    let cure = "Change one, or ask for `guarantee: at_least_once`";
    Err(Error::invalid(cause).advise(cure).within(&step.on_error.step))
}

/// The nearest step upstream of a writer that reads the writer's state.
fn upstream_reader<'a>(flow: &'a Dataflow, writer: usize, state: &Option<String>) -> Option<&'a Step> {
    let mut upstream = BTreeSet::from([writer]);
    while let Some(index) = upstream.pop_last() {
        let node = &flow.nodes[index];
        if let Some(step) = node.step()
            && step.access.reads == *state
        {
            return Some(step);
        }
        upstream.extend(node.inputs.iter().map(|input| input.node));
    }
    None
}

fn weaker(a: Transactionality, b: Transactionality) -> Transactionality {
    match (a, b) {
        (NonTransactional, _) | (_, NonTransactional) => NonTransactional,
        (Opaque, _) | (_, Opaque) => Opaque,
        (Transactional, Transactional) => Transactional,
    }
}

fn word(kind: Transactionality) -> &'static str {
    match kind {
        NonTransactional => "non-transactional",
        Opaque => "opaque",
        Transactional => "transactional",
    }
}
