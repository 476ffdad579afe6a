//! Decodes full runs of records on tokio's workers, while their batch is still being cut.
//!
//! A run is then decoded while it is in the processor's cache, and the batch holds only the declared fields.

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

/// With so many runs waiting for a worker, the reader decodes the next itself. That holds it back.
const WAITING: usize = 8;

/// It is cloned into each task, so its count of references tells how many there are.
#[derive(Clone)]
pub(super) struct Ahead {
    pub decoder: Arc<Decoder>,
    /// The batch's time will be no earlier.
    pub time_ms: i64,
    /// What the runs of this batch take, decoded or not.
    memory: Arc<AtomicUsize>,
}

pub(super) enum Decoding {
    Running(JoinHandle<Part>),
    Done(Box<Part>),
}

impl Ahead {
    pub fn new(decoder: Arc<Decoder>) -> Self {
        Self { decoder, time_ms: 0, memory: Arc::default() }
    }

    pub fn memory(&self) -> usize {
        self.memory.load(Relaxed)
    }

    pub fn start(&self, records: Records) -> Decoding {
        self.memory.fetch_add(records.memory(), Relaxed);
        if Arc::strong_count(&self.memory) > WAITING {
            return Decoding::Done(Box::new(self.decode(records)));
        }
        let ahead = self.clone();
        Decoding::Running(tokio::spawn(async move { ahead.decode(records) }))
    }

    /// For a last run, which its stage can decode as well.
    pub fn leave(&self, records: Records) -> Decoding {
        self.memory.fetch_add(records.memory(), Relaxed);
        Decoding::Done(Box::new(Part::Records(records)))
    }

    /// A run whose fate depends on the batch's time, or that can't be decoded now, is left for later.
    fn decode(&self, records: Records) -> Part {
        let Some(decoded) = self.decoder.decode(&records, self.time_ms).ok().filter(|decoded| !decoded.is_early) else {
            return Part::Records(records);
        };
        self.memory.fetch_add(decoded.memory(), Relaxed);
        self.memory.fetch_sub(records.memory(), Relaxed);
        Part::Decoded(decoded)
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
}
