//! How large batches may be, and how many may be pending.
//!
//! Each touched key costs a batch the same whatever its size, and so does a commit. So full batches grow
//! while those costs matter, and memory and the transaction timeout leave room.

use crate::{
    base::{Error, ErrorKind, Txid},
    kafka::Cluster,
    plan::Plan,
    spout::{CutRequest, SpoutKind},
};
use parking_lot::Mutex;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// Where growth starts.
const FIRST_RECORDS: usize = 100_000;
/// Batches of files don't grow, so that they are the same in every run. They are this large if each record can have so much memory.
const FILE_RECORDS: usize = 250_000;
const BYTES_A_RECORD: usize = 1024;
const MOST_RECORDS: usize = 1_600_000;
/// With so many records for each changed cell, cells are a small part of the cost.
const RECORDS_A_CELL: usize = 32;
/// How long past its interval a batch may take to fill, under a backlog.
const OVERTIME: Duration = Duration::from_secs(1);

/// What a batch took.
pub(crate) struct Usage {
    /// Of the spout that gave the most.
    pub records: usize,
    pub peak_memory: usize,
    pub cut_time: Duration,
    pub commit_time: Duration,
    /// How many it changed.
    pub cells: usize,
    /// Its input is in the ledger, so it can't be cut again.
    pub is_fixed: bool,
}

pub(crate) struct Sizer {
    max_records: Option<usize>,
    file_records: usize,
    max_bytes: usize,
    max_memory: usize,
    max_pending: usize,
    memory: usize,
    transaction_timeout: Duration,
    now: Mutex<Limits>,
}

struct Limits {
    records: usize,
    file_records: usize,
    pending: usize,
    /// The most records of a batch that committed with memory and time to spare.
    proven: usize,
}

impl Limits {
    fn halve(&mut self, batch: &Usage) {
        // A parcel from another shard comes whole, so a batch may have had more records than it asked for.
        let half = batch.records.min(self.largest()) / 2;
        self.records = self.records.min(half);
        self.file_records = self.file_records.min(half);
    }

    fn largest(&self) -> usize {
        self.records.max(self.file_records)
    }
}

impl Sizer {
    pub fn new(plan: &Plan, cluster: &Cluster) -> Self {
        let (options, memory) = (&plan.options, cluster.memory.batches);
        let share = memory / plan.spouts.len().max(1);
        let file_records = options.max_records.unwrap_or((share / BYTES_A_RECORD).clamp(FIRST_RECORDS, FILE_RECORDS));
        Self {
            max_records: options.max_records,
            file_records,
            max_bytes: options.max_bytes.unwrap_or(usize::MAX),
            max_memory: if options.max_bytes.is_some() { share / 2 } else { share / 3 / options.max_pending.max(2) },
            max_pending: options.max_pending,
            memory,
            transaction_timeout: cluster.transaction_timeout,
            now: Mutex::new(Limits {
                records: options.max_records.unwrap_or(FIRST_RECORDS),
                file_records,
                pending: options.max_pending,
                proven: 0,
            }),
        }
    }

    pub fn pending(&self) -> usize {
        self.now.lock().pending
    }

    pub fn is_proven(&self, records: usize) -> bool {
        records <= self.now.lock().proven
    }

    /// The most keys that a batch takes up by itself.
    pub fn page_len(&self) -> usize {
        self.now.lock().records.min(self.max_records.unwrap_or(FIRST_RECORDS))
    }

    pub fn request(&self, txid: Txid, kind: SpoutKind, wait: Duration, hurry: &CancellationToken) -> CutRequest {
        let max_records = if kind.is_finite { self.now.lock().file_records } else { self.now.lock().records };
        let Self { max_bytes, max_memory, .. } = *self;
        let (time_ms, paused, hurry) = (0, Vec::new(), hurry.clone());
        CutRequest { txid, time_ms, paused, max_records, max_bytes, max_memory, wait, overtime: OVERTIME, hurry }
    }

    pub fn after_commit(&self, batch: &Usage) {
        let mut now = self.now.lock();
        if 2 * batch.peak_memory * self.max_pending > self.memory || batch.commit_time > self.transaction_timeout / 8 {
            return;
        }
        (now.pending, now.proven) = (self.max_pending, now.proven.max(batch.records));
        if batch.records >= now.file_records {
            now.file_records = (2 * now.file_records).min(self.file_records);
        }
        let would_gain = batch.records < RECORDS_A_CELL * batch.cells || batch.commit_time > batch.cut_time;
        if batch.records >= now.records && (would_gain || self.max_records.is_some()) {
            now.records = (2 * now.records).min(self.max_records.unwrap_or(MOST_RECORDS));
        }
    }

    /// Shrinks what can be shrunk. Gives the error back, as a final one if nothing can.
    pub fn after_failure(&self, error: Error, batch: &Usage) -> Error {
        let mut now = self.now.lock();
        now.proven = 0;
        let can_halve = batch.records.min(now.largest()) > 1 && !batch.is_fixed;
        match error.kind() {
            ErrorKind::OutOfMemory if now.pending > 1 => now.pending = 1,
            ErrorKind::OutOfMemory if can_halve => now.halve(batch),
            ErrorKind::OutOfMemory => {
                let why = match batch.records {
                    _ if batch.is_fixed => "Its input is recorded in the ledger",
                    ..=1 => "It has one record",
                    _ => "Its rows came from a shard as one parcel",
                };
                return error
                    .with_kind(ErrorKind::Failed)
                    .advise(&format!("{why}, so it can't be made smaller. Raise --memory"));
            }
            // It may be too large to commit within the timeout.
            _ if can_halve && batch.commit_time > self.transaction_timeout && batch.records > FIRST_RECORDS / 100 => {
                now.halve(batch);
            }
            _ if batch.is_fixed && batch.commit_time > self.transaction_timeout => {
                return error.advise(
                    "The batch is recorded, so it can't be made smaller. If this repeats, raise --transaction-timeout",
                );
            }
            _ => {}
        }
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shrinking_ends_though_a_parcel_stays_as_large() {
        let sizer = Sizer {
            max_records: None,
            file_records: FILE_RECORDS,
            max_bytes: usize::MAX,
            max_memory: 1 << 20,
            max_pending: 1,
            memory: 1 << 20,
            transaction_timeout: Duration::from_secs(10),
            now: Mutex::new(Limits { records: FIRST_RECORDS, file_records: FILE_RECORDS, pending: 1, proven: 0 }),
        };
        let none = Duration::ZERO;
        let parcel =
            Usage { records: 120_000, peak_memory: 0, cut_time: none, commit_time: none, cells: 0, is_fixed: false };
        let mut errors = (0..20).map(|_| sizer.after_failure(Error::new(ErrorKind::OutOfMemory, "too large"), &parcel));
        let last = errors.find(|error| error.kind() == ErrorKind::Failed).expect("it is tried for ever");
        assert!(last.to_string().contains("one parcel"), "{last}");
    }
}
