//! What a user says about a Kafka spout.

use crate::{
    base::{Error, Result, check_name, excerpt},
    spout::Start,
};
use regex::Regex;

/// Which Kafka topics to read, and how.
#[derive(Clone, Debug)]
pub struct KafkaSpout {
    pub(super) topics: Vec<String>,
    pub(super) pattern: Option<String>,
    pub(super) is_transactional: bool,
    pub(super) start: Start,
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

    pub(super) fn regex(&self) -> Result<Option<Regex>> {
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
