//! The places where rows go from one shard to another.

use crate::runtime::{Dataflow, ExchangedRows, FlowExchange, FlowNode, Routing, exchange_id};
use std::sync::Arc;

/// One input of a stage that gets its rows from the exchange.
///
/// Rows name their edge by its id. So a daemon whose topology has been edited can tell which rows it understands.
pub(crate) struct ExchangeEdge {
    /// Its name in the checkpoint and in messages. It survives an edit of stateless steps.
    pub name: String,
    /// A hash of the name and of what the rows hold.
    pub id: u64,
    pub stage: usize,
    /// Which of the stage's inputs it is.
    pub side: usize,
    /// Chooses the shard, and then the partition there.
    pub routing: Routing,
    pub rows: Arc<dyn ExchangedRows>,
    /// The ids of rows from before an edit, which it takes too.
    earlier_ids: Vec<u64>,
}

impl ExchangeEdge {
    pub(super) fn new(name: String, stage: usize, side: usize, exchange: &FlowExchange) -> Self {
        let id_of = |description: String| exchange_id(&format!("{name}: {description}"));
        Self {
            id: id_of(exchange.rows.description()),
            earlier_ids: exchange.rows.earlier_descriptions().into_iter().map(id_of).collect(),
            name,
            stage,
            side,
            routing: exchange.routing.clone(),
            rows: exchange.rows.clone(),
        }
    }

    /// Whether rows that were sent under this id are for it.
    pub fn takes(&self, id: u64) -> bool {
        self.id == id || self.earlier_ids.contains(&id)
    }
}

/// The name that format 1 gives the next edge into a node. Checkpoints hold it, so this rule must never change.
///
/// An edge is named after the state of its own node, or else of the node that was added next. That is nearly always
/// the step which takes its rows. Nothing but the name rests on it.
pub(super) fn format_1_name(flow: &Dataflow, node: usize, earlier: &[ExchangeEdge]) -> String {
    let steps = flow.nodes[node..].iter().take(2).filter_map(FlowNode::step);
    let state = steps.filter_map(|step| step.access.writes.as_ref().or(step.access.reads.as_ref())).next();
    let place = match state {
        Some(state) => format!("the state `{state}`"),
        None => "a repartition".to_owned(),
    };
    let namesakes = earlier.iter().filter(|edge| edge.name.ends_with(&place)).count();
    format!("input {} of {place}", namesakes + 1)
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
        let plan = Plan::new(&topology).unwrap();
        let ids: Vec<u64> = plan.program.exchange_edges.iter().map(|edge| edge.id).collect();
        assert_eq!(ids, [5_408_384_981_527_638, 6_515_786_712_719_971, 7_937_132_707_023_650, 581_460_128_990_261]);
    }
}
