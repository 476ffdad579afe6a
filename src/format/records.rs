//! Records as a spout read them, before any decoding.

use super::{
    avro::WriterSchema,
    csv::Columns,
    registry::{Encoded, Side},
};
use crate::data::{Arena, CHUNK_ROWS, Headers, Origin};
use std::sync::Arc;

/// A run of records ends at this size, so that large records make short chunks.
const FULL_BYTES: usize = 2 << 20;

/// What a format wants of a Kafka record besides its payload. The rest is never copied.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extras {
    pub key: bool,
    pub timestamp: bool,
    pub headers: bool,
}

impl Extras {
    pub const ALL: Self = Self { key: true, timestamp: true, headers: true };
}

/// What the start of a file says of all its records. Kafka's records have no such header.
#[derive(Clone, Debug)]
pub(crate) enum Header {
    None,
    Csv(Arc<Columns>),
    Avro(Arc<WriterSchema>),
}

/// A *run*: consecutive records of one Kafka partition or file, which become one chunk.
#[derive(Debug)]
pub(crate) struct Records {
    pub origin: Origin,
    pub header: Header,
    /// Each record's offset in Kafka, or its line in a file.
    pub offsets: Vec<i64>,
    /// An absent payload is a tombstone.
    pub payloads: Arena,
    /// Each record's key, if [`Extras::key`] asks for it.
    pub keys: Arena,
    /// Each record's timestamp, if [`Extras::timestamp`] asks for it.
    pub timestamps_ms: Vec<Option<i64>>,
    /// Each record's packed [`Headers`], if [`Extras::headers`] asks for them.
    pub headers: Arena,
}

impl Records {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            header: Header::None,
            offsets: Vec::new(),
            payloads: Arena::default(),
            keys: Arena::default(),
            timestamps_ms: Vec::new(),
            headers: Arena::default(),
        }
    }

    /// Takes these records, and leaves room for as many again.
    pub fn take(&mut self) -> Self {
        let mut next = Self::new(self.origin.clone());
        next.header = self.header.clone();
        next.offsets.reserve(self.len());
        // A sixteenth more spares a slightly larger run from growing its buffer.
        next.payloads = Arena::with_capacity(self.len(), self.payloads.byte_len() * 17 / 16);
        std::mem::replace(self, next)
    }

    /// Adds a record. The caller adds its [`Extras`] to the other fields.
    #[inline]
    pub fn push(&mut self, offset: i64, payload: Option<&[u8]>) {
        self.offsets.push(offset);
        self.payloads.push(payload);
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    pub(super) fn is_of_file(&self) -> bool {
        self.origin.partition.is_none()
    }

    /// The bytes of all payloads, keys and headers.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.payloads.byte_len() + self.keys.byte_len() + self.headers.byte_len()
    }

    /// A record's headers. It has none unless the format has asked for them.
    #[inline]
    pub(super) fn headers_of(&self, index: usize) -> Headers<'_> {
        if index < self.headers.len() { Headers::new(self.headers.bytes(index)) } else { Headers::default() }
    }

    /// A record's key or value, which is given.
    #[inline]
    fn encoded<'a>(&'a self, index: usize, side: Side, bytes: &'a [u8]) -> Encoded<'a> {
        Encoded { bytes, side, topic: &self.origin.source, headers: self.headers_of(index) }
    }

    /// All keys or all values that are not null. The format must have asked for keys.
    pub(super) fn all_encoded(&self, side: Side) -> impl Iterator<Item = Encoded<'_>> {
        let all = if side == Side::Key { &self.keys } else { &self.payloads };
        (0..self.len()).filter_map(move |index| Some(self.encoded(index, side, all.get(index)?)))
    }

    /// Whether the run has as many records or bytes as one chunk should be made of.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= CHUNK_ROWS || self.byte_len() >= FULL_BYTES
    }

    pub fn memory(&self) -> usize {
        let numbers = size_of_val(&*self.offsets) + size_of_val(&*self.timestamps_ms);
        numbers + self.payloads.memory() + self.keys.memory() + self.headers.memory()
    }
}

/// One record of a run, while it is read.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub run: &'a Records,
    pub index: usize,
    /// A tombstone has none.
    pub payload: Option<&'a [u8]>,
    /// The payload without what a producer puts before a text.
    pub content: Option<&'a [u8]>,
}

impl<'a> Record<'a> {
    pub fn key(self) -> Option<Encoded<'a>> {
        Some(self.run.encoded(self.index, Side::Key, self.run.keys.get(self.index)?))
    }

    #[inline]
    pub fn value(self) -> Option<Encoded<'a>> {
        Some(self.run.encoded(self.index, Side::Value, self.content?))
    }
}
