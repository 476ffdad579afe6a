//! `filter`: keeps the rows that meet a condition.

use crate::{
    base::Result,
    data::Chunk,
    expr::Expression,
    runtime::{Operator, Output},
};
use arrow::array::AsArray;

#[derive(Clone)]
pub(crate) struct SqlFilter(pub Expression);

impl Operator for SqlFilter {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (chunk, keep) = out.evaluate(&self.0, chunk)?;
        out.emit(chunk.filter(keep.as_boolean())?)
    }
}
