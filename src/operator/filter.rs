//! `filter`: keeps the rows that meet a condition.

use super::chain::{Operator, Output};
use crate::{base::Result, data::Chunk, expr::Expression};
use arrow::array::AsArray;

#[derive(Clone)]
pub(crate) struct SqlFilter(pub Expression);

impl Operator for SqlFilter {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (chunk, keep) = out.evaluate(&self.0, chunk)?;
        out.emit(chunk.filter(keep.as_boolean())?)
    }
}
