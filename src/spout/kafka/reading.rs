//! A Kafka spout at work: it cuts batches, and replays them.

use super::{
    landmarks::Landmark,
    options::KafkaSpout,
    partitions::{Partition, Partitions},
    position::{self, Stored},
    subscription::DISCOVERY,
    topics::Topics,
};
use crate::{
    base::{Error, ErrorKind, Result},
    data::{Origin, millis},
    format::Decoder,
    kafka::{GroupOffset, Reader},
    spout::{
        BACKLOG, Cut, CutRequest, Environment, Replay, Start, Supply,
        offloaded::BlockingSpout,
        reset_target::{Moved, ResetTarget},
    },
    state::Position,
};
use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

/// The longest wait for records, and so how long a request to hurry may go unseen.
const SLICE: Duration = Duration::from_millis(100);
const REPLAY_STALL: Duration = Duration::from_secs(15);

pub(super) struct Reading {
    environment: Environment,
    topics: Topics,
    reader: Reader,
    partitions: Partitions,
    known: Stored,
    is_assigned: bool,
    discovered_at: Instant,
    /// Why the last cut ended early. The next cut fails with it.
    failure: Option<Error>,
}

fn new_reader(environment: &Environment) -> Result<Reader> {
    Reader::new(&environment.cluster, &environment.group, environment.fetch_memory, Duration::from_millis(100))
}

impl Reading {
    pub fn open(name: String, spec: KafkaSpout, environment: Environment, decoder: Arc<Decoder>) -> Result<Self> {
        Ok(Self {
            reader: new_reader(&environment)?,
            topics: Topics::open(name, spec, &environment)?,
            environment,
            partitions: Partitions::new(decoder),
            known: Stored::new(),
            is_assigned: false,
            discovered_at: Instant::now(),
            failure: None,
        })
    }

    /// Takes on every partition that is not being read. Those with no stored position begin at `start`.
    fn take_on(&mut self, start: Start) -> Result<()> {
        self.topics.complete(&mut self.known, start, &self.reader)?;
        let mut added = Vec::new();
        for (name, topic) in &self.topics.present {
            for (number, &next) in
                (0..).zip(&self.known[name].offsets).filter(|(number, _)| self.environment.shard.reads(*number))
            {
                added.extend(self.partitions.add(name, number, next, topic.id.is_known()).map(Partition::group_offset));
            }
        }
        if self.is_assigned && !added.is_empty() { self.reader.assign(&added) } else { Ok(()) }
    }

    /// librdkafka reads on in a topic that was made again, so ids are checked after records are read, not before.
    fn look_at_topics(&mut self) -> Result<()> {
        let is_due = self.discovered_at.elapsed() > DISCOVERY;
        if is_due {
            self.discovered_at = Instant::now();
        }
        if is_due || self.partitions.records > 0 {
            // The old landmarks are checked after the new ones are found, and so vouch for them.
            let landmarks = self.find_landmarks(is_due);
            self.topics.look(is_due)?;
            self.take_on(Start::Earliest)?;
            for (topic, found) in landmarks? {
                self.known.entry(topic).and_modify(|position| position.landmarks.extend(found));
            }
        }
        Ok(())
    }

    /// By topic, for the partitions that need a landmark and have none. With `renews`, also for those that have moved on.
    fn find_landmarks(&self, renews: bool) -> Result<BTreeMap<String, BTreeMap<i32, Landmark>>> {
        let mut found = BTreeMap::<String, BTreeMap<_, _>>::new();
        for partition in &self.partitions.all {
            let Some(position) = self.known.get(&*partition.topic).filter(|position| !position.id.is_known()) else {
                continue;
            };
            let is_wanted = match position.landmarks.get(&partition.number) {
                Some(landmark) => renews && partition.greatest_time_ms >= Some(landmark.time_ms),
                None => partition.next > 0,
            };
            if is_wanted {
                let now_ms = || millis(UNIX_EPOCH.elapsed().unwrap_or_default());
                let time_ms = partition.greatest_time_ms.unwrap_or_else(now_ms).saturating_add(1);
                let guess = Landmark { time_ms, offset: partition.next };
                found.entry(partition.topic.to_string()).or_default().insert(partition.number, guess);
            }
        }
        for (topic, guesses) in &mut found {
            self.topics.settle_landmarks(topic, guesses)?;
        }
        Ok(found)
    }

