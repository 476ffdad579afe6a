//! The branch that a recompute edits: totals and windows behind a filter, each with a sink that has a key.

use super::branch::Event;
use crate::{
    engine::tests::{
        log::SinkRecord,
        sim::check::{CheckResult, same},
    },
    operator::WindowConfig,
    runtime::Late,
    sink::Sink,
    topology::{StateOptions, Stream},
};
use serde_json::Value;
use std::{collections::BTreeMap, time::Duration};

pub const TOTALS: &str = "edited";
const WINDOWS: &str = "edited_windows";
const WINDOW_SECONDS: u64 = 10;

/// The edit takes one key away, brings another, and changes the rest.
#[derive(Clone, Copy, PartialEq)]
pub enum Edition {
    Old,
    New,
}

impl Edition {
    /// `unique` has each event once.
    pub fn add_to(self, unique: &Stream) {
        let by_key = unique
            .filter_sql(if self == Self::Old { "k <> 0 AND v % 2 = 0" } else { "k <> 1 AND v % 3 <> 0" })
            .group_by(&["k"]);
        let totals = by_key.persistent_aggregate(TOTALS, [("sum", "sum(v)")]);
        totals.new_values_stream().to(Sink::kafka(TOTALS).key(["k"]));
        let config = WindowConfig::tumbling_time(Duration::from_secs(WINDOW_SECONDS));
        let windows = by_key.window(StateOptions::new(WINDOWS).late(Late::Stop), config, [("sum", "sum(v)")]);
        windows.each_sql(&[("end", "to_unixtime(window_end)")]).to(Sink::kafka(WINDOWS).key(["k", "window_start"]));
    }
}

/// Holds the state's rows, and the last record of each key of both sinks, to what the new topology makes of all events.
pub fn check(events: &[Event], watermark: u64, output: &[SinkRecord], state: &[Value]) -> CheckResult {
    let unique = BTreeMap::from_iter(events.iter().map(|event| (event["id"], event)));
    let mut totals = BTreeMap::new();
    let mut windows = BTreeMap::new();
    for event in unique.into_values().filter(|event| event["k"] != 1 && event["v"] % 3 != 0) {
        let [k, v, t] = ["k", "v", "t"].map(|field| event[field]);
        *totals.entry((k, None)).or_default() += v;
        let end = (t / WINDOW_SECONDS + 1) * WINDOW_SECONDS;
        if end <= watermark {
            *windows.entry((k, Some(end))).or_default() += v;
        }
    }
    same("the recomputed state", sums(state), totals.clone())?;
    same("the corrected totals", sums(&last_rows(output, TOTALS)), totals)?;
    same("the corrected windows", sums(&last_rows(output, WINDOWS)), windows)
}

fn sums(rows: &[Value]) -> BTreeMap<(u64, Option<u64>), u64> {
    rows.iter().map(|row| ((row["k"].as_u64().unwrap(), row["end"].as_u64()), row["sum"].as_u64().unwrap())).collect()
}

/// What compaction would leave of a topic.
fn last_rows(output: &[SinkRecord], topic: &str) -> Vec<Value> {
    let records = output.iter().filter(|record| *record.topic == *topic);
    let last = BTreeMap::from_iter(records.map(|record| (&record.key, &record.payload)));
    last.into_values()
        .filter(|payload| !payload.is_empty())
        .map(|payload| serde_json::from_str(payload).unwrap())
        .collect()
}
