//! Hands rows of committed batches to whoever taps their stream. A tap that does not keep up misses rows, and slows nothing.

use crate::data::Chunk;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::mpsc::{self, Receiver, Sender};

#[derive(Default)]
pub(crate) struct Taps(Mutex<Vec<Tap>>);

struct Tap {
    stream: Arc<str>,
    rows: usize,
    batches: Sender<Vec<Chunk>>,
}

impl Taps {
    /// Gets up to `rows` rows from each task of a batch, while fewer than `batches` batches wait to be received.
    pub fn open(&self, stream: &str, rows: usize, batches: usize) -> Receiver<Vec<Chunk>> {
        let ((batches, receiver), mut taps) = (mpsc::channel(batches), self.0.lock());
        taps.retain(|tap| !tap.batches.is_closed());
        taps.push(Tap { stream: stream.into(), rows, batches });
        receiver
    }

    /// How many rows of each stream the next batch should keep.
    pub fn wanted(&self) -> BTreeMap<Arc<str>, usize> {
        let mut wanted = BTreeMap::new();
        for tap in self.0.lock().iter().filter(|tap| !tap.batches.is_closed() && tap.batches.capacity() > 0) {
            let rows = wanted.entry(tap.stream.clone()).or_default();
            *rows = tap.rows.max(*rows);
        }
        wanted
    }

    pub fn offer(&self, samples: &BTreeMap<Arc<str>, Vec<Chunk>>) {
        for tap in self.0.lock().iter() {
            samples.get(&tap.stream).inspect(|&chunks| drop(tap.batches.try_send(chunks.clone())));
        }
    }
}
