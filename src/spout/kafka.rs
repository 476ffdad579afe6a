//! The Kafka spout, opaque or transactional. It assigns itself every partition and reads `read_committed`.

use super::{
    BlockingSpout, Cut, CutRequest, Environment, Offloaded, OpenSpout, Part, SpoutFactory, SpoutKind, Supply,
    partitions::{Partition, Partitions},
};
use crate::{
    data::{Error, Result, check_name, excerpt},
    external::Transactionality,
    format::Extras,
    kafka::{Admin, GroupOffset, Reader, Topic, missing_topic},
    state::Position,
};
use async_trait::async_trait;
use rdkafka::Offset;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    time::{Duration, Instant, SystemTime},
};

/// How often new partitions and topics are looked for.
const DISCOVERY: Duration = Duration::from_secs(5);
/// The longest wait for records, and so how long a request to hurry may go unseen.
const SLICE: Duration = Duration::from_millis(100);
/// A lag of this many records is a backlog, for which a batch may take overtime.
const BACKLOG: u64 = 10_000;
const REPLAY_STALL: Duration = Duration::from_secs(15);

/// Where a Kafka spout begins, at the topology's very first start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At each partition's first record. The default.
    Earliest,
    /// After each partition's last record.
    Latest,
    /// At each partition's first record of this time or later.
    At(SystemTime),
}

/// Which Kafka topics to read, and how.
#[derive(Clone, Debug)]
pub struct KafkaSpout {
    topics: Vec<String>,
    pattern: Option<String>,
    is_transactional: bool,
    start: Start,
}

impl KafkaSpout {
    /// Reads these topics, which must exist. The spout is opaque: a replayed batch may hold other records.
    pub fn topics(topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let topics = topics.into_iter().map(Into::into).collect();
        Self { topics, pattern: None, is_transactional: false, start: Start::Earliest }
    }

    /// Reads each topic whose whole name matches a regular expression, now or later.
    pub fn pattern(pattern: impl Into<String>) -> Self {
        Self { pattern: Some(pattern.into()), ..Self::topics([""; 0]) }
    }

    /// Records each batch's offsets before it has any effect, so that a replay holds exactly the same records.
    pub fn transactional(mut self) -> Self {
        self.is_transactional = true;
        self
    }

    /// Sets where to begin. Partitions that appear later always begin at their first record.
    pub fn start(mut self, start: Start) -> Self {
        self.start = start;
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.regex()?.is_none() && self.topics.is_empty() {
            return Err(Error::invalid("a Kafka spout needs `topics` or a `pattern`"));
        }
        self.topics.iter().try_for_each(|topic| check_name("topic", topic, 249))
    }

    fn regex(&self) -> Result<Option<Regex>> {
        let compile = |pattern: &String| {
            Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).map_err(|cause| {
                let cause = cause.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Error::invalid(format!("{} is not a regular expression: {cause}", excerpt(pattern))).about(pattern)
            })
        };
        self.pattern.as_ref().map(compile).transpose()
    }
}

/// The spout, and what its format wants of each record.
pub(crate) struct KafkaFactory(pub KafkaSpout, pub Extras);

#[async_trait]
impl SpoutFactory for KafkaFactory {
    fn kind(&self) -> SpoutKind {
        let replays = if self.0.is_transactional { Transactionality::Transactional } else { Transactionality::Opaque };
        SpoutKind { replays, uses_kafka: true, ..SpoutKind::default() }
    }

    async fn open(&self, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let (spec, environment, extras) = (self.0.clone(), environment.clone(), self.1.clone());
        Offloaded::open(move || {
            let spout = Reading {
                admin: Admin::new(&environment.cluster)?,
                reader: new_reader(&environment)?,
                regex: spec.regex()?,
                spec,
                environment,
                partitions: Partitions::new(extras),
                known: BTreeMap::new(),
                is_assigned: false,
                discovered_at: Instant::now(),
            };
            if spout.topics()?.is_empty() {
                tracing::warn!(
                    "No topic matches the pattern {} yet",
                    excerpt(spout.spec.pattern.as_deref().unwrap_or_default())
                );
            }
            Ok(spout)
        })
        .await
    }
}