    /// The reader knows only that an offset is missing. This finds out which records are lost, and why.
    fn explain(&mut self, error: Error) -> Error {
        if error.kind() != ErrorKind::Failed {
            return error;
        }
        // Only the batches before this one can commit, so a reset starts from where they ended.
        let checked = self.topics.look(false).and_then(|()| self.take_on(Start::Earliest));
        checked.and_then(|()| self.topics.check(&self.known)).err().unwrap_or(error)
    }

    /// The records before damaged ones still commit, so that a reset past the damage leaves out no others.
    fn end_early(&mut self, error: Error) -> Result<Cut> {
        let Some(damage) = self.reader.damage() else { return Err(self.explain(error)) };
        self.failure = Some(error.advise(&self.topics.way_past(damage, &self.environment.group)?));
        for partition in &mut self.partitions.all {
            partition.is_caught_up = false;
        }
        self.finish(false)
    }

    fn position(&mut self) -> Result<Position> {
        for partition in &self.partitions.all {
            if let Some(topic) = self.known.get_mut(&*partition.topic) {
                topic.offsets[partition.number as usize] = partition.next;
            }
        }
        position::encode(&self.known)
    }

    fn group_offsets(&self) -> Vec<GroupOffset> {
        self.partitions.all.iter().map(Partition::group_offset).collect()
    }

    /// Stops fetching these partitions, and goes on with any others.
    fn pause(&mut self, paused: &[Origin]) -> Result<()> {
        for partition in &mut self.partitions.all {
            match (partition.is_paused, paused.contains(partition.origin())) {
                (false, true) => self.reader.unassign(&partition.topic, partition.number)?,
                (true, false) => self.reader.assign(&[partition.group_offset()])?,
                _ => continue,
            }
            (partition.is_paused, partition.is_caught_up) = (!partition.is_paused, false);
        }
        Ok(())
    }

    fn finish(&mut self, is_full: bool) -> Result<Cut> {
        self.look_at_topics()?;
        let supply_of = |is_caught_up| if is_caught_up { Supply::CaughtUp } else { Supply::Some };
        let all = self.partitions.all.iter();
        let mut origins: Vec<_> =
            all.clone().map(|partition| (partition.origin().clone(), supply_of(partition.is_caught_up))).collect();
        if origins.is_empty() && !self.topics.present.is_empty() {
            // Other shards read all the partitions, so this one holds no watermark back.
            origins.push((Origin { source: "".into(), partition: None }, Supply::Ended));
        }
        let supply =
            if is_full { Supply::Plenty } else { supply_of(all.clone().all(|partition| partition.is_caught_up)) };
        let parts = self.partitions.drain()?;
        Ok(Cut { origins, ..Cut::new(parts, self.position()?, supply) })
    }
}

