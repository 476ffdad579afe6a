//! What a run of records became: a chunk of rows, and the records that were set aside.

use crate::data::{Chunk, Place};

/// A record or row that a step can't take, on its way to `on_error`.
pub(crate) struct BadRecord<'a> {
    pub place: Option<Place<'a>>,
    pub cause: String,
    pub payload: &'a [u8],
    pub metadata: Option<&'a Metadata>,
}

/// What a Kafka record has beside its payload, which its dead letter keeps.
pub(crate) struct Metadata {
    pub key: Option<Vec<u8>>,
    /// They are JSON.
    pub headers: String,
    pub timestamp_ms: Option<i64>,
    pub is_tombstone: bool,
}

impl Metadata {
    fn memory(&self) -> usize {
        self.key.as_ref().map_or(0, Vec::len) + self.headers.len()
    }
}

/// A bad record, kept until its batch's stage hands it to `on_error`.
pub(crate) struct Rejected {
    pub offset: i64,
    pub cause: String,
    pub payload: Vec<u8>,
    pub metadata: Option<Metadata>,
}

impl Rejected {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.cause.len() + self.payload.len() + self.metadata.as_ref().map_or(0, Metadata::memory)
    }
}

/// The outcome of decoding a run. Each record is in the rows of `chunk`, one of the `tombstones`, or `rejected`.
pub(crate) struct Decoded {
    pub chunk: Chunk,
    /// How many records the run had.
    pub records: usize,
    /// How many tombstones were skipped.
    pub tombstones: u64,
    /// How many of the rows are of tombstones.
    pub kept_tombstones: u64,
    pub rejected: Vec<Rejected>,
    /// Whether a record was rejected because its event time is too far past the batch's time. A later batch might
    /// take it, so this outcome holds only for the time that was given.
    pub is_early: bool,
}

impl Decoded {
    pub fn memory(&self) -> usize {
        self.chunk.memory() + self.rejected.iter().map(Rejected::memory).sum::<usize>()
    }

    pub fn bad_records(&self) -> impl Iterator<Item = BadRecord<'_>> {
        self.rejected.iter().map(|rejected| BadRecord {
            place: self.chunk.origin().map(|origin| Place { origin, offset: rejected.offset }),
            cause: rejected.cause.clone(),
            payload: &rejected.payload,
            metadata: rejected.metadata.as_ref(),
        })
    }
}
