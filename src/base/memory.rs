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
    /// Output that waits for a target which is away. Such waits are rare, so this limit comes on top of the others.
    pub outbox: usize,
    /// Input, stage outputs, changed cells and output of the pending batches.
    pub batches: usize,
}

impl Shares {
    /// Divides a daemon's memory in sixteenths.
    pub fn of(memory: usize) -> Self {
        let part = memory / 16;
        Self {
            fetch: part,
            produce: part,
            store: 2 * part,
            cell_cache: 3 * part,
            queries: part,
            outbox: part,
            batches: 8 * part,
        }
    }

    /// The shares of one of the shards that a daemon runs. Stores and queries draw on theirs in common.
    pub fn split(self, shards: usize) -> Self {
        let shards = shards.max(1);
        Self {
            fetch: self.fetch / shards,
            produce: self.produce / shards,
            store: self.store,
            cell_cache: self.cell_cache / shards,
            queries: self.queries,
            outbox: self.outbox / shards,
            batches: self.batches / shards,
        }
    }
}

/// A *budget* is a limit in bytes that several batches, or several queries, draw on together.
///
/// It only counts. Code that allocates in proportion to its input reports that through a [`Reservation`].
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// What no reservation holds.
    pub fn free(&self) -> usize {
        self.limit.saturating_sub(self.used.load(Relaxed))
    }

    /// Opens an empty reservation.
    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation {
            budget: self.clone(),
            held: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            was_refused: AtomicBool::new(false),
        }
    }
}

/// A *reservation* is what one batch holds of a budget. Dropping the reservation gives everything back.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    held: AtomicUsize,
    peak: AtomicUsize,
    was_refused: AtomicBool,
}

impl Reservation {
    /// Counts `bytes` more, and fails if the budget is then over its limit. The bytes stay counted even so.
    ///
    /// This never waits: a batch that waited for memory could be waiting for a batch that waits for it.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        let held = self.held.fetch_add(bytes, Relaxed) + bytes;
        self.peak.fetch_max(held, Relaxed);
        let used = self.budget.used.fetch_add(bytes, Relaxed) + bytes;
        if used <= self.budget.limit {
            return Ok(());
        }
        self.was_refused.store(true, Relaxed);
        let share = self.budget.limit >> 20;
        Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("the batch needs more than its {share} MiB of the memory budget"),
        ))
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// The limit of its budget.
    pub fn limit(&self) -> usize {
        self.budget.limit
    }

    /// Whether this reservation was refused memory only because of what others held.
    pub fn was_crowded_out(&self) -> bool {
        self.was_refused.load(Relaxed) && self.peak() <= self.budget.limit
    }

    /// Gives back bytes that [`Self::grow`] has counted.
    pub fn shrink(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
        self.budget.used.fetch_sub(bytes, Relaxed);
    }

    /// Has the peak be at least this, for memory that the batch will need elsewhere.
    pub fn raise_peak(&self, bytes: usize) {
        self.peak.fetch_max(bytes, Relaxed);
    }

    /// The most bytes that this reservation has held at once.
    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(*self.held.get_mut(), Relaxed);
    }
}

/// A change of fewer bytes is not counted yet. All partitions share the counters, so a count for each row would be slow.
const GRAIN: usize = if cfg!(test) { 1 } else { 4096 };

/// What one buffer or operator holds of a reservation. Dropping it gives that back.
pub(crate) struct HeldMemory {
    reservation: Arc<Reservation>,
    bytes: usize,
    /// What the reservation has of it, which is within a grain of `bytes`.
    counted: usize,
}

impl HeldMemory {
    pub fn new(reservation: &Arc<Reservation>) -> Self {
        Self { reservation: reservation.clone(), bytes: 0, counted: 0 }
    }

    #[inline]
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.set(self.bytes + bytes)
    }

    /// Replaces all that was added so far.
    #[inline]
    pub fn set(&mut self, bytes: usize) -> Result<()> {
        self.bytes = bytes;
        if bytes.abs_diff(self.counted) < GRAIN {
            return Ok(());
        }
        self.reservation.shrink(std::mem::replace(&mut self.counted, bytes));
        self.reservation.grow(bytes)
    }
}

impl Drop for HeldMemory {
    fn drop(&mut self) {
        if self.counted > 0 {
            self.reservation.shrink(self.counted);
        }
    }
}

/// Reads `32MiB`, `1.5 GB` or a plain number of bytes.
pub(crate) fn parse_size(text: &str) -> Result<usize> {
    let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    if let Ok(number) = number.trim().parse::<f64>()
        && let Some(unit) = unit_bytes(unit.trim())
    {
        let bytes = number * f64::from(unit);
        if (1.0..1e15).contains(&bytes) {
            return Ok(bytes as usize);
        }
    }
    Err(Error::invalid(format!("{} is not a size. Write one such as 64KiB, 32MiB or 2GiB", excerpt(text))))
}

fn unit_bytes(unit: &str) -> Option<u32> {
    match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        "g" | "gi" | "gib" => Some(1 << 30),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_share_one_limit_and_give_back_what_they_held() {
        let budget = Budget::new(100);
        let older = budget.reserve();
        let younger = budget.reserve();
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
