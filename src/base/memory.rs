//! The one memory budget: fixed shares for caches and queues, and a counted share for batches.

use super::{
    error::{Error, ErrorKind, Result},
    names::excerpt,
};
use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

/// How `--memory` is divided, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    /// librdkafka's queues of fetched records, over all spouts.
    pub fetch: usize,
    /// librdkafka's queue of records to send.
    pub produce: usize,
    /// RocksDB's block cache and write buffers.
    pub store: usize,
    pub cell_cache: usize,
    /// All DRPC queries that are under way.
    pub queries: usize,
    /// Output that waits for a target which is away. That is rare, so it has no share of its own.
    pub outbox: usize,
    /// Input, stage outputs, changed cells and output of the pending batches.
    pub batches: usize,
}

impl Shares {
    pub fn of(memory: usize) -> Self {
        let part = memory / 16;
        Self {
            fetch: 2 * part,
            produce: part,
            store: 2 * part,
            cell_cache: 2 * part,
            queries: part,
            outbox: part,
            batches: 8 * part,
        }
    }

    /// For each of so many shards that a daemon runs. Stores and queries share theirs as a whole.
    pub fn split(self, shards: usize) -> Self {
        let [fetch, produce, cell_cache, outbox, batches] =
            [self.fetch, self.produce, self.cell_cache, self.outbox, self.batches].map(|bytes| bytes / shards.max(1));
        Self { fetch, produce, cell_cache, outbox, batches, ..self }
    }
}

/// The share that pending batches draw on.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation {
            budget: self.clone(),
            held: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            was_refused: AtomicBool::new(false),
        }
    }
}

/// What one batch holds of the budget. Dropping it gives everything back.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    held: AtomicUsize,
    peak: AtomicUsize,
    was_refused: AtomicBool,
}

impl Reservation {
    /// Never waits: a batch that waited for memory could be waiting for one that waits for it.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        self.peak.fetch_max(self.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        if self.budget.used.fetch_add(bytes, Relaxed) + bytes <= self.budget.limit {
            return Ok(());
        }
        self.was_refused.store(true, Relaxed);
        let share = self.budget.limit >> 20;
        Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("the batch needs more than its {share} MiB of the memory budget"),
        ))
    }

    /// Whether it has been refused memory only because of what others held.
    pub fn was_crowded_out(&self) -> bool {
        self.was_refused.load(Relaxed) && self.peak() <= self.budget.limit
    }

    pub fn shrink(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
        self.budget.used.fetch_sub(bytes, Relaxed);
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(*self.held.get_mut(), Relaxed);
    }
}

/// Reads `32MiB`, `1.5 GB` or a plain number of bytes.
pub(crate) fn parse_size(text: &str) -> Result<usize> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let unit: Option<u32> = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        "g" | "gi" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(unit).map(|(number, unit)| number * f64::from(unit));
    bytes.filter(|bytes| (1.0..1e15).contains(bytes)).map(|bytes| bytes as usize).ok_or_else(|| {
        Error::invalid(format!("{} is not a size. Write one such as 64KiB, 32MiB or 2GiB", excerpt(text)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_share_one_limit_and_give_back_what_they_held() {
        let budget = Budget::new(100);
        let (older, younger) = (budget.reserve(), budget.reserve());
        older.grow(60).unwrap();
        assert_eq!(younger.grow(60).unwrap_err().kind(), ErrorKind::OutOfMemory);
        drop(younger);
        older.grow(40).unwrap();
        older.shrink(90);
        assert_eq!(older.peak(), 100);
    }

    #[test]
    fn sizes_take_units() {
        assert_eq!(["32MiB", "1.5 GB", "17"].map(|text| parse_size(text).unwrap()), [32 << 20, 1_500_000_000, 17]);
        assert!(["", "0", "-1MiB", "3 parsecs"].iter().all(|text| parse_size(text).is_err()));
    }
}
