//! What several shards add to a plan: the places where rows cross the exchange, and a set of clocks for each level.
//!
//! A stage's level is how many exchanges its rows may have crossed.

use super::stages::{Program, Stage};
use crate::{
    aggregate::Keeps,
    base::{Error, Result},
    data::{Chunk, Field, Fields, Type},
    format::JsonEncoder,
    operator::{Aggregation, Combine, Feed, SavedPart, describe_row},
    runtime::{Routing, TimerSpec},
    state::Manifest,
    topology::{Graph, LedgerKind, Node, NodeKind},
};
use arrow::compute::cast;
use std::{collections::BTreeSet, sync::Arc};

/// Merges multiply the ways through a topology, and all that matters of so many is that they differ.
const MAX_WAYS: usize = 64;
/// Each set of cast sums has an id of its own, so only the first few sums of a step count.
const MAX_CAST_SUMS: usize = 8;
/// The type to which a sum of ints that overflows is cast.
const WIDEST: Type = Type::Decimal(Type::MAX_DIGITS, 0);

/// One input of a stage that gets its rows from the exchange.
pub(crate) struct ExchangeEdge {
    /// It survives an edit of stateless steps.
    pub name: String,
    /// A hash of the name and of what the rows hold.
    pub id: u64,
    pub stage: usize,
    pub side: usize,
    pub routing: Routing,
    fields: Fields,
    carries: Option<(Arc<Aggregation>, Feed)>,
    combined: Option<Combined>,
    /// The ids that it had before sums of ints were cast to decimals.
    uncast_ids: Vec<u64>,
    /// The columns that held ints under those ids, and now hold decimals.
    cast_columns: Vec<usize>,
}

/// Partial results for a state. Each names its parts, so an edit may add, widen and remove fields while they cross.
struct Combined {
    state: String,
    aggregation: Arc<Aggregation>,
    parts: Vec<u64>,
}

impl ExchangeEdge {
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
        let input = &graph.nodes[node.inputs[side]].fields;
        let mut crossing = Self {
            id: hash(&format!("{name}: [{input}]")),
            name,
            stage,
            side,
            routing,
            fields: input.clone(),
            carries: node.carries.clone(),
            combined: None,
            uncast_ids: Vec::new(),
            cast_columns: Vec::new(),
        };
        match (&node.carries, state) {
            (Some((aggregation, Feed::Partials)), Some(state)) => {
                let parts = aggregation.members.iter().map(|member| part_id(&member.names.join(", "), &member.call));
                let parts = parts.collect();
                crossing.combined = Some(Combined { state: state.clone(), aggregation: aggregation.clone(), parts });
            }
            (Some((aggregation, feed)), _) => crossing.identify(input, aggregation, *feed),
            (None, _) => {}
        }
        crossing
    }

    /// One row that crosses here, as JSON.
    pub fn describe(&self, row: &Chunk) -> Result<Vec<u8>> {
        if let Some((aggregation, feed)) = &self.carries {
            return describe_row(aggregation, *feed, row);
        }
        let mut json = Vec::new();
        JsonEncoder::new(&self.fields, false)
            .write(&mut json, row.views(&self.fields).iter().map(|column| column.get(0)));
        Ok(json)
    }

    /// Sets the ids of rows that are for exactly these aggregates.
    ///
    /// The cast of a sum is the cure for an overflow, which a drain would meet again. So rows from before it are taken.
    fn identify(&mut self, input: &Fields, aggregation: &Aggregation, feed: Feed) {
        let Aggregation { members, prepared, arguments, .. } = aggregation;
        let is_cast_sum = |&index: &usize| {
            members[index].uncast.as_ref().is_some_and(|call| call.starts_with("sum("))
                && members[index].aggregate.keeps == Keeps::Total
                && prepared[arguments[index].start].ty == WIDEST
        };
        let sums: Vec<usize> = (0..members.len()).filter(is_cast_sum).take(MAX_CAST_SUMS).collect();
        self.id = hash(&describe(&self.name, input, aggregation, feed, &[]));
        for set in 1..1_usize << sums.len() {
            let uncast: Vec<usize> = (0..sums.len()).filter(|bit| set >> bit & 1 == 1).map(|bit| sums[bit]).collect();
            self.uncast_ids.push(hash(&describe(&self.name, input, aggregation, feed, &uncast)));
        }
        // A partial sum has the same bytes with the cast and without.
        if feed == Feed::Rows {
            self.cast_columns = sums.iter().map(|&member| arguments[member].start).collect();
        }
    }

    /// Whether rows that were sent under this id are for it.
    pub fn takes(&self, id: u64) -> bool {
        self.id == id || self.uncast_ids.contains(&id)
    }

    /// The state whose partial results cross here, if any do.
    pub fn combined_state(&self) -> Option<&str> {
        self.combined.as_ref().map(|combined| combined.state.as_str())
    }

    /// The ids of the aggregates whose partial results cross here, where an edit may change them.
    pub fn parts(&self) -> &[u64] {
        self.combined.as_ref().map_or(&[], |combined| &combined.parts)
    }

    /// Rows that a shard sent with these parts, as this plan takes them. `None` if the sender's topology is newer.
    pub fn fit(&self, parts: &[u64], mut chunk: Chunk, manifest: &Manifest) -> Result<Option<Chunk>> {
        if parts == self.parts() {
            for &column in &self.cast_columns {
                chunk.columns[column] = cast(&chunk.columns[column], &WIDEST.arrow())?;
            }
            return Ok(Some(chunk));
        }
        let Some(Combined { state, aggregation, .. }) = &self.combined else { return Ok(None) };
        let stored = &manifest.state(state)?.shape.aggregates;
        let mut sent = Vec::new();
        for &id in parts {
            // Of two parts with one id, the earlier has the same bytes or was drained.
            let Some(shape) = stored.iter().rfind(|shape| {
                let (field, call) = shape.origin();
                part_id(field, call) == id
            }) else {
                return Ok(None);
            };
            sent.push(SavedPart::new(shape, aggregation)?);
        }
        Combine::refit(aggregation, &sent, chunk).map(Some)
    }
}

