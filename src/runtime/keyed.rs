//! The input of an operator with keyed state, held until the end of the batch so that each key is read only once.

use super::batch::Batch;
use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result},
    data::{Chunk, Fields},
};

/// A chunk, and the group of each of its rows: the rows that an operator folds together.
///
/// At first a group is a key. An operator may divide it further, as by the segments of a `ttl` or by windows.
pub(crate) struct GroupedChunk {
    pub chunk: Chunk,
    pub groups: Vec<u32>,
}

/// One partition's rows of one batch, with their distinct keys numbered.
pub(crate) struct KeyedInput {
    pub keys: Groups,
    pub chunks: Vec<GroupedChunk>,
    pub held: HeldMemory,
}

impl KeyedInput {
    pub fn new(batch: &Batch) -> Self {
        Self { keys: Groups::default(), chunks: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }

    /// Adds a chunk whose key has these fields, in these columns.
    pub fn push(&mut self, chunk: Chunk, key: &Fields, columns: &[usize]) -> Result<()> {
        self.push_with(chunk, |chunk, keys| {
            let mut groups = Vec::with_capacity(chunk.len());
            keys.assign(&chunk.select(columns).views(key), chunk.len(), &mut groups);
            groups
        })
    }

    /// Adds a chunk. `assign` gives the group of each of its rows.
    pub fn push_with(&mut self, chunk: Chunk, assign: impl FnOnce(&Chunk, &mut Groups) -> Vec<u32>) -> Result<()> {
        let memory_before = self.keys.memory();
        let groups = assign(&chunk, &mut self.keys);
        self.held.add(self.keys.memory() - memory_before + chunk.memory() + size_of_val(&*groups))?;
        self.chunks.push(GroupedChunk { chunk, groups });
        Ok(())
    }
}
