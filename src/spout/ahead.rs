//! Decodes full runs of records on tokio's workers, while their batch is still being cut.
//!
//! A run is then decoded while it is in the processor's cache, and the batch holds only the declared fields.

use super::Part;
use crate::{
    data::{Error, Result},
    format::{Decoder, Records},
};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};
use tokio::task::JoinHandle;

pub(super) struct Ahead {
    decoder: Arc<Decoder>,
    /// What the runs of this batch take, decoded or not.
    memory: Arc<AtomicUsize>,
}

pub(super) struct Decoding(JoinHandle<Part>);

impl Ahead {
    pub fn new(decoder: Arc<Decoder>) -> Self {
        Self { decoder, memory: Arc::default() }
    }

    pub fn memory(&self) -> usize {
        self.memory.load(Relaxed)
    }

    pub fn start(&self, records: Records) -> Decoding {
        let (decoder, memory) = (self.decoder.clone(), self.memory.clone());
        memory.fetch_add(records.memory(), Relaxed);
        Decoding(tokio::spawn(async move {
            // A run with a bad record is left to its stage, which knows `on_error`.
            let Ok((chunk, tombstones)) = decoder.decode(&records, |_| Err(Error::failed(""))) else {
                return Part::Records(records);
            };
            memory.fetch_add(chunk.memory(), Relaxed);
            memory.fetch_sub(records.memory(), Relaxed);
            Part::Decoded { chunk, tombstones }
        }))
    }

    /// Blocks until the run is ready, and hands it over.
    pub fn finish(&self, Decoding(task): Decoding) -> Result<Part> {
        let part = futures::executor::block_on(task)?;
        self.memory.fetch_sub(part.memory(), Relaxed);
        Ok(part)
    }
}
