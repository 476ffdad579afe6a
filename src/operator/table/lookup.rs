//! Looks keys up in a state, and appends what it finds to their rows.

use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result, excerpt},
    data::{Chunk, ChunkBuilder, Fields, Value},
    runtime::{Batch, GroupedChunk, LookupKey, NO_KEY, Operator, Output, RowReader, SpillingValues},
    state::{Key, Loaded, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// What becomes of a row whose key the state lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnMiss {
    /// The row goes on with nulls. The default.
    #[default]
    Keep,
    /// The row is left out.
    Drop,
    /// The row follows the stream's `on_error`.
    Error,
}

pub(super) struct LookupPlan {
    pub state: String,
    pub input: Fields,
    pub key: LookupKey,
    pub appended: Fields,
    /// Where each appended field stands in the state's rows.
    pub stored_columns: Vec<usize>,
    pub on_miss: OnMiss,
}

impl LookupPlan {
    /// Emits each row with the fields of its cell.
    ///
    /// In `input`, each row has an index into `cells`, or [`NO_KEY`]. `key_of` gives the encoded key of such an index.
    pub fn answer<'k>(
        &self,
        input: Vec<GroupedChunk>,
        cells: &Loaded,
        key_of: impl Fn(usize) -> &'k [u8],
        reader: &mut RowReader,
        out: &mut Output<'_>,
    ) -> Result<()> {
        // The rows are about as large as their cells. That is counted before they are made.
        let mut held = HeldMemory::new(&out.task.batch.memory);
        held.add((0..cells.len()).filter_map(|cell| cells.value(cell)).map(<[u8]>::len).sum())?;
        let found = self.decode(cells, key_of, reader)?;
        held.set(found.memory())?;
        let widest = found.widest_row();
        let row_of_nulls = cells.len() as u32;
        let is_hit = |&cell: &u32| cell != NO_KEY && cells.value(cell as usize).is_some();
        for GroupedChunk { mut chunk, groups: mut picks } in input {
            if self.on_miss == OnMiss::Error {
                for row in (0..chunk.len()).filter(|&row| !is_hit(&picks[row])) {
                    out.reject(&chunk, &self.input, row, self.describe_miss())?;
                }
            }
            if self.on_miss != OnMiss::Keep {
                chunk = chunk.filter(&picks.iter().map(is_hit).collect::<Vec<_>>().into())?;
                picks.retain(is_hit);
            }
            for pick in &mut picks {
                *pick = row_of_nulls.min(*pick);
            }
            out.emit_picked(chunk, &found, widest, &picks)?;
        }
        Ok(())
    }

    /// The appended fields: a row for each cell, and one more of nulls.
    fn decode<'k>(&self, cells: &Loaded, key_of: impl Fn(usize) -> &'k [u8], reader: &mut RowReader) -> Result<Chunk> {
        let key_fields = &self.key.wanted;
        let needs_key = self.stored_columns.iter().any(|&column| column < key_fields.len());
        let nulls = vec![Value::Null; self.appended.len()];
        let mut found = ChunkBuilder::new(&self.appended, cells.len() + 1);
        let mut stored_row = Vec::new();
        let mut row = Vec::new();
        for cell in 0..cells.len() {
            let Some(stored) = cells.value(cell) else {
                found.push(&nulls)?;
                continue;
            };
            stored_row.clear();
            if needs_key {
                key::decode_row(key_of(cell), key_fields, &mut stored_row)?;
            }
            stored_row.resize(key_fields.len(), Value::Null);
            reader.read_value(stored, &mut stored_row)?;
            row.clear();
            row.extend(self.stored_columns.iter().map(|&column| stored_row[column].clone()));
            found.push(&row)?;
        }
        found.push(&nulls)?;
        found.finish()
    }

    fn describe_miss(&self) -> String {
        let key: Vec<&str> = self.key.given.iter().map(|field| field.name.as_str()).collect();
        format!("the state {} has no key for its {}", excerpt(&self.state), key.join(", "))
    }
}

/// Holds its input until `finish`, so that each key is read once.
pub(super) struct Lookup {
    plan: Arc<LookupPlan>,
    keys: Groups,
    input: Vec<GroupedChunk>,
    held: HeldMemory,
}

/// About what it takes to know one key.
const BYTES_A_KEY: usize = 2 * size_of::<Key>();

impl Lookup {
    pub fn new(plan: &Arc<LookupPlan>, batch: &Batch) -> Self {
        Self { plan: plan.clone(), keys: Groups::default(), input: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }
}

#[async_trait]
impl Operator for Lookup {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let keys_before = self.keys.len();
        let groups = self.plan.key.assign(&chunk, &mut self.keys)?;
        let new_keys = self.keys.len() - keys_before;
        self.held.add(chunk.memory() + size_of_val(&*groups) + new_keys * BYTES_A_KEY)?;
        self.input.push(GroupedChunk { chunk, groups });
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let mut reader = batch.state(&self.plan.state)?.reader(&batch.manifest)?;
        let cells = reader.cells.look_up(&self.keys, &batch.cells).await?;
        let mut cells = SpillingValues::new(cells, &batch.cells).await?.cells;
        for index in 0..cells.len() {
            // These cells are never stored, so this only hides a view's key that has no row.
            if cells.value(index).map(|stored| reader.copies(stored)).transpose()? == Some(0) {
                cells.delete(index);
            }
        }
        self.plan.answer(std::mem::take(&mut self.input), &cells, |group| self.keys.key(group), &mut reader, out)
    }
}
