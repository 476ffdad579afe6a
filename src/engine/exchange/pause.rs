//! Pauses, in which the spouts of all shards wait until no row is on its way.
//!
//! Only then does a view on shards hold what its query gives, so that its failing rows can be judged. A pause is a number,
//! and climbs the exchange depths as a [barrier](super::barrier) does:
//!
//! 1. A shard announces the number after the last. Each shard that hears of it stops its spouts, and announces depth 0.
//! 2. Once a shard has heard depth n from all shards, it has all their rows too, and announces depth n + 1.
//! 3. A shard that could announce the plan's greatest depth is **at rest**. It does so once it has judged its rows.
//! 4. A shard's spouts go on once it has heard that from all shards.

use crate::state::{Exchanged, ShardProgress};

/// One shard's part in the pauses, from one recovery to the next.
pub(crate) struct Pauses {
    /// The plan's greatest exchange depth.
    max_depth: usize,
    /// The last pause that this shard has asked for.
    asked: i64,
    /// The last pause for which this shard has stopped making rows.
    entered: i64,
}

/// The latest pause that has been heard of. That holds for a shard's own too, so no recovery forgets one that it has entered.
fn latest(heard: &Exchanged) -> i64 {
    heard.progress().map(|shard| shard.pause).max().unwrap_or(0)
}

impl Pauses {
    pub fn new(max_depth: usize) -> Self {
        Self { max_depth, asked: 0, entered: 0 }
    }

    pub fn is_under_way(&self, heard: &Exchanged) -> bool {
        heard.all_paused(self.max_depth) < latest(heard)
    }

    /// Asks for a pause, unless one is under way.
    pub fn ask(&mut self, heard: &Exchanged) {
        if !self.is_under_way(heard) {
            self.asked = latest(heard) + 1;
        }
    }

    /// Notes that this shard makes no more rows for as long as its spouts wait.
    pub fn enter(&mut self, heard: &Exchanged) {
        self.entered = latest(heard);
    }

    /// Whether this shard has all the rows that any input so far will bring it.
    pub fn is_at_rest(&self, heard: &Exchanged) -> bool {
        self.is_under_way(heard) && self.reached(self.max_depth, heard) >= latest(heard)
    }

    /// Adds this shard's part in the pauses to its progress.
    pub fn add_to(&self, progress: &mut ShardProgress, heard: &Exchanged) {
        progress.pause = self.asked.max(latest(heard));
        for (depth, progress) in progress.depths.iter_mut().enumerate() {
            progress.paused = self.reached(depth, heard);
        }
    }

    /// The last pause that this shard may announce at a depth.
    fn reached(&self, depth: usize, heard: &Exchanged) -> i64 {
        match depth.checked_sub(1) {
            Some(depth_before) => heard.all_paused(depth_before),
            None => self.entered,
        }
    }
}
