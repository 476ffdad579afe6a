//! Steps for random topologies, each with a model that takes one row at a time, knows no partitions, and never fails.
//!
//! The integration tests use it too, so it keeps to the public API.

use std::collections::{BTreeMap, BTreeSet};
use tine::{Agg, Collector, JoinSide, ReducerAggregator, Result, Stream, Topology, Tuple, Type, WindowConfig};

/// Every step keeps the fields `k`, which may be null, and `v`.
pub type Row = (Option<i64>, i64);

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Filter,
    Repeat,
    Rekey,
    Repartition(u8),
    Sum,
    Reduce,
    Total,
    Distinct,
    /// Keeps the first rows, and adds a table that has each key's greatest value.
    FirstFive,
    Table,
    /// Adds the key's count of rows as of the batch before, from a writer downstream.
    Earlier,
    Merge,
    Join {
        is_left: bool,
    },
    Window,
}

impl Step {
    pub fn random(random: &mut fastrand::Rng) -> Self {
        use Step::*;
        let (repartition, join) = (Repartition(random.u8(..5)), Join { is_left: random.bool() });
        let plain = [Filter, Repeat, Rekey, repartition, repartition, Sum, FirstFive, Merge, join];
        let stateful = [Reduce, Total, Distinct, Table, Earlier, Window];
        random.choice([&plain[..], &stateful].concat()).unwrap()
    }
}

struct Summing;

impl ReducerAggregator for Summing {
    type Value = i64;

    fn init(&self) -> i64 {
        0
    }

    fn reduce(&self, sum: i64, tuple: &Tuple<'_>) -> Result<i64> {
        Ok(sum + tuple.get::<i64>(0)?)
    }
}

pub fn build(step: Step, state: &str, topology: &Topology, input: &Stream) -> Stream {
    let by_key = || input.group_by(&["k"]);
    let repeat = |row: &Tuple, out: &mut Collector| {
        let (k, v): Row = (row.get(0)?, row.get(1)?);
        (0..v % 3).for_each(|more| out.emit((k, v + more)));
        Ok(())
    };
    let plus = |stream: Stream| stream.map_sql(&[("k", "k"), ("v", "v + coalesce(w, 0)")]);
    match step {
        Step::Filter => input.filter_sql("v % 4 <> 0"),
        Step::Repeat => input.flat_map(repeat, &[]),
        Step::Rekey => input.map_sql(&[("k", "nullif(v % 4, 3)"), ("v", "v % 100")]),
        Step::Repartition(0) => input.shuffle(),
        Step::Repartition(1) => input.global(),
        Step::Repartition(2) => input.batch_global(),
        Step::Repartition(3) => input.partition_sql("v").parallelism_hint(3),
        Step::Repartition(_) => input.partition_by(&["v"]),
        Step::Sum => by_key().partition_aggregate([("v", "sum(v)")]).aggregate([("v", "sum(v)")]),
        Step::Reduce => {
            by_key().persistent_aggregate(state, [Agg::reducer(&["v"], Summing, ("v", Type::Int))]).new_values_stream()
        }
        Step::Total => by_key().persistent_aggregate(state, [("v", "sum(v)")]).new_values_stream(),
        Step::Distinct => by_key().persistent_aggregate(state, [("v", "count(distinct v % 7)")]).new_values_stream(),
        Step::FirstFive => input.first_n(5, Some("v DESC, k NULLS FIRST")),
        Step::Table => plus(input.state_query(
            &by_key().aggregate([("w", "max(v)")]).partition_persist(state, &["k"], Some("w % 5 = 0")),
            &["k"],
        )),
        Step::Earlier => {
            let found = plus(
                input.state_query(&topology.declare_state(state, &[("k", Type::Int)], &[("w", Type::Int)]), &["k"]),
            );
            found.group_by(&["k"]).persistent_aggregate(state, [("w", "count(*)")]);
            found
        }
        Step::Merge => topology.merge(&[input, &input.filter_sql("v % 2 = 0").shuffle()]),
        Step::Join { is_left } => {
            let other = if is_left { JoinSide::outer } else { JoinSide::inner }(&input.filter_sql("v % 5 = 0"), &["k"]);
            plus(topology.join(&[JoinSide::inner(input, &["k"]), other], &["k", "v", "w"]))
        }
        Step::Window => by_key().window(state, WindowConfig::sliding_count(5, 2), [("v", "count(*)")]),
    }
}

/// One step's memory: each key's numbers.
pub type Memory = BTreeMap<Option<i64>, Vec<i64>>;

pub fn model(step: Step, memory: &mut Memory, mut rows: Vec<Row>) -> Vec<Row> {
    let (all, keys): (_, BTreeSet<_>) = (rows.clone(), rows.iter().map(|row| row.0).collect());
    let of = |key: Option<i64>| all.iter().filter(move |row| row.0 == key).map(|row| row.1);
    let before = memory.clone();
    rows.iter().for_each(|&(k, v)| memory.entry(k).or_default().push(v));
    match step {
        Step::Filter => rows.into_iter().filter(|(_, v)| v % 4 != 0).collect(),
        Step::Repeat => rows.into_iter().flat_map(|(k, v)| (0..v % 3).map(move |more| (k, v + more))).collect(),
        Step::Rekey => rows.into_iter().map(|(_, v)| (Some(v % 4).filter(|&k| k != 3), v % 100)).collect(),
        Step::Repartition(_) => rows,
        Step::Sum => keys.into_iter().map(|k| (k, of(k).sum())).collect(),
        Step::Reduce | Step::Total => keys.into_iter().map(|k| (k, memory[&k].iter().sum())).collect(),
        Step::Distinct => keys
            .into_iter()
            .map(|k| (k, memory[&k].iter().map(|v| v % 7).collect::<BTreeSet<_>>().len() as i64))
            .collect(),
        Step::FirstFive => {
            rows.sort_by_key(|&(k, v)| (-v, k));
            rows.into_iter().take(5).collect()
        }
        Step::Table => {
            rows.into_iter().map(|(k, v)| (k, v + of(k).max().filter(|w| w % 5 != 0).unwrap_or(0))).collect()
        }
        Step::Earlier => rows.into_iter().map(|(k, v)| (k, v + before.get(&k).map_or(0, Vec::len) as i64)).collect(),
        Step::Merge => all.iter().copied().chain(rows.into_iter().filter(|(_, v)| v % 2 == 0)).collect(),
        Step::Join { is_left } => {
            let matches = |k: Option<i64>| {
                let found: Vec<i64> = of(k).filter(|w| k.is_some() && w % 5 == 0).collect();
                if found.is_empty() && is_left { vec![0] } else { found }
            };
            rows.into_iter().flat_map(|(k, v)| matches(k).into_iter().map(move |w| (k, v + w))).collect()
        }
        Step::Window => {
            let fired = |k| {
                (before.get(&k).map_or(0, Vec::len) + 1..=memory[&k].len())
                    .filter(|seen| seen % 2 == 0)
                    .map(move |seen| (k, seen.min(5) as i64))
            };
            keys.into_iter().flat_map(fired).collect()
        }
    }
}
