//! Where a Kafka spout stands in its topics, and the form in which a checkpoint has that.

use super::landmarks::Landmark;
use crate::{
    base::{Result, Shard, TopicId},
    state::Position,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// By topic. Topics that are no longer read stay in it, in case they come back.
pub(super) type Stored = BTreeMap<String, TopicPosition>;

#[derive(Clone)]
pub(super) struct TopicPosition {
    pub id: TopicId,
    /// The next offset of each partition.
    pub offsets: Vec<i64>,
    /// By partition, where Kafka gives the topic no id.
    pub landmarks: BTreeMap<i32, Landmark>,
}

/// A topic's position, under its name. Format 1 allows no further field here, and keeps any entry that it does not know.
/// So a landmark is an entry too, under `TOPIC/PARTITION`, with its time for an id. No topic's name has a slash.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    offsets: Vec<i64>,
}

pub(super) fn encode(stored: &Stored) -> Result<Position> {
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

pub(super) fn decode(position: &Position) -> Result<Stored> {
    let mut stored = Stored::new();
    // A topic sorts before its landmarks.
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
}

/// Each partition's offset is that of the shard that reads it. Where that has not met it yet, it is where another would begin.
pub(super) fn join(by_shard: &[Stored]) -> Stored {
    let mut joined = Stored::new();
    for (shard, stored) in Shard::all(by_shard.len() as u32).zip(by_shard) {
        for (name, own) in stored {
            let position = joined.entry(name.clone()).or_insert_with(|| own.clone());
            position.offsets.extend(own.offsets.iter().skip(position.offsets.len()));
            for (partition, &offset) in (0..).zip(&own.offsets).filter(|(partition, _)| shard.reads(*partition)) {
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
