//! Which topics a spout reads, where it stands in them, and whether they still hold what it has yet to read.

use super::{
    landmarks::{self, Landmark},
    options::KafkaSpout,
    position::{Stored, TopicPosition},
    subscription::Subscription,
};
use crate::{
    base::{Error, Result, Shard, excerpt, reset_command, suggest},
    kafka::{GroupOffset, Reader, Topic, damage},
    spout::{
        Environment, Start,
        reset_target::{PartitionOffset, ResetTarget},
    },
};
use rdkafka::Offset;
use std::{collections::BTreeMap, time::SystemTime};

pub(super) struct Topics {
    shard: Shard,
    spout: String,
    spec: KafkaSpout,
    subscription: Subscription,
    /// Those that were there at the last look, in the order of their names.
    pub present: Vec<(String, Topic)>,
}

impl Topics {
    pub fn open(spout: String, spec: KafkaSpout, environment: &Environment) -> Result<Self> {
        let subscription = Subscription::new(&spec, environment)?;
        let mut topics = Self { shard: environment.shard, spout, spec, subscription, present: Vec::new() };
        topics.look(true)?;
        if let Some(pattern) = topics.spec.pattern.as_ref().filter(|_| topics.present.is_empty()) {
            tracing::warn!("No topic matches the pattern {} yet", excerpt(pattern));
        }
        let (Shard { index, count }, most) =
            (topics.shard, topics.present.iter().map(|(_, topic)| topic.partitions).max());
        if let Some(most) = most.filter(|&most| index == 0 && most < count as usize) {
            tracing::warn!(
                "Spout {} has {most} Kafka partitions for {count} shards, so some shards read nothing from it",
                topics.spout
            );
        }
        Ok(topics)
    }

    pub fn start(&self) -> Start {
        self.spec.start
    }

    /// Asks for the topics' ids and partitions. With `finds_new`, also for new topics that match the pattern.
    pub fn look(&mut self, finds_new: bool) -> Result<()> {
        if finds_new {
            self.subscription.discover()?;
        }
        self.present = self.subscription.present()?;
        Ok(())
    }

