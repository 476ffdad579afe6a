//! What several shards ask of a plan: the topologies that they can run, and a set of event clocks for each depth.
//!
//! A stage's **exchange depth** is how many times its rows may have gone through the exchange. Rows at a greater depth
//! arrive later, so each depth has its own copy of every clock.

use super::{lower::Lowered, program::Program};
use crate::{
    base::{Error, Result},
    data::Field,
    logical::LedgerKind,
    runtime::{Dataflow, FlowInput, FlowKind, FlowNode, OnFailure, TimerSpec},
};
use std::collections::BTreeSet;

/// Merges multiply the routes through a topology, and all that matters of so many is that they differ.
const MAX_ROUTES: usize = 64;

/// One way by which rows reach a node.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Route {
    /// The node of the spout that they come from.
    pub origin: usize,
    /// The nodes before which they went through the exchange, in order.
    pub exchanges: Vec<usize>,
}

/// By node, the routes by which rows reach it.
pub(super) fn routes(flow: &Dataflow) -> Vec<BTreeSet<Route>> {
    let mut routes = Vec::<BTreeSet<Route>>::new();
    for (index, node) in flow.nodes.iter().enumerate() {
        let mut own = arriving(node, &routes);
        if node.inputs.is_empty() {
            own.push(Route { origin: index, exchanges: Vec::new() });
        } else if crosses_exchange(node) {
            for route in &mut own {
                route.exchanges.push(index);
            }
        }
        routes.push(own.into_iter().take(MAX_ROUTES).collect());
    }
    routes
}

fn arriving(node: &FlowNode, routes: &[BTreeSet<Route>]) -> Vec<Route> {
    node.inputs.iter().flat_map(|input| routes[input.node].iter().cloned()).collect()
}

fn crosses_exchange(node: &FlowNode) -> bool {
    node.query.is_none() && node.inputs.first().is_some_and(|input| input.exchange.is_some())
}

fn refusal(what: &str, cure: &str) -> Error {
    Error::invalid(format!("{what} can't run on several shards. {cure}, or set `shards: 1`"))
}

/// Refuses what can't run on several shards.
pub(super) fn check_sharding(lowered: &Lowered, ledger: LedgerKind) -> Result<()> {
    if let Some(spout) = lowered.graph.spouts.iter().find(|spout| spout.factory.kind().is_finite) {
        return Err(refusal("a spout that ends, such as a file,", "Read a Kafka topic").about(&spout.name));
    }
    if let Some(sink) = lowered.flow.sinks.iter().find(|sink| sink.writer.is_file()) {
        return Err(refusal(&format!("the sink {}", sink.writer.label), "Write to Kafka or Postgres").about("file"));
    }
    if ledger == LedgerKind::Local {
        return Err(refusal("the local ledger", "Set `ledger: kafka`").about("shards"));
    }
    if let Some(check) = lowered.flow.checks.iter().find(|check| check.on_failure == OnFailure::Stop) {
        let what = format!("the check `{}`, which stops the job and would see rows that are on their way,", check.name);
        return Err(refusal(&what, "Set `on_failure: alert`").about("stop"));
    }
    check_steps(&lowered.flow)
}

fn check_steps(flow: &Dataflow) -> Result<()> {
    let routes = routes(flow);
    for node in &flow.nodes {
        if let Some(step) = node.step()
            && step.access.store.is_some()
        {
            let what = "a state of your own, whose txids are those of one shard,";
            return Err(refusal(what, "Use one of Tine's").within(&step.on_error.step));
        }
        let ways: BTreeSet<Vec<usize>> = arriving(node, &routes).into_iter().map(|route| route.exchanges).collect();
        if let FlowKind::Repartition { batch_join: Some(join) } = &node.kind
            && crosses_exchange(node)
            && node.inputs.len() > 1
            && ways.len() > 1
            && !are_keyed_alike(flow, node, &routes)
        {
            let what = "a join within a batch, whose inputs have crossed different exchanges and so share no batch,";
            return Err(refusal(what, "Join `within` a time").within(join).about("join"));
        }
    }
    Ok(())
}

/// Whether each input of a join has been exchanged once, and by the join's key. Rows that match then stayed together.
fn are_keyed_alike(flow: &Dataflow, join: &FlowNode, routes: &[BTreeSet<Route>]) -> bool {
    join.inputs.iter().all(|input| {
        routes[input.node].iter().all(|route| match route.exchanges[..] {
            [only] => exchange_key(&flow.nodes[only].inputs[0]) == exchange_key(input),
            _ => false,
        })
    })
}

fn exchange_key(input: &FlowInput) -> Option<&[Field]> {
    input.exchange.as_ref()?.routing.key()
}

/// A name for each event clock of depth 0, by which shards tell each other of it. With no timers, none is needed.
pub(super) fn clock_names(lowered: &Lowered) -> Vec<(String, usize)> {
    let mut names = Vec::new();
    if lowered.flow.timers.iter().all(|timers| timers.follows.is_empty()) {
        return names;
    }
    for spout in &lowered.graph.spouts {
        if let Some(time) = spout.time {
            names.push((spout.name.to_string(), time.clock));
        }
    }
    for timers in &lowered.flow.timers {
        if let Some(output) = &timers.output {
            // No spout's name has a slash.
            names.push((format!("/{}", timers.keyspace), output.clock));
        }
    }
    names
}

/// The timers of a dataflow, each going by the clocks of its own stage's depth.
pub(super) fn timers_at_depth(flow: &Dataflow, program: &Program) -> Vec<TimerSpec> {
    let clocks_a_depth = flow.clocks.len();
    let mut all = flow.timers.clone();
    for timers in &mut all {
        let stage = program.stages.iter().find(|stage| stage.timers() == Some(&timers.keyspace));
        let offset = stage.map_or(0, |stage| stage.depth) * clocks_a_depth;
        shift(&mut timers.follows, offset);
        if let Some(output) = &mut timers.output {
            shift(&mut output.inputs, offset);
            output.clock += offset;
        }
        // A history keeps what its readers may yet ask for, and their rows may be in any exchange.
        shift(&mut timers.readers.clocks, program.depth() * clocks_a_depth);
    }
    all
}

fn shift(clocks: &mut [usize], offset: usize) {
    for clock in clocks {
        *clock += offset;
    }
}
