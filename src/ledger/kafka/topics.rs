//! Finds, creates and checks a job's own topics.

use super::{Inner, durability};
use crate::{
    base::{Error, ErrorKind, Result},
    kafka::{Limits, Topic, USUAL_BYTES, missing_topic},
    ledger::Description,
    state::LedgerId,
};
use parking_lot::Mutex;
use rdkafka::Offset;
use std::{collections::HashMap, time::Duration};

const LEDGER_SETTINGS: [(&str, &str); 5] = [
    ("cleanup.policy", "compact"),
    ("delete.retention.ms", "86400000"),
    // The broker's default may be lower than a cell needs.
    ("max.message.bytes", "1048588"),
    // The newest segment is never compacted, and a rebuild reads all of it.
    ("segment.bytes", "67108864"),
    ("segment.ms", "21600000"),
];

const EXCHANGE_SETTINGS: [(&str, &str); 4] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "604800000"),
    ("retention.bytes", "-1"),
    ("max.message.bytes", "1048588"),
];

impl Inner {
    pub(super) fn open(&self, create: bool) -> Result<Option<Description>> {
        for (name, topic) in self.sink_topics.iter().zip(self.admin.expected_topics(&self.sink_topics)?) {
            topic.ok_or_else(|| missing_topic(&self.admin, name))?;
        }
        let Some(topic) = self.find(&self.topic, &LEDGER_SETTINGS, create)? else { return Ok(None) };
        let id = LedgerId::Kafka { cluster: self.admin.cluster_id()?, topic: topic.id };
        if self.admin.cluster.in_process {
            return Ok(Some(Description::new(id, Duration::MAX)));
        }
        let exchange = self
            .shard
            .has_peers()
            .then(|| self.find(&self.exchange, &EXCHANGE_SETTINGS, create))
            .transpose()?
            .flatten();
        let mut own = vec![&*self.topic];
        if exchange.is_some() {
            own.push(&self.exchange);
        }
        let written: Vec<&str> = own.iter().copied().chain(self.sink_topics.iter().map(|name| &**name)).collect();
        let settings = self.admin.topic_settings(&written)?;
        let none = HashMap::new();
        let settings_of = |index: usize| settings.get(index).unwrap_or(&none);
        let keeps_deletes = check_settings(&self.topic, &LEDGER_SETTINGS, settings_of(0))?;
        let exchange = match exchange {
            Some(topic) => Some((topic.id, check_settings(&self.exchange, &EXCHANGE_SETTINGS, settings_of(1))?)),
            None => None,
        };
        let mut warnings = Vec::new();
        for (name, settings) in own.into_iter().zip(&settings) {
            warnings.extend(durability::warnings(name, &self.admin.replication(name)?, settings));
        }
        let first_offset = self.admin.offsets(&self.topic, &[self.shard.partition()], Offset::Beginning)?[0];
        let limits = Limits::new(&self.admin.cluster, written.into_iter().zip(&settings));
        Ok(Some(Description { id, keeps_deletes, first_offset: first_offset.unwrap_or(0), exchange, limits, warnings }))
    }

    fn find(&self, name: &str, settings: &[(&str, &str)], create: bool) -> Result<Option<Topic>> {
        let count = self.shard.count;
        // To create a topic that is there does no harm, so then one answer is enough.
        let mut found = if create { self.admin.topic(name)? } else { self.admin.expected_topics(&[name])?.remove(0) };
        if found.is_none() && create {
            // All shards come here at once.
            static TURN: Mutex<()> = Mutex::new(());
            let _turn = TURN.lock();
            found = self.admin.topic(name)?.map_or_else(|| self.create(name, settings), |topic| Ok(Some(topic)))?;
        }
        match found {
            Some(Topic { partitions, .. }) if partitions < count as usize => Err(Error::invalid(format!(
                "the topology asks for {count} shards, and the topic `{name}` has room for {partitions}. \
                 Undo the edit, or stop the job and run `tine reshard` with `--to {count}`. \
                 If the job has never run, give that topic {count} partitions"
            ))),
            found => Ok(found),
        }
    }

    fn create(&self, name: &str, settings: &[(&str, &str)]) -> Result<Option<Topic>> {
        let (_, policy) = settings[0];
        tracing::info!("Creating the {} topic {name}", kind(name));
        durability::create_topic(&self.admin, name, self.shard.count, settings).map_err(|error| {
            match error.kind() {
                ErrorKind::Unavailable => error,
                _ => error.advise(&format!(
                    "Or have someone create it, with one partition a shard and cleanup.policy={policy}"
                )),
            }
        })?;
        self.await_partitions(name)
    }

    /// Brokers learn of new partitions a moment after the controller.
    fn await_partitions(&self, name: &str) -> Result<Option<Topic>> {
        for _ in 0..50 {
            if let Some(topic) = self.admin.topic(name)?.filter(|topic| topic.partitions >= self.shard.count as usize) {
                return Ok(Some(topic));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(None)
    }

    /// Gives the topics that are there a partition for each shard.
    pub(super) fn grow(&self) -> Result<()> {
        for name in [&self.topic, &self.exchange] {
            if self.admin.topic(name)?.is_some_and(|topic| topic.partitions < self.shard.count as usize) {
                self.admin.grow_topic(name, self.shard.count)?;
                self.await_partitions(name)?;
            }
        }
        Ok(())
    }
}

fn kind(topic: &str) -> &str {
    topic.rsplit('-').next().unwrap_or(topic)
}

/// `wanted` starts with the policy, and the setting for how long the topic keeps what it may drop. Gives that time.
fn check_settings(topic: &str, wanted: &[(&str, &str)], settings: &HashMap<String, String>) -> Result<Duration> {
    let ((_, policy), (keeps, _), kind) = (wanted[0], wanted[1], kind(topic));
    let number = |name| settings.get(name).and_then(|text| text.parse().ok()).unwrap_or(0_i64);
    let fault = match settings.get("cleanup.policy") {
        // A broker that has not heard of a new topic answers the same as one that refuses.
        None => {
            return Err(Error::unavailable(format!(
                "can't read the settings of the {kind} topic `{topic}`. If this lasts, grant DescribeConfigs on it"
            )));
        }
        Some(other) if other != policy => {
            format!("cleanup.policy={other}, so Kafka would delete state. Set it to {policy}")
        }
        _ if number("max.message.bytes") < USUAL_BYTES as i64 => {
            format!("max.message.bytes={}, too little for a cell. Set it to 1048588", number("max.message.bytes"))
        }
        _ => return Ok(Duration::from_millis(number(keeps).cast_unsigned())),
    };
    Err(Error::failed(format!("the {kind} topic `{topic}` has {fault}")))
}
