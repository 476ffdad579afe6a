//! A Kafka spout at work: it cuts batches, and replays them.
//!
//! No record leaves the spout before its topic is known to be still the one that the position is of. librdkafka reads
//! on at the old offset in a topic that was made again, so that is checked after the records are read, not before.

use super::{
    cut_timer::{CutTimer, Ending, SHORT_READ},
    gaps::gaps,
    landmarks::Landmark,
    options::KafkaSpout,
    partitions::{NO_STOP, Partition, Partitions},
    position::{self, TopicPositions},
    reset,
    subscription::DISCOVERY_INTERVAL,
    topics::{Look, Topics},
};
use crate::{
    base::{Error, ErrorKind, Result},
    data::{Origin, millis},
    format::Decoder,
    kafka::{FetchLimits, FetchSize, GroupOffset, Reader},
    spout::{
        Cut, CutRequest, Environment, Moved, Needed, Replay, ResetTarget, Start, StretchEnd, Supply,
        offloaded::BlockingSpout,
    },
    state::Position,
};
use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

/// How long a broker holds a fetch for which it has no records.
const FETCH_WAIT: Duration = Duration::from_millis(100);
/// A replay that hears nothing for so long gives up.
const REPLAY_STALL: Duration = Duration::from_secs(15);
/// The group's offsets are committed at most so often. Each commit wakes three threads.
const SHOW_INTERVAL: Duration = Duration::from_secs(1);

/// Landmarks by topic and then by partition.
type Landmarks = BTreeMap<String, BTreeMap<i32, Landmark>>;

pub(super) struct OpenKafkaSpout {
    environment: Environment,
    /// Where the partitions begin at the very first start.
    start: Start,
    topics: Topics,
    reader: Reader,
    partitions: Partitions,
    /// The position after the last seek, cut or replay. During a cut, `partitions` is ahead of it.
    positions: TopicPositions,
    /// The reader has been given the partitions. That waits for the first cut, since replays move them on before.
    is_assigned: bool,
    discovered_at: Instant,
    /// Why the last cut ended early. The next cut fails with it.
    deferred_failure: Option<Error>,
    /// The committed position, until the group has it.
    unshown: Option<Position>,
    shown_at: Option<Instant>,
    /// Where the partitions stop, if the spout reads a stretch of its input again.
    stops: Option<TopicPositions>,
}

impl Drop for OpenKafkaSpout {
    fn drop(&mut self) {
        self.show_progress().ok();
    }
}

fn new_reader(environment: &Environment, size: FetchSize) -> Result<Reader> {
    let limits = FetchLimits { memory: environment.fetch_memory, size };
    Reader::new(&environment.cluster, &environment.group, limits, FETCH_WAIT)
}

