//! Which records each topic takes.

use super::config::Cluster;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// librdkafka's default, and a little under Kafka's. It is assumed where nothing says otherwise.
pub(crate) const USUAL_BYTES: usize = 1_000_000;
const MOST_BYTES: usize = 64 << 20;

/// What one topic asks of a record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RecordLimits {
    /// The most bytes of key and payload.
    pub bytes: usize,
    /// The topic is compacted.
    pub needs_key: bool,
}

impl RecordLimits {
    pub const NONE: Self = Self { bytes: usize::MAX, needs_key: false };
}

#[derive(Debug)]
struct TopicLimits {
    /// Its `max.message.bytes`. Kafka holds a whole batch of records to it.
    batch_bytes: usize,
    is_compacted: bool,
}

/// Of each topic that a job writes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits(Arc<BTreeMap<Arc<str>, TopicLimits>>);

impl Limits {
    pub fn new<'a>(cluster: &Cluster, topics: impl Iterator<Item = (&'a str, &'a HashMap<String, String>)>) -> Self {
        let number = |text: Option<&String>| text.and_then(|text| text.parse().ok());
        let clients: Option<usize> = number(cluster.properties.get("message.max.bytes"));
        let mut all = BTreeMap::new();
        for (topic, settings) in topics {
            let own = number(settings.get("max.message.bytes")).or(clients).unwrap_or(USUAL_BYTES);
            let batch_bytes = own.min(clients.unwrap_or(MOST_BYTES));
            let is_compacted = settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
            all.insert(topic.into(), TopicLimits { batch_bytes, is_compacted });
        }
        Self(Arc::new(all))
    }

    pub fn of_record(&self, topic: &str) -> RecordLimits {
        match self.0.get(topic) {
            Some(limits) => RecordLimits { bytes: usable(limits.batch_bytes), needs_key: limits.is_compacted },
            None => RecordLimits::NONE,
        }
    }

    /// The size of a batch that every topic takes.
    pub(super) fn of_batch(&self) -> usize {
        usable(self.0.values().map(|limits| limits.batch_bytes).fold(USUAL_BYTES, usize::min)).max(1)
    }

    pub(super) fn largest(&self) -> usize {
        self.0.values().map(|limits| limits.batch_bytes).fold(USUAL_BYTES, usize::max)
    }
}

/// Leaves room for headers, and for bytes that grow under compression.
fn usable(limit: usize) -> usize {
    limit.saturating_sub(limit / 200 + 160)
}
