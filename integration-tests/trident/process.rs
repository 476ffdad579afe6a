//! Process functions: their values, maps and timers, through failed batches and restarts.

use super::{away_at, ints, run_until_idle, topology, try_rows};
use crate::support::{Project, values_only};
use std::{collections::BTreeMap, time::Duration};
use tine::{
    Collector, Error, EventTime, Format, KeyMap, KeyState, KeyValue, OnError, ProcessFunction, Result, Sink, Source,
    StateOptions, Time, Topology, Tuple, Type,
};

/// Puts `value` under `at` in its key's map, or with no value deletes that. It then emits what it finds near there.
struct Mapper;

const MAP: KeyMap<(i64, String), i64> = KeyMap::new("map");
const ROWS: KeyValue<i64> = KeyValue::new("rows");

/// A value that makes the call fail, after it has changed everything.
const POISON: i64 = 13;

fn place(at: i64) -> (i64, String) {
    (at / 3, "\0é".repeat(at.rem_euclid(3) as usize))
}

impl ProcessFunction for Mapper {
    fn process(&self, row: &Tuple<'_>, state: &mut KeyState<'_>, out: &mut Collector) -> Result<()> {
        let at: i64 = row.get("at")?;
        let value: Option<i64> = row.get("value")?;
        let before = MAP.get(state, &place(at))?;
        match value {
            Some(value) => MAP.insert(state, &place(at), &value)?,
            None => MAP.remove(state, &place(at))?,
        }
        let rows = ROWS.get(state)?.unwrap_or(0) + 1;
        ROWS.set(state, &rows)?;
        let last_below = MAP.range(state, ..place(at)).next_back().transpose()?.map(|(_, value)| value);
        let near = MAP.range(state, place(at)..=place(at + 30)).map(|entry| Ok(entry?.1)).sum::<Result<i64>>()?;
        out.emit((rows, before, last_below, near));
        if value == Some(POISON) { Err(Error::failed("poison")) } else { Ok(()) }
    }
}

#[tokio::test]
async fn a_keys_map_is_a_sorted_map_whatever_fails() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut maps = BTreeMap::<i64, (i64, BTreeMap<(i64, String), i64>)>::new();
    let mut input = String::new();
    let mut expected = Vec::new();
    for _ in 0..3000 {
        let key = random.i64(0..2);
        let at = random.i64(0..900);
        let value = (random.u8(..4) > 0).then(|| random.i64(0..40));
        input += &format!("{}\n", serde_json::json!({"key": key, "at": at, "value": value}));
        if value == Some(POISON) {
            continue;
        }
        let (rows, map) = maps.entry(key).or_default();
        *rows += 1;
        let before = match value {
            Some(value) => map.insert(place(at), value),
            None => map.remove(&place(at)),
        };
        let last_below = map.range(..place(at)).next_back().map(|(_, value)| *value);
        let near: i64 = map.range(place(at)..=place(at + 30)).map(|(_, value)| value).sum();
        let [before, last_below] = [before, last_below].map(|value| serde_json::json!(value));
        expected.push(format!("{rows},{before},{last_below},{near}"));
    }
    let project = Project::new("");
    project.write("in", input);
    let format = Format::json().field("key", Type::Int).field("at", Type::Int).field("value", Type::Int);
    let topology = topology();
    let rows =
        topology.max_records(200).new_stream("input", Source::file(project.path("in").to_str().unwrap(), format));
    let outputs = ["rows", "before", "last_below", "near"].map(|name| (name, Type::Int));
    let found = rows.on_error(OnError::Skip).group_by(&["key"]).process("maps", Mapper, &outputs);
    assert_eq!(try_rows(&topology, &found.filter(away_at(&[1, 700, 2500]))).await.unwrap(), expected.join(" "));
}

/// Emits each row's second, and that of a timer 10 seconds after its key's last row. A timer at 30 sets another.
struct Timeouts;

const SECOND: i64 = 1_000_000;
const DEADLINE: KeyValue<i64> = KeyValue::new("deadline");

impl ProcessFunction for Timeouts {
    fn process(&self, _row: &Tuple<'_>, state: &mut KeyState<'_>, out: &mut Collector) -> Result<()> {
        if let Some(deadline) = DEADLINE.get(state)? {
            state.cancel_timer(deadline)?;
        }
        let now = state.time()?;
        out.emit((state.key()[0].clone(), "row", now / SECOND));
        state.set_timer(now + 10 * SECOND)?;
        DEADLINE.set(state, &(now + 10 * SECOND))
    }

