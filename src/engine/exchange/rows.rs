//! Rows that have come out of the exchange.

use crate::{base::Error, data::Chunk};

/// A chunk, and the exchange edge that it came over.
#[derive(Clone)]
pub(crate) struct EdgeChunk {
    /// An index into the program's exchange edges.
    pub edge: usize,
    pub chunk: Chunk,
}

/// Chunks in the order in which they were received.
pub(crate) type Rows = Vec<EdgeChunk>;

/// One row that was taken out of its batch, because the batch fails on it.
pub(crate) struct SetAside {
    /// An index into the program's exchange edges.
    pub edge: usize,
    pub row: Chunk,
    pub cause: Error,
}