impl BlockingSpout for OpenKafkaSpout {
    fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        assert!(self.partitions.all.is_empty(), "a spout is sought only once: its partitions would not move again");
        match position {
            Some(position) => {
                self.positions = position::decode(&position)?;
                self.add_new_partitions(Start::Earliest)?;
            }
            None => self.add_new_partitions(self.start)?,
        }
        self.update_position()
    }

    fn cut(&mut self, request: &CutRequest) -> Result<Cut> {
        if let Some(error) = self.deferred_failure.take() {
            return Err(error);
        }
        let timer = CutTimer::start(request, Instant::now());
        self.show_progress_if_due()?;
        if let Some(size) = self.reader.better_fetch_size() {
            // librdkafka can't change the size of a client's fetches.
            tracing::debug!("Reading on with fetches that are {size:?}");
            self.reader = new_reader(&self.environment, size)?;
            self.is_assigned = false;
        }
        if !self.is_assigned {
            self.is_assigned = true;
            let fetched = self.partitions.all.iter().filter(|partition| !partition.is_paused);
            self.reader.assign(&fetched.map(Partition::group_offset).collect::<Vec<_>>())?;
        }
        self.pause(&request.paused)?;
        self.partitions.ahead.time_ms = request.time_ms;
        let ending = match self.fill(request, timer) {
            Ok(ending) => ending,
            Err(error) => return self.end_early(error),
        };
        self.partitions.review_ends(&self.reader, ending);
        let mut cut = self.finish()?;
        if ending == Ending::Full {
            cut.supply = Supply::Plenty;
        }
        Ok(cut)
    }

    fn replay(&mut self, batch: &Replay) -> Result<Cut> {
        let until = position::decode(&batch.until)?;
        self.partitions.ahead.time_ms = batch.time_ms;
        self.partitions.stop_at(&until);
        // The replay has a reader of its own, since that will have fetched past the batch's end.
        let reader = new_reader(&self.environment, FetchSize::Small)?;
        self.read_to_stops(&reader)?;
        for partition in &mut self.partitions.all {
            partition.stop = NO_STOP;
            partition.is_caught_up = false;
        }
        self.finish()
    }

    fn ack(&mut self, position: Position) -> Result<()> {
        self.unshown = Some(position);
        self.show_progress_if_due()
    }

    fn verify(&mut self) -> Result<()> {
        self.topics.check_offsets(&self.positions)
    }

    fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        // A reset is also the way out of a position that can't be read, so that counts as none.
        let before = position.and_then(|position| position::decode(&position).ok()).unwrap_or_default();
        reset::moved(&self.topics, &before, to, &self.reader)
    }

    fn stop_at(&mut self, end: StretchEnd) -> Result<()> {
        let mut stops = match &end {
            StretchEnd::At(position) | StretchEnd::AtOrNow(position) => position::decode(position)?,
            StretchEnd::Now => TopicPositions::new(),
        };
        if !matches!(end, StretchEnd::At(_)) {
            let mut now = TopicPositions::new();
            self.topics.complete(&mut now, Start::Latest, &self.reader)?;
            now.append(&mut stops);
            stops = now;
        }
        self.partitions.stop_at(&stops);
        if let Some(Partition { topic, number, next, stop, .. }) =
            self.partitions.all.iter().find(|one| one.next > one.stop)
        {
            return Err(Error::invalid(format!(
                "topic {topic}, partition {number} would be read from offset {next}, and only up to offset {stop}"
            )));
        }
        self.stops = Some(stops);
        Ok(())
    }

    fn gaps(&mut self, needed: &Needed) -> Result<Vec<String>> {
        gaps(&self.topics, needed)
    }
}

impl OpenKafkaSpout {
    pub fn open(name: String, options: &KafkaSpout, environment: Environment, decoder: Arc<Decoder>) -> Result<Self> {
        Ok(Self {
            start: options.start,
            reader: new_reader(&environment, FetchSize::Trial)?,
            topics: Topics::open(name, options, &environment)?,
            environment,
            partitions: Partitions::new(decoder),
            positions: TopicPositions::new(),
            is_assigned: false,
            discovered_at: Instant::now(),
            deferred_failure: None,
            unshown: None,
            shown_at: None,
            stops: None,
        })
    }

    fn show_progress_if_due(&mut self) -> Result<()> {
        if self.shown_at.is_some_and(|at| at.elapsed() < SHOW_INTERVAL) { Ok(()) } else { self.show_progress() }
    }

    /// Gives the group the committed position, for lag tools.
    fn show_progress(&mut self) -> Result<()> {
        let Some(position) = self.unshown.take() else { return Ok(()) };
        self.shown_at = Some(Instant::now());
        let committed = position::decode(&position)?;
        let mut offsets = Vec::new();
        for (name, _) in &self.topics.present {
            let Some(position) = committed.get(name) else { continue };
            for (partition, offset) in position.offsets_of(self.environment.shard) {
                offsets.push(GroupOffset { topic: name.as_str().into(), partition, offset });
            }
        }
        if offsets.is_empty() {
            return Ok(());
        }
        self.reader.show_progress(&offsets)
    }

