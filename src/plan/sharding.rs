//! What several shards ask of a plan: the topologies that they can run, and a set of event clocks for each depth.
//!
//! A stage's **exchange depth** is how many times its rows may have gone through the exchange. Rows at a greater depth
//! arrive later, so each depth has its own copy of every clock.

use super::{lower::Lowered, program::Program};
use crate::{
    base::{Error, Result},
    data::Field,
    logical::LedgerKind,
    runtime::{Dataflow, FlowInput, FlowKind, FlowNode, TimerSpec},
};
use std::collections::BTreeSet;

/// Merges multiply the routes through a topology, and all that matters of so many is that they differ.
const MAX_ROUTES: usize = 64;

/// One way by which rows reach a node: the nodes before which they went through the exchange, in order.
type Route = Vec<usize>;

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
    check_steps(&lowered.flow)
}

fn check_steps(flow: &Dataflow) -> Result<()> {
    // By node.
    let mut routes = Vec::<BTreeSet<Route>>::new();
    for (index, node) in flow.nodes.iter().enumerate() {
        if let Some(step) = node.step()
            && step.access.store.is_some()
        {
            let what = "a state of your own, whose txids are those of one shard,";
            return Err(refusal(what, "Use one of Tine's").within(&step.on_error.step));
        }
        let Some(first_input) = node.inputs.first() else {
            routes.push([Route::new()].into());
            continue;
        };
        let arriving = node.inputs.iter().flat_map(|input| routes[input.node].iter().cloned());
        let mut own: BTreeSet<Route> = arriving.take(MAX_ROUTES).collect();
        if node.query.is_none() && first_input.exchange.is_some() {
            if let FlowKind::Repartition { batch_join: Some(join) } = &node.kind
                && node.inputs.len() > 1
                && own.len() > 1
                && !are_keyed_alike(flow, node, &routes)
            {
                let what =
                    "a join within a batch, whose inputs have crossed different exchanges and so share no batch,";
                return Err(refusal(what, "Join `within` a time").within(join).about("join"));
            }
            own = own.into_iter().map(|route| [route, vec![index]].concat()).collect();
        }
        routes.push(own);
    }
    Ok(())
}

/// Whether each input of a join has been exchanged once, and by the join's key. Rows that match then stayed together.
fn are_keyed_alike(flow: &Dataflow, join: &FlowNode, routes: &[BTreeSet<Route>]) -> bool {
    join.inputs.iter().all(|input| {
        routes[input.node].iter().all(|route| match route[..] {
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