    fn on_timer(&self, state: &mut KeyState<'_>, out: &mut Collector) -> Result<()> {
        let now = state.time()?;
        out.emit((state.key()[0].clone(), "timer", now / SECOND));
        if now == 30 * SECOND {
            state.set_timer(31 * SECOND)?;
        }
        DEADLINE.remove(state)
    }
}

/// A job of [`Timeouts`] over the file `in`. It writes `out`.
fn timeouts(project: &Project, max_records: usize) -> Topology {
    let format = Format::json().field("key", Type::String).field("ts", Type::Timestamp);
    let source = Source::file(project.path("in").to_str().unwrap(), format).event_time(EventTime::new("ts"));
    let topology = topology();
    let outputs = [("key", Type::String), ("kind", Type::String), ("second", Type::Int)];
    let found = topology
        .max_records(max_records)
        .new_stream("input", source)
        .group_by(&["key"])
        .process("keys", Timeouts, &outputs);
    found.to(Sink::file(project.path("out")));
    topology
}

fn events(rows: &[(&str, u8)]) -> String {
    rows.iter()
        .map(|(key, second)| format!("{{\"key\":\"{key}\",\"ts\":\"1970-01-01T00:00:{second:02}Z\"}}\n"))
        .collect()
}

#[tokio::test]
async fn a_timer_fires_once_between_the_same_rows_wherever_batches_end() {
    let first = [("a", 0), ("a", 5), ("b", 16), ("a", 20), ("b", 21)];
    let later = [("c", 45), ("a", 46)];
    for max_records in [1, 2, 100] {
        let project = Project::new("");
        project.write("in", events(&first));
        run_until_idle(&timeouts(&project, max_records), &project.path("data")).await.unwrap();
        project.write("in", events(&first) + &events(&later));
        run_until_idle(&timeouts(&project, max_records), &project.path("data")).await.unwrap();

        let rows = values_only(&project.read("out"));
        let of_key = |key| Vec::from_iter(rows.split(' ').filter_map(|row| row.strip_prefix(key))).join(" ");
        assert_eq!(of_key("a,"), "row,0 row,5 timer,15 row,20 timer,30 timer,31 row,46");
        assert_eq!(of_key("b,"), "row,16 row,21 timer,31");
        assert_eq!(of_key("c,"), "row,45");
    }
}

/// Sets a timer for a moment ago, which sets itself again if `loops`.
struct AtOnce {
    loops: bool,
}

impl ProcessFunction for AtOnce {
    fn process(&self, _row: &Tuple<'_>, state: &mut KeyState<'_>, _out: &mut Collector) -> Result<()> {
        state.set_timer(state.time()? - 1)
    }

    fn on_timer(&self, state: &mut KeyState<'_>, out: &mut Collector) -> Result<()> {
        out.emit([state.key()[0].clone()]);
        if self.loops { state.set_timer(state.time()?) } else { Ok(()) }
    }
}

#[tokio::test]
async fn timers_go_by_processing_time_only_if_asked_and_never_loop() {
    let run = async |state: StateOptions, loops| {
        let topology = topology();
        let rows = topology.new_stream("input", ints(&["n"], [[1], [2]]));
        try_rows(&topology, &rows.group_by(&["n"]).process(state, AtOnce { loops }, &[("n", Type::Int)])).await
    };
    let by_the_clock = || StateOptions::new("s").time(Time::Processing);
    assert_eq!(run(by_the_clock(), false).await.unwrap(), "1 2");
    let cases = [
        (StateOptions::new("s"), "`Time::Processing`"),
        (by_the_clock(), "would never end"),
        (by_the_clock().ttl(Duration::from_secs(1)), "by a timer"),
    ];
    for (state, cure) in cases {
        let error = run(state, true).await.unwrap_err().to_string();
        assert!(error.contains(cure), "{error}");
    }
}

/// Stores the quotient of zero and each row's number, and emits whether the one before was not a number.
struct Quotients;

impl ProcessFunction for Quotients {
    fn process(&self, row: &Tuple<'_>, state: &mut KeyState<'_>, out: &mut Collector) -> Result<()> {
        const LAST: KeyValue<f64> = KeyValue::new("last");
        out.emit((LAST.get(state)?.is_some_and(f64::is_nan),));
        LAST.set(state, &(0.0 / row.get::<i64>("n")? as f64))
    }
}

#[tokio::test]
async fn a_float_that_is_not_finite_is_stored_as_it_is() {
    let topology = topology();
    let rows = topology.new_stream("input", ints(&["key", "n"], [[1, 0], [1, 1], [1, 1]]));
    let found = rows.group_by(&["key"]).process("quotients", Quotients, &[("was_nan", Type::Bool)]);
    assert_eq!(try_rows(&topology, &found).await.unwrap(), "false true false");
}
