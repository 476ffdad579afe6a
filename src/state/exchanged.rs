//! Where a shard stands in the exchange, and what the shards tell each other besides rows.

use crate::base::TopicId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A checkpoint's part about the exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exchanged {
    /// The id of the exchange topic.
    pub topic: TopicId,
    /// Where to read on: the first record of the oldest parcel that has not been taken.
    pub offset: i64,
    /// By shard.
    pub senders: Vec<Sender>,
    /// The name and id of each place where rows may be crossing. There are none once a drain has ended.
    pub crossings: BTreeMap<String, u64>,
    /// Rows before this offset are set aside if they fail, as a reset has asked. The first release drops it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sets_aside_before: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sender {
    /// The offset after its last parcel that was taken.
    pub next: i64,
    pub marks: ShardProgress,
}

/// How far a shard has come. A parcel's marks hold once its rows have been taken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShardProgress {
    /// The latest round that it knows of. A shard starts a round to ask whether all have caught up since then.
    pub round: i64,
    /// It has taken the parcels that were sent before this time.
    pub read_until_ms: i64,
    /// Level n speaks for the rows that have crossed n exchanges.
    pub levels: Vec<DepthProgress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DepthProgress {
    /// The last round in which the spouts with `load_first` caught up, and all that they had given came this far.
    pub loaded: i64,
    /// The same for all spouts.
    pub drained: i64,
    /// By the spout or state that it belongs to: a watermark, and whether its input is idle.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clocks: BTreeMap<String, (i64, bool)>,
}

impl Exchanged {
    pub fn new(topic: TopicId, offset: i64, shards: u32, now_ms: i64) -> Self {
        let sender =
            Sender { next: offset, marks: ShardProgress { read_until_ms: now_ms, ..ShardProgress::default() } };
        Self {
            topic,
            offset,
            senders: vec![sender; shards as usize],
            crossings: BTreeMap::new(),
            sets_aside_before: None,
        }
    }

    pub fn marks(&self) -> impl Iterator<Item = &ShardProgress> {
        self.senders.iter().map(|sender| &sender.marks)
    }

    /// The least that any shard has said of a level.
    pub fn least(&self, level: usize, mark: impl Fn(&DepthProgress) -> i64) -> i64 {
        self.marks().map(|marks| marks.levels.get(level).map_or(0, &mark)).min().unwrap_or(0)
    }
}

impl ShardProgress {
    /// Takes on later marks of the same shard. None goes back.
    pub fn absorb(&mut self, later: Self) {
        self.round = self.round.max(later.round);
        self.read_until_ms = self.read_until_ms.max(later.read_until_ms);
        self.levels.resize_with(later.levels.len(), DepthProgress::default);
        for (level, mut later) in self.levels.iter_mut().zip(later.levels) {
            for (name, (watermark, _)) in &mut later.clocks {
                *watermark = level.clocks.get(name).map_or(*watermark, |(earlier, _)| *earlier.max(watermark));
            }
            (later.loaded, later.drained) = (later.loaded.max(level.loaded), later.drained.max(level.drained));
            *level = later;
        }
    }
}
