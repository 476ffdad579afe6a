//! `project`: keeps some fields, in a given order.

use crate::{
    base::Result,
    data::Chunk,
    runtime::{Operator, Output},
};

#[derive(Clone)]
pub(crate) struct Project(pub Vec<usize>);

impl Operator for Project {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        out.emit(chunk.select(&self.0))
    }
}
