//! The Kafka spout as a topology describes it.

use super::{
    options::KafkaSpout,
    position,
    reading::Reading,
    subscription::{DISCOVERY, Subscription},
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

/// The spout, and its format.
pub(crate) struct KafkaFactory(pub KafkaSpout, pub Arc<Decoder>);

#[async_trait]
impl SpoutFactory for KafkaFactory {
    fn kind(&self) -> SpoutKind {
        let replays = if self.0.is_transactional { Transactionality::Transactional } else { Transactionality::Opaque };
        SpoutKind { replays, uses_kafka: true, ..SpoutKind::default() }
    }

    async fn open(&self, name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let (name, spec, environment, decoder) = (name.to_owned(), self.0.clone(), environment.clone(), self.1.clone());
        Offloaded::open(move || Reading::open(name, spec, environment, decoder)).await
    }

    fn first_topic(&self) -> Option<&str> {
        self.0.topics.first().map(String::as_str)
    }

    fn ends_reader(&self, environment: &Environment) -> Result<Option<EndsReader>> {
        let mut subscription = Subscription::new(&self.0, environment)?;
        let mut discovered_at = None::<Instant>;
        Ok(Some(Box::new(move || {
            if discovered_at.is_none_or(|at| at.elapsed() > DISCOVERY) {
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
        self.0.topics.iter().chain(&self.0.pattern).cloned().collect()
    }

    /// A position also has the topics that are no longer read, so only a topic that it lacks shows a change.
    fn likely_inputs(&self, position: &Position) -> BTreeSet<String> {
        match position::decode(position) {
            Ok(stored) if self.0.topics.iter().any(|topic| !stored.contains_key(topic)) => stored.into_keys().collect(),
            _ => self.inputs(),
        }
    }

    fn join(&self, positions: Vec<Position>) -> Result<Position> {
        let by_shard = positions.iter().map(position::decode).collect::<Result<Vec<_>>>()?;
        position::encode(&position::join(&by_shard))
    }
}
