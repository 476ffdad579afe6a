//! Builds the steps that [`timed_model`](super::timed_model) does naively, through the public API.

use super::timed_model::{Event, Op, Out, Values, chained, model, model_of_view};
use std::time::Duration;
use tine::{
    EpochUnit, EventTime, Format, InputField, JoinSide, Late, StateOptions, Stream, Topology, Type, ViewOptions,
    WindowConfig,
};

/// No row's time is more than this before an earlier one's in its partition.
pub const DISORDER: i64 = 6;

/// The part of a topology that goes by event time. Times are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub op: Op,
    /// A view with `emit: closed` does it, and not a step.
    pub is_view: bool,
    /// How far the watermark stays behind.
    pub delay: i64,
    /// The length of a window that counts the rows which `op` gives.
    pub chain: Option<i64>,
    /// The `ttl` of a count by key beside `op`. There is none if a row may be behind its mark.
    pub ttl: Option<i64>,
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count as u64)
}

/// The format of the input: JSON with `k`, `v` and `t`.
pub fn format() -> Format {
    let time = InputField::new("ts", Type::Timestamp).from("t").unit(EpochUnit::Seconds);
    Format::json().field("k", Type::Int).field("v", Type::Int).field("t", Type::Int).with(time)
}

/// Reads a row of output.
pub fn values(json: &str) -> Values {
    let row: tine::Json = json.parse().unwrap();
    ["k", "a", "b", "c"].map(|name| row[name].as_i64())
}

/// Gives a stream the fields `k`, `a`, `b` and `c`.
fn output(stream: &Stream, expressions: &[&str]) -> Stream {
    let all = expressions.iter().copied().chain(std::iter::repeat("cast(NULL AS bigint)"));
    stream.map_sql(&["k", "a", "b", "c"].into_iter().zip(all).collect::<Vec<_>>())
}

impl Timed {
    pub fn random(random: &mut fastrand::Rng) -> Self {
        let slide = random.i64(1..5);
        // Each kind of step that has two variants picks one by this.
        let variant = random.bool();
        let span = random.i64(1..8);
        let op = match random.u8(..8) {
            0 => Op::Fixed { length: slide, slide, is_distinct: variant },
            1 | 2 => Op::Fixed { length: slide + span, slide, is_distinct: variant },
            3 => Op::Session { gap: span },
            4 => Op::Dedup { ttl: DISORDER + span },
            5 => Op::Join { within: span - 1, keeps: [variant, random.u8(..3) == 0] },
            6 => Op::AsOf { ttl: variant.then_some(span) },
            7 => Op::Over { span },
            kind => unreachable!("there is no kind {kind} of step"),
        };
        let is_view = match op {
            Op::Fixed { .. } | Op::Session { .. } | Op::Join { keeps: [_, false], .. } => random.bool(),
            Op::Join { .. } | Op::Dedup { .. } | Op::AsOf { .. } => false,
            Op::Over { .. } => true,
        };
        let takes_late = !matches!(op, Op::Session { .. } | Op::AsOf { .. }) && random.bool();
        let delay = if takes_late { random.i64(0..DISORDER) } else { DISORDER };
        let may_chain = !takes_late || !matches!(op, Op::Dedup { .. });
        let length = random.i64(1..9);
        let chain = if may_chain && random.u8(..3) == 0 { Some(length) } else { None };
        let lifetime = random.i64(1..6);
        let ttl = if !takes_late && random.bool() { Some(lifetime) } else { None };
        Self { op, is_view, delay, chain, ttl }
    }

    pub fn event_time(&self) -> EventTime {
        EventTime::new("ts").delay(seconds(self.delay))
    }

    /// The output for some events, and how many of those are late.
    pub fn expected(&self, events: &[Event]) -> (Vec<Out>, usize) {
        let (rows, late) = if self.is_view { model_of_view(self.op, events) } else { model(self.op, events) };
        (self.chain.map_or(rows.clone(), |length| chained(self.op, &rows, length)), late)
    }

