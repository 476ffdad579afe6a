//! The job of a run with shards, its input, and a model of what it must give.

use crate::{
    base::{Result, Shard, Txid},
    data::{Origin, Type},
    engine::tests::{
        faults::{Faults, Point},
        sim::{
            Verdict,
            checker::same,
            injector::{FaultInjector, Fortune},
        },
    },
    format::{EpochUnit, Format, InputField, Records},
    operator::WindowConfig,
    plan::Plan,
    runtime::Late,
    sink::Sink,
    spout::{Cut, CutRequest, Environment, EventTime, OpenSpout, Part, Replay, SpoutFactory, SpoutKind, Supply},
    state::Position,
    topology::{Source, StateOptions, Topology},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

const KEYS: usize = 6;
const WINDOW: usize = 10;
/// No row is further behind in its partition, so none is late.
const DELAY: usize = 3;

/// Each partition's records.
pub type Topic = Arc<Mutex<Vec<Vec<Value>>>>;

pub struct Input {
    pub events: Topic,
    pub table: Topic,
}

impl Input {
    pub fn new(fortune: &Fortune, shards: usize) -> Self {
        let [events, mut table] = [(); 2].map(|()| vec![Vec::new(); 1 + fortune.below(2 * shards)]);
        for k in 0..KEYS {
            let partition = fortune.below(table.len());
            table[partition].push(json!({"k": k, "team": k % 3}));
        }
        Self { events: Arc::new(events.into()), table: Arc::new(table.into()) }
    }

    /// Some are sent twice.
    pub fn send(&self, fortune: &Fortune) {
        let mut partitions = self.events.lock();
        let (id, index) = (partitions.iter().map(Vec::len).sum::<usize>(), fortune.below(partitions.len()));
        let (rows, k, v) = (&mut partitions[index], fortune.below(KEYS), fortune.below(50));
        let new = json!({"id": id, "k": k, "v": v, "t": 2 * rows.len() + fortune.below(DELAY)});
        rows.push(rows.last().cloned().filter(|_| fortune.chance(0.2)).unwrap_or(new));
    }

    /// `output` is every committed record with its topic.
    pub fn check(&self, output: &[(Arc<str>, String)], state: Vec<Value>) -> Verdict {
        let (partitions, number) =
            (self.events.lock(), |row: &Value, field: &str| row[field].as_u64().unwrap_or(u64::MAX));
        let (mut ids, mut totals, mut windows) = (BTreeSet::new(), BTreeMap::new(), BTreeMap::new());
        let greatest = partitions.iter().map(|rows| rows.iter().map(|row| number(row, "t")).max());
        let watermark = greatest.min().flatten().unwrap_or(0).saturating_sub(DELAY as u64);
        for row in partitions.iter().flatten().filter(|row| ids.insert(number(row, "id"))) {
            let (team, end) = (number(row, "k") % 3, (number(row, "t") / WINDOW as u64 + 1) * WINDOW as u64);
            *totals.entry(team).or_default() += number(row, "v");
            if end <= watermark {
                *windows.entry((team, end)).or_default() += number(row, "v");
            }
        }
        let rows = |topic: &'static str| {
            output
                .iter()
                .filter(move |(name, _)| &**name == topic)
                .map(|(_, row)| serde_json::from_str::<Value>(row).unwrap())
        };
        let mut passed: Vec<u64> = rows("unique").map(|row| number(&row, "id")).collect();
        let mut fired: Vec<_> =
            rows("windows").map(|row| ((number(&row, "team"), number(&row, "end")), number(&row, "sum"))).collect();
        passed.sort_unstable();
        fired.sort_unstable();
        same("the rows that dedup passed", passed, Vec::from_iter(ids))?;
        same("the windows", fired, Vec::from_iter(windows))?;
        same(
            "the totals",
            state.iter().map(|row| (number(row, "team"), number(row, "sum"))).collect(),
            Vec::from_iter(totals),
        )
    }

    /// Rows cross three exchanges: to `dedup`, to the table, and to the totals and the windows.
    pub fn plan(&self, shards: usize, luck: &Arc<FaultInjector>) -> Plan {
        let (topology, below) = (Topology::new("sim"), |end| luck.fortune.below(end));
        topology.shards(shards).interval(Duration::from_millis(50 + below(350) as u64));
        topology.parallelism(1 + below(3)).max_records(1 + below(8)).max_pending(1 + below(4));
        let source = |topic: &Topic, format: Format| {
            let spout = Spout { topic: topic.clone(), luck: luck.clone(), shard: Shard::ONLY, next: Vec::new() };
            Source::decoded(format.field("k", Type::Int), false, |_, _| Ok(Arc::new(spout)))
        };
        let teams =
            topology.new_stream("teams", source(&self.table, Format::json().field("team", Type::Int)).load_first());
        let teams = teams.partition_persist("teams", &["k"], None);
        let time = InputField::new("t", Type::Timestamp).unit(EpochUnit::Seconds);
        let events = source(&self.events, Format::json().field("id", Type::Int).field("v", Type::Int).with(time));
        let events = events.event_time(EventTime::new("t").delay(Duration::from_secs(DELAY as u64)));
        let unique = topology.new_stream("events", events).dedup("seen", &["id"]).to(Sink::kafka("unique"));
        let by_team = unique.state_query(&teams, &["k"]).group_by(&["team"]);
        by_team.persistent_aggregate("totals", [("sum", "sum(v)")]);
        let config = WindowConfig::tumbling_time(Duration::from_secs(WINDOW as u64));
        let windows = by_team.window(StateOptions::new("windows").late(Late::Stop), config, [("sum", "sum(v)")]);
        windows.each_sql(&[("end", "to_unixtime(window_end)")]).to(Sink::kafka("windows"));
        Plan::new(&topology).unwrap()
    }
}

