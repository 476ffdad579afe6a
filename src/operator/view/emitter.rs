//! Gathers changes that are made one at a time, and emits them a chunk at a time.

use crate::{
    base::Result,
    data::{CHUNK_BYTES, CHUNK_ROWS, Chunk, ChunkBuilder, Fields, Value},
    runtime::Output,
};

pub(super) struct ChangeEmitter {
    fields: Fields,
    rows: ChunkBuilder,
    weights: Vec<i64>,
}

impl ChangeEmitter {
    pub fn new(fields: &Fields) -> Self {
        Self { fields: fields.clone(), rows: ChunkBuilder::new(fields, 0), weights: Vec::new() }
    }

    /// Never ends a chunk, so rows that are pushed in a row stay together.
    pub fn push(&mut self, row: &[Value<'_>], weight: i64) -> Result<()> {
        self.weights.push(weight);
        self.rows.push(row)
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= CHUNK_ROWS || self.rows.variable_bytes() >= CHUNK_BYTES
    }

    /// About how many bytes the rows so far take.
    pub fn memory(&self) -> usize {
        self.rows.variable_bytes() + self.rows.len() * (self.fields.len() + 1) * size_of::<i128>()
    }

    /// The rows so far.
    pub fn take(&mut self) -> Result<Chunk> {
        let rows = std::mem::replace(&mut self.rows, ChunkBuilder::new(&self.fields, 0)).finish()?;
        Ok(rows.weighted(std::mem::take(&mut self.weights)))
    }

    pub fn flush_if_full(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.is_full() { self.flush(out) } else { Ok(()) }
    }

    /// Emits the rows that are left. It must follow the last [`Self::push`].
    pub fn flush(&mut self, out: &mut Output<'_>) -> Result<()> {
        out.emit(self.take()?)
    }
}
