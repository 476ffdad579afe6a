//! Which topics a spout reads, where it stands in them, and whether they still hold what it has yet to read.

use super::{
    landmarks::{self, Landmark},
    options::KafkaSpout,
    position::{TopicPosition, TopicPositions},
    subscription::Subscription,
};
use crate::{
    base::{Error, Result, Shard, excerpt, reset_command},
    kafka::{GroupOffset, Reader, Topic, damage},
    spout::{Environment, Start},
};
use rdkafka::Offset;
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// What Kafka last said of a spout's topics, and the checks of a position against that.
pub(super) struct Topics {
    pub shard: Shard,
    /// The spout's name, for messages.
    spout: String,
    subscription: Subscription,
    /// The topics that were there at the last look, in the order of their names.
    pub present: Vec<(String, Topic)>,
}

/// How much a look at the topics asks of Kafka.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    /// The ids and partitions of the topics that have been met.
    Routine,
    /// Those, and also whether any new topic matches the pattern.
    Discovery,
}

/// The offsets at which a partition can be read.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub first: i64,
    /// The offset after the last record.
    pub end: i64,
}

impl Topics {
    pub fn open(spout: String, options: &KafkaSpout, environment: &Environment) -> Result<Self> {
        let subscription = Subscription::new(options, environment)?;
        let mut topics = Self { shard: environment.shard, spout, subscription, present: Vec::new() };
        topics.look(Look::Discovery)?;
        if let Some(pattern) = &options.pattern
            && topics.present.is_empty()
        {
            tracing::warn!("No topic matches the pattern {} yet", excerpt(pattern));
        }
        topics.warn_of_idle_shards();
        Ok(topics)
    }

    /// Only the first shard warns, since all would say the same.
    fn warn_of_idle_shards(&self) {
        let Shard { index, count } = self.shard;
        let Some(most) = self.present.iter().map(|(_, topic)| topic.partitions).max() else { return };
        if index == 0 && most < count as usize {
            tracing::warn!(
                "Spout {} has {most} Kafka partitions for {count} shards, so some shards read nothing from it",
                self.spout
            );
        }
    }

    /// Brings `present` up to date.
    pub fn look(&mut self, look: Look) -> Result<()> {
        if look == Look::Discovery {
            self.subscription.discover()?;
        }
        self.present = self.subscription.present()?;
        Ok(())
    }

    /// Gives every present partition a position. Those that had none begin at `start`. Fails if a topic was made again.
    pub fn complete(&self, positions: &mut TopicPositions, start: Start, reader: &Reader) -> Result<()> {
        self.check_ids(positions, reader)?;
        for (name, topic) in &self.present {
            let position =
                positions.entry(name.clone()).or_insert_with(|| TopicPosition::new(topic.id.clone(), Vec::new()));
            position.id.learn(&topic.id);
            if topic.id.is_known() {
                position.landmarks.clear();
            }
            let added: Vec<i32> = (position.offsets.len() as i32..topic.partitions as i32).collect();
            if !added.is_empty() {
                position.offsets.extend(start_offsets(reader, name, &added, start)?);
            }
        }
        Ok(())
    }

    /// Whether a topic is not the one of its name that `positions` has offsets in.
    pub fn is_made_again(&self, positions: &TopicPositions, name: &str, topic: &Topic) -> Result<bool> {
        let Some(position) = positions.get(name) else { return Ok(false) };
        if position.id.contradicts(&topic.id) {
            return Ok(true);
        }
        // A topic never loses a partition.
        if !position.id.is_known() && topic.partitions < position.offsets.len() {
            return Ok(true);
        }
        let landmarks_hold = landmarks::all_hold(&self.subscription.admin, name, &position.landmarks)?;
        Ok(!landmarks_hold)
    }

    /// Makes landmarks of guesses at them.
    pub fn settle_landmarks(&self, topic: &str, guesses: &mut BTreeMap<i32, Landmark>) -> Result<()> {
        landmarks::settle(&self.subscription.admin, topic, guesses)
    }

    /// Fails if any topic was made again.
    fn check_ids(&self, positions: &TopicPositions, reader: &Reader) -> Result<()> {
        let mut names = Vec::new();
        let mut places = Vec::new();
        for (name, topic) in &self.present {
            if self.is_made_again(positions, name, topic)? {
                // To name any one partition of the new topic in a reset is to accept all of it.
                let first = start_offsets(reader, name, &[0], Start::Earliest)?[0];
                names.push(format!("`{name}`"));
                places.push(self.place(name, 0, first));
            }
        }
        if names.is_empty() {
            return Ok(());
        }
        let to = if self.present.len() == 1 { "earliest".to_owned() } else { places.join(",") };
        Err(Error::failed(format!(
            "the topic {} is not the one that was read before: it was deleted and made again, or this is another \
             cluster. What was unread in the old one is lost. To keep the state and read the new one, run {}",
            names.join(" and "),
            self.reset_to(&to)
        )))
    }

