//! The Kafka partitions that a spout reads: where each stands, and its records for the batch being cut.

use crate::{
    base::{Error, Result},
    data::Origin,
    format::{Decoder, Extras, Records},
    kafka::{Event, GroupOffset, Message, Reader},
    spout::{
        Part,
        ahead::{Ahead, Decoding},
    },
};
use std::{ffi::CString, sync::Arc, time::Duration};

pub(super) struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
    pub next: i64,
    /// A replay takes no record at or past this.
    pub stop: i64,
    pub is_caught_up: bool,
    /// Where librdkafka last said that it ends. It says so once for each end.
    reported_end: Option<i64>,
    pub is_paused: bool,
    /// Kept only where the topic has no id: the greatest timestamp that this reader has met.
    pub greatest_time_ms: Option<i64>,
    has_topic_id: bool,
    c_topic: CString,
    filling: Records,
    filled: Vec<Decoding>,
}

impl Partition {
    pub fn origin(&self) -> &Origin {
        &self.filling.origin
    }

    fn is_at_reported_end(&self) -> bool {
        self.reported_end == Some(self.next)
    }

    /// As of the last fetch.
    fn unread(&self, reader: &Reader) -> Option<u64> {
        u64::try_from(reader.fetched_end(&self.c_topic, self.number)? - self.next).ok()
    }

    pub fn group_offset(&self) -> GroupOffset {
        GroupOffset { topic: self.topic.clone(), partition: self.number, offset: self.next }
    }
}

pub(super) struct Partitions {
    /// By topic, then number, which is the order of a batch's records.
    pub all: Vec<Partition>,
    pub records: usize,
    pub bytes: usize,
    /// Those of `bytes` that are in no full run yet.
    filling_bytes: usize,
    pub ahead: Ahead,
    extras: Extras,
    header_names: Vec<CString>,
}

impl Partitions {
    pub fn new(decoder: Arc<Decoder>) -> Self {
        let (extras, ahead) = (decoder.extras().clone(), Ahead::new(decoder));
        let header_names = extras.headers.iter().map(|name| CString::new(&**name).unwrap_or_default()).collect();
        Self { all: Vec::new(), records: 0, bytes: 0, filling_bytes: 0, ahead, extras, header_names }
    }

    /// About what the batch takes so far.
    pub fn memory(&self) -> usize {
        self.filling_bytes + self.ahead.memory()
    }

    pub fn find(&self, topic: &str, number: i32) -> Result<usize, usize> {
        self.all.binary_search_by(|known| (&*known.topic, known.number).cmp(&(topic, number)))
    }

    /// Gives the partition if it is new.
    pub fn add(&mut self, topic: &str, number: i32, next: i64, has_topic_id: bool) -> Option<&Partition> {
        let index = self.find(topic, number).err()?;
        let (c_topic, topic) = (CString::new(topic).unwrap_or_default(), Arc::<str>::from(topic));
        let filling = Records::new(Origin { source: topic.clone(), partition: Some(number) });
        let partition = Partition {
            topic,
            number,
            next,
            stop: i64::MAX,
            is_caught_up: false,
            reported_end: None,
            is_paused: false,
            greatest_time_ms: None,
            has_topic_id,
            c_topic,
            filling,
            filled: Vec::new(),
        };
        self.all.insert(index, partition);
        self.all.get(index)
    }

    /// Copies up to `limit` records out of librdkafka's queue. Gives how many messages came.
    pub fn read(&mut self, reader: &Reader, limit: usize, timeout: Duration) -> Result<usize> {
        // Records come in long runs of one partition.
        let (mut run, mut rewound) = (None, None);
        let count = reader.read(limit, timeout, |message| {
            let index = match run {
                Some((token, index)) if token == message.partition_token() => index,
                _ => {
                    let Ok(index) = self.find(message.topic().unwrap_or_default(), message.partition()) else { return };
                    run.insert((message.partition_token(), index)).1
                }
            };
            if !self.take(index, message) {
                rewound = Some(index);
            }
        })?;
        match rewound.map(|index| &self.all[index]) {
            None => Ok(count),
            Some(Partition { topic, number, .. }) => {
                Err(Error::unavailable(format!("topic {topic}, partition {number} sent a record a second time")))
            }
        }
    }

    /// False for a record that was taken before.
    #[inline]
    fn take(&mut self, index: usize, message: &Message<'_>) -> bool {
        let (partition, offset) = (&mut self.all[index], message.offset());
        partition.is_caught_up = matches!(message.event(), Event::End);
        // Offsets have gaps, so only a later record or the partition's end shows that nothing is left before it.
        if partition.is_caught_up || offset >= partition.stop {
            partition.next = partition.next.max(offset.min(partition.stop));
            if partition.is_caught_up {
                partition.reported_end = Some(offset);
            }
            return true;
        }
        if offset < partition.next {
            return false;
        }
        partition.next = offset + 1;
        if !partition.has_topic_id {
            partition.greatest_time_ms = partition.greatest_time_ms.max(message.timestamp_ms());
        }
        let (records, payload) = (&mut partition.filling, message.payload());
        records.push(offset, payload);
        let mut bytes = payload.map_or(0, <[u8]>::len);
        if self.extras.key {
            records.keys.push(message.key());
            bytes += message.key().map_or(0, <[u8]>::len);
        }
        if self.extras.timestamp {
            records.timestamps_ms.push(message.timestamp_ms());
        }
        for name in &self.header_names {
            records.headers.push(message.header(name));
        }
        (self.records, self.bytes, self.filling_bytes) =
            (self.records + 1, self.bytes + bytes, self.filling_bytes + bytes);
        if records.is_full() {
            self.filling_bytes -= records.payloads.byte_len() + records.keys.byte_len();
            partition.filled.push(self.ahead.start(records.take()));
        }
        true
    }

    /// Ends the batch.
    pub fn drain(&mut self) -> Result<Vec<Part>> {
        (self.records, self.bytes, self.filling_bytes) = (0, 0, 0);
        let mut parts = Vec::new();
        for partition in &mut self.all {
            for run in partition.filled.drain(..) {
                parts.push(self.ahead.finish(run)?);
            }
            let empty = Records::new(partition.filling.origin.clone());
            let last = std::mem::replace(&mut partition.filling, empty);
            parts.extend((last.len() > 0).then_some(Part::Records(last)));
        }
        let raw = parts.iter().filter_map(|part| if let Part::Records(records) = part { Some(records) } else { None });
        self.ahead.decoder.prepare(raw).map(|()| parts)
    }

    /// Corrects which partitions are caught up, by the ends that the last fetches showed.
    ///
    /// librdkafka reports an end only after a fetch that came back empty, which on a busy topic none may. Nor does it
    /// take one back while other partitions fill every fetch. But if the reader `is_dry`, what lies past an end that it
    /// has reported is only an open transaction.
    pub fn review_ends(&mut self, reader: &Reader, is_dry: bool) {
        for partition in self.all.iter_mut().filter(|partition| !partition.is_paused) {
            if let Some(unread) = partition.unread(reader) {
                partition.is_caught_up = unread == 0 || (is_dry && partition.is_at_reported_end());
            }
        }
    }

    /// About how many records could be fetched at once. It leaves out what an open transaction holds back.
    pub fn backlog(&self, reader: &Reader) -> u64 {
        let behind = self.all.iter().filter(|partition| !partition.is_at_reported_end());
        behind.filter_map(|partition| partition.unread(reader)).sum()
    }
}
