//! The Kafka spout, opaque or transactional. It assigns itself its shard's partitions and reads `read_committed`.

mod landmarks;
mod partitions;
mod position;
mod reading;
mod subscription;
mod topics;

use super::{EndsReader, Environment, Offsets, OpenSpout, SpoutFactory, SpoutKind, offloaded::Offloaded};
use crate::{
    base::{Error, Result, check_name, excerpt},
    external::Transactionality,
    format::Decoder,
    state::Position,
};
use async_trait::async_trait;
use reading::Reading;
use regex::Regex;
use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};
use subscription::Subscription;

/// How often new partitions and topics are looked for.
const DISCOVERY: Duration = Duration::from_secs(5);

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

/// The spout, and its format.
pub(crate) struct KafkaFactory(pub KafkaSpout, pub Arc<Decoder>);

#[async_trait]
impl SpoutFactory for KafkaFactory {
    fn kind(&self) -> SpoutKind {
        let replays = if self.0.is_transactional { Transactionality::Transactional } else { Transactionality::Opaque };
        SpoutKind { replays, uses_kafka: true, ..SpoutKind::default() }
    }

    async fn open(&self, name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let (name, spec, environment, decoder) = (name.to_owned(), self.0.clone(), environment.clone(), self.1.clone());
        Offloaded::open(move || Reading::open(name, spec, environment, decoder)).await
    }

    fn first_topic(&self) -> Option<&str> {
        self.0.topics.first().map(String::as_str)
    }

    fn ends_reader(&self, environment: &Environment) -> Result<Option<EndsReader>> {
        let mut subscription = Subscription::new(&self.0, environment)?;
        let mut discovered_at = None::<Instant>;
        Ok(Some(Box::new(move || {
            if discovered_at.is_none_or(|at| at.elapsed() > DISCOVERY) {
                subscription.discover()?;
                discovered_at = Some(Instant::now());
            }
            subscription.ends()
        })))
    }

    fn offsets(&self, position: &Position) -> Option<Offsets> {
        let stored = position::decode(position).ok()?;
        Some(stored.into_iter().map(|(topic, position)| (topic, position.offsets)).collect())
    }

    fn inputs(&self) -> BTreeSet<String> {
        self.0.topics.iter().chain(&self.0.pattern).cloned().collect()
    }

    /// A position also has the topics that are no longer read, so only a topic that it lacks shows a change.
    fn likely_inputs(&self, position: &Position) -> BTreeSet<String> {
        match position::decode(position) {
            Ok(stored) if self.0.topics.iter().any(|topic| !stored.contains_key(topic)) => stored.into_keys().collect(),
            _ => self.inputs(),
        }
    }

    fn join(&self, positions: Vec<Position>) -> Result<Position> {
        let by_shard = positions.iter().map(position::decode).collect::<Result<Vec<_>>>()?;
        position::encode(&position::join(&by_shard))
    }
}