    /// Fails if the position of one of the shard's partitions lies outside its bounds.
    pub fn check_offsets(&self, positions: &TopicPositions) -> Result<()> {
        let mut losses = Vec::new();
        let mut places = Vec::new();
        for (name, _) in &self.present {
            let Some(position) = positions.get(name) else { continue };
            let all_bounds = self.bounds(name, position.offsets.len())?;
            for (partition, (&next, bounds)) in position.offsets.iter().zip(all_bounds).enumerate() {
                if self.shard.reads(partition as i32)
                    && let Some(loss) = describe_loss(next, bounds)
                {
                    losses.push(format!("topic {name}, partition {partition}: {loss}"));
                    places.push(self.place(name, partition, next.clamp(bounds.first, bounds.end)));
                }
            }
        }
        if losses.is_empty() {
            return Ok(());
        }
        let cure = format!("Totals can't be exact. To go on all the same, run {}", self.reset_to(&places.join(",")));
        Err(Error::failed(losses.join("; ")).advise(&cure))
    }

    /// The bounds of each of a topic's first so many partitions.
    pub fn bounds(&self, name: &str, partitions: usize) -> Result<Vec<Bounds>> {
        let numbers: Vec<i32> = (0..partitions as i32).collect();
        let firsts = self.subscription.admin.offsets(name, &numbers, Offset::Beginning);
        let ends = self.subscription.admin.offsets(name, &numbers, Offset::End);
        let pairs = firsts?.into_iter().zip(ends?);
        Ok(pairs.map(|(first, end)| Bounds { first: first.unwrap_or(0), end: end.unwrap_or(0) }).collect())
    }

    /// For how long a topic keeps its tombstones, if it is compacted.
    pub fn compaction(&self, name: &str) -> Result<Option<Duration>> {
        let settings = self.subscription.admin.topic_settings(&[name])?.remove(0);
        if !settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
            return Ok(None);
        }
        let kept_ms = settings.get("delete.retention.ms").and_then(|millis| millis.parse().ok());
        Ok(Some(Duration::from_millis(kept_ms.unwrap_or(0))))
    }

    /// Whether the spout is set to read a topic, if that is there.
    pub fn would_read(&self, name: &str) -> bool {
        self.subscription.takes(name)
    }

    /// The cure for damaged records: the reset that goes past them.
    pub fn way_past(&self, damage: &GroupOffset, group: &str) -> Result<String> {
        let after = damage::offset_after(&self.subscription.admin.cluster, group, damage)?;
        let reset = self.reset_to(&self.place(&damage.topic, damage.partition as usize, after));
        Ok(format!("To go on without offsets {} to {}, run {reset}", damage.offset, after - 1))
    }

    /// The command that resets this spout, for a message.
    pub fn reset_to(&self, to: &str) -> String {
        reset_command(format_args!("--spout {} --to {to}", self.spout))
    }

    /// An offset in a partition, as `--to` takes it.
    fn place(&self, topic: &str, partition: usize, offset: i64) -> String {
        if self.present.len() == 1 { format!("{partition}:{offset}") } else { format!("{topic}:{partition}:{offset}") }
    }
}

/// What has become of a partition, if its next offset lies outside its bounds.
fn describe_loss(next: i64, Bounds { first, end }: Bounds) -> Option<String> {
    if next < first {
        Some(format!("retention took offsets {next} to {} unread", first - 1))
    } else if next > end {
        Some(format!(
            "the log was cut back: it ends at offset {end}, and {next} had been reached. \
             Records before {end} may be new too"
        ))
    } else {
        None
    }
}

/// The offset at which each of some partitions begins.
///
/// `reader` sees only what has committed, so its end lies before any transaction that is still open.
fn start_offsets(reader: &Reader, topic: &str, partitions: &[i32], start: Start) -> Result<Vec<i64>> {
    let offsets = match start {
        Start::Earliest => reader.offsets(topic, partitions, Offset::Beginning)?,
        Start::Latest => reader.offsets(topic, partitions, Offset::End)?,
        Start::At(time) => {
            // A partition with no record that late begins at its end. The ends are asked for first, so that a record
            // which comes between the two questions is not skipped.
            let ends = reader.offsets(topic, partitions, Offset::End)?;
            let time_ms = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
            let by_time = reader.offsets(topic, partitions, Offset::Offset(time_ms))?;
            by_time.into_iter().zip(ends).map(|(by_time, end)| by_time.or(end)).collect()
        }
    };
    let offsets: Option<Vec<i64>> = offsets.into_iter().collect();
    offsets.ok_or_else(|| Error::unavailable(format!("Kafka gave no offsets for the topic `{topic}`")))
}
