//! How large a record each topic takes.

use super::Cluster;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// librdkafka's default, and a little under Kafka's. It is assumed where nothing says otherwise.
pub(crate) const USUAL_BYTES: usize = 1_000_000;
const MOST_BYTES: usize = 64 << 20;

/// The `max.message.bytes` of each topic that a job writes. Kafka holds a whole batch of records to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits(Arc<BTreeMap<Arc<str>, usize>>);

impl Limits {
    pub fn new<'a>(cluster: &Cluster, topics: impl Iterator<Item = (&'a str, &'a HashMap<String, String>)>) -> Self {
        let number = |text: Option<&String>| text.and_then(|text| text.parse().ok());
        let clients: Option<usize> = number(cluster.properties.get("message.max.bytes"));
        let limit =
            |settings: &HashMap<_, _>| number(settings.get("max.message.bytes")).or(clients).unwrap_or(USUAL_BYTES);
        let most = clients.unwrap_or(MOST_BYTES);
        Self(Arc::new(topics.map(|(topic, settings)| (topic.into(), most.min(limit(settings)))).collect()))
    }

    /// The most bytes of key and payload in one record.
    pub fn of_record(&self, topic: &str) -> usize {
        self.0.get(topic).map_or(usize::MAX, |&limit| usable(limit))
    }

    /// The size of a batch that every topic takes.
    pub(super) fn of_batch(&self) -> usize {
        usable(self.0.values().copied().fold(USUAL_BYTES, usize::min)).max(1)
    }

    pub(super) fn largest(&self) -> usize {
        self.0.values().copied().fold(USUAL_BYTES, usize::max)
    }
}

/// Leaves room for headers, and for bytes that grow under compression.
fn usable(limit: usize) -> usize {
    limit.saturating_sub(limit / 200 + 160)
}
