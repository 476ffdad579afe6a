//! Records that wait in memory to be produced.

use crate::data::Arena;
use std::sync::Arc;

/// Stands for no timestamp in an entry of [`Outgoing::metadata`]. No record has it, since librdkafka takes it so too.
const NO_TIMESTAMP: i64 = 0;

/// A record to be produced.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
    /// Its packed [`Headers`](crate::data::Headers).
    pub headers: &'a [u8],
    /// With none, it has the time at which it is sent.
    pub timestamp_ms: Option<i64>,
}

impl<'a> Record<'a> {
    pub fn new(key: Option<&'a [u8]>, payload: Option<&'a [u8]>) -> Self {
        Self { key, payload, headers: &[], timestamp_ms: None }
    }

    /// The bytes of its key, payload and headers.
    #[inline]
    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.payload.map_or(0, <[u8]>::len) + self.headers.len()
    }
}

/// Records for one topic, in order.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    pub topic: Arc<str>,
    pub keys: Arena,
    pub payloads: Arena,
    /// Each record's timestamp and then its headers, up to the last record that has either.
    metadata: Arena,
}

impl Outgoing {
    pub fn new(topic: Arc<str>) -> Self {
        Self { topic, keys: Arena::default(), payloads: Arena::default(), metadata: Arena::default() }
    }

    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        if record.timestamp_ms.is_some() || !record.headers.is_empty() {
            while self.metadata.len() < self.keys.len() {
                self.metadata.push(None);
            }
            self.metadata.push_with(|out| {
                out.extend(record.timestamp_ms.unwrap_or(NO_TIMESTAMP).to_le_bytes());
                out.extend_from_slice(record.headers);
            });
        }
        self.keys.push(record.key);
        self.payloads.push(record.payload);
    }

    /// Whether some record has headers or a timestamp.
    pub(super) fn has_metadata(&self) -> bool {
        self.metadata.len() > 0
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..self.keys.len()).map(|index| {
            let mut record = Record::new(self.keys.get(index), self.payloads.get(index));
            if index < self.metadata.len()
                && let Some((timestamp, headers)) = self.metadata.bytes(index).split_first_chunk()
            {
                record.timestamp_ms = Some(i64::from_le_bytes(*timestamp)).filter(|&time| time != NO_TIMESTAMP);
                record.headers = headers;
            }
            record
        })
    }
}
