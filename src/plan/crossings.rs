//! What several shards add to a plan: the places where rows cross the exchange, and a set of clocks for each level.
//!
//! A stage's level is how many exchanges its rows may have crossed.

use super::{Program, Stage};
use crate::{
    data::{Error, Result},
    operator::{Routing, Timed},
    topology::{Graph, LedgerKind, NodeKind},
};

/// One input of a stage that gets its rows from the exchange.
pub(crate) struct Crossing {
    /// It survives an edit of stateless steps.
    pub name: String,
    /// A hash of the name and of what the rows hold.
    pub id: u64,
    pub stage: usize,
    pub side: usize,
    pub routing: Routing,
}

impl Crossing {
    /// Of the graph's node `index`, which starts `stage`.
    pub(super) fn new(
        graph: &Graph,
        index: usize,
        (stage, side): (usize, usize),
        routing: Routing,
        earlier: &[Self],
    ) -> Self {
        let (node, mut steps) = (&graph.nodes[index], graph.nodes[index..].iter().take(2));
        let state = steps.find_map(|node| match &node.kind {
            NodeKind::Step(step) => step.access.writes.as_ref().or(step.access.reads.as_ref()),
            _ => None,
        });
        let place = state.map_or("a repartition".to_owned(), |state| format!("the state `{state}`"));
        let count = earlier.iter().filter(|other| other.name.ends_with(&place)).count();
        let name = format!("input {} of {place}", count + 1);
        let content = format!("{name}: [{}] {}", graph.nodes[node.inputs[side]].fields, node.carries);
        // 53 bits, so that any JSON tool shows it exactly.
        Self { id: xxhash_rust::xxh3::xxh3_64(content.as_bytes()) >> 11, name, stage, side, routing }
    }
}

/// The routing by which a node's input goes to other shards, if it does.
pub(super) fn across(kind: &NodeKind, side: usize) -> Option<&Routing> {
    match kind {
        NodeKind::Repartition(all) => {
            Some(&all[side]).filter(|routing| !matches!(routing, Routing::Identity | Routing::Shuffle))
        }
        NodeKind::Step(step) => step.access.by.as_ref(),
        _ => None,
    }
}

/// Refuses what can't run on several shards.
pub(super) fn check(graph: &Graph, ledger: LedgerKind) -> Result<()> {
    let refuse = |what: &str, cure: &str| {
        Error::invalid(format!("{what} can't run on several shards. {cure}, or set `shards: 1`"))
    };
    if let Some(spout) = graph.spouts.iter().find(|spout| spout.factory.kind().is_finite) {
        return Err(refuse("a spout that ends, such as a file,", "Read a Kafka topic").about(&spout.name));
    }
    if let Some(sink) = graph.sinks.iter().find(|sink| sink.is_file()) {
        return Err(refuse(&format!("the sink {}", sink.label), "Write to Kafka or Postgres").about("file"));
    }
    if ledger == LedgerKind::Local {
        return Err(refuse("the local ledger", "Set `ledger: kafka`").about("shards"));
    }
    // For each node, the fewest and the most exchanges that its rows have crossed.
    let mut crossed = Vec::<(usize, usize)>::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let inputs = || node.inputs.iter().map(|&input| crossed[input]);
        let (least, most) = inputs().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
        let crosses = usize::from(node.query.is_none() && across(&node.kind, 0).is_some());
        if let NodeKind::Step(step) = &node.kind
            && step.access.store.is_some()
        {
            return Err(refuse("a state of your own, whose txids are those of one shard,", "Use one of Tine's")
                .within(&step.rejects.step));
        }
        if let Some(NodeKind::Step(join)) = graph.nodes.get(index + 1).map(|next| &next.kind)
            && (crosses == 1 && node.inputs.len() > 1 && least != most && join.access.timers.is_none())
        {
            let what = "a join within a batch, whose inputs have crossed different numbers of exchanges and so share no batch,";
            return Err(refuse(what, "Join `within` a time").within(&join.rejects.step).about("join"));
        }
        crossed.push((least + crosses, most + crosses));
    }
    Ok(())
}

/// A name for each clock of a level, by which shards tell each other of it. With no timers, none is needed.
pub(super) fn clock_names(graph: &Graph) -> Vec<(String, usize)> {
    let spouts = graph.spouts.iter().filter_map(|spout| Some((spout.name.to_string(), spout.time?.clock)));
    let steps =
        graph.timing.timed.iter().filter_map(|timed| Some((format!("/{}", timed.state), timed.onward.as_ref()?.clock)));
    spouts.chain(steps).filter(|_| graph.timing.timed.iter().any(|timed| !timed.follows.is_empty())).collect()
}

/// Has each state's timers go by the clocks of its own level. There are `width` clocks to a level.
pub(super) fn raise(timed: &mut [Timed], program: &Program, width: usize) {
    for timed in timed {
        let is_its = |stage: &&Stage| stage.steps.iter().any(|step| step.access.timers.as_ref() == Some(&timed.state));
        let level = program.stages.iter().find(is_its).map_or(0, |stage| stage.level);
        let onward = timed.onward.iter_mut().flat_map(|onward| onward.inputs.iter_mut().chain([&mut onward.clock]));
        timed.follows.iter_mut().chain(onward).for_each(|clock| *clock += level * width);
        timed.readers.0.iter_mut().for_each(|clock| *clock += program.depth() * width);
    }
}
