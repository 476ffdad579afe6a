//! The Kafka spout as a topology describes it.

use super::{
    options::KafkaSpout,
    position,
    reading::OpenKafkaSpout,
    subscription::{DISCOVERY_INTERVAL, Subscription},
};
use crate::{
    base::Result,
    external::Transactionality,
    format::Decoder,
    spout::{EndsReader, Environment, Offsets, OpenSpout, SpoutFactory, SpoutKind, offloaded::Offloaded},
    state::Position,
};
use async_trait::async_trait;
use std::{collections::BTreeSet, sync::Arc, time::Instant};

/// A Kafka spout's options, and the decoder of its format.
pub(crate) struct KafkaFactory(pub KafkaSpout, pub Arc<Decoder>);

impl KafkaFactory {
    fn options(&self) -> &KafkaSpout {
        let Self(options, _) = self;
        options
    }
}

#[async_trait]
impl SpoutFactory for KafkaFactory {
    fn kind(&self) -> SpoutKind {
        let is_transactional = self.options().is_transactional;
        let replays = if is_transactional { Transactionality::Transactional } else { Transactionality::Opaque };
        SpoutKind { replays, uses_kafka: true, ..SpoutKind::default() }
    }

    async fn open(&self, name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let Self(options, decoder) = self;
        let name = name.to_owned();
        let options = options.clone();
        let environment = environment.clone();
        let decoder = decoder.clone();
        Offloaded::open(move || OpenKafkaSpout::open(name, &options, environment, decoder)).await
    }

    fn first_topic(&self) -> Option<&str> {
        self.options().topics.first().map(String::as_str)
    }

    fn ends_reader(&self, environment: &Environment) -> Result<Option<EndsReader>> {
        let mut subscription = Subscription::new(self.options(), environment)?;
        let mut discovered_at: Option<Instant> = None;
        Ok(Some(Box::new(move || {
            if discovered_at.is_none_or(|at| at.elapsed() > DISCOVERY_INTERVAL) {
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
        let options = self.options();
        options.topics.iter().chain(&options.pattern).cloned().collect()
    }

    fn fingerprint(&self) -> String {
        let Self(options, decoder) = self;
        format!("{:?} {}", options.start, decoder.schemas_hash)
    }

    /// A position also has the topics that are no longer read, so only a topic that it lacks shows a change.
    fn likely_inputs(&self, position: &Position) -> BTreeSet<String> {
        let Ok(stored) = position::decode(position) else { return self.inputs() };
        let has_new_topic = self.options().topics.iter().any(|topic| !stored.contains_key(topic));
        if has_new_topic { stored.into_keys().collect() } else { self.inputs() }
    }

    fn join(&self, positions: Vec<Position>) -> Result<Position> {
        let by_shard = positions.iter().map(position::decode).collect::<Result<Vec<_>>>()?;
        position::encode(&position::join(&by_shard))
    }
}
