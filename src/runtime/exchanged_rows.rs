//! What the rows are that go through the exchange, so that a shard can tell whether it understands another's.

use super::on_error::row_as_json;
use crate::{
    base::Result,
    data::{Chunk, Fields},
    state::Manifest,
};

/// The rows of one exchange edge.
pub(crate) trait ExchangedRows: Send + Sync {
    /// Says what the rows hold. Format 1 identifies an edge by the hash of this text, so it must never be reworded.
    fn description(&self) -> String;

    /// The descriptions of rows from before an edit that [`Self::fit`] can convert.
    fn earlier_descriptions(&self) -> Vec<String> {
        Vec::new()
    }

    /// Where the rows are a state's partial results, that state.
    fn combined_state(&self) -> Option<&str> {
        None
    }

    /// The ids of the parts of such partial results. They travel with each chunk, so an edit may change them.
    fn parts(&self) -> &[u64] {
        &[]
    }

    /// Converts rows that a shard sent with these parts. `None` if the sender's topology is newer than this one.
    fn fit(&self, parts: &[u64], chunk: Chunk, _manifest: &Manifest) -> Result<Option<Chunk>> {
        Ok(parts.is_empty().then_some(chunk))
    }

    /// A chunk's first row as JSON, for a dead letter.
    fn show(&self, chunk: &Chunk) -> Result<Vec<u8>>;
}

/// Rows whose fields say all that there is to say.
pub(crate) struct PlainRows {
    pub fields: Fields,
    pub description: String,
}

impl PlainRows {
    pub fn new(fields: &Fields) -> Self {
        Self { fields: fields.clone(), description: format!("[{fields}]") }
    }
}

impl ExchangedRows for PlainRows {
    fn description(&self) -> String {
        self.description.clone()
    }

    fn show(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        Ok(row_as_json(chunk, &self.fields, 0))
    }
}

/// The id of a text in format 1. It has 53 bits, so that any JSON tool shows it exactly.
pub(crate) fn exchange_id(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 11
}