    /// Gives every present partition a position. Those that had none begin at `start`.
    pub fn complete(&self, stored: &mut Stored, start: Start, reader: &Reader) -> Result<()> {
        self.check_ids(stored, reader)?;
        for (name, topic) in &self.present {
            let position =
                stored.entry(name.clone()).or_insert_with(|| TopicPosition::new(topic.id.clone(), Vec::new()));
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

    fn is_made_again(&self, stored: &Stored, name: &str, topic: &Topic) -> Result<bool> {
        let Some(position) = stored.get(name) else { return Ok(false) };
        // A topic never loses a partition.
        if position.id.contradicts(&topic.id) || (!position.id.is_known() && topic.partitions < position.offsets.len())
        {
            return Ok(true);
        }
        Ok(!landmarks::all_hold(&self.subscription.admin, name, &position.landmarks)?)
    }

    /// Makes landmarks of guesses at them.
    pub fn settle_landmarks(&self, topic: &str, guesses: &mut BTreeMap<i32, Landmark>) -> Result<()> {
        landmarks::settle(&self.subscription.admin, topic, guesses)
    }

    fn check_ids(&self, stored: &Stored, reader: &Reader) -> Result<()> {
        let (mut names, mut places) = (Vec::new(), Vec::new());
        for (name, topic) in &self.present {
            if self.is_made_again(stored, name, topic)? {
                names.push(format!("`{name}`"));
                places.push(self.place(name, 0, start_offsets(reader, name, &[0], Start::Earliest)?[0]));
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

    /// As `--to` takes it.
    fn place(&self, topic: &str, partition: usize, offset: i64) -> String {
        if self.present.len() == 1 { format!("{partition}:{offset}") } else { format!("{topic}:{partition}:{offset}") }
    }

    /// The cure for damaged records.
    pub fn way_past(&self, damage: &GroupOffset, group: &str) -> Result<String> {
        let after = damage::offset_after(&self.subscription.admin.cluster, group, damage)?;
        let reset = self.reset_to(&self.place(&damage.topic, damage.partition as usize, after));
        Ok(format!("To go on without offsets {} to {}, run {reset}", damage.offset, after - 1))
    }

    pub fn reset_to(&self, to: &str) -> String {
        reset_command(format_args!("--spout {} --to {to}", self.spout))
    }

    /// Each partition's first offset, and the one after its last record.
    fn ranges(&self, name: &str, partitions: usize) -> Result<Vec<(i64, i64)>> {
        let all: Vec<i32> = (0..partitions as i32).collect();
        let [first, end] = [Offset::Beginning, Offset::End].map(|at| self.subscription.admin.offsets(name, &all, at));
        Ok(first?.into_iter().zip(end?).map(|(first, end)| (first.unwrap_or(0), end.unwrap_or(0))).collect())
    }

    /// Fails if a position lies outside its partition.
    pub fn check(&self, stored: &Stored) -> Result<()> {
        let (mut losses, mut places) = (Vec::new(), Vec::new());
        for (name, position) in self.present.iter().filter_map(|(name, _)| Some((name, stored.get(name)?))) {
            let ranges = self.ranges(name, position.offsets.len())?;
            for (partition, (&next, (first, end))) in position.offsets.iter().zip(ranges).enumerate() {
                let loss = match next {
                    _ if !self.shard.reads(partition as i32) => continue,
                    _ if next < first => format!("retention took offsets {next} to {} unread", first - 1),
                    _ if next > end => format!(
                        "the log was cut back: it ends at offset {end}, and {next} had been reached. Records before {end} may be new too"
                    ),
                    _ => continue,
                };
                losses.push(format!("topic {name}, partition {partition}: {loss}"));
                places.push(self.place(name, partition, next.clamp(first, end)));
            }
        }
        if losses.is_empty() {
            return Ok(());
        }
        let cure = format!("Totals can't be exact. To go on all the same, run {}", self.reset_to(&places.join(",")));
        Err(Error::failed(losses.join("; ")).advise(&cure))
    }

    /// The position that a reset asks for, and a line for each partition that it moves.
    pub fn moved(&self, before: &Stored, to: &ResetTarget, reader: &Reader) -> Result<(Stored, Vec<String>)> {
        // Offsets in a topic that is gone say nothing of the one that has its name now.
        let mut comparable = before.clone();
        for (name, topic) in &self.present {
            if self.is_made_again(before, name, topic)? {
                comparable.remove(name);
            }
        }
        let mut after = before.clone();
        let mut start = Start::Earliest;
        match to {
            ResetTarget::Committed => {}
            ResetTarget::Start(at) => {
                after.retain(|known, _| self.present.iter().all(|(name, _)| name != known));
                start = *at;
            }
            ResetTarget::Offsets(places) => {
                // To name a topic that was made again is to accept the new one.
                for place in places {
                    let (name, _) = self.named(place)?;
                    if !comparable.contains_key(name) {
                        after.remove(name);
                    }
                }
            }
        }
        self.complete(&mut after, start, reader)?;
        for place in if let ResetTarget::Offsets(places) = to { &places[..] } else { &[] } {
            let ((name, topic), PartitionOffset { partition, offset, .. }) = (self.named(place)?, place);
            let Some(&(first, end)) = self.ranges(name, topic.partitions)?.get(*partition) else {
                let last = topic.partitions - 1;
                return Err(Error::invalid(format!("the topic `{name}` has partitions 0 to {last}, not {partition}")));
            };
            if !(first..=end).contains(offset) {
                return Err(Error::invalid(format!(
                    "topic {name}, partition {partition} can be read from offsets {first} to {end}, not {offset}"
                )));
            }
            after.entry(name.clone()).and_modify(|position| position.offsets[*partition] = *offset);
        }
        let lines =
            after.iter().flat_map(|(name, now)| describe_move(self.shard, name, comparable.get(name), now)).collect();
        Ok((after, lines))
    }

    fn named(&self, place: &PartitionOffset) -> Result<&(String, Topic)> {
        match (&place.topic, &self.present[..]) {
            (None, [only]) => Ok(only),
            (None, _) => Err(Error::invalid("it does not read exactly one topic. Write TOPIC:PARTITION:OFFSET")),
            (Some(topic), all) => all.iter().find(|(name, _)| name == topic).ok_or_else(|| {
                let nearest = suggest(topic, all.iter().map(|(name, _)| name));
                Error::invalid(format!("it does not read the topic {}. {nearest}", excerpt(topic)))
            }),
        }
    }
}

fn describe_move(shard: Shard, topic: &str, before: Option<&TopicPosition>, after: &TopicPosition) -> Vec<String> {
    let before = before.map_or(&[][..], |before| &before.offsets);
    let describe = |(partition, &to): (usize, &i64)| {
        let change = match before.get(partition) {
            None => format!("starts at offset {to}"),
            Some(&from) if from < to => format!("goes from offset {from} to {to}, past records that were never read"),
            Some(&from) if from > to => format!("goes from offset {from} back to {to}, so records count a second time"),
            Some(_) => return None,
        };
        Some(format!("topic {topic}, partition {partition} {change}"))
    };
    after
        .offsets
        .iter()
        .enumerate()
        .filter(|(partition, _)| shard.reads(*partition as i32))
        .filter_map(describe)
        .collect()
}

/// `reader` sees only what has committed, so its end lies before any transaction that is still open.
fn start_offsets(reader: &Reader, topic: &str, partitions: &[i32], start: Start) -> Result<Vec<i64>> {
    let offsets = |at| reader.offsets(topic, partitions, at);
    let edge = offsets(if start == Start::Earliest { Offset::Beginning } else { Offset::End })?;
    let by_time = match start {
        Start::At(time) => {
            let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            offsets(Offset::Offset(since_epoch.as_millis() as i64))?
        }
        _ => vec![None; partitions.len()],
    };
    let unknown = || Error::unavailable(format!("Kafka gave no offsets for the topic `{topic}`"));
    by_time.into_iter().zip(edge).map(|(by_time, edge)| by_time.or(edge).ok_or_else(unknown)).collect()
}
