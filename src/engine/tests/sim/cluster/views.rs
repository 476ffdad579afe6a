//! The table and the view of a run with shards, and what the view must hold once the exchange has drained.

use super::branch::Event;
use crate::topology::{Source, Topology};
use std::collections::BTreeMap;

pub const VIEW: &str = "best";
pub const TEAMS: u64 = 3;

/// Each key's latest event is its row, unless that deletes it. The view has the sum of each team's two greatest values.
///
/// `events` must be a source of its own. The spout `teams` must be there already.
pub fn add_to(topology: &Topology, events: Source) {
    topology.new_stream("latest", events.primary_key(&["k"]).version("id").delete_when("v % 5 = 0"));
    topology.view(
        VIEW,
        "SELECT team AS key, coalesce(sum(v), 0) AS value
         FROM (SELECT team, v, row_number() OVER (PARTITION BY team ORDER BY v DESC NULLS LAST) AS n
               FROM teams LEFT JOIN latest USING (k)) AS ranked
         WHERE n <= 2 GROUP BY team",
    );
}

pub fn expected(events: &[Event]) -> Vec<(u64, u64)> {
    let mut by_id: Vec<&Event> = events.iter().collect();
    by_id.sort_by_key(|event| event["id"]);
    let latest: BTreeMap<u64, u64> = by_id.into_iter().map(|event| (event["k"], event["v"])).collect();
    let sum_of = |team: u64| {
        let mut values: Vec<u64> =
            latest.iter().filter(|(k, v)| *k % TEAMS == team && *v % 5 != 0).map(|(_, &v)| v).collect();
        values.sort_unstable();
        (team, values.iter().rev().take(2).sum())
    };
    (0..TEAMS).map(sum_of).collect()
}
