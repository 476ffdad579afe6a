//! The rows that an operator which waits emits in one batch. They come out in order of time, wherever batches end.

use super::emitter::ChangeEmitter;
use crate::{
    base::{HeldMemory, Result},
    data::{Fields, Value},
    runtime::{Batch, Output, rows_a_chunk},
};

pub(super) struct FinalRows {
    rows: ChangeEmitter,
    /// For each row, when it was due.
    dues: Vec<i64>,
    held: HeldMemory,
}

impl FinalRows {
    pub fn new(fields: &Fields, batch: &Batch) -> Self {
        Self { rows: ChangeEmitter::new(fields), dues: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }

    /// Rows that are due at the same time keep their order.
    pub fn push(&mut self, row: &[Value<'_>], copies: i64, due: i64) -> Result<()> {
        self.rows.push(row, copies)?;
        self.dues.push(due);
        self.held.set(self.rows.memory())
    }

    pub fn emit(mut self, out: &mut Output<'_>) -> Result<()> {
        let rows = self.rows.take()?;
        let mut order = Vec::from_iter(0..rows.len() as u32);
        order.sort_by_key(|&row| self.dues[row as usize]);
        for part in order.chunks(rows_a_chunk(rows.widest_row())) {
            out.emit(rows.take(&part.to_vec().into())?)?;
        }
        Ok(())
    }
}