    /// Stops fetching these partitions, and goes on with any others that were paused.
    fn pause(&mut self, paused: &[Origin]) -> Result<()> {
        for partition in &mut self.partitions.all {
            let should_pause = paused.contains(partition.origin()) || partition.has_reached_stop();
            if should_pause == partition.is_paused {
                continue;
            }
            if should_pause {
                self.reader.unassign(&partition.topic, partition.number)?;
            } else {
                self.reader.assign(&[partition.group_offset()])?;
            }
            partition.is_paused = should_pause;
            partition.is_caught_up = false;
        }
        Ok(())
    }

    /// Reads records until the cut is full, or its timer ends it.
    fn fill(&mut self, request: &CutRequest, mut timer: CutTimer) -> Result<Ending> {
        while let Some(limit) = self.partitions.room(request) {
            if self.stops.is_some() && self.partitions.all.iter().all(Partition::has_reached_stop) {
                return Ok(Ending::Dry);
            }
            let messages = self.partitions.read(&self.reader, limit, timer.read_timeout(Instant::now()))?;
            let now = Instant::now();
            if request.hurry.is_cancelled() {
                timer.hurry(now);
            }
            if let Some(ending) = timer.after_read(now, messages, || self.partitions.lag(&self.reader)) {
                return Ok(ending);
            }
        }
        Ok(Ending::Full)
    }

    /// Reads each partition up to its stop, for a replay.
    fn read_to_stops(&mut self, reader: &Reader) -> Result<()> {
        let all = &self.partitions.all;
        let mut unfinished: Vec<usize> = (0..all.len()).filter(|&index| !all[index].has_reached_stop()).collect();
        let offsets: Vec<_> = unfinished.iter().map(|&index| all[index].group_offset()).collect();
        reader.assign(&offsets)?;
        let mut heard_at = Instant::now();
        while let Some(&first) = unfinished.first() {
            match self.partitions.read(reader, usize::MAX, SHORT_READ) {
                Ok(0) => {}
                Ok(_) => heard_at = Instant::now(),
                Err(error) if reader.damage().is_some() => {
                    let reset = self.topics.reset_to("committed");
                    return Err(error.advise(&format!("Or have the recorded batch cut anew, with {reset}")));
                }
                Err(error) => return Err(self.explain(error)),
            }
            let all = &self.partitions.all;
            for finished in unfinished.extract_if(.., |index| all[*index].has_reached_stop()) {
                reader.unassign(&all[finished].topic, all[finished].number)?;
            }
            if heard_at.elapsed() > REPLAY_STALL {
                let Partition { topic, number, .. } = &all[first];
                return Err(Error::unavailable(format!(
                    "a replay needs topic {topic}, partition {number}, which does not answer"
                )));
            }
        }
        Ok(())
    }

    /// Checks the topics, and hands over the records that have been read.
    fn finish(&mut self) -> Result<Cut> {
        self.look_at_topics()?;
        if let Some(stops) = &self.stops {
            // The look may have found new partitions.
            self.partitions.stop_at(stops);
            for partition in &mut self.partitions.all {
                partition.is_caught_up = partition.has_reached_stop();
            }
        }
        let all = &self.partitions.all;
        let mut origins: Vec<_> =
            all.iter().map(|partition| (partition.origin().clone(), partition.supply())).collect();
        if origins.is_empty() && !self.topics.present.is_empty() {
            // Other shards read all the partitions, so this one holds no watermark back.
            origins.push((Origin { source: "".into(), partition: None }, Supply::Ended));
        }
        let supply = if all.iter().all(|partition| partition.is_caught_up) { Supply::CaughtUp } else { Supply::Some };
        let parts = self.partitions.drain()?;
        Ok(Cut { origins, ..Cut::new(parts, self.update_position()?, supply) })
    }

    /// Ends a cut whose read failed.
    ///
    /// The records before damaged ones still commit, so that a reset past the damage leaves out no others.
    fn end_early(&mut self, error: Error) -> Result<Cut> {
        let Some(damage) = self.reader.damage() else { return Err(self.explain(error)) };
        let cure = self.topics.way_past(damage, &self.environment.group)?;
        self.deferred_failure = Some(error.advise(&cure));
        for partition in &mut self.partitions.all {
            partition.is_caught_up = false;
        }
        self.finish()
    }

