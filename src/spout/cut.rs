//! What the engine asks a spout for, and what it gets. To *cut* a batch is to choose which records it holds.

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

/// Asks a spout for its part of a new batch. The part is full once it reaches any of the three limits.
#[derive(Clone)]
pub(crate) struct CutRequest {
    pub txid: Txid,
    /// The batch's time will be no earlier than this.
    pub time_ms: i64,
    /// The partitions and files that are far ahead in event time. A spout that can leaves them out.
    pub paused: Vec<Origin>,
    pub max_records: usize,
    /// The limit on the size of the records as they are read.
    pub max_bytes: usize,
    /// The limit on the size of the records as they are held, which may be decoded.
    pub max_memory: usize,
    /// How long to wait for a batch that is not full.
    pub wait: Duration,
    /// How much longer a spout with a backlog may take to fill the batch.
    pub overtime: Duration,
    /// Asks for the batch now: another spout's part is full, or the daemon is ending.
    pub hurry: CancellationToken,
}

/// Asks a spout again for its part of a batch that the ledger has recorded and not committed.
pub(crate) struct Replay {
    /// The position that the first cut of the batch gave.
    pub until: Position,
    /// How many records that cut held.
    pub records: usize,
    /// The batch's time.
    pub time_ms: i64,
}

/// One spout's part of a batch.
pub(crate) struct Cut {
    /// The records, in the same order whenever the same ones are read.
    pub parts: Vec<Part>,
    /// Where the spout stands after them.
    pub position: Position,
    pub supply: Supply,
    /// What is left in each Kafka partition, and in each file that had not ended before this cut. Other spouts list no
    /// origin, and count as one.
    pub origins: Vec<(Origin, Supply)>,
    /// What is yet to be read of files, as they are on disk.
    pub bytes_left: u64,
}

impl Cut {
    pub fn new(parts: Vec<Part>, position: Position, supply: Supply) -> Self {
        Self { parts, position, supply, origins: Vec::new(), bytes_left: 0 }
    }

    /// How many records were read.
    pub fn count(&self) -> usize {
        self.parts.iter().map(Part::len).sum()
    }
}

/// The makings of one chunk.
pub(crate) enum Part {
    /// Records for the spout's format to decode.
    Records(Records),
    /// Records that the format has decoded already.
    Decoded(Decoded),
    /// Rows that a user's spout has emitted.
    Rows(Chunk),
}

impl Part {
    /// How many records were read, including those that gave no row.
    pub fn len(&self) -> usize {
        match self {
            Self::Records(records) => records.len(),
            Self::Decoded(decoded) => decoded.records,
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

/// What a spout, or one of its partitions or files, has left after a cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Supply {
    /// The batch is full, so more is likely to be waiting.
    Plenty,
    /// More may be waiting.
    Some,
    /// All that there is for now has been read.
    CaughtUp,
    /// All that there will ever be has been read.
    Ended,
}
