//! Decodes full runs of records on tokio's workers, while their batch is still being cut.
//!
//! A *run* is consecutive records of one partition or file, as many as make one chunk. Decoding it early finds it still
//! in the processor's cache, and the batch then holds only the declared fields.
//!
//! Decoding ahead never changes what a batch gives. A run that can't be decoded for certain yet is left as it is.

use super::cut::Part;
use crate::{
    base::Result,
    format::{Decoder, Records},
};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};
use tokio::task::JoinHandle;

/// With so many runs waiting for a worker, the spout decodes the next itself. That is its backpressure.
const MAX_TASKS: usize = 8;

/// Starts the decoding of a spout's runs, and counts the memory that they take.
#[derive(Clone)]
pub(super) struct DecodeAhead {
    pub decoder: Arc<Decoder>,
    /// The time of the batch that is being cut will be no earlier than this.
    pub time_ms: i64,
    /// What the runs of this batch take, decoded or not.
    memory: Arc<AtomicUsize>,
}

/// A run that has been handed to [`DecodeAhead`], and is yet to be taken back with [`DecodeAhead::finish`].
pub(super) enum Decoding {
    Running(JoinHandle<Part>),
    Done(Box<Part>),
}

impl DecodeAhead {
    pub fn new(decoder: Arc<Decoder>) -> Self {
        Self { decoder, time_ms: 0, memory: Arc::default() }
    }

    pub fn memory(&self) -> usize {
        self.memory.load(Relaxed)
    }

    /// Begins to decode a full run.
    pub fn start(&self, records: Records) -> Decoding {
        self.memory.fetch_add(records.memory(), Relaxed);
        if self.tasks() >= MAX_TASKS {
            return Decoding::Done(Box::new(self.decode(records)));
        }
        let ahead = self.clone();
        Decoding::Running(tokio::spawn(async move { ahead.decode(records) }))
    }

    /// Counts a last run, and leaves it undecoded: its stage can decode it just as soon.
    pub fn leave(&self, records: Records) -> Decoding {
        self.memory.fetch_add(records.memory(), Relaxed);
        Decoding::Done(Box::new(Part::Records(records)))
    }

    /// Blocks until the run is ready, and hands it over.
    pub fn finish(&self, run: Decoding) -> Result<Part> {
        let part = match run {
            Decoding::Running(task) => futures::executor::block_on(task)?,
            Decoding::Done(part) => *part,
        };
        self.memory.fetch_sub(part.memory(), Relaxed);
        Ok(part)
    }

    /// How many tasks have not ended. Each holds a clone, and the spout holds the original.
    fn tasks(&self) -> usize {
        Arc::strong_count(&self.memory) - 1
    }

    fn decode(&self, records: Records) -> Part {
        match self.decoder.decode(&records, self.time_ms) {
            Ok(decoded) if !decoded.is_early => {
                self.memory.fetch_add(decoded.memory(), Relaxed);
                self.memory.fetch_sub(records.memory(), Relaxed);
                Part::Decoded(decoded)
            }
            // The fate of a row depends on the batch's time, or the run can't be decoded now. Its stage tries again.
            Ok(_) | Err(_) => Part::Records(records),
        }
    }
}
