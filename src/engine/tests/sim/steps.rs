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
    /// One of five ways to repartition, none of which may change the rows.
    Repartition(u8),
    Sum,
    Reduce,
    Total,
    Distinct,
    /// Keeps the five rows of the greatest values.
    FirstFive,
    /// Adds the key's greatest value in the batch, through a table.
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
        let repartition = Repartition(random.u8(..5));
        let join = Join { is_left: random.bool() };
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

/// Adds a step to a stream. `state` names its state, if it keeps one.
pub fn build(step: Step, state: &str, topology: &Topology, input: &Stream) -> Stream {
    let by_key = || input.group_by(&["k"]);
    let repeat = |row: &Tuple, out: &mut Collector| {
        let k: Option<i64> = row.get(0)?;
        let v: i64 = row.get(1)?;
        for more in 0..v % 3 {
            out.emit((k, v + more));
        }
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
        Step::Repartition(4) => input.partition_by(&["v"]),
        Step::Repartition(way) => unreachable!("there is no way {way} to repartition"),
        Step::Sum => by_key().partition_aggregate([("v", "sum(v)")]).aggregate([("v", "sum(v)")]),
        Step::Reduce => {
            by_key().persistent_aggregate(state, [Agg::reducer(&["v"], Summing, ("v", Type::Int))]).new_values_stream()
        }
        Step::Total => by_key().persistent_aggregate(state, [("v", "sum(v)")]).new_values_stream(),
        Step::Distinct => by_key().persistent_aggregate(state, [("v", "count(distinct v % 7)")]).new_values_stream(),
        Step::FirstFive => input.first_n(5, Some("v DESC, k NULLS FIRST")),
        Step::Table => {
            let table = by_key().aggregate([("w", "max(v)")]).partition_persist(state, &["k"], Some("w % 5 = 0"));
            plus(input.state_query(&table, &["k"]))
        }
        Step::Earlier => {
            let counts = topology.declare_state(state, &[("k", Type::Int)], &[("w", Type::Int)]);
            let found = plus(input.state_query(&counts, &["k"]));
            found.group_by(&["k"]).persistent_aggregate(state, [("w", "count(*)")]);
            found
        }
        Step::Merge => topology.merge(&[input, &input.filter_sql("v % 2 = 0").shuffle()]),
        Step::Join { is_left } => {
            let right = input.filter_sql("v % 5 = 0");
            let other = if is_left { JoinSide::outer(&right, &["k"]) } else { JoinSide::inner(&right, &["k"]) };
            plus(topology.join(&[JoinSide::inner(input, &["k"]), other], &["k", "v", "w"]))
        }
        Step::Window => by_key().window(state, WindowConfig::sliding_count(5, 2), [("v", "count(*)")]),
    }
}

/// One step's memory: each key's numbers.
pub type Memory = BTreeMap<Option<i64>, Vec<i64>>;

/// What a step gives for one batch.
pub fn model(step: Step, memory: &mut Memory, mut rows: Vec<Row>) -> Vec<Row> {
    let all = rows.clone();
    let keys: BTreeSet<Option<i64>> = rows.iter().map(|&(k, _)| k).collect();
    let values_of = |key: Option<i64>| all.iter().filter(move |&&(k, _)| k == key).map(|&(_, v)| v);
    let before = memory.clone();
    for &(k, v) in &rows {
        memory.entry(k).or_default().push(v);
    }
    match step {
        Step::Filter => rows.into_iter().filter(|(_, v)| v % 4 != 0).collect(),
        Step::Repeat => rows.into_iter().flat_map(|(k, v)| (0..v % 3).map(move |more| (k, v + more))).collect(),
        Step::Rekey => rows.into_iter().map(|(_, v)| (Some(v % 4).filter(|&k| k != 3), v % 100)).collect(),
        Step::Repartition(_) => rows,
        Step::Sum => keys.into_iter().map(|k| (k, values_of(k).sum())).collect(),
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
            rows.into_iter().map(|(k, v)| (k, v + values_of(k).max().filter(|w| w % 5 != 0).unwrap_or(0))).collect()
        }
        Step::Earlier => rows.into_iter().map(|(k, v)| (k, v + before.get(&k).map_or(0, Vec::len) as i64)).collect(),
        Step::Merge => all.iter().copied().chain(rows.into_iter().filter(|(_, v)| v % 2 == 0)).collect(),
        Step::Join { is_left } => {
            let matches = |k: Option<i64>| {
                let found: Vec<i64> = values_of(k).filter(|w| k.is_some() && w % 5 == 0).collect();
                if found.is_empty() && is_left { vec![0] } else { found }
            };
            rows.into_iter().flat_map(|(k, v)| matches(k).into_iter().map(move |w| (k, v + w))).collect()
        }
        Step::Window => {
            let mut fired = Vec::new();
            for k in keys {
                let seen_before = before.get(&k).map_or(0, Vec::len);
                for seen in seen_before + 1..=memory[&k].len() {
                    if seen % 2 == 0 {
                        fired.push((k, seen.min(5) as i64));
                    }
                }
            }
            fired
        }
    }
}
