//! A spout as a topology has it: its name, its fields, and how its records become rows.

use super::on_error::ErrorPolicy;
use crate::{
    base::Error,
    data::Fields,
    format::Decoder,
    spout::{SpoutFactory, SpoutTime},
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

    /// Names the spout in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.for_spout(&self.name).in_step(&format!("spout {}", self.name))
    }
}
