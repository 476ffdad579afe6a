//! The second half of `persistent_aggregate`: adds each key's partial results to its cell, and emits the new total.

use super::{Operator, Output, Totals};
use crate::{
    aggregate::Groups,
    data::{Arena, CHUNK_ROWS, Chunk, ChunkBuilder, Result},
    state::{Key, Update},
};
use arrow::array::AsArray;
use async_trait::async_trait;

/// Takes what [`Combine`](super::Combine) emits. Each key is read once and written once.
pub(crate) struct Persist {
    totals: Totals,
    groups: Groups,
    partials: Arena,
    /// Each partial's group, and its index in `partials`.
    arrivals: Vec<(u32, u32)>,
}

impl Persist {
    pub fn new(totals: Totals) -> Self {
        Self { totals, groups: Groups::default(), partials: Arena::default(), arrivals: Vec::new() }
    }

    fn memory(&self) -> usize {
        self.groups.memory() + self.partials.memory() + size_of_val(&*self.arrivals)
    }
}

#[async_trait]
impl Operator for Persist {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let before = self.memory();
        for (key, partial) in chunk.columns[0].as_binary::<i32>().iter().zip(chunk.columns[1].as_binary::<i32>()) {
            self.arrivals.push((self.groups.intern(key.unwrap_or_default()), self.partials.len() as u32));
            self.partials.push(partial);
        }
        out.task.batch.memory.grow(self.memory() - before)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, reserved) = (out.task.batch.clone(), self.memory());
        let Self { totals, groups, partials, arrivals } = self;
        arrivals.sort_unstable();
        let mut arrivals = arrivals.iter().peekable();
        let (mut saved, mut row) = (Vec::new(), Vec::new());
        for start in (0..groups.len()).step_by(CHUNK_ROWS) {
            let keys: Vec<Key> =
                (start..groups.len()).take(CHUNK_ROWS).map(|group| totals.id.key(groups.key(group))).collect();
            let mut rows = ChunkBuilder::new(&totals.def.fields, keys.len());
            let mut add_up = |totals: &mut Totals, index: usize, key: &Key, stored: Option<&[u8]>| {
                totals.reset();
                totals.merge(0, stored.unwrap_or_default())?;
                while let Some((_, partial)) = arrivals.next_if(|(group, _)| *group as usize == start + index) {
                    totals.merge(0, partials.bytes(*partial as usize))?;
                }
                totals.row(key, &mut row)?;
                rows.push(&row)?;
                saved.clear();
                totals.save(0, &mut saved);
                Update::put(key, &saved)
            };
            let decide = |index, key: &Key, stored: Option<&[u8]>| {
                add_up(totals, index, key, stored).map_err(|error| totals.blame_key(key, error))
            };
            batch.cells.update(keys, decide).await?;
            out.emit(rows.finish()?)?;
        }
        batch.memory.shrink(reserved);
        Ok(())
    }
}
