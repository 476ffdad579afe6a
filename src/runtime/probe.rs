//! Counts the rows that come out of a spout or a stream, and keeps some for whoever taps it.

use super::{
    batch::Batch,
    effects::{Counter, Effects},
};
use crate::{base::Result, data::Chunk};
use std::sync::Arc;

/// A place between two steps of a stage. It is no step itself, so it changes neither stages nor results.
#[derive(Clone)]
pub(crate) struct Probe {
    pub stream: Arc<str>,
    /// How many steps of the stage follow it.
    pub steps_after: usize,
}

impl Probe {
    pub(super) fn see(&self, chunk: &Chunk, batch: &Batch, effects: &mut Effects) -> Result<()> {
        effects.count(Counter::StreamRows, &self.stream, chunk.len() as u64);
        let Some(wanted) = batch.stream().tapped.get(&self.stream) else { return Ok(()) };
        let samples = effects.samples.entry(self.stream.clone()).or_default();
        let kept: usize = samples.iter().map(Chunk::len).sum();
        let free_bytes = wanted.bytes.saturating_sub(samples.iter().map(Chunk::memory).sum());
        if kept >= wanted.rows || free_bytes == 0 {
            return Ok(());
        }
        let rows = chunk.len().min(wanted.rows - kept).min(free_bytes.div_ceil(chunk.widest_row().max(1)));
        let evenly_spread = (0..rows).map(|row| (row * chunk.len() / rows) as u32);
        let mut sample = chunk.take(&evenly_spread.collect())?;
        // The rows of a table or a view that changes are shown with their weights, as the field `diff`.
        if sample.weights().is_some() {
            let weights;
            (sample, weights) = sample.split_off_weights();
            sample.columns.push(Arc::new(weights));
        }
        samples.push(sample);
        Ok(())
    }
}
