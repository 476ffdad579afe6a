//! Which records each topic takes, so that a row can be refused by itself before it fails a whole transaction.

use super::config::Cluster;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// The longest name that Kafka allows a topic.
pub(crate) const MAX_TOPIC_NAME: usize = 249;

/// librdkafka's default limit, and a little under Kafka's. It is assumed where nothing says otherwise.
pub(crate) const USUAL_BYTES: usize = 1_000_000;
/// Caps a topic's own limit, unless the user has set the client's `message.max.bytes`.
const MOST_BYTES: usize = 64 << 20;

/// What one topic asks of a record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordLimits {
    /// The most bytes of key, payload and headers.
    pub bytes: usize,
    /// The topic is compacted, so it refuses a record with no key.
    pub needs_key: bool,
    /// How far its timestamp may be from the broker's clock.
    pub ahead_ms: i64,
    pub behind_ms: i64,
}

impl RecordLimits {
    /// For a destination that takes any record.
    pub const NONE: Self = Self { bytes: usize::MAX, needs_key: false, ahead_ms: i64::MAX, behind_ms: i64::MAX };
}

#[derive(Debug)]
struct TopicLimits {
    /// The topic's `max.message.bytes`. Kafka holds a whole record batch to it, not only each record.
    batch_bytes: usize,
    of_record: RecordLimits,
}

/// The limits of each topic that a job writes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    by_topic: Arc<BTreeMap<Arc<str>, TopicLimits>>,
}

impl Limits {
    /// `topics` gives each topic's name and its settings.
    pub fn new<'a>(cluster: &Cluster, topics: impl Iterator<Item = (&'a str, &'a HashMap<String, String>)>) -> Self {
        let client_limit = parse_size(cluster.properties.get("message.max.bytes"));
        let mut by_topic = BTreeMap::new();
        for (topic, settings) in topics {
            let topic_limit = parse_size(settings.get("max.message.bytes")).or(client_limit).unwrap_or(USUAL_BYTES);
            let batch_bytes = topic_limit.min(client_limit.unwrap_or(MOST_BYTES));
            let of_record = RecordLimits {
                bytes: usable(batch_bytes),
                needs_key: settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
                ahead_ms: timestamp_limit(settings, "message.timestamp.after.max.ms"),
                behind_ms: timestamp_limit(settings, "message.timestamp.before.max.ms"),
            };
            by_topic.insert(topic.into(), TopicLimits { batch_bytes, of_record });
        }
        Self { by_topic: Arc::new(by_topic) }
    }

    pub fn of_record(&self, topic: &str) -> RecordLimits {
        self.by_topic.get(topic).map_or(RecordLimits::NONE, |limits| limits.of_record)
    }

    /// The size of a record batch that every topic takes.
    pub(super) fn of_batch(&self) -> usize {
        let smallest = self.by_topic.values().map(|limits| limits.batch_bytes).fold(USUAL_BYTES, usize::min);
        usable(smallest).max(1)
    }

    /// The highest limit of any topic, and at least the usual one.
    pub(super) fn largest(&self) -> usize {
        self.by_topic.values().map(|limits| limits.batch_bytes).fold(USUAL_BYTES, usize::max)
    }
}

/// An older setting is the limit both ways. It holds until Kafka 4, wherever the newer one is absent or sets no limit.
fn timestamp_limit(settings: &HashMap<String, String>, name: &str) -> i64 {
    if settings.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime") {
        return i64::MAX;
    }
    let limits = [name, "message.timestamp.difference.max.ms"].map(|name| settings.get(name)?.parse().ok());
    limits.into_iter().flatten().find(|&limit| limit < i64::MAX).unwrap_or(i64::MAX)
}

fn parse_size(setting: Option<&String>) -> Option<usize> {
    setting?.parse().ok()
}

/// Leaves room under a limit for headers, and for bytes that grow under compression.
fn usable(limit: usize) -> usize {
    limit.saturating_sub(limit / 200 + 160)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_older_limit_of_timestamps_holds_only_where_the_newer_sets_none() {
        const AFTER: &str = "message.timestamp.after.max.ms";
        let older = ("message.timestamp.difference.max.ms", "5");
        let limit = |settings: &[(&str, &str)]| {
            timestamp_limit(&settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect(), AFTER)
        };
        assert_eq!(limit(&[older]), 5);
        assert_eq!(limit(&[older, (AFTER, "9223372036854775807")]), 5);
        assert_eq!(limit(&[older, (AFTER, "7")]), 7);
        assert_eq!(limit(&[older, ("message.timestamp.type", "LogAppendTime")]), i64::MAX);
    }
}