/// Opaque: it takes from some of its shard's partitions, by chance.
#[derive(Clone)]
struct Spout {
    topic: Topic,
    luck: Arc<FaultInjector>,
    shard: Shard,
    next: Vec<usize>,
}

#[async_trait]
impl SpoutFactory for Spout {
    fn kind(&self) -> SpoutKind {
        SpoutKind { uses_kafka: true, ..SpoutKind::default() }
    }

    async fn open(&self, _name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(Self { shard: environment.shard, ..self.clone() }))
    }
}

#[async_trait]
impl OpenSpout for Spout {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.next = position.map_or(Ok(vec![0; self.topic.lock().len()]), |position| position.read())?;
        Position::new(&self.next)
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        self.luck.pass(Point::Cut).await?;
        let (topic, mut room, mut parts, mut origins) =
            (self.topic.lock(), request.max_records, Vec::new(), Vec::new());
        for (partition, (rows, next)) in
            (0..).zip(topic.iter().zip(&mut self.next)).filter(|(number, _)| self.shard.reads(*number))
        {
            let mut records = Records::new(Origin { source: "input".into(), partition: Some(partition) });
            let taken = if self.luck.fortune.chance(0.8) { room.min(rows.len() - *next) } else { 0 };
            rows[*next..][..taken].iter().for_each(|row| records.push(0, Some(row.to_string().as_bytes())));
            (*next, room) = (*next + taken, room - taken);
            origins.push((records.origin.clone(), if *next == rows.len() { Supply::CaughtUp } else { Supply::Some }));
            parts.extend((taken > 0).then_some(Part::Records(records)));
        }
        let supply =
            if origins.iter().all(|(_, supply)| *supply == Supply::CaughtUp) { Supply::CaughtUp } else { Supply::Some };
        origins.extend(origins.is_empty().then(|| (Origin { source: "".into(), partition: None }, Supply::Ended)));
        Ok(Cut { origins, ..Cut::new(parts, Position::new(&self.next)?, supply) })
    }

    async fn replay(&mut self, _batch: Replay) -> Result<Cut> {
        unreachable!("no batch of an opaque spout is recorded")
    }

    async fn ack(&mut self, _txid: Txid, _position: Position) -> Result<()> {
        Ok(())
    }
}
