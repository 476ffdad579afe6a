//! What a user says about a Kafka spout.

use crate::{
    base::{Error, Result, check_name, excerpt},
    kafka::MAX_TOPIC_NAME,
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
        Self { topics: Vec::new(), pattern: Some(pattern.into()), is_transactional: false, start: Start::Earliest }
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

    /// Checks the topics' names and the pattern, without a connection.
    pub(crate) fn check(&self) -> Result<()> {
        if self.regex()?.is_none() && self.topics.is_empty() {
            return Err(Error::invalid("a Kafka spout needs `topics` or a `pattern`"));
        }
        for topic in &self.topics {
            check_name("topic", topic, MAX_TOPIC_NAME)?;
        }
        Ok(())
    }

    /// The pattern, made to match only whole names.
    pub(super) fn regex(&self) -> Result<Option<Regex>> {
        let Some(pattern) = &self.pattern else { return Ok(None) };
        // The pattern is compiled by itself first, since one such as `a)(b` would pass inside the brackets.
        Regex::new(pattern).map_err(|cause| bad_pattern(pattern, cause))?;
        let anchored = Regex::new(&format!("^(?:{pattern})$")).map_err(|cause| bad_pattern(pattern, cause))?;
        Ok(Some(anchored))
    }
}

fn bad_pattern(pattern: &str, cause: regex::Error) -> Error {
    // The library's message draws the pattern over several lines, and its last line says what is wrong.
    let drawing = cause.to_string();
    let why = drawing.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Error::invalid(format!("{} is not a regular expression: {why}", excerpt(pattern))).about(pattern).caused_by(cause)
}