    /// The reader knows only that an offset is missing. This finds out which records are lost, and why.
    fn explain(&mut self, error: Error) -> Error {
        if error.kind() != ErrorKind::Failed {
            return error;
        }
        match self.check_for_losses() {
            Ok(()) => error,
            Err(explanation) => explanation,
        }
    }

    fn check_for_losses(&mut self) -> Result<()> {
        self.topics.look(Look::Routine)?;
        self.add_new_partitions(Start::Earliest)?;
        // Only the batches before this one can commit, so a reset starts from where they ended.
        self.topics.check_offsets(&self.positions)
    }

    /// Brings `positions` up to where the partitions stand, and gives it as a checkpoint holds it.
    fn update_position(&mut self) -> Result<Position> {
        for partition in &self.partitions.all {
            if let Some(topic) = self.positions.get_mut(&*partition.topic) {
                let offset = &mut topic.offsets[partition.number as usize];
                assert!(partition.next >= *offset, "a partition's offset never goes back");
                *offset = partition.next;
            }
        }
        position::encode(&self.positions)
    }

    /// Takes on each of the shard's partitions that is not being read. Those with no position begin at `start`.
    ///
    /// Fails if a topic was made again.
    fn add_new_partitions(&mut self, start: Start) -> Result<()> {
        self.topics.complete(&mut self.positions, start, &self.reader)?;
        let mut added = Vec::new();
        for (name, topic) in &self.topics.present {
            for (number, next) in self.positions[name].offsets_of(self.environment.shard) {
                if let Some(partition) = self.partitions.add(name, &topic.id, number, next) {
                    added.push(partition.group_offset());
                }
            }
        }
        if self.is_assigned && !added.is_empty() {
            self.reader.assign(&added)?;
        }
        Ok(())
    }

    /// Checks that no topic was made again, and takes on new partitions. It does so after each cut that has records,
    /// and whenever a discovery is due.
    fn look_at_topics(&mut self) -> Result<()> {
        let look = if self.discovered_at.elapsed() > DISCOVERY_INTERVAL {
            self.discovered_at = Instant::now();
            Look::Discovery
        } else if self.partitions.has_records() {
            Look::Routine
        } else {
            return Ok(());
        };
        // The old landmarks are checked after the new ones are found, and so vouch for them. If the search failed
        // because a topic is gone, the check says so better, so its error comes first.
        let new_landmarks = self.find_landmarks(look);
        self.topics.look(look)?;
        self.add_new_partitions(Start::Earliest)?;
        for (topic, landmarks) in new_landmarks? {
            if let Some(position) = self.positions.get_mut(&topic) {
                position.landmarks.extend(landmarks);
            }
        }
        Ok(())
    }

    /// New landmarks for the partitions that need one.
    fn find_landmarks(&self, look: Look) -> Result<Landmarks> {
        let mut found = Landmarks::new();
        for partition in self.partitions.all.iter().filter(|partition| self.needs_landmark(partition, look)) {
            let now_ms = || millis(UNIX_EPOCH.elapsed().unwrap_or_default());
            let time_ms = partition.greatest_time_ms.unwrap_or_else(now_ms).saturating_add(1);
            let guess = Landmark { time_ms, offset: partition.next };
            found.entry(partition.topic.to_string()).or_default().insert(partition.number, guess);
        }
        for (topic, guesses) in &mut found {
            self.topics.settle_landmarks(topic, guesses)?;
        }
        Ok(found)
    }

    /// A partition of a topic with no id needs a landmark once it stands past offset 0. A discovery also renews one
    /// that the partition's records have passed.
    fn needs_landmark(&self, partition: &Partition, look: Look) -> bool {
        let Some(position) = self.positions.get(&*partition.topic) else { return false };
        if position.id.is_known() {
            return false;
        }
        match position.landmarks.get(&partition.number) {
            Some(landmark) => {
                let has_passed = partition.greatest_time_ms.is_some_and(|time_ms| time_ms >= landmark.time_ms);
                look == Look::Discovery && has_passed
            }
            None => partition.next > 0,
        }
    }
}
