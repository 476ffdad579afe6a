//! Counts the rows that come out of a spout or a stream, and keeps some for whoever taps it.

use super::context::{Batch, Counter, Effects};
use crate::{base::Result, data::Chunk};
use std::sync::Arc;

/// A place between two steps of a stage. It is no step itself, so it changes neither stages nor results.
#[derive(Clone)]
pub(crate) struct Probe {
    pub stream: Arc<str>,
    pub steps_after: usize,
}

impl Probe {
    pub(crate) fn see(&self, chunk: &Chunk, batch: &Batch, effects: &mut Effects) -> Result<()> {
        effects.count(Counter::StreamRows, &self.stream, chunk.len() as u64);
        if let Some(wanted) = batch.tapped.get(&self.stream) {
            let kept = effects.samples.entry(self.stream.clone()).or_default();
            let rows = chunk.len().min(wanted.saturating_sub(kept.iter().map(Chunk::len).sum()));
            let evenly = (0..rows).map(|row| (row * chunk.len() / rows) as u32);
            kept.extend((rows > 0).then(|| chunk.take(&evenly.collect())).transpose()?);
        }
        Ok(())
    }
}
