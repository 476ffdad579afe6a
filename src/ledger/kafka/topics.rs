//! Finds, creates, grows and checks a job's own topics: the ledger and the exchange.

use super::{durability, partition::Partition};
use crate::{
    base::{Error, ErrorKind, Result},
    kafka::{Limits, Topic, USUAL_BYTES, missing_topic},
    ledger::Description,
    state::{LedgerId, USUAL_STALE_BYTES},
};
use parking_lot::Mutex;
use rdkafka::Offset;
use std::{collections::HashMap, time::Duration};

/// What Tine asks of one of a job's own topics.
struct TopicSpec {
    /// What messages call the topic.
    role: &'static str,
    /// The `cleanup.policy` that it must have.
    policy: &'static str,
    /// The name of the setting for how long it keeps what that policy may drop.
    retention: &'static str,
    /// The other settings that Tine creates it with.
    settings: &'static [(&'static str, &'static str)],
}

const LEDGER: TopicSpec = TopicSpec {
    role: "ledger",
    policy: "compact",
    retention: "delete.retention.ms",
    settings: &[
        ("delete.retention.ms", "86400000"),
        // The broker's default may be lower than a cell needs.
        ("max.message.bytes", "1048588"),
        // The newest segment is never compacted, and a rebuild reads all of it.
        ("segment.bytes", "67108864"),
        ("segment.ms", "21600000"),
    ],
};

const EXCHANGE: TopicSpec = TopicSpec {
    role: "exchange",
    policy: "delete",
    retention: "retention.ms",
    settings: &[("retention.ms", "604800000"), ("retention.bytes", "-1"), ("max.message.bytes", "1048588")],
};

impl Partition {
    /// Finds the job's topics, or with `create` makes them, and checks their settings.
    pub fn open(&self, create: bool) -> Result<Option<Description>> {
        for (name, topic) in self.sink_topics.iter().zip(self.admin.expected_topics(&self.sink_topics)?) {
            if topic.is_none() {
                return Err(missing_topic(&self.admin, name));
            }
        }
        let Some(topic) = self.find(&self.topic, &LEDGER, create)? else { return Ok(None) };
        let id = LedgerId::Kafka { cluster: self.admin.cluster_id()?, topic: topic.id };
        if self.admin.cluster.in_process {
            return Ok(Some(Description::new(id, Duration::MAX)));
        }
        let exchange = if self.shard.has_peers() { self.find(&self.exchange, &EXCHANGE, create)? } else { None };
        Ok(Some(self.describe(id, exchange)?))
    }

    /// Reads and checks the settings of the topics that the job writes.
    fn describe(&self, id: LedgerId, exchange: Option<Topic>) -> Result<Description> {
        let mut own = vec![&*self.topic];
        if exchange.is_some() {
            own.push(&self.exchange);
        }
        let written: Vec<&str> = own.iter().copied().chain(self.sink_topics.iter().map(|name| &**name)).collect();
        let settings = self.admin.topic_settings(&written)?;
        let none = HashMap::new();
        let settings_of = |index: usize| settings.get(index).unwrap_or(&none);
        let keeps_deletes = LEDGER.check(&self.topic, settings_of(0))?;
        let exchange = match exchange {
            Some(topic) => Some((topic.id, EXCHANGE.check(&self.exchange, settings_of(1))?)),
            None => None,
        };
        let mut warnings = Vec::new();
        for (name, settings) in own.into_iter().zip(&settings) {
            warnings.extend(durability::warnings(name, &self.admin.replication(name)?, settings));
        }
        let first_offset = self.admin.offsets(&self.topic, &[self.shard.partition()], Offset::Beginning)?[0];
        let limits = Limits::new(&self.admin.cluster, written.into_iter().zip(&settings));
        let first_offset = first_offset.unwrap_or(0);
        // A batch holds its blocks, whose size follows from this.
        let min_stale_bytes = USUAL_STALE_BYTES.min(self.admin.cluster.memory.batches / 32);
        Ok(Description {
            min_stale_bytes,
            first_offset,
            exchange,
            limits,
            warnings,
            ..Description::new(id, keeps_deletes)
        })
    }