/// What a crossing's id is the hash of, so it must never be reworded. The members in `uncast` count as sums of ints.
fn describe(name: &str, input: &Fields, aggregation: &Aggregation, feed: Feed, uncast: &[usize]) -> String {
    let mut input = input.to_vec();
    let mut output = aggregation.fields.to_vec();
    let mut members = String::new();
    for (index, member) in aggregation.members.iter().enumerate() {
        let mut call = &member.call;
        if uncast.contains(&index) {
            call = member.uncast.as_ref().unwrap_or(call);
            if let Some(field) = output.iter_mut().find(|field| field.name == member.names[0]) {
                field.ty = Type::Int;
            }
            if feed == Feed::Rows {
                input[aggregation.arguments[index].start].ty = Type::Int;
            }
        }
        members += &format!("{}: {call}", member.names.join(", "));
    }
    let show = |fields: &[Field]| fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
    format!("{name}: [{}]{members}{}", show(&input), show(&output))
}

fn part_id(field: &str, call: &str) -> u64 {
    hash(&format!("{field}: {call}"))
}

/// 53 bits, so that any JSON tool shows it exactly.
fn hash(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 11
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
    // For each node, the ways by which rows reach it: the nodes at which they have crossed, in order.
    let mut ways = Vec::<BTreeSet<Vec<usize>>>::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let mut own: BTreeSet<Vec<usize>> =
            node.inputs.iter().flat_map(|&input| ways[input].clone()).take(MAX_WAYS).collect();
        own.extend(node.inputs.is_empty().then(Vec::new));
        if let NodeKind::Step(step) = &node.kind
            && step.access.store.is_some()
        {
            let what = "a state of your own, whose txids are those of one shard,";
            return Err(refuse(what, "Use one of Tine's").within(&step.rejects.step));
        }
        if node.query.is_none() && across(&node.kind, 0).is_some() {
            if let Some(NodeKind::Step(join)) = graph.nodes.get(index + 1).map(|next| &next.kind)
                && (node.inputs.len() > 1 && join.access.timers.is_none() && own.len() > 1)
                && !are_keyed_alike(graph, node, &ways)
            {
                let what =
                    "a join within a batch, whose inputs have crossed different exchanges and so share no batch,";
                return Err(refuse(what, "Join `within` a time").within(&join.rejects.step).about("join"));
            }
            own = own.into_iter().map(|way| [way, vec![index]].concat()).collect();
        }
        ways.push(own);
    }
    Ok(())
}

