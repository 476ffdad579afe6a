//! A batch's rows, key by key, so that a step need hold only one key's decoded state at a time.

use crate::{
    base::Result,
    data::Stamp,
    runtime::{Batch, GroupedChunk, Time},
};

#[derive(Clone, Copy)]
pub(super) struct KeyRow {
    /// Counts the rows of all chunks, in the order in which they came.
    pub position: usize,
    pub stamp: Stamp,
}

pub(super) struct RowsByKey {
    rows: Vec<KeyRow>,
    /// By group, where its rows end.
    ends: Vec<usize>,
}

impl RowsByKey {
    pub fn new(input: &[GroupedChunk], keys: usize, time: Time, batch: &Batch) -> Result<Self> {
        let mut counts = vec![0; keys];
        for &group in input.iter().flat_map(|chunk| &chunk.groups) {
            counts[group as usize] += 1;
        }
        // By group, where its next row goes.
        let mut next = Vec::with_capacity(keys);
        let mut total = 0;
        for count in counts {
            next.push(total);
            total += count;
        }

        let mut rows = vec![KeyRow { position: 0, stamp: Stamp::at(0) }; total];
        let mut position = 0;
        for GroupedChunk { chunk, groups } in input {
            let stamps = time.stamps(chunk, batch.time_ms)?;
            for (row, &group) in groups.iter().enumerate() {
                rows[next[group as usize]] = KeyRow { position, stamp: stamps.get(row) };
                next[group as usize] += 1;
                position += 1;
            }
        }
        Ok(Self { rows, ends: next })
    }

    /// A key's rows, in the order in which they came.
    pub fn of(&self, group: usize) -> &[KeyRow] {
        let start = if group == 0 { 0 } else { self.ends[group - 1] };
        &self.rows[start..self.ends[group]]
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn memory(&self) -> usize {
        size_of_val(&*self.rows) + size_of_val(&*self.ends)
    }
}
