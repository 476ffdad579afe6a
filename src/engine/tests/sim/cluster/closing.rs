//! The views of a run with shards that close, and what those must have written once the exchange has drained.

use super::branch::Event;
use crate::{operator::ViewOptions, runtime::Late, sink::Sink, topology::Topology};
use std::{collections::BTreeMap, time::Duration};

/// Each is a view, and its sink's topic.
pub const VISITS: &str = "visits";
pub const ECHOES: &str = "echoes";

/// In seconds: a session's gap, and how far the join and the frame reach.
const SPAN: u64 = 4;
const WINDOW: u64 = 10;

/// The spout `events` must be there already.
pub fn add_to(topology: &Topology) {
    let closing = |sql: String| ViewOptions::new(sql).close_after(Duration::ZERO).late(Late::Stop);
    let span = format!("INTERVAL '{SPAN} seconds'");
    let sessions = format!(
        "SELECT k, window_end AS ended, max(v) AS v FROM SESSION(events, t, {span}, k) GROUP BY k, window_start, window_end"
    );
    topology.view("sessions", closing(sessions).emit_closed().retain(Duration::from_secs(WINDOW)));
    let visits = format!(
        "SELECT to_unixtime(window_end) AS key, sum(v) AS value FROM TUMBLE(sessions, ended, INTERVAL '{WINDOW} seconds') \
         GROUP BY window_end"
    );
    topology.view(VISITS, closing(visits).emit_closed()).to(Sink::kafka(VISITS));
    let echoes = format!(
        "SELECT k AS key, sum(n) AS value FROM (
           SELECT a.k, count(b.id) OVER (PARTITION BY a.k ORDER BY a.t RANGE {span} PRECEDING) AS n
           FROM events a LEFT JOIN events b ON a.v % 3 = b.v % 3 AND b.t > a.t AND b.t <= a.t + {span}
         ) AS counted GROUP BY k"
    );
    topology.view(ECHOES, closing(echoes)).to(Sink::kafka(ECHOES));
}

fn by_key(events: &[Event]) -> BTreeMap<u64, Vec<&Event>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for event in events {
        keys.entry(event["k"]).or_default().push(event);
    }
    keys
}

/// For each window that the watermark has passed, the sum of the greatest values of the sessions that end in it.
pub fn visits(events: &[Event], watermark: u64) -> Vec<(u64, u64)> {
    let mut sums = BTreeMap::new();
    for mut own in by_key(events).into_values() {
        own.sort_by_key(|event| event["t"]);
        for session in own.chunk_by(|one, next| next["t"] - one["t"] < SPAN) {
            let ended = session[session.len() - 1]["t"] + SPAN;
            let greatest = session.iter().map(|event| event["v"]).max().unwrap_or(0);
            *sums.entry((ended / WINDOW + 1) * WINDOW).or_default() += greatest;
        }
    }
    sums.into_iter().filter(|&(end, _)| end <= watermark).collect()
}

/// The last row of each key.
pub fn echoes(events: &[Event]) -> BTreeMap<u64, u64> {
    let matches = |a: &Event| {
        let is_match = |b: &&Event| a["v"] % 3 == b["v"] % 3 && b["t"] > a["t"] && b["t"] <= a["t"] + SPAN;
        events.iter().filter(is_match).count() as u64
    };
    let mut sums = BTreeMap::new();
    for (k, own) in by_key(events) {
        let joined: Vec<(u64, u64)> = own.into_iter().map(|event| (event["t"], matches(event))).collect();
        let in_frame = |t: u64| joined.iter().filter(move |(other, _)| *other <= t && other + SPAN >= t);
        let sum_of = |&(t, own): &(u64, u64)| own.max(1) * in_frame(t).map(|(_, count)| count).sum::<u64>();
        sums.insert(k, joined.iter().map(sum_of).sum());
    }
    sums
}
