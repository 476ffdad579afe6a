//! A spout as a topology has it: its name, its fields, and how its records become rows.

use super::on_error::ErrorPolicy;
use crate::{
    base::Error,
    data::Fields,
    format::Decoder,
    spout::{PartitionOffset, ResetTarget, SpoutFactory, SpoutTime},
    state::Position,
};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct SpoutNode {
    pub name: Arc<str>,
    pub factory: Arc<dyn SpoutFactory>,
    pub fields: Fields,
    /// `None` for a spout that emits rows.
    pub decoder: Option<Arc<Decoder>>,
    pub on_error: ErrorPolicy,
    pub time: Option<SpoutTime>,
    /// It catches up at each start before any other spout is read.
    pub loads_first: bool,
}

impl SpoutNode {
    /// Logs what the spout's first records gave cause to doubt. `is_last` says that no more records will come.
    pub fn log_doubts(&self, is_last: bool) {
        let Some(decoder) = &self.decoder else { return };
        for warning in decoder.warnings(is_last) {
            tracing::warn!("Spout {}: {warning}", self.name);
        }
    }

    /// The offsets of a position in those partitions where it lies ahead of an `other`, if there are any.
    pub fn offsets_ahead(&self, position: &Position, other: &Position) -> Option<ResetTarget> {
        let own = self.factory.offsets(position)?;
        let mut ahead = Vec::new();
        for (topic, others) in self.factory.offsets(other)? {
            for (partition, (&offset, other)) in own.get(&topic).into_iter().flatten().zip(others).enumerate() {
                if offset > other {
                    ahead.push(PartitionOffset { topic: Some(topic.clone()), partition, offset });
                }
            }
        }
        if ahead.is_empty() { None } else { Some(ResetTarget::Offsets(ahead)) }
    }

    /// Names the spout in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.for_spout(&self.name).in_step(&format!("spout {}", self.name))
    }
}