impl BlockingSpout for Reading {
    fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.known = position.as_ref().map(position::decode).transpose()?.unwrap_or_default();
        self.take_on(if position.is_some() { Start::Earliest } else { self.topics.start() })?;
        self.position()
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let (mut deadline, mut overtime) = (Instant::now() + request.wait, request.overtime.max(SLICE));
        if !std::mem::replace(&mut self.is_assigned, true) {
            self.reader.assign(&self.group_offsets())?;
        }
        self.pause(&request.paused)?;
        self.partitions.ahead.time_ms = request.time_ms;
        let (mut has_backlog, mut is_late) = (false, false);
        loop {
            let Partitions { records, bytes, .. } = self.partitions;
            let room = request
                .max_bytes
                .saturating_sub(bytes)
                .min(request.max_memory.saturating_sub(self.partitions.memory()));
            if records >= request.max_records || room == 0 {
                self.partitions.review_ends(&self.reader, false);
                return self.finish(true);
            }
            // No more at once than would fill the batch, if they are of the usual size.
            let fitting = room / (bytes / records.max(1)).max(1);
            let limit = if records == 0 { 1 } else { fitting.clamp(1, request.max_records - records) };
            let timeout =
                if has_backlog { SLICE / 10 } else { deadline.saturating_duration_since(Instant::now()).min(SLICE) };
            let count = match self.partitions.read(&self.reader, limit, timeout) {
                Ok(count) => count,
                Err(error) => return self.end_early(error),
            };
            let now = Instant::now();
            if request.hurry.is_cancelled() {
                (deadline, overtime) = (deadline.min(now), SLICE);
            }
            if now >= deadline && (!is_late || count == 0) {
                (has_backlog, is_late) = (self.partitions.backlog(&self.reader) >= BACKLOG, true);
            }
            // What was fetched by the deadline still belongs to the batch.
            let is_dry = is_late && !has_backlog && count == 0;
            if is_dry || now >= deadline + overtime {
                self.partitions.review_ends(&self.reader, is_dry);
                return self.finish(false);
            }
        }
    }

    fn replay(&mut self, batch: &Replay) -> Result<Cut> {
        let until = position::decode(&batch.until)?;
        self.partitions.ahead.time_ms = batch.time_ms;
        for partition in &mut self.partitions.all {
            let stop = until.get(&*partition.topic).and_then(|topic| topic.offsets.get(partition.number as usize));
            partition.stop = stop.copied().unwrap_or(partition.next);
        }
        // A reader of its own, since it will have fetched past the batch's end.
        let reader = new_reader(&self.environment)?;
        let mut open: Vec<usize> = (0..self.partitions.all.len()).collect();
        open.retain(|&index| self.partitions.all[index].next < self.partitions.all[index].stop);
        reader.assign(&open.iter().map(|&index| self.partitions.all[index].group_offset()).collect::<Vec<_>>())?;
        let mut heard_at = Instant::now();
        while let Some(&first) = open.first() {
            match self.partitions.read(&reader, usize::MAX, SLICE / 10) {
                Ok(0) => {}
                Ok(_) => heard_at = Instant::now(),
                Err(error) if reader.damage().is_some() => {
                    let reset = self.topics.reset_to("committed");
                    return Err(error.advise(&format!("Or have the recorded batch cut anew, with {reset}")));
                }
                Err(error) => return Err(self.explain(error)),
            }
            let all = &self.partitions.all;
            for done in open.extract_if(.., |index| all[*index].next >= all[*index].stop) {
                reader.unassign(&all[done].topic, all[done].number)?;
            }
            if heard_at.elapsed() > REPLAY_STALL {
                let Partition { topic, number, .. } = &all[first];
                return Err(Error::unavailable(format!(
                    "a replay needs topic {topic}, partition {number}, which does not answer"
                )));
            }
        }
        for partition in &mut self.partitions.all {
            (partition.stop, partition.is_caught_up) = (i64::MAX, false);
        }
        self.finish(false)
    }

    fn verify(&mut self) -> Result<()> {
        self.topics.check(&self.known)
    }

    fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        let before = position.and_then(|position| position::decode(&position).ok()).unwrap_or_default();
        let (after, lines) = self.topics.moved(&before, to, &self.reader)?;
        let mut pairs =
            after.iter().filter_map(|(name, now)| Some(before.get(name)?.offsets.iter().zip(&now.offsets))).flatten();
        Ok(Moved { position: Some(position::encode(&after)?), lines, goes_back: pairs.any(|(from, to)| to < from) })
    }

    fn ack(&mut self, position: &Position) -> Result<()> {
        let committed = position::decode(position)?;
        let mut offsets = Vec::new();
        for (topic, position) in self.topics.present.iter().filter_map(|(name, _)| Some((name, committed.get(name)?))) {
            let shown = |(partition, &offset)| GroupOffset { topic: topic.as_str().into(), partition, offset };
            offsets.extend(
                (0..).zip(&position.offsets).filter(|(number, _)| self.environment.shard.reads(*number)).map(shown),
            );
        }
        if offsets.is_empty() { Ok(()) } else { self.reader.show_progress(&offsets) }
    }
}