    /// Finds a topic, or with `create` makes it. Fails if it lacks a partition for some shard.
    fn find(&self, name: &str, spec: &TopicSpec, create: bool) -> Result<Option<Topic>> {
        let count = self.shard.count;
        let found =
            if create { self.find_or_create(name, spec)? } else { self.admin.expected_topics(&[name])?.remove(0) };
        match found {
            Some(Topic { partitions, .. }) if partitions < count as usize => Err(Error::invalid(format!(
                "the topology asks for {count} shards, and the topic `{name}` has room for {partitions}. \
                 Undo the edit, or stop the job and run `tine reshard` with `--to {count}`. \
                 If the job has never run, give that topic {count} partitions"
            ))),
            found => Ok(found),
        }
    }

    /// To create a topic that is there does no harm, so one broker's word that it is missing is enough.
    fn find_or_create(&self, name: &str, spec: &TopicSpec) -> Result<Option<Topic>> {
        if let Some(topic) = self.admin.topic(name)? {
            return Ok(Some(topic));
        }
        // All shards come here at once, and only the first should create the topic.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        match self.admin.topic(name)? {
            Some(topic) => Ok(Some(topic)),
            None => self.create(name, spec),
        }
    }

    fn create(&self, name: &str, spec: &TopicSpec) -> Result<Option<Topic>> {
        tracing::info!("Creating the {} topic {name}", spec.role);
        let mut settings = vec![("cleanup.policy", spec.policy)];
        settings.extend(spec.settings);
        match durability::create_topic(&self.admin, name, self.shard.count, &settings) {
            Ok(()) => self.await_partitions(name),
            Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
            Err(error) => Err(error.advise(&format!(
                "Or have someone create it, with one partition a shard and cleanup.policy={}",
                spec.policy
            ))),
        }
    }

    /// Waits until a topic shows a partition for each shard. Brokers learn of them a moment after the controller.
    fn await_partitions(&self, name: &str) -> Result<Option<Topic>> {
        for _ in 0..50 {
            if let Some(topic) = self.admin.topic(name)?
                && topic.partitions >= self.shard.count as usize
            {
                return Ok(Some(topic));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(None)
    }

    /// Gives the topics that are there a partition for each shard.
    pub fn grow(&self) -> Result<()> {
        for name in [&self.topic, &self.exchange] {
            if self.admin.topic(name)?.is_some_and(|topic| topic.partitions < self.shard.count as usize) {
                self.admin.grow_topic(name, self.shard.count)?;
                self.await_partitions(name)?;
            }
        }
        Ok(())
    }
}

impl TopicSpec {
    /// Refuses settings under which a topic can't do its job. Gives for how long it keeps what it may drop.
    fn check(&self, topic: &str, settings: &HashMap<String, String>) -> Result<Duration> {
        let role = self.role;
        let number = |name| settings.get(name).and_then(|text| text.parse().ok()).unwrap_or(0_i64);
        let Some(policy) = settings.get("cleanup.policy") else {
            // A broker that has not heard of a new topic answers the same as one that refuses.
            return Err(Error::unavailable(format!(
                "can't read the settings of the {role} topic `{topic}`. If this lasts, grant DescribeConfigs on it"
            )));
        };
        if policy != self.policy {
            return Err(Error::failed(format!(
                "the {role} topic `{topic}` has cleanup.policy={policy}, so Kafka would delete state. Set it to {}",
                self.policy
            )));
        }
        let max_bytes = number("max.message.bytes");
        if max_bytes < USUAL_BYTES as i64 {
            return Err(Error::failed(format!(
                "the {role} topic `{topic}` has max.message.bytes={max_bytes}, too little for a cell. Set it to 1048588"
            )));
        }
        Ok(Duration::from_millis(number(self.retention).cast_unsigned()))
    }
}
