//! The views of a job with one shard, and a naive model of them.

use super::steps::Row;
use crate::{sink::Sink, topology::Topology};
use std::collections::BTreeMap;

/// The last view, and its sink's topic.
pub const RANKS: &str = "ranks";

/// For each key: how many rows it has, and how many keys have more rows.
pub fn add_to(topology: &Topology) {
    topology.view("counts", "SELECT k, count(*) AS n FROM input GROUP BY k");
    let ranks =
        "SELECT a.k, max(a.n) AS n, count(b.n) AS above FROM counts a LEFT JOIN counts b ON b.n > a.n GROUP BY a.k";
    topology.view(RANKS, ranks).to(Sink::kafka(RANKS));
}

/// The rows of [`RANKS`] once these rows have come too.
pub fn ranks_after(before: &BTreeMap<Option<i64>, Vec<i64>>, input: &[Row]) -> BTreeMap<Option<i64>, Vec<i64>> {
    let mut counts: BTreeMap<Option<i64>, i64> = before.iter().map(|(k, row)| (*k, row[0])).collect();
    for (k, _) in input {
        *counts.entry(*k).or_default() += 1;
    }
    let above = |n: i64| counts.values().filter(|&&other| other > n).count() as i64;
    counts.iter().map(|(k, &n)| (*k, vec![n, above(n)])).collect()
}
