//! Where a shard stands in the exchange, and what the shards tell each other besides rows.
//!
//! Checkpoints and exchange messages hold these types as JSON, so their serde names never change. The engine's
//! `exchange` module says how they are used.

use crate::base::TopicId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A shard's position in the exchange, as its checkpoint stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exchanged {
    /// The id of the exchange topic.
    pub topic: TopicId,
    /// Where to read on: the first record of the oldest exchange message that has not been taken.
    pub offset: i64,
    /// What has been taken from each shard, this one included.
    pub senders: Vec<Sender>,
    /// The name and id of each exchange edge that may have rows on their way. There are none once a drain has ended.
    #[serde(rename = "crossings")]
    pub edges: BTreeMap<String, u64>,
    /// Rows before this offset are set aside if they fail, as a reset has asked. The first release drops this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sets_aside_before: Option<i64>,
}

/// What a shard has taken from one sender.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sender {
    /// The offset after the sender's last message that was taken. Senders' records interleave, so a receiver that
    /// starts again at [`Exchanged::offset`] skips this sender's records up to here.
    pub next: i64,
    /// The sender's progress as of that message.
    #[serde(rename = "marks")]
    pub progress: ShardProgress,
}

/// How far a shard has come. The progress in an exchange message holds once that message's rows have been taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShardProgress {
    /// The latest barrier that the shard knows of. A shard starts a barrier to ask whether all have caught up since.
    #[serde(rename = "round")]
    pub barrier: i64,
    /// The latest pause that the shard has heard of, or asks for.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub pause: i64,
    /// The last pause in which the shard has been at rest, and has judged all its failing rows.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rested: i64,
    /// A view is filling on the shard, so a pause would have to wait for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filling: bool,
    /// The shard has taken the messages that were sent to it before this time.
    pub read_until_ms: i64,
    /// By exchange depth: entry n speaks for the rows that have crossed n exchanges.
    #[serde(rename = "levels")]
    pub depths: Vec<DepthProgress>,
}

/// How far a shard has come at one exchange depth.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DepthProgress {
    /// The last barrier after which the spouts with `load_first` caught up, and all that they gave reached this depth.
    pub loaded: i64,
    /// As `loaded`, for all spouts.
    pub drained: i64,
    /// The last pause for which the spouts stopped, and all that they had given reached this depth.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub paused: i64,
    /// The event-time clocks, by the name of the spout or state that each belongs to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clocks: BTreeMap<String, AnnouncedClock>,
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}

/// What a shard tells the others of one event-time clock. It is stored as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(i64, bool)", into = "(i64, bool)")]
pub(crate) struct AnnouncedClock {
    pub watermark: i64,
    /// The clock's input is idle, or has ended.
    pub is_idle: bool,
}

impl From<(i64, bool)> for AnnouncedClock {
    fn from((watermark, is_idle): (i64, bool)) -> Self {
        Self { watermark, is_idle }
    }
}

impl From<AnnouncedClock> for (i64, bool) {
    fn from(clock: AnnouncedClock) -> Self {
        (clock.watermark, clock.is_idle)
    }
}

impl Exchanged {
    /// The position of a shard that starts to read at `offset`, and has heard from no one.
    pub fn new(topic: TopicId, offset: i64, shards: u32, now_ms: i64) -> Self {
        let progress = ShardProgress { read_until_ms: now_ms, ..ShardProgress::default() };
        Self {
            topic,
            offset,
            senders: vec![Sender { next: offset, progress }; shards as usize],
            edges: BTreeMap::new(),
            sets_aside_before: None,
        }
    }

    /// The progress that was last heard from each shard, in order of shard.
    pub fn progress(&self) -> impl Iterator<Item = &ShardProgress> {
        self.senders.iter().map(|sender| &sender.progress)
    }

    /// The last barrier that every shard reports as loaded at an exchange depth.
    pub fn all_loaded(&self, depth: usize) -> i64 {
        self.least(depth, |progress| progress.loaded)
    }

    /// The last barrier that every shard reports as drained at an exchange depth.
    pub fn all_drained(&self, depth: usize) -> i64 {
        self.least(depth, |progress| progress.drained)
    }

    /// The last pause that every shard reports at an exchange depth.
    pub fn all_paused(&self, depth: usize) -> i64 {
        self.least(depth, |progress| progress.paused)
    }

    /// A shard that has said nothing of the depth counts as 0, which is before every barrier.
    fn least(&self, depth: usize, barrier: impl Fn(&DepthProgress) -> i64) -> i64 {
        self.progress().map(|shard| shard.depths.get(depth).map_or(0, &barrier)).min().unwrap_or(0)
    }
}

impl ShardProgress {
    /// Takes on later progress of the same shard. No barrier, time or watermark goes back, though a shard that has just
    /// recovered may say less than it did before.
    pub fn absorb(&mut self, later: Self) {
        self.barrier = self.barrier.max(later.barrier);
        self.pause = self.pause.max(later.pause);
        self.rested = self.rested.max(later.rested);
        self.is_filling = later.is_filling;
        self.read_until_ms = self.read_until_ms.max(later.read_until_ms);
        self.depths.resize_with(later.depths.len(), DepthProgress::default);
        for (depth, later) in self.depths.iter_mut().zip(later.depths) {
            depth.absorb(later);
        }
    }

    /// Leaves out the last step of barriers and pauses, so that no shard takes one for ended.
    pub fn withhold_ends(&mut self) {
        self.rested = 0;
        if let Some(deepest) = self.depths.last_mut() {
            deepest.drained = 0;
        }
    }
}

impl DepthProgress {
    pub fn set_clock(&mut self, name: &str, watermark: i64, is_idle: bool) {
        self.clocks.insert(name.to_owned(), AnnouncedClock { watermark, is_idle });
    }

    /// Only the clocks that `later` names are kept, since an edit may have removed others.
    fn absorb(&mut self, mut later: Self) {
        for (name, clock) in &mut later.clocks {
            if let Some(earlier) = self.clocks.get(name) {
                clock.watermark = clock.watermark.max(earlier.watermark);
            }
        }
        self.loaded = self.loaded.max(later.loaded);
        self.drained = self.drained.max(later.drained);
        self.paused = self.paused.max(later.paused);
        self.clocks = later.clocks;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' ledgers and exchange topics hold this.
    #[test]
    fn stored_names() {
        let json = r#"{"next":7,"marks":{"round":3,"read_until_ms":4,"levels":[{"loaded":1,"drained":2,"clocks":{"a":[5,true]}}]}}"#;
        let mut depth = DepthProgress { loaded: 1, drained: 2, ..DepthProgress::default() };
        depth.set_clock("a", 5, true);
        let progress = ShardProgress { barrier: 3, read_until_ms: 4, depths: vec![depth], ..ShardProgress::default() };
        let sender = Sender { next: 7, progress };
        assert_eq!(serde_json::to_string(&sender).unwrap(), json);
        assert_eq!(serde_json::from_str::<Sender>(json).unwrap(), sender);
    }
}
