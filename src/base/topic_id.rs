//! The id of a Kafka topic, which changes when the topic is deleted and made again.

use serde::{Deserialize, Serialize};
use std::fmt;

/// What brokers before Kafka 2.8, and older Redpanda, report for every topic.
const ZERO: &str = "AAAAAAAAAAAAAAAAAAAAAA";

/// A topic's id in base64, as Kafka's own tools print it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicId(pub String);

impl TopicId {
    /// Whether the broker gave the topic a real id.
    pub fn is_known(&self) -> bool {
        self.0 != ZERO
    }

    /// Whether the two ids prove that their topics are not the same. An unknown id proves nothing.
    pub fn contradicts(&self, other: &Self) -> bool {
        self.is_known() && other.is_known() && self != other
    }

    /// Takes on the id that an upgraded broker has given the same topic.
    pub fn learn(&mut self, reported: &Self) {
        if !self.is_known() {
            self.clone_from(reported);
        }
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
