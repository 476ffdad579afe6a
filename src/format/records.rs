//! Records as a spout read them, before any decoding.

use super::{avro::WriterSchema, csv::Columns};
use crate::data::{Arena, CHUNK_ROWS, Origin};
use std::sync::Arc;

/// A run of records ends at this size, so that large records make short chunks.
const FULL_BYTES: usize = 2 << 20;

/// What a format wants of a Kafka record besides its payload. The rest is never copied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    pub key: bool,
    pub timestamp: bool,
    pub headers: Vec<String>,
}

/// What the start of a file says of all its records.
#[derive(Clone, Debug)]
pub(crate) enum Header {
    None,
    Csv(Arc<Columns>),
    Avro(Arc<WriterSchema>),
}

/// Consecutive records of one Kafka partition or file: the makings of one chunk.
#[derive(Debug)]
pub(crate) struct Records {
    pub origin: Origin,
    pub header: Header,
    pub offsets: Vec<i64>,
    /// An absent payload is a tombstone.
    pub payloads: Arena,
    pub keys: Arena,
    pub timestamps_ms: Vec<Option<i64>>,
    /// For each record, one entry for each of [`Extras::headers`].
    pub headers: Arena,
}

impl Records {
    pub fn new(origin: Origin) -> Self {
        let (payloads, keys, headers) = Default::default();
        Self { origin, header: Header::None, offsets: Vec::new(), payloads, keys, timestamps_ms: Vec::new(), headers }
    }

    /// Takes these records, and leaves room for as many again.
    pub fn take(&mut self) -> Self {
        let mut next = Self { header: self.header.clone(), ..Self::new(self.origin.clone()) };
        next.offsets.reserve(self.len());
        next.payloads = Arena::with_capacity(self.len(), self.payloads.byte_len() * 17 / 16);
        std::mem::replace(self, next)
    }

    #[inline]
    pub fn push(&mut self, offset: i64, payload: Option<&[u8]>) {
        self.offsets.push(offset);
        self.payloads.push(payload);
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= CHUNK_ROWS || self.payloads.byte_len() >= FULL_BYTES
    }

    pub fn memory(&self) -> usize {
        let numbers = size_of_val(&*self.offsets) + size_of_val(&*self.timestamps_ms);
        numbers + self.payloads.memory() + self.keys.memory() + self.headers.memory()
    }
}
