//! Which topics a spout's `topics` or `pattern` come to, and where those end.

use super::options::KafkaSpout;
use crate::{
    base::Result,
    kafka::{Admin, Topic, is_tines, missing_topic},
    spout::{Environment, Offsets},
};
use rdkafka::Offset;
use regex::Regex;
use std::{collections::BTreeSet, time::Duration};

/// How often new partitions and topics are looked for.
pub(super) const DISCOVERY_INTERVAL: Duration = Duration::from_secs(5);

/// The topics that a spout is set to read. Each call asks Kafka.
pub(super) struct Subscription {
    pub admin: Admin,
    /// `None` for a spout that names its topics.
    regex: Option<Regex>,
    /// What the job writes, which a pattern never takes in.
    own_outputs: Vec<String>,
    /// Every topic that has been met. One that is deleted stays assigned, and may come back as another.
    watched: BTreeSet<String>,
}

impl Subscription {
    pub fn new(options: &KafkaSpout, environment: &Environment) -> Result<Self> {
        Ok(Self {
            admin: Admin::new(&environment.cluster)?,
            regex: options.regex()?,
            own_outputs: environment.own_outputs.clone(),
            watched: options.topics.iter().cloned().collect(),
        })
    }

    /// Looks for new topics that match the pattern.
    pub fn discover(&mut self) -> Result<()> {
        if self.regex.is_none() {
            return Ok(());
        }
        for name in self.admin.topic_names()? {
            if self.takes(&name) {
                self.watched.insert(name);
            }
        }
        Ok(())
    }

    /// Whether a topic is named, or matches the pattern.
    pub fn takes(&self, name: &str) -> bool {
        let Some(regex) = &self.regex else { return self.watched.contains(name) };
        // The names of Kafka's own topics start with two underscores.
        let is_internal = name.starts_with("__") || is_tines(name);
        !is_internal && !self.own_outputs.iter().any(|output| output == name) && regex.is_match(name)
    }

    /// The topics that are there now, in the order of their names. Fails if one that the spout names is not.
    pub fn present(&self) -> Result<Vec<(String, Topic)>> {
        let names: Vec<String> = self.watched.iter().cloned().collect();
        let is_pattern = self.regex.is_some();
        let found = if is_pattern { self.admin.topics(&names)? } else { self.admin.expected_topics(&names)? };
        let mut present = Vec::new();
        for (name, topic) in names.into_iter().zip(found) {
            match topic {
                Some(topic) => present.push((name, topic)),
                None if is_pattern => {}
                None => return Err(missing_topic(&self.admin, &name)),
            }
        }
        Ok(present)
    }

    /// Where each partition of each present topic ends.
    pub fn ends(&self) -> Result<Offsets> {
        let mut ends = Offsets::new();
        for (name, topic) in self.present()? {
            let partitions: Vec<i32> = (0..topic.partitions as i32).collect();
            let offsets = self.admin.offsets(&name, &partitions, Offset::End)?;
            ends.insert(name, offsets.into_iter().map(Option::unwrap_or_default).collect());
        }
        Ok(ends)
    }
}