/// Whether each input of a join has crossed once, and by the join's key. Rows that match then stayed in one parcel.
fn are_keyed_alike(graph: &Graph, join: &Node, ways: &[BTreeSet<Vec<usize>>]) -> bool {
    let key = |node: &Node, side: usize| match (across(&node.kind, side)?, &node.carries) {
        (_, Some((aggregation, _))) => Some(aggregation.key.to_vec()),
        (Routing::Keys(key, _), _) => Some(key.to_vec()),
        (Routing::Lookup(plan, _), _) => {
            Some(plan.key_columns.iter().map(|&column| plan.input[column].clone()).collect())
        }
        _ => None,
    };
    let is_by_key =
        |side: usize, way: &[usize]| matches!(way, [only] if key(&graph.nodes[*only], 0) == key(join, side));
    join.inputs.iter().enumerate().all(|(side, &input)| ways[input].iter().all(|way| is_by_key(side, way)))
}

/// A name for each clock of a level, by which shards tell each other of it. With no timers, none is needed.
pub(super) fn clock_names(graph: &Graph) -> Vec<(String, usize)> {
    let spouts = graph.spouts.iter().filter_map(|spout| Some((spout.name.to_string(), spout.time?.clock)));
    let steps =
        graph.timing.timed.iter().filter_map(|timed| Some((format!("/{}", timed.state), timed.onward.as_ref()?.clock)));
    spouts.chain(steps).filter(|_| graph.timing.timed.iter().any(|timed| !timed.follows.is_empty())).collect()
}

/// Has each state's timers go by the clocks of its own level. There are `width` clocks to a level.
pub(super) fn raise(timed: &mut [TimerSpec], program: &Program, width: usize) {
    for timed in timed {
        let is_its = |stage: &&Stage| stage.steps.iter().any(|step| step.access.timers.as_ref() == Some(&timed.state));
        let level = program.stages.iter().find(is_its).map_or(0, |stage| stage.level);
        let onward = timed.onward.iter_mut().flat_map(|onward| onward.inputs.iter_mut().chain([&mut onward.clock]));
        timed.follows.iter_mut().chain(onward).for_each(|clock| *clock += level * width);
        timed.readers.0.iter_mut().for_each(|clock| *clock += program.depth() * width);
    }
}

#[cfg(test)]
mod tests {
    use crate::{
        EventTime, FeederSpout, Late, LedgerKind, Source, StateOptions, Topology, Type, WindowConfig, plan::Plan,
    };
    use std::time::Duration;

    /// Golden: users' checkpoints and exchange topics hold these.
    #[test]
    fn stored_ids() {
        let topology = Topology::new("ids");
        topology.shards(2).ledger(LedgerKind::Kafka);
        let fields = [("k", Type::String), ("x", Type::Int), ("ts", Type::Timestamp)];
        let source = Source::spout(FeederSpout::default(), &fields).event_time(EventTime::new("ts"));
        let input = topology.new_stream("input", source);
        input.group_by(&["k"]).persistent_aggregate("totals", [("total", "sum(x)")]);
        input.partition_by(&["k"]).dedup("seen", &["k", "x"]);
        let visits = StateOptions::new("visits").late(Late::Drop);
        let sessions = WindowConfig::session(Duration::from_secs(60));
        input.group_by(&["k"]).window(visits, sessions, [("n", "count(*)"), ("hi", "max(x)")]);
        let ids: Vec<u64> =
            Plan::new(&topology).unwrap().program.crossings.iter().map(|crossing| crossing.id).collect();
        assert_eq!(ids, [5_408_384_981_527_638, 6_515_786_712_719_971, 7_937_132_707_023_650, 581_460_128_990_261]);
    }
}
