//! The Kafka partitions that a spout reads: where each stands, and its records for the batch being cut.
//!
//! A partition's next offset only grows, and a record is taken only at or past it. So none is taken twice.

use super::{cut_timer::Ending, position::TopicPositions};
use crate::{
    base::{Error, Result, TopicId},
    data::{Origin, put_header},
    format::{Decoder, Extras, Records},
    kafka::{Event, GroupOffset, Message, PartitionToken, Reader},
    spout::{
        CutRequest, Part, Supply,
        ahead::{DecodeAhead, Decoding},
    },
};
use std::{ffi::CString, sync::Arc, time::Duration};

/// A partition's stop, outside a replay.
pub(super) const NO_STOP: i64 = i64::MAX;

/// One Kafka partition that this shard reads.
pub(super) struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
    /// Every committed record before this offset has been taken.
    pub next: i64,
    /// A replay takes no record at or past this offset.
    pub stop: i64,
    /// The partition had no further committed record when it was last heard of.
    pub is_caught_up: bool,
    /// Where librdkafka last said that the partition ends. It says so once for each end.
    reported_end: Option<i64>,
    /// The partition is not being fetched, because it is far ahead in event time.
    pub is_paused: bool,
    /// The greatest timestamp that this spout has met. It is kept only where the topic has no id, for landmarks.
    pub greatest_time_ms: Option<i64>,
    has_topic_id: bool,
    /// The topic's name as librdkafka takes it.
    c_topic: CString,
    /// The batch's full runs of records, in order, and then the run that is being filled.
    full_runs: Vec<Decoding>,
    open_run: Records,
}

impl Partition {
    fn new(topic: &str, id: &TopicId, number: i32, next: i64) -> Self {
        let name = Arc::<str>::from(topic);
        Self {
            topic: name.clone(),
            number,
            next,
            stop: NO_STOP,
            is_caught_up: false,
            reported_end: None,
            is_paused: false,
            greatest_time_ms: None,
            has_topic_id: id.is_known(),
            c_topic: CString::new(topic).unwrap_or_default(),
            full_runs: Vec::new(),
            open_run: Records::new(Origin { source: name, partition: Some(number) }),
        }
    }

    pub fn origin(&self) -> &Origin {
        &self.open_run.origin
    }

    pub fn group_offset(&self) -> GroupOffset {
        GroupOffset { topic: self.topic.clone(), partition: self.number, offset: self.next }
    }

    pub fn supply(&self) -> Supply {
        if self.is_caught_up { Supply::CaughtUp } else { Supply::Some }
    }

    pub fn has_reached_stop(&self) -> bool {
        self.next >= self.stop
    }

    fn is_at_reported_end(&self) -> bool {
        self.reported_end == Some(self.next)
    }

    /// How many offsets lie ahead, as of the last fetch. `None` if no fetch has told yet.
    fn unread(&self, reader: &Reader) -> Option<u64> {
        let end = reader.fetched_end(&self.c_topic, self.number)?;
        u64::try_from(end - self.next).ok()
    }

    /// Moves on to an offset before which no record is left to take, but not past the stop.
    #[inline]
    fn skip_to(&mut self, offset: i64) {
        self.next = self.next.max(offset.min(self.stop));
    }
}

/// A record came that had been taken before.
struct RepeatedRecord;

/// All partitions that this shard reads, and the size of the batch that they are filling.
pub(super) struct Partitions {
    /// Sorted by topic and then by number, which is the order of a batch's records.
    pub all: Vec<Partition>,
    /// How many records the batch has so far, and the bytes of their payloads, keys and headers.
    records: usize,
    bytes: usize,
    /// Those of `bytes` that are in no full run yet.
    open_bytes: usize,
    pub ahead: DecodeAhead,
    extras: Extras,
}

impl Partitions {
    pub fn new(decoder: Arc<Decoder>) -> Self {
        let extras = decoder.extras();
        let ahead = DecodeAhead::new(decoder);
        Self { all: Vec::new(), records: 0, bytes: 0, open_bytes: 0, ahead, extras }
    }

    /// Adds a partition, to be read from `next`, and gives it. `None` if it is being read already.
    pub fn add(&mut self, topic: &str, id: &TopicId, number: i32, next: i64) -> Option<&Partition> {
        let Err(index) = self.find(topic, number) else { return None };
        self.all.insert(index, Partition::new(topic, id, number, next));
        Some(&self.all[index])
    }

    /// A partition's index in `all`, or else where it belongs.
    fn find(&self, topic: &str, number: i32) -> Result<usize, usize> {
        self.all.binary_search_by(|known| (&*known.topic, known.number).cmp(&(topic, number)))
    }

    /// Has each partition stop at its offset in a position. One that came after that position gives nothing.
    pub fn stop_at(&mut self, until: &TopicPositions) {
        for partition in &mut self.all {
            let stop = until.get(&*partition.topic).and_then(|topic| topic.offsets.get(partition.number as usize));
            partition.stop = stop.copied().unwrap_or(partition.next);
        }
    }

    pub fn has_records(&self) -> bool {
        self.records > 0
    }

