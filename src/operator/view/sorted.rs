//! Nets the rows of a query's answer, and puts them in order.

use super::{deltas::Deltas, emitter::ChangeEmitter, rows::RowCoding};
use crate::{
    base::Result,
    data::Chunk,
    runtime::{Batch, Operator, Output},
};
use async_trait::async_trait;

pub(super) struct Sorted {
    /// It has no key, and its first columns are those of the order.
    coding: RowCoding,
    rows: Deltas,
}

impl Sorted {
    pub fn new(coding: &RowCoding, batch: &Batch) -> Self {
        Self { coding: coding.clone(), rows: Deltas::new(batch) }
    }
}

#[async_trait]
impl Operator for Sorted {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.rows.push(&chunk, &self.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.rows.net()?;
        let mut sorted = ChangeEmitter::new(&self.coding.fields);
        let mut values = Vec::new();
        for delta in self.rows.range(0..self.rows.len()) {
            self.coding.decode(delta.key, delta.rest, &mut values)?;
            sorted.push(&values, delta.weight)?;
            sorted.flush_if_full(out)?;
        }
        sorted.flush(out)
    }
}