/// The stored position, by topic. Topics that are no longer read stay in it, in case they come back.
type Stored = BTreeMap<String, TopicPosition>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TopicPosition {
    id: String,
    /// The next offset of each partition.
    offsets: Vec<i64>,
}

struct Reading {
    spec: KafkaSpout,
    regex: Option<Regex>,
    environment: Environment,
    admin: Admin,
    reader: Reader,
    partitions: Partitions,
    known: Stored,
    is_assigned: bool,
    discovered_at: Instant,
}

fn new_reader(environment: &Environment) -> Result<Reader> {
    Reader::new(&environment.cluster, &environment.group, environment.fetch_memory, Duration::from_millis(100))
}

impl Reading {
    fn topics(&self) -> Result<Vec<(String, Topic)>> {
        let mut names = self.spec.topics.clone();
        if let Some(regex) = &self.regex {
            let is_users = |name: &String| {
                !name.starts_with("__")
                    && !name.ends_with("-tine-ledger")
                    && !self.environment.own_outputs.contains(name)
            };
            names.extend(self.admin.topic_names()?.into_iter().filter(|name| is_users(name) && regex.is_match(name)));
        }
        let mut topics = Vec::new();
        for name in names {
            match self.admin.topic(&name)? {
                Some(topic) => topics.push((name, topic)),
                None if self.regex.is_some() => {}
                None => return Err(missing_topic(&self.admin, &name)),
            }
        }
        Ok(topics)
    }

    /// Takes on every partition that is not being read. Those with no stored position begin at `start`.
    fn discover(&mut self, start: Start) -> Result<()> {
        let mut added = Vec::new();
        for (name, topic) in self.topics()? {
            let stored = self.known.get(&name).cloned();
            let mut stored = stored.unwrap_or_else(|| TopicPosition { id: topic.id.clone(), offsets: Vec::new() });
            if stored.id != topic.id {
                return Err(Error::failed(format!(
                    "the topic `{name}` is not the one that was read before: it was deleted and made again, or this is \
                     another cluster. To start afresh, give the topology a new `name`"
                )));
            }
            let new: Vec<i32> = (stored.offsets.len() as i32..topic.partitions as i32).collect();
            if !new.is_empty() {
                stored.offsets.extend(self.start_offsets(&name, &new, start)?);
            }
            for (number, &next) in (0..).zip(&stored.offsets) {
                added.extend(self.partitions.add(&name, number, next).map(Partition::group_offset));
            }
            self.known.insert(name, stored);
        }
        self.discovered_at = Instant::now();
        if self.is_assigned && !added.is_empty() { self.reader.assign(&added) } else { Ok(()) }
    }

    fn start_offsets(&self, topic: &str, partitions: &[i32], start: Start) -> Result<Vec<i64>> {
        let offsets = |at| self.reader.offsets(topic, partitions, at);
        let edge = offsets(if start == Start::Earliest { Offset::Beginning } else { Offset::End })?;
        let by_time = match start {
            Start::At(time) => {
                let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
                offsets(Offset::Offset(since_epoch.as_millis() as i64))?
            }
            _ => vec![None; partitions.len()],
        };
        let unknown = || Error::unavailable(format!("Kafka gave no offsets for the topic `{topic}`"));
        by_time.into_iter().zip(edge).map(|(by_time, edge)| by_time.or(edge).ok_or_else(unknown)).collect()
    }

    fn position(&mut self) -> Result<Position> {
        for partition in &self.partitions.all {
            if let Some(topic) = self.known.get_mut(&*partition.topic) {
                topic.offsets[partition.number as usize] = partition.next;
            }
        }
        Position::new(&self.known)
    }

    fn group_offsets(&self) -> Vec<GroupOffset> {
        self.partitions.all.iter().map(Partition::group_offset).collect()
    }

    fn finish(&mut self, supply: Supply) -> Result<Cut> {
        let (parts, lag) =
            (self.partitions.drain().into_iter().map(Part::Records).collect(), Some(self.partitions.lag(&self.reader)));
        Ok(Cut { parts, position: self.position()?, group_offsets: self.group_offsets(), supply, lag })
    }
}