    /// The query of a view that does what the op does, to the spout `input`. It also selects the time that it closes by.
    fn sql(&self) -> String {
        let interval = |seconds: i64| format!("INTERVAL '{seconds} seconds'");
        let start = "to_unixtime(window_start) AS a";
        let by_window = "GROUP BY k, window_start, window_end";
        match self.op {
            Op::Fixed { length, slide, is_distinct } => format!(
                "SELECT k, {start}, count(*) AS b, {} AS c, window_end FROM HOP(input, ts, {}, {}) {by_window}",
                if is_distinct { "count(DISTINCT v % 7)" } else { "sum(v)" },
                interval(slide),
                interval(length)
            ),
            Op::Session { gap } => format!(
                "SELECT k, {start}, to_unixtime(window_end) AS b, count(*) AS c, window_end FROM SESSION(input, ts, {}, k) {by_window}",
                interval(gap)
            ),
            Op::Join { within, keeps } => format!(
                "SELECT l.k, l.t AS a, r.t AS b, CAST(NULL AS bigint) AS c, l.ts FROM input l {} JOIN input r \
                 ON l.k = r.k AND r.v % 2 = 1 AND r.ts BETWEEN l.ts - {1} AND l.ts + {1} WHERE l.v % 2 = 0",
                if keeps[0] { "LEFT" } else { "INNER" },
                interval(within)
            ),
            Op::Over { span } => format!(
                "SELECT k, t AS a, count(*) OVER (w RANGE {} PRECEDING) AS b, sum(v) OVER w AS c, ts FROM input \
                 WINDOW w AS (PARTITION BY k ORDER BY ts)",
                interval(span)
            ),
            Op::Dedup { .. } | Op::AsOf { .. } => unreachable!("only a step does that"),
        }
    }

    /// Adds the steps to a topology. Gives their output, and that of the count with a `ttl`.
    pub fn build(&self, topology: &Topology, input: &Stream, late: Late) -> (Stream, Option<Stream>) {
        let state = StateOptions::new("timed");
        let by_key = input.group_by(&["k"]);
        let start = "to_unixtime(window_start)";
        let count = ("n", "count(*)");
        let mut stream = match self.op {
            _ if self.is_view => {
                let options = ViewOptions::new(self.sql()).close_after(Duration::ZERO).late(late).emit_closed();
                output(&topology.view("timed", options).stream(), &["k", "a", "b", "cast(c AS bigint)"])
            }
            Op::Over { .. } => unreachable!("only a view does that"),
            Op::Fixed { length, slide, is_distinct } => {
                let fields = [count, ("x", if is_distinct { "count(distinct v % 7)" } else { "sum(v)" })];
                let windows = by_key.sliding_window(state.late(late), seconds(length), seconds(slide), fields);
                output(&windows, &["k", start, "n", "x"])
            }
            Op::Session { gap } => {
                let sessions = by_key.window(state.late(late), WindowConfig::session(seconds(gap)), [count]);
                output(&sessions, &["k", start, "to_unixtime(window_end)", "n"])
            }
            Op::Dedup { ttl } => output(&input.dedup(state.ttl(seconds(ttl)), &["k", "t"]), &["k", "t"]),
            Op::Join { within, keeps } => {
                let side = |side: usize| {
                    let rows = input.filter_sql(&format!("v % 2 = {side}")).project(&["k", "t"]);
                    if keeps[1 - side] { JoinSide::outer(&rows, &["k"]) } else { JoinSide::inner(&rows, &["k"]) }
                };
                let sides = [side(0), side(1)];
                let joined = topology.join_within(state.late(late), seconds(within), &sides, &["k", "t", "u"]);
                output(&joined, &["k", "t", "u"])
            }
            Op::AsOf { ttl } => {
                let mut state = state.history(seconds(1));
                if let Some(ttl) = ttl {
                    state = state.ttl(seconds(ttl));
                }
                let rows = input.filter_sql("v % 3 = 0").map_sql(&[("k", "k"), ("u", "t")]);
                let table = rows.partition_persist(state, &["k"], Some("u % 5 = 0"));
                output(&input.lookup(table.by(&["k"]).as_of("ts")), &["k", "t", "u"])
            }
        };
        if let Some(length) = self.chain {
            let counts = stream.tumbling_window(StateOptions::new("chain").late(Late::Stop), seconds(length), [count]);
            stream = output(&counts, &["cast(NULL AS bigint)", start, "n"]);
        }
        let Some(ttl) = self.ttl else { return (stream, None) };
        let living = by_key.persistent_aggregate(StateOptions::new("living").ttl(seconds(ttl)), [count]);
        (stream, Some(output(&living.new_values_stream(), &["k", "n"])))
    }
}
