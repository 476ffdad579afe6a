//! Barriers, by which shards find out that all of them have caught up.
//!
//! `load_first`, `--until-idle` and a drain each need to know that. A barrier is a number, and passes in four steps:
//!
//! 1. A shard announces a barrier that is greater than any before. Every shard takes on the greatest that it hears of.
//! 2. Once a shard's spouts catch up in a cut that began after that, it announces the barrier as passed at depth 0.
//! 3. Once a shard has heard that of depth n from all shards, it has all their rows too, and announces depth n + 1.
//! 4. Once all shards have announced the plan's greatest depth, all that came of that input has committed.
//!
//! A barrier is passed twice: it is *loaded* when the spouts with `load_first` have caught up, and *drained* when all
//! spouts have.

use crate::state::{DepthProgress, Exchanged, ShardProgress};

/// One shard's part in the barriers, from one recovery to the next.
pub(crate) struct Barriers {
    /// The plan's greatest exchange depth.
    max_depth: usize,
    /// The barrier that this shard started when it first ran in this process, or 0 if it needed none.
    own: i64,
    /// The latest barrier that this shard knows of.
    current: i64,
    /// The last barrier after which this shard's spouts with `load_first` caught up.
    loaded: i64,
    /// The last barrier after which all its spouts caught up.
    drained: i64,
}

impl Barriers {
    pub fn new(max_depth: usize, own: i64) -> Self {
        Self { max_depth, own, current: own, loaded: 0, drained: 0 }
    }

    /// The number for a new barrier. The time makes it later than any barrier that this shard has missed.
    pub fn next_number(heard: &Exchanged, now_ms: i64) -> i64 {
        heard.progress().map(|shard| shard.barrier + 1).fold(now_ms, i64::max)
    }

    /// Takes on the latest barrier that any shard knows of. Gives whether that is a new one.
    pub fn hear(&mut self, heard: &Exchanged) -> bool {
        let latest = heard.progress().map(|shard| shard.barrier).fold(self.current, i64::max);
        let is_new = latest > self.current;
        self.current = latest;
        is_new
    }

    /// Notes that this shard's spouts with `load_first` have caught up since the current barrier began.
    pub fn pass_as_loaded(&mut self) {
        self.loaded = self.current;
    }

    /// Notes that all this shard's spouts have caught up since the current barrier began.
    pub fn pass_as_drained(&mut self) {
        self.drained = self.current;
    }

    /// Whether every shard has taken the table rows that were there when this one started.
    pub fn are_all_loaded(&self, heard: &Exchanged) -> bool {
        heard.all_loaded(self.max_depth) >= self.own
    }

    /// Whether every shard has caught up since the current barrier began, and all that came of it has committed.
    pub fn are_all_drained(&self, heard: &Exchanged) -> bool {
        heard.all_drained(self.max_depth) >= self.current
    }

    /// Whether every shard that has no idle spout has caught up. A shard with an idle spout follows the watermarks of
    /// those, so it is not drained before they are.
    pub fn are_busy_shards_drained(&self, heard: &Exchanged) -> bool {
        heard.progress().all(|shard| {
            let Some(spouts) = shard.depths.first() else { return false };
            let has_idle_spout = spouts.clocks.values().any(|clock| clock.is_idle);
            shard.barrier >= self.current && (spouts.drained >= self.current || has_idle_spout)
        })
    }

    /// This shard's progress, without its clocks.
    pub fn draft(&self, heard: &Exchanged, read_until_ms: i64) -> ShardProgress {
        let mut depths = vec![DepthProgress { loaded: self.loaded, drained: self.drained, ..DepthProgress::default() }];
        for depth_before in 0..self.max_depth {
            depths.push(DepthProgress {
                loaded: heard.all_loaded(depth_before),
                drained: heard.all_drained(depth_before),
                ..DepthProgress::default()
            });
        }
        ShardProgress { barrier: self.current, read_until_ms, depths, ..ShardProgress::default() }
    }
}
