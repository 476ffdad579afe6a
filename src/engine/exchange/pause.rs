//! Pauses, in which the spouts of all shards wait until no row is on its way.
//!
//! Only then does a view on shards hold what its query gives, so that its failing rows can be judged. A pause is a number,
//! and climbs the exchange depths as a [barrier](super::barrier) does:
//!
//! 1. A shard announces the number after the last. Each shard that hears of it stops its spouts, and announces depth 0.
//! 2. Once a shard has heard depth n from all shards, it has all their rows too, and announces depth n + 1.
//! 3. A shard that has reached the plan's greatest depth is **at rest**. It judges its rows, and announces that it has rested.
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

pub(crate) fn is_pause_under_way(heard: &Exchanged) -> bool {
    let latest = latest(heard);
    heard.progress().any(|shard| shard.rested < latest)
}

impl Pauses {
    /// A pause that is under way begins anew, since an edit may have added rows and depths that its steps did not count.
    pub fn new(max_depth: usize, heard: &Exchanged) -> Self {
        let asked = if is_pause_under_way(heard) { latest(heard) + 1 } else { 0 };
        Self { max_depth, asked, entered: 0 }
    }

    /// Asks for a pause, unless one is under way or would have to wait for a fill.
    pub fn ask(&mut self, heard: &Exchanged) {
        if !is_pause_under_way(heard) && !heard.progress().any(|shard| shard.is_filling) {
            self.asked = latest(heard) + 1;
        }
    }

    /// Notes that this shard makes no more rows for as long as its spouts wait.
    pub fn enter(&mut self, heard: &Exchanged) {
        self.entered = latest(heard);
    }

    /// Whether this shard has all the rows that any input so far will bring it.
    pub fn is_at_rest(&self, heard: &Exchanged) -> bool {
        is_pause_under_way(heard) && self.reached(self.max_depth, heard) >= self.asked.max(latest(heard))
    }

    /// Adds this shard's part in the pauses to its progress.
    pub fn add_to(&self, progress: &mut ShardProgress, heard: &Exchanged) {
        progress.pause = self.asked.max(latest(heard));
        progress.rested = self.reached(self.max_depth, heard);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{base::TopicId, state::DepthProgress};

    /// One shard, which has heard itself pass pause 1 at three depths.
    fn heard(rested: i64) -> Exchanged {
        let depths = vec![DepthProgress { paused: 1, ..DepthProgress::default() }; 3];
        let mut heard = Exchanged::new(TopicId(String::new()), 0, 1, 0);
        heard.senders[0].progress = ShardProgress { pause: 1, rested, depths, ..ShardProgress::default() };
        heard
    }

    #[test]
    fn a_plan_that_has_become_deeper_is_not_at_rest_by_an_earlier_pause() {
        assert!(!is_pause_under_way(&heard(1)));
        for heard in [heard(1), heard(0)] {
            assert!(!Pauses::new(3, &heard).is_at_rest(&heard));
        }
    }
}
