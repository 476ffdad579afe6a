//! Where a reset puts a Kafka spout. This only works out the new position: the caller commits it.

use super::{
    position::{self, TopicPosition, TopicPositions},
    topics::{Bounds, Topics},
};
use crate::{
    base::{Error, Result, Shard, excerpt, suggest},
    kafka::{Reader, Topic},
    spout::{Moved, ResetTarget, Start, reset_target::PartitionOffset},
};

/// The position that a reset asks for, with a line for each of the shard's partitions that it moves.
pub(super) fn moved(topics: &Topics, before: &TopicPositions, to: &ResetTarget, reader: &Reader) -> Result<Moved> {
    // Offsets in a topic that is gone say nothing of the one that has its name now.
    let mut still_valid = before.clone();
    for (name, topic) in &topics.present {
        if topics.is_made_again(before, name, topic)? {
            still_valid.remove(name);
        }
    }

    let mut after = before.clone();
    match to {
        ResetTarget::Committed => topics.complete(&mut after, Start::Earliest, reader)?,
        ResetTarget::Start(start) => {
            for (name, _) in &topics.present {
                after.remove(name);
            }
            topics.complete(&mut after, *start, reader)?;
        }
        ResetTarget::Offsets(places) => {
            // To name a topic that was made again is to accept the new one.
            for place in places {
                let (name, _) = topic_of(topics, place)?;
                if !still_valid.contains_key(name) {
                    after.remove(name);
                }
            }
            topics.complete(&mut after, Start::Earliest, reader)?;
            for place in places {
                set_offset(topics, place, &mut after)?;
            }
        }
    }

    let mut lines = Vec::new();
    for (name, position) in &after {
        lines.extend(describe_moves(topics.shard, name, still_valid.get(name), position));
    }
    Ok(Moved { position: Some(position::encode(&after)?), lines, goes_back: goes_back(before, &after) })
}

/// The present topic that a place is in.
fn topic_of<'a>(topics: &'a Topics, place: &PartitionOffset) -> Result<&'a (String, Topic)> {
    let Some(wanted) = &place.topic else {
        return match &topics.present[..] {
            [only] => Ok(only),
            _ => Err(Error::invalid("it does not read exactly one topic. Write TOPIC:PARTITION:OFFSET")),
        };
    };
    topics.present.iter().find(|(name, _)| name == wanted).ok_or_else(|| {
        let nearest = suggest(wanted, topics.present.iter().map(|(name, _)| name));
        Error::invalid(format!("it does not read the topic {}. {nearest}", excerpt(wanted)))
    })
}

/// Moves one partition to an offset, if it can be read there.
fn set_offset(topics: &Topics, place: &PartitionOffset, positions: &mut TopicPositions) -> Result<()> {
    let (name, topic) = topic_of(topics, place)?;
    let PartitionOffset { partition, offset, .. } = *place;
    let Some(&Bounds { first, end }) = topics.bounds(name, topic.partitions)?.get(partition) else {
        let last = topic.partitions - 1;
        return Err(Error::invalid(format!("the topic `{name}` has partitions 0 to {last}, not {partition}")));
    };
    if !(first..=end).contains(&offset) {
        return Err(Error::invalid(format!(
            "topic {name}, partition {partition} can be read from offsets {first} to {end}, not {offset}"
        )));
    }
    if let Some(position) = positions.get_mut(name) {
        position.offsets[partition] = offset;
    }
    Ok(())
}

/// Whether any partition's offset is lower than it was.
fn goes_back(before: &TopicPositions, after: &TopicPositions) -> bool {
    after.iter().any(|(name, new)| {
        let Some(old) = before.get(name) else { return false };
        old.offsets.iter().zip(&new.offsets).any(|(from, to)| to < from)
    })
}

/// A line for each of the shard's partitions of one topic whose offset changes.
fn describe_moves(shard: Shard, topic: &str, before: Option<&TopicPosition>, after: &TopicPosition) -> Vec<String> {
    let mut lines = Vec::new();
    for (partition, to) in after.offsets_of(shard) {
        let from = before.and_then(|before| before.offsets.get(partition as usize));
        let change = match from {
            None => format!("starts at offset {to}"),
            Some(&from) if from < to => format!("goes from offset {from} to {to}, past records that were never read"),
            Some(&from) if from > to => format!("goes from offset {from} back to {to}"),
            Some(_) => continue,
        };
        lines.push(format!("topic {topic}, partition {partition} {change}"));
    }
    lines
}