    /// How many records the next read may take. `None` if the batch is full.
    pub fn room(&self, request: &CutRequest) -> Option<usize> {
        let memory = self.open_bytes + self.ahead.memory();
        let free_records = request.max_records.saturating_sub(self.records);
        let free_bytes = request.max_bytes.saturating_sub(self.bytes).min(request.max_memory.saturating_sub(memory));
        if free_records == 0 || free_bytes == 0 {
            return None;
        }
        // A read takes no more than would fill the batch at the usual size. The first record shows what that is.
        if self.records == 0 {
            return Some(1);
        }
        let usual_bytes = (self.bytes / self.records).max(1);
        Some((free_bytes / usual_bytes).clamp(1, free_records))
    }

    /// Copies up to `limit` records out of librdkafka's queue. Gives how many messages came.
    pub fn read(&mut self, reader: &Reader, limit: usize, timeout: Duration) -> Result<usize> {
        // Many records of one partition come in a row, so the last one's index saves most searches.
        let mut last_seen: Option<(PartitionToken, usize)> = None;
        let mut repeated_in = None;
        let messages = reader.read(limit, timeout, |message| {
            let token = message.partition_token();
            let index = match last_seen {
                Some((last_token, index)) if last_token == token => index,
                Some(_) | None => {
                    let Ok(index) = self.find(message.topic().unwrap_or_default(), message.partition()) else { return };
                    last_seen = Some((token, index));
                    index
                }
            };
            if let Err(RepeatedRecord) = self.take(index, message) {
                repeated_in = Some(index);
            }
        })?;
        if let Some(index) = repeated_in {
            let Partition { topic, number, .. } = &self.all[index];
            return Err(Error::unavailable(format!("topic {topic}, partition {number} sent a record a second time")));
        }
        Ok(messages)
    }

    /// Moves the partition at `index` past a message, and adds the message to the batch if it is a record of that.
    #[inline]
    fn take(&mut self, index: usize, message: &Message<'_>) -> Result<(), RepeatedRecord> {
        let partition = &mut self.all[index];
        let offset = message.offset();
        let is_end = matches!(message.event(), Event::End);
        partition.is_caught_up = is_end;
        // Offsets have gaps, so only the partition's end or a later record shows that nothing is left before a stop.
        if is_end {
            partition.skip_to(offset);
            partition.reported_end = Some(offset);
            return Ok(());
        }
        if offset >= partition.stop {
            partition.skip_to(offset);
            return Ok(());
        }
        if offset < partition.next {
            return Err(RepeatedRecord);
        }
        partition.next = offset + 1;
        if !partition.has_topic_id {
            partition.greatest_time_ms = partition.greatest_time_ms.max(message.timestamp_ms());
        }

        let run = &mut partition.open_run;
        let bytes_before = run.byte_len();
        run.push(offset, message.payload());
        if self.extras.key {
            run.keys.push(message.key());
        }
        if self.extras.timestamp {
            run.timestamps_ms.push(message.timestamp_ms());
        }
        if self.extras.headers {
            run.headers.push_with(|packed| message.for_each_header(|name, value| put_header(packed, name, value)));
        }
        let bytes = run.byte_len() - bytes_before;
        self.records += 1;
        self.bytes += bytes;
        self.open_bytes += bytes;
        if run.is_full() {
            self.open_bytes -= run.byte_len();
            partition.full_runs.push(self.ahead.start(run.take()));
        }
        Ok(())
    }

    /// Ends the batch, and hands over its records.
    pub fn drain(&mut self) -> Result<Vec<Part>> {
        self.records = 0;
        self.bytes = 0;
        self.open_bytes = 0;
        let mut parts = Vec::new();
        for partition in &mut self.all {
            for run in partition.full_runs.drain(..) {
                parts.push(self.ahead.finish(run)?);
            }
            let empty = Records::new(partition.origin().clone());
            let last_run = std::mem::replace(&mut partition.open_run, empty);
            if last_run.len() > 0 {
                parts.push(Part::Records(last_run));
            }
        }
        // The decoder may have to fetch schemas for the runs that are left. That blocks, so their stages can't do it.
        let undecoded = parts.iter().filter_map(|part| match part {
            Part::Records(records) => Some(records),
            Part::Decoded(_) | Part::Rows(_) => None,
        });
        self.ahead.decoder.prepare(undecoded)?;
        Ok(parts)
    }

    /// Corrects which partitions are caught up, by the ends that the last fetches showed.
    ///
    /// librdkafka reports an end only after a fetch that came back empty, which on a busy topic none may. Nor does it
    /// take one back while other partitions fill every fetch. But if the cut ran dry, what lies past an end that
    /// librdkafka has reported is only an open transaction.
    pub fn review_ends(&mut self, reader: &Reader, ending: Ending) {
        for partition in self.all.iter_mut().filter(|partition| !partition.is_paused) {
            if let Some(unread) = partition.unread(reader) {
                partition.is_caught_up = unread == 0 || (ending == Ending::Dry && partition.is_at_reported_end());
            }
        }
    }

    /// About how many records could be fetched at once. It leaves out what an open transaction holds back.
    pub fn lag(&self, reader: &Reader) -> u64 {
        let behind = self.all.iter().filter(|partition| !partition.is_at_reported_end());
        behind.filter_map(|partition| partition.unread(reader)).sum()
    }
}
