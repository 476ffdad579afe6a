//! Hands rows of committed batches to whoever taps their stream.
//!
//! A tap that does not keep up misses rows, and slows nothing.

use crate::data::Chunk;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::mpsc::{self, Receiver, Sender};

#[derive(Default)]
pub(crate) struct Taps {
    taps: Mutex<Vec<Tap>>,
}

struct Tap {
    stream: Arc<str>,
    /// The most rows that the tap wants from each task of a batch.
    rows: usize,
    batches: Sender<Vec<Chunk>>,
}

impl Taps {
    /// Opens a tap. It gets up to `rows` rows from each task of a batch, while fewer than `batches` batches wait in it.
    pub fn open(&self, stream: &str, rows: usize, batches: usize) -> Receiver<Vec<Chunk>> {
        let (sender, receiver) = mpsc::channel(batches);
        let mut taps = self.taps.lock();
        taps.retain(|tap| !tap.batches.is_closed());
        taps.push(Tap { stream: stream.into(), rows, batches: sender });
        receiver
    }

    /// How many rows of each stream the next batch should keep.
    pub fn wanted(&self) -> BTreeMap<Arc<str>, usize> {
        let mut wanted = BTreeMap::new();
        for tap in self.taps.lock().iter().filter(|tap| !tap.batches.is_closed() && tap.batches.capacity() > 0) {
            let rows = wanted.entry(tap.stream.clone()).or_default();
            *rows = tap.rows.max(*rows);
        }
        wanted
    }

    /// Hands each tap the rows that a committed batch has kept of its stream.
    pub fn offer(&self, samples: &BTreeMap<Arc<str>, Vec<Chunk>>) {
        for tap in self.taps.lock().iter() {
            if let Some(chunks) = samples.get(&tap.stream) {
                // A tap that is full or closed misses this batch.
                tap.batches.try_send(chunks.clone()).ok();
            }
        }
    }
}
