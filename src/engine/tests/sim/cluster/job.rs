//! The job of a run with shards, its input, and a model of what it must give. The model knows nothing of shards.

use super::{
    branch::{Branch, Event},
    closing,
    edited::{self, Edition},
    spout::{Spout, Topic},
    views::{self, TEAMS},
};
use crate::{
    data::Type,
    engine::tests::{
        log::SinkRecord,
        sim::{
            check::{CheckResult, ensure, same},
            injector::FaultInjector,
            simulator::Simulator,
        },
    },
    format::{EpochUnit, Format, InputField},
    operator::WindowConfig,
    plan::Plan,
    runtime::Late,
    sink::Sink,
    spout::EventTime,
    topology::{Source, StateOptions, Topology},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

const KEYS: usize = 9;
const WINDOW_SECONDS: u64 = 10;
/// No row is further behind in its partition, so none is late.
const DELAY_SECONDS: u64 = 3;

pub struct Input {
    events: Topic,
    /// Each key's team. It is whole before the job starts.
    table: Topic,
    /// It reads the events too, beside the steps that every run has.
    branch: Branch,
    pub has_view: bool,
    has_views_that_close: bool,
    /// Set if the job has the branch that a recompute edits.
    pub edition: Option<Edition>,
}

/// What the job must have given once it has caught up.
#[derive(Default)]
struct Expected {
    /// The ids of the events, each of which `dedup` passes once.
    ids: BTreeSet<u64>,
    /// The sum of each team.
    totals: BTreeMap<u64, u64>,
    /// The sum of each window that the watermark has passed, by its team and its end.
    windows: BTreeMap<(u64, u64), u64>,
}

/// A field of a row. One that is missing or null equals nothing that the model gives.
fn number(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap_or(u64::MAX)
}

fn rows_of(output: &[SinkRecord], topic: &str) -> Vec<Value> {
    let records = output.iter().filter(|record| *record.topic == *topic);
    records.map(|record| serde_json::from_str(&record.payload).unwrap()).collect()
}

impl Input {
    pub fn new(sim: &Arc<Simulator>, shards: usize) -> Self {
        let events = vec![Vec::new(); 1 + sim.below(2 * shards)];
        let mut table = vec![Vec::new(); 1 + sim.below(2 * shards)];
        for k in 0..KEYS as u64 {
            let partition = sim.below(table.len());
            table[partition].push(json!({"k": k, "team": k % TEAMS}));
        }
        let events = Arc::new(Mutex::new(events));
        let mut input = Self {
            events,
            table: Arc::new(Mutex::new(table)),
            branch: Branch::random(sim),
            has_view: sim.chance(0.4),
            has_views_that_close: sim.chance(0.3),
            edition: None,
        };
        let injector = Arc::new(FaultInjector::new('?', sim));
        while input.plan(shards, &injector).warnings.check_new_job().is_err() {
            sim.count("topologies that were refused", format_args!("{:?}", input.branch));
            input.branch = Branch::random(sim);
        }
        sim.log(format_args!("{:?}", input.branch));
        input
    }

    /// Sends an event to a random partition, or sends that partition's last one again.
    pub fn send(&self, sim: &Simulator) {
        let mut partitions = self.events.lock();
        let id: usize = partitions.iter().map(Vec::len).sum();
        let partition = sim.below(partitions.len());
        let rows = &mut partitions[partition];
        let k = sim.below(KEYS);
        let v = sim.below(50);
        let t = 2 * rows.len() + sim.below(DELAY_SECONDS as usize);
        let row = match rows.last() {
            Some(last) if sim.chance(0.2) => last.clone(),
            _ => json!({"id": id, "k": k, "p": partition, "v": v, "t": t}),
        };
        rows.push(row);
    }

    fn watermark(&self) -> u64 {
        let partitions = self.events.lock();
        let greatest = partitions.iter().map(|rows| rows.iter().map(|row| number(row, "t")).max());
        greatest.min().flatten().unwrap_or(0).saturating_sub(DELAY_SECONDS)
    }

    /// All events, in which those of each partition are in order.
    fn all_events(&self) -> Vec<Event> {
        self.events.lock().iter().flatten().map(|row| Event::deserialize(row).unwrap()).collect()
    }

    fn expected(&self) -> Expected {
        let watermark = self.watermark();
        let partitions = self.events.lock();
        let mut expected = Expected::default();
        for row in partitions.iter().flatten() {
            let is_new = expected.ids.insert(number(row, "id"));
            if !is_new {
                continue;
            }
            let team = number(row, "k") % TEAMS;
            let end = (number(row, "t") / WINDOW_SECONDS + 1) * WINDOW_SECONDS;
            *expected.totals.entry(team).or_default() += number(row, "v");
            if end <= watermark {
                *expected.windows.entry((team, end)).or_default() += number(row, "v");
            }
        }
        expected
    }

    /// Holds every committed record, and the rows of the states `totals` and `answer`, to the model.
    pub fn check(&self, output: &[SinkRecord], totals: &[Value], answer: &[Value]) -> CheckResult {
        let expected = self.expected();

        let mut passed: Vec<u64> = rows_of(output, "unique").iter().map(|row| number(row, "id")).collect();
        passed.sort_unstable();
        same("the rows that dedup passed", passed, Vec::from_iter(expected.ids))?;

        let window = |row: &Value| ((number(row, "team"), number(row, "end")), number(row, "sum"));
        let mut fired: Vec<_> = rows_of(output, "windows").iter().map(window).collect();
        fired.sort_unstable();
        same("the windows", fired, Vec::from_iter(expected.windows))?;

        let totals = totals.iter().map(|row| (number(row, "team"), number(row, "sum"))).collect();
        same("the totals", totals, Vec::from_iter(expected.totals))?;

        let events = self.all_events();
        if self.has_views_that_close {
            let written =
                |topic| rows_of(output, topic).into_iter().map(|row| (number(&row, "key"), number(&row, "value")));
            let mut visits = Vec::from_iter(written(closing::VISITS));
            visits.sort_unstable();
            same("the closed windows of sessions", visits, closing::visits(&events, self.watermark()))?;
            same("the view of a join and a frame", written(closing::ECHOES).collect(), closing::echoes(&events))?;
        }
        let answer = answer.iter().map(|row| (number(row, "key"), number(row, "value"))).collect();
        same(format_args!("the answer of {:?}", self.branch), answer, Vec::from_iter(self.branch.expected(events)))
    }

    /// Holds the view's rows to the model. Each row that fails at the end must have a dead letter, and no row that the
    /// input never had.
    pub fn check_views(&self, output: &[SinkRecord], rows: &[Value]) -> CheckResult {
        let events = self.all_events();
        let mut unreported = views::failing_keys(&events);
        for letter in rows_of(output, views::FAILED) {
            let is_real = letter["error"].as_str().is_some_and(|cause| cause.contains("division by zero"));
            ensure(is_real, || format!("the input never had this row: {letter}"))?;
            let row: Value = serde_json::from_str(letter["payload"].as_str().unwrap()).unwrap();
            unreported.remove(&number(&row, "k"));
        }
        same("the failing keys with no dead letter", Vec::from_iter(unreported), Vec::new())?;
        let rows = rows.iter().map(|row| (number(row, "key"), number(row, "value"))).collect();
        same("the view", rows, views::expected(&events))
    }

    pub fn check_edited(&self, output: &[SinkRecord], state: &[Value]) -> CheckResult {
        edited::check(&self.all_events(), self.watermark(), output, state)
    }

    /// One machine's plan. Rows cross three exchanges: to `dedup`, to the table, and to the totals and the windows.
    pub fn plan(&self, shards: usize, injector: &Arc<FaultInjector>) -> Plan {
        let sim = &injector.sim;
        let topology = Topology::new("sim");
        topology.shards(shards).interval(Duration::from_millis(50 + sim.below(350) as u64));
        topology.parallelism(1 + sim.below(3)).max_records(1 + sim.below(8)).max_pending(1 + sim.below(4));
        let source = |topic: &Topic, format: Format| {
            let spout = Spout::new(topic, injector);
            Source::decoded(format.field("k", Type::Int), false, |_, _| Ok(Arc::new(spout)))
        };
        let teams =
            topology.new_stream("teams", source(&self.table, Format::json().field("team", Type::Int)).load_first());
        let teams = teams.partition_persist("teams", &["k"], None);
        let time = InputField::new("t", Type::Timestamp).unit(EpochUnit::Seconds);
        let events = source(
            &self.events,
            Format::json().field("id", Type::Int).field("p", Type::Int).field("v", Type::Int).with(time),
        );
        let events = events.event_time(EventTime::new("t").delay(Duration::from_secs(DELAY_SECONDS)));
        let events = topology.new_stream("events", events);
        let unique = events.dedup("seen", &["id"]).to(Sink::kafka("unique"));
        let by_team = unique.state_query(&teams, &["k"]).group_by(&["team"]);
        by_team.persistent_aggregate("totals", [("sum", "sum(v)")]);
        let config = WindowConfig::tumbling_time(Duration::from_secs(WINDOW_SECONDS));
        let windows = by_team.window(StateOptions::new("windows").late(Late::Stop), config, [("sum", "sum(v)")]);
        windows.each_sql(&[("end", "to_unixtime(window_end)")]).to(Sink::kafka("windows"));
        self.branch.add_to(&events, &teams);
        if let Some(edition) = self.edition {
            edition.add_to(&unique);
        }
        if self.has_view {
            views::add_to(&topology, source(&self.events, Format::json().field("id", Type::Int).field("v", Type::Int)));
        }
        if self.has_views_that_close {
            closing::add_to(&topology);
        }
        Plan::new(&topology).unwrap()
    }
}
