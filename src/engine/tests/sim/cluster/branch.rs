//! A random branch of a job with shards, and a model of its answer. The model knows nothing of shards.
//!
//! A branch is drawn again for as long as the planner says that shards would change its answer. So the simulation shows
//! that each topology which the planner accepts has the answer that it has on one shard.

use crate::{
    engine::tests::sim::simulator::Simulator,
    operator::StateQuery,
    topology::{Stream, TridentState},
};
use std::collections::{BTreeMap, BTreeSet};

/// The state that has the branch's answer: a `value` for each `key`.
pub const ANSWER: &str = "answer";

/// The fields that rows are keyed by. `p` is an event's partition, so only the rows of one `p` have an order.
const KEYS: [&str; 3] = ["id", "k", "p"];

/// An event's fields, by name.
pub type Event = BTreeMap<String, u64>;

#[derive(Clone, Debug)]
pub struct Branch {
    hops: Vec<Hop>,
    end: End,
}

/// A step that passes rows on.
#[derive(Clone, Copy, Debug)]
enum Hop {
    /// Drops the rows whose `v` is a multiple of this.
    Filter(u64),
    Dedup,
    Lookup,
    PartitionBy(&'static str),
}

#[derive(Clone, Debug)]
enum End {
    Sum(&'static str),
    CountDistinct(&'static str),
    /// The last `id` of each `p`, by `last_value`.
    LastValue,
    /// The same, in a table.
    Table,
    /// The same, as the sum of each batch's change. That needs a lookup of a table which is written after it.
    SumOfChanges,
    /// The same, in a table that running totals reach after these hops.
    TableOfTotals(Vec<Hop>),
    /// How many rows of each `p` don't find their own `id` in a table that another branch writes, after these hops.
    Misses(Vec<Hop>),
}

fn random_key(sim: &Simulator) -> &'static str {
    KEYS[sim.below(KEYS.len())]
}

fn random_hops(sim: &Simulator, may_filter: bool) -> Vec<Hop> {
    let hop = |_| match sim.below(4) {
        0 if may_filter => Hop::Filter(2 + sim.below(3) as u64),
        0 | 1 => Hop::Dedup,
        2 => Hop::Lookup,
        _ => Hop::PartitionBy(random_key(sim)),
    };
    (0..sim.below(4)).map(hop).collect()
}

/// `name` sets the states of these hops apart from any others.
fn add_hops(hops: &[Hop], name: &str, events: &Stream, teams: &TridentState) -> Stream {
    let mut stream = events.name(name);
    for (index, hop) in hops.iter().enumerate() {
        stream = match hop {
            Hop::Filter(divisor) => stream.filter_sql(&format!("v % {divisor} <> 0")),
            Hop::Dedup => stream.dedup(&format!("{name}{index}"), &["id"]),
            Hop::Lookup => stream.state_query(teams, &["k"]).project(&["id", "k", "p", "v"]),
            Hop::PartitionBy(field) => stream.partition_by(&[field]),
        };
    }
    stream
}

impl Branch {
    pub fn random(sim: &Simulator) -> Self {
        let end = match sim.below(7) {
            0 => End::Sum(random_key(sim)),
            1 => End::CountDistinct(random_key(sim)),
            2 => End::LastValue,
            3 => End::Table,
            4 => End::SumOfChanges,
            5 => End::TableOfTotals(random_hops(sim, false)),
            _ => End::Misses(random_hops(sim, false)),
        };
        Self { hops: random_hops(sim, true), end }
    }

    pub fn add_to(&self, events: &Stream, teams: &TridentState) {
        if let End::Misses(hops) = &self.end {
            add_hops(hops, "writer", events, teams).project(&["id", "v"]).partition_persist("written", &["id"], None);
        }
        let rows = add_hops(&self.hops, "branch", events, teams);
        let answer = |rows: &Stream, key: &str, call: &str| {
            rows.each_sql(&[("key", key)]).group_by(&["key"]).persistent_aggregate(ANSWER, [("value", call)]);
        };
        let table = |rows: &Stream| {
            rows.map_sql(&[("key", "p"), ("value", "id")]).partition_persist(ANSWER, &["key"], None);
        };
        match &self.end {
            End::Sum(key) => answer(&rows, key, "sum(v)"),
            End::CountDistinct(key) => answer(&rows, key, "count(distinct v)"),
            End::LastValue => answer(&rows, "p", "last_value(id)"),
            End::Table => table(&rows),
            End::TableOfTotals(hops) => {
                let fields = [("id", "max(id)"), ("k", "count(*)"), ("v", "max(v)")];
                let totals = rows.group_by(&["p"]).persistent_aggregate("running", fields).new_values_stream();
                table(&add_hops(hops, "totals", &totals, teams));
            }
            End::SumOfChanges => {
                let last = rows.group_by(&["p"]).aggregate([("id", "last_value(id)")]);
                let changes = last.lookup(StateQuery::new("last", &["p"]).field("id", "old"));
                changes.project(&["p", "id"]).partition_persist("last", &["p"], None);
                answer(&changes, "p", "sum(id - coalesce(old, 0))");
            }
            End::Misses(_) => {
                let found = rows.lookup(StateQuery::new("written", &["id"]).field("v", "found"));
                answer(&found, "p", "count(*) FILTER (WHERE found IS NULL)");
            }
        }
    }

    /// The answer for these events, in which those of each partition are in order.
    pub fn expected(&self, mut events: Vec<Event>) -> BTreeMap<u64, u64> {
        for hop in &self.hops {
            let mut seen = BTreeSet::new();
            events.retain(|event| match hop {
                Hop::Filter(divisor) => event["v"] % divisor != 0,
                Hop::Dedup => seen.insert(event["id"]),
                Hop::Lookup | Hop::PartitionBy(_) => true,
            });
        }
        let mut answer = BTreeMap::new();
        let mut distinct = BTreeSet::new();
        for event in events {
            match self.end {
                End::Sum(key) => *answer.entry(event[key]).or_default() += event["v"],
                End::CountDistinct(key) => {
                    *answer.entry(event[key]).or_default() += u64::from(distinct.insert((event[key], event["v"])));
                }
                End::LastValue | End::Table | End::SumOfChanges | End::TableOfTotals(_) => {
                    *answer.entry(event["p"]).or_default() = event["id"]
                }
                End::Misses(_) => *answer.entry(event["p"]).or_default() = 0,
            }
        }
        answer
    }
}
