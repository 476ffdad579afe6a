//! `to`: encodes rows for a sink, and passes them on.

use super::{
    chain::{Operator, Output},
    context::Counter,
};
use crate::{base::Result, data::Chunk, expr::Expression, sink::SinkWriter};
use arrow::array::AsArray;

#[derive(Clone)]
pub(crate) struct ToSink {
    pub writer: SinkWriter,
    pub delete_when: Option<Expression>,
}

impl Operator for ToSink {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.write(&chunk, out).and_then(|()| out.emit(chunk))
    }
}

impl ToSink {
    pub(crate) fn write(&self, chunk: &Chunk, out: &mut Output<'_>) -> Result<()> {
        let (rows, deletes) = match &self.delete_when {
            Some(condition) => out.evaluate(condition, chunk.clone()).map(|(rows, deletes)| (rows, Some(deletes)))?,
            None => (chunk.clone(), None),
        };
        let writer = &self.writer;
        let limits = writer.limits(&out.task.batch.limits);
        let deletes = deletes.as_ref().map(AsArray::as_boolean);
        let written = writer.write(&rows, deletes, limits, &mut out.task.effects.outputs);
        out.task.effects.count(Counter::RecordsOut, &writer.label, (rows.len() - written.refused.len()) as u64);
        out.task.batch.memory.grow(written.memory)?;
        for (row, cause) in written.refused {
            out.reject_because(&rows, &writer.fields, row, cause)?;
        }
        Ok(())
    }
}
