//! The changes that a batch brings to one operator: encoded, sorted, and with the weights of equal rows added up.

use super::rows::RowCoding;
use crate::{
    base::{Error, HeldMemory, Result},
    data::{Arena, CHUNK_BYTES, CHUNK_ROWS, Chunk},
    runtime::Batch,
    state::sorted_indices,
};
use std::ops::Range;

/// One row, and what it adds to that row's weight.
#[derive(Clone, Copy)]
pub(super) struct Delta<'a> {
    pub key: &'a [u8],
    pub rest: &'a [u8],
    pub weight: i64,
}

#[derive(Clone, Copy)]
struct Entry {
    /// An index into [`Deltas::rows`].
    row: u32,
    key_bytes: u32,
    weight: i64,
}

pub(super) struct Deltas {
    /// Each is its key, and then the rest.
    rows: Arena,
    entries: Vec<Entry>,
    held: HeldMemory,
}

pub(super) fn too_many_copies() -> Error {
    Error::failed("a row has more copies than an int can count. Join its inputs by a key")
}

impl Deltas {
    pub fn new(batch: &Batch) -> Self {
        Self { rows: Arena::default(), entries: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }

    pub fn push(&mut self, chunk: &Chunk, coding: &RowCoding) -> Result<()> {
        let columns = chunk.views(&coding.fields);
        self.push_with(chunk, |row, out| coding.encode(out, &columns, row))
    }

    /// `encode` appends a row of the chunk, and gives how many of its bytes are the key.
    pub fn push_with(&mut self, chunk: &Chunk, mut encode: impl FnMut(usize, &mut Vec<u8>) -> usize) -> Result<()> {
        for row in 0..chunk.len() {
            let mut entry = Entry { row: self.rows.len() as u32, key_bytes: 0, weight: chunk.weight(row) };
            self.rows.push_with(|out| entry.key_bytes = encode(row, out) as u32);
            self.entries.push(entry);
        }
        self.held.set(self.memory())
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn memory(&self) -> usize {
        self.rows.memory() + size_of_val(&*self.entries)
    }

    /// Sorts the rows, and leaves each once, unless its weights cancel. It must follow the last push.
    pub fn net(&mut self) -> Result<()> {
        let mut netted = Vec::<Entry>::with_capacity(self.entries.len());
        for index in sorted_indices(&self.rows) {
            let entry = self.entries[index as usize];
            match netted.last_mut() {
                Some(last) if self.rows.bytes(last.row as usize) == self.rows.bytes(index as usize) => {
                    last.weight = last.weight.checked_add(entry.weight).ok_or_else(too_many_copies)?;
                }
                _ => netted.push(entry),
            }
        }
        netted.retain(|entry| entry.weight != 0);
        self.entries = netted;
        Ok(())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Delta<'_> {
        let Entry { row, key_bytes, weight } = self.entries[index];
        let (key, rest) = self.rows.bytes(row as usize).split_at(key_bytes as usize);
        Delta { key, rest, weight }
    }

    pub fn range(&self, indices: Range<usize>) -> impl Iterator<Item = Delta<'_>> {
        indices.map(|index| self.get(index))
    }

    /// The netted rows of one key.
    pub fn run_of(&self, key: &[u8]) -> Range<usize> {
        let key_of = |entry: &Entry| &self.rows.bytes(entry.row as usize)[..entry.key_bytes as usize];
        let start = self.entries.partition_point(|entry| key_of(entry) < key);
        start..start + self.entries[start..].iter().take_while(|entry| key_of(entry) == key).count()
    }

    /// The netted rows in **slices** of about a chunk, so that an operator holds the state of only so many at once.
    ///
    /// A slice is a list of **runs**, which are the rows of one key each.
    pub fn slices(&self, cuts: Cuts) -> impl Iterator<Item = Vec<Range<usize>>> + '_ {
        let mut next = 0;
        std::iter::from_fn(move || {
            let mut runs = Vec::<Range<usize>>::new();
            let first = next;
            let mut bytes = 0;
            while next < self.entries.len() {
                let delta = self.get(next);
                let is_full = next - first >= MAX_SLICE_ROWS || bytes >= CHUNK_BYTES;
                match runs.last_mut().filter(|run| self.get(run.start).key == delta.key) {
                    Some(run) if !is_full || cuts == Cuts::BetweenKeys => run.end += 1,
                    _ if is_full => break,
                    _ => runs.push(next..next + 1),
                }
                bytes += delta.key.len() + delta.rest.len();
                next += 1;
            }
            (!runs.is_empty()).then_some(runs)
        })
    }
}

/// In tests, most batches have several slices.
pub(super) const MAX_SLICE_ROWS: usize = if cfg!(test) { 5 } else { CHUNK_ROWS };

/// Where a slice may end.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cuts {
    Anywhere,
    BetweenKeys,
}
