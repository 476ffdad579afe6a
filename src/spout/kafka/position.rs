//! Where a Kafka spout stands in its topics, and the form in which a checkpoint has that.

use super::landmarks::Landmark;
use crate::{
    base::{Result, Shard, TopicId},
    state::Position,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A Kafka spout's position, by topic. Topics that are no longer read stay in it, in case they come back.
pub(super) type TopicPositions = BTreeMap<String, TopicPosition>;

/// Where a spout stands in one topic.
#[derive(Clone)]
pub(super) struct TopicPosition {
    /// The id of the topic that the offsets belong to. Another of the same name has another id.
    pub id: TopicId,
    /// The next offset of each partition. Those of other shards' partitions stay where they began.
    pub offsets: Vec<i64>,
    /// The landmarks by partition, which stand in for the id where Kafka gives the topic none.
    pub landmarks: BTreeMap<i32, Landmark>,
}

/// A topic's position as it is stored, under the topic's name.
///
/// Format 1 allows no further field here, and keeps any entry that it does not know. So a landmark is an entry too,
/// under `TOPIC/PARTITION`, with its time for an id. No topic's name has a slash.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    offsets: Vec<i64>,
}

pub(super) fn encode(stored: &TopicPositions) -> Result<Position> {
    let mut entries = BTreeMap::new();
    for (topic, position) in stored {
        entries.insert(topic.clone(), Entry { id: position.id.to_string(), offsets: position.offsets.clone() });
        for (partition, landmark) in &position.landmarks {
            let entry = Entry { id: landmark.time_ms.to_string(), offsets: vec![landmark.offset] };
            entries.insert(format!("{topic}/{partition}"), entry);
        }
    }
    Position::new(&entries)
}

pub(super) fn decode(position: &Position) -> Result<TopicPositions> {
    let mut stored = TopicPositions::new();
    // A topic's entry sorts before those of its landmarks, so it is there when they are read.
    for (name, entry) in position.read::<BTreeMap<String, Entry>>()? {
        let Some((topic, partition)) = name.split_once('/') else {
            stored.insert(name, TopicPosition::new(TopicId(entry.id), entry.offsets));
            continue;
        };
        if let Some(position) = stored.get_mut(topic)
            && let Ok(partition) = partition.parse()
            && let Ok(time_ms) = entry.id.parse()
            && let [offset] = entry.offsets[..]
        {
            position.landmarks.insert(partition, Landmark { time_ms, offset });
        }
    }
    Ok(stored)
}

impl TopicPosition {
    pub fn new(id: TopicId, offsets: Vec<i64>) -> Self {
        Self { id, offsets, landmarks: BTreeMap::new() }
    }

    /// Each partition that a shard reads, with its next offset.
    pub fn offsets_of(&self, shard: Shard) -> impl Iterator<Item = (i32, i64)> {
        (0..).zip(self.offsets.iter().copied()).filter(move |&(partition, _)| shard.reads(partition))
    }
}

/// One position for all shards, in which each partition has the offset of the shard that reads it.
///
/// Where that shard has not met the partition yet, the offset is the one at which another shard would begin it.
pub(super) fn join(by_shard: &[TopicPositions]) -> TopicPositions {
    let mut joined = TopicPositions::new();
    for (shard, stored) in Shard::all(by_shard.len() as u32).zip(by_shard) {
        for (name, own) in stored {
            let position = joined.entry(name.clone()).or_insert_with(|| own.clone());
            position.offsets.extend(own.offsets.iter().skip(position.offsets.len()));
            for (partition, offset) in own.offsets_of(shard) {
                position.offsets[partition as usize] = offset;
            }
            position.landmarks.extend(&own.landmarks);
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' checkpoints hold these.
    #[test]
    fn stored_form() {
        let json = r#"{"t":{"id":"AAAAAAAAAAAAAAAAAAAAAA","offsets":[4,9]},"t-b":{"id":"x","offsets":[0]},"t/1":{"id":"1700","offsets":[8]}}"#;
        let stored = decode(&serde_json::from_str(json).unwrap()).unwrap();
        assert_eq!(stored.keys().collect::<Vec<_>>(), ["t", "t-b"]);
        assert_eq!(stored["t"].landmarks, [(1, Landmark { time_ms: 1700, offset: 8 })].into());
        assert_eq!(serde_json::to_string(&encode(&stored).unwrap()).unwrap(), json);
    }
}
