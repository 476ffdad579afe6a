//! What the engine asks a spout for, and what it gets.

use crate::{
    base::Txid,
    data::{Chunk, Origin},
    format::{Decoded, Records},
    state::Position,
};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// A lag of this many records is a backlog, for which a batch may take overtime.
pub(crate) const BACKLOG: u64 = 10_000;

#[derive(Clone)]
pub(crate) struct CutRequest {
    pub txid: Txid,
    /// The batch's time will be no earlier.
    pub time_ms: i64,
    /// These are far ahead in event time. A spout that can leaves them out.
    pub paused: Vec<Origin>,
    pub max_records: usize,
    /// Of the records as they are read.
    pub max_bytes: usize,
    /// Of the records as they are held.
    pub max_memory: usize,
    /// How long to wait for a batch that is not full.
    pub wait: Duration,
    /// How much longer a spout with a backlog may take to fill it.
    pub overtime: Duration,
    /// Asks for the batch now: another spout's part is full, or the daemon is ending.
    pub hurry: CancellationToken,
}

/// A spout's part of a batch that is recorded.
pub(crate) struct Replay {
    pub until: Position,
    pub records: usize,
    pub time_ms: i64,
}

/// One spout's part of a batch.
pub(crate) struct Cut {
    /// In the same order whenever the same records are read.
    pub parts: Vec<Part>,
    pub position: Position,
    pub supply: Supply,
    /// Each Kafka partition, and each file that had not ended before this cut. Other spouts list none, and count as one.
    pub origins: Vec<(Origin, Supply)>,
    /// What is yet to be read of files, as they are on disk.
    pub bytes_left: u64,
}

/// The makings of one chunk.
pub(crate) enum Part {
    /// For the spout's format to decode.
    Records(Records),
    /// Records that the format has decoded already.
    Decoded(Decoded),
    Rows(Chunk),
}

impl Part {
    pub fn len(&self) -> usize {
        match self {
            Self::Records(records) => records.len(),
            Self::Decoded(Decoded { chunk, tombstones, rejected, .. }) => {
                chunk.len() + *tombstones as usize + rejected.len()
            }
            Self::Rows(chunk) => chunk.len(),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Records(records) => records.memory(),
            Self::Decoded(decoded) => decoded.memory(),
            Self::Rows(chunk) => chunk.memory(),
        }
    }
}

/// What the spout has left after a cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Supply {
    /// The batch is full.
    Plenty,
    Some,
    CaughtUp,
    Ended,
}

impl Cut {
    pub fn new(parts: Vec<Part>, position: Position, supply: Supply) -> Self {
        Self { parts, position, supply, origins: Vec::new(), bytes_left: 0 }
    }

    pub fn count(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }
}
