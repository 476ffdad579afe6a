//! Hands rows of committed batches to whoever taps their stream.
//!
//! A tap that does not keep up misses rows, and slows nothing.

use crate::data::Chunk;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::{
    OwnedSemaphorePermit, Semaphore,
    mpsc::{self, Receiver, Sender},
};

/// The most bytes of rows that wait in one tap. A larger batch is taken only while no other waits.
const WAITING_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(crate) struct Taps {
    taps: Mutex<Vec<Tap>>,
}

struct Tap {
    stream: Arc<str>,
    /// The most rows that the tap wants from each task of a batch.
    rows: usize,
    batches: Sender<Sample>,
    /// A permit for each byte that may still wait.
    room: Arc<Semaphore>,
}

/// Some rows of one batch. Dropping them makes room in their tap.
pub(crate) struct Sample {
    pub chunks: Vec<Chunk>,
    _room: OwnedSemaphorePermit,
}

impl Tap {
    fn has_room(&self) -> bool {
        !self.batches.is_closed() && self.batches.capacity() > 0 && self.room.available_permits() > 0
    }
}

impl Taps {
    /// Opens a tap. It gets up to `rows` rows from each task of a batch, while fewer than `batches` batches wait in it.
    pub fn open(&self, stream: &str, rows: usize, batches: usize) -> Receiver<Sample> {
        let (sender, receiver) = mpsc::channel(batches);
        let mut taps = self.taps.lock();
        taps.retain(|tap| !tap.batches.is_closed());
        taps.push(Tap { stream: stream.into(), rows, batches: sender, room: Arc::new(Semaphore::new(WAITING_BYTES)) });
        receiver
    }

    /// How many rows of each stream the next batch should keep.
    pub fn wanted(&self) -> BTreeMap<Arc<str>, usize> {
        let mut wanted = BTreeMap::new();
        for tap in self.taps.lock().iter().filter(|tap| tap.has_room()) {
            let rows = wanted.entry(tap.stream.clone()).or_default();
            *rows = tap.rows.max(*rows);
        }
        wanted
    }

    /// Hands each tap the rows that a committed batch has kept of its stream. One that is full or closed misses them.
    pub fn offer(&self, samples: &BTreeMap<Arc<str>, Vec<Chunk>>) {
        for tap in self.taps.lock().iter() {
            let Some(chunks) = samples.get(&tap.stream) else { continue };
            let bytes = chunks.iter().map(Chunk::memory).sum::<usize>().min(WAITING_BYTES);
            if let Ok(room) = tap.room.clone().try_acquire_many_owned(bytes as u32) {
                tap.batches.try_send(Sample { chunks: chunks.clone(), _room: room }).ok();
            }
        }
    }
}
