//! `to`: encodes rows for a sink, and passes them on.

use super::{Operator, Output, Tally};
use crate::{
    data::{Chunk, Result},
    expr::Expression,
    sink::SinkWriter,
};
use arrow::array::AsArray;

#[derive(Clone)]
pub(crate) struct ToSink {
    pub writer: SinkWriter,
    pub delete_when: Option<Expression>,
}

impl Operator for ToSink {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (written, deletes) = match &self.delete_when {
            Some(condition) => out.evaluate(condition, chunk.clone()).map(|(rows, deletes)| (rows, Some(deletes)))?,
            None => (chunk.clone(), None),
        };
        let effects = &mut out.task.effects;
        let bytes = self.writer.write(&written, deletes.as_ref().map(AsArray::as_boolean), &mut effects.outputs);
        effects.count(Tally::RecordsOut, &self.writer.label, written.len() as u64);
        out.task.batch.memory.grow(bytes)?;
        out.emit(chunk)
    }
}
