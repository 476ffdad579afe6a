//! Hands rows of committed batches to whoever taps their stream.
//!
//! A tap that does not keep up misses rows, and slows nothing.

use crate::{data::Chunk, runtime::SampleSize};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::{
    OwnedSemaphorePermit, Semaphore,
    mpsc::{self, Receiver, Sender},
};

/// The most bytes of rows that wait in one tap. A larger batch is taken only while no other waits.
const WAITING_BYTES: usize = 2 << 20;
/// The most batches that wait in one tap. They last a second at the default interval.
const WAITING_BATCHES: usize = 16;
/// The most that one task keeps for a tap. A tap must not make a batch fail, so the batch does not count it.
const TASK_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Taps {
    taps: Mutex<Vec<Tap>>,
}

struct Tap {
    stream: Arc<str>,
    wants: SampleSize,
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
    /// Opens a tap that gets up to `rows` rows from each task of a batch, while it keeps up.
    pub fn open(&self, stream: &str, rows: usize) -> Receiver<Sample> {
        self.add(stream, SampleSize { rows, bytes: TASK_BYTES }, WAITING_BATCHES, WAITING_BYTES)
    }

    /// Opens a tap that misses no row.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `tine test` needs it"))]
    pub fn open_for_all(&self, stream: &str) -> Receiver<Sample> {
        let all = SampleSize { rows: usize::MAX, bytes: usize::MAX };
        self.add(stream, all, Semaphore::MAX_PERMITS, Semaphore::MAX_PERMITS)
    }

    fn add(&self, stream: &str, wants: SampleSize, batches: usize, bytes: usize) -> Receiver<Sample> {
        let (sender, receiver) = mpsc::channel(batches);
        let mut taps = self.taps.lock();
        taps.retain(|tap| !tap.batches.is_closed());
        taps.push(Tap { stream: stream.into(), wants, batches: sender, room: Arc::new(Semaphore::new(bytes)) });
        receiver
    }

    /// How much of each stream the next batch should keep.
    pub fn wanted(&self) -> BTreeMap<Arc<str>, SampleSize> {
        let mut wanted = BTreeMap::new();
        for tap in self.taps.lock().iter().filter(|tap| tap.has_room()) {
            let size = wanted.entry(tap.stream.clone()).or_insert(tap.wants);
            *size = tap.wants.max(*size);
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
