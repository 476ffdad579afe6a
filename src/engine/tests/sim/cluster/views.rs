//! The table and the views of a run with shards, and what those must hold once the exchange has drained.

use super::branch::Event;
use crate::{
    operator::ViewOptions,
    runtime::OnError,
    sink::Sink,
    topology::{Source, Topology},
};
use std::collections::{BTreeMap, BTreeSet};

pub const VIEW: &str = "best";
/// The topic of dead letters.
pub const FAILED: &str = "failed";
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
    // A key's old row and its new one go through different shards, so these two often fail for a moment.
    topology.view("spread", "SELECT v, k + 0 AS k FROM latest GROUP BY v, k + 0");
    topology.view("single", ViewOptions::new("SELECT k, v FROM spread").key(&["k"]));
    let inverses = "SELECT k, 1 / ((SELECT v FROM spread WHERE spread.k = teams.k) % 7) AS inverse FROM teams";
    topology.view("inverses", ViewOptions::new(inverses).on_error(OnError::DeadLetter(Sink::kafka(FAILED))));
}

/// Each key's value in the table.
fn table(events: &[Event]) -> BTreeMap<u64, u64> {
    let mut by_id: Vec<&Event> = events.iter().collect();
    by_id.sort_by_key(|event| event["id"]);
    let mut latest: BTreeMap<u64, u64> = by_id.into_iter().map(|event| (event["k"], event["v"])).collect();
    latest.retain(|_, v| *v % 5 != 0);
    latest
}

/// The keys that must have a dead letter, for their division by zero.
pub fn failing_keys(events: &[Event]) -> BTreeSet<u64> {
    table(events).into_iter().filter(|(_, v)| v % 7 == 0).map(|(k, _)| k).collect()
}

pub fn expected(events: &[Event]) -> Vec<(u64, u64)> {
    let latest = table(events);
    let sum_of = |team: u64| {
        let mut values: Vec<u64> = latest.iter().filter(|(k, _)| *k % TEAMS == team).map(|(_, &v)| v).collect();
        values.sort_unstable();
        (team, values.iter().rev().take(2).sum())
    };
    (0..TEAMS).map(sum_of).collect()
}
