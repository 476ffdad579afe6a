//! Which seeds a random test runs, and how its threads share them.

use super::setting::setting;
use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// The one seed that SEED names, or else as many as SEEDS says, or else `quick` of them.
pub(crate) fn seeds_to_run(quick: u64) -> Range<u64> {
    match setting("SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("SEEDS").unwrap_or(quick),
    }
}

/// Hands out seeds in groups that share their input. A seed's group is the same whichever seeds run.
pub(crate) struct SeedGroups {
    seeds: Range<u64>,
    size: u64,
    next: AtomicU64,
}

impl SeedGroups {
    pub fn new(seeds: Range<u64>, size: u64) -> Self {
        Self { next: AtomicU64::new(seeds.start / size), seeds, size }
    }

    /// The seed of the next group's input, and those of the group's seeds that are to run.
    pub fn take(&self) -> Option<(u64, Range<u64>)> {
        let first = self.next.fetch_add(1, Relaxed) * self.size;
        if first >= self.seeds.end {
            return None;
        }
        Some((!first, first.max(self.seeds.start)..(first + self.size).min(self.seeds.end)))
    }
}