impl BlockingSpout for Reading {
    fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.known = position.as_ref().map(Position::read).transpose()?.unwrap_or_default();
        self.discover(if position.is_some() { Start::Earliest } else { self.spec.start })?;
        self.position()
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        let (mut deadline, mut overtime) = (Instant::now() + request.wait, request.overtime.max(SLICE));
        if self.discovered_at.elapsed() > DISCOVERY {
            self.discover(Start::Earliest)?;
        }
        if !std::mem::replace(&mut self.is_assigned, true) {
            self.reader.assign(&self.group_offsets())?;
        }
        let (mut has_backlog, mut is_late) = (false, false);
        loop {
            let Partitions { records, bytes, .. } = self.partitions;
            if records >= request.max_records || bytes >= request.max_bytes {
                return self.finish(Supply::Plenty);
            }
            // No more at once than would fill the batch, if they are of the usual size.
            let fitting = (request.max_bytes - bytes) / (bytes / records.max(1)).max(1);
            let limit = if records == 0 { 1 } else { fitting.clamp(1, request.max_records - records) };
            let timeout =
                if has_backlog { SLICE / 10 } else { deadline.saturating_duration_since(Instant::now()).min(SLICE) };
            let count = self.partitions.read(&self.reader, limit, timeout)?;
            let now = Instant::now();
            if request.hurry.is_cancelled() {
                (deadline, overtime) = (deadline.min(now), SLICE);
            }
            if now >= deadline && (!is_late || count == 0) {
                (has_backlog, is_late) = (self.partitions.lag(&self.reader) >= BACKLOG, true);
            }
            // What was fetched by the deadline still belongs to the batch.
            let is_dry = is_late && !has_backlog && count == 0;
            if is_dry || now >= deadline + overtime {
                let is_caught_up = self.partitions.all.iter().all(|partition| partition.is_caught_up);
                return self.finish(if is_caught_up { Supply::CaughtUp } else { Supply::Some });
            }
        }
    }

    fn replay(&mut self, until: &Position, _records: usize) -> Result<Cut> {
        let until: Stored = until.read()?;
        for partition in &mut self.partitions.all {
            let stop = until.get(&*partition.topic).and_then(|topic| topic.offsets.get(partition.number as usize));
            partition.stop = stop.copied().unwrap_or(partition.next);
        }
        // A reader of its own, since it will have fetched past the batch's end.
        let reader = new_reader(&self.environment)?;
        let mut open: Vec<usize> = (0..self.partitions.all.len()).collect();
        open.retain(|&index| self.partitions.all[index].next < self.partitions.all[index].stop);
        reader.assign(&open.iter().map(|&index| self.partitions.all[index].group_offset()).collect::<Vec<_>>())?;
        let mut heard_at = Instant::now();
        while let Some(&first) = open.first() {
            if self.partitions.read(&reader, usize::MAX, SLICE / 10)? > 0 {
                heard_at = Instant::now();
            }
            let all = &self.partitions.all;
            for done in open.extract_if(.., |index| all[*index].next >= all[*index].stop) {
                reader.unassign(&all[done].topic, all[done].number)?;
            }
            if heard_at.elapsed() > REPLAY_STALL {
                let Partition { topic, number, .. } = &all[first];
                return Err(Error::unavailable(format!(
                    "a replay needs topic {topic}, partition {number}, which does not answer"
                )));
            }
        }
        for partition in &mut self.partitions.all {
            (partition.stop, partition.is_caught_up) = (i64::MAX, false);
        }
        self.finish(Supply::Some)
    }

    fn ack(&mut self, position: &Position) -> Result<()> {
        if self.environment.ledger_shows_progress {
            return Ok(());
        }
        let (committed, mut offsets) = (position.read::<Stored>()?, self.group_offsets());
        offsets.retain_mut(|shown| {
            let offset = committed.get(&*shown.topic).and_then(|topic| topic.offsets.get(shown.partition as usize));
            offset.map(|&offset| shown.offset = offset).is_some()
        });
        if offsets.is_empty() { Ok(()) } else { self.reader.show_progress(&offsets) }
    }
}
