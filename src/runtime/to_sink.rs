//! Encodes rows for a sink. They leave with the batch's commit.

use super::{
    chain::{Operator, Output},
    effects::Counter,
};
use crate::{
    base::Result,
    data::Chunk,
    expr::{Expression, Scope},
    sink::{Sink, SinkWriter},
};
use arrow::array::{AsArray, BooleanArray};
use std::path::Path;

#[derive(Clone)]
pub(crate) struct ToSink {
    pub writer: SinkWriter,
    delete_when: Option<Expression>,
}

impl ToSink {
    /// Fits a sink to the fields of `scope`. A relative path starts at `base`.
    pub fn new(sink: &Sink, scope: &Scope, base: &Path) -> Result<Self> {
        let writer = SinkWriter::new(sink, &scope.fields, base)?;
        let delete_when = match &sink.delete_when {
            Some(condition) => Some(Expression::condition(condition, scope)?),
            None => None,
        };
        Ok(Self { writer, delete_when })
    }

    /// A row that the sink can never take follows `on_error`.
    pub fn write(&self, chunk: &Chunk, out: &mut Output<'_>) -> Result<()> {
        let mut rows = chunk.clone();
        let mut deletes = None;
        if let Some(condition) = &self.delete_when {
            let (evaluated, verdicts) = out.evaluate(condition, rows)?;
            rows = evaluated;
            deletes = Some(verdicts.as_boolean().clone());
        }
        self.write_changes(&rows, deletes.as_ref(), out)
    }

    /// As [`Self::write`], where the caller says which rows delete their key.
    pub fn write_changes(&self, rows: &Chunk, deletes: Option<&BooleanArray>, out: &mut Output<'_>) -> Result<()> {
        let writer = &self.writer;
        let limits = writer.limits(&out.task.batch.stream().limits);
        let written = writer.write(rows, deletes, limits, &mut out.task.effects.outputs);
        out.task.effects.count(Counter::RecordsOut, &writer.label, (rows.len() - written.refused.len()) as u64);
        out.task.batch.memory.grow(written.memory)?;
        for (row, cause) in written.refused {
            out.reject(rows, &writer.fields, row, cause)?;
        }
        Ok(())
    }
}

/// As a step, it passes its rows on.
impl Operator for ToSink {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.write(&chunk, out)?;
        out.emit(chunk)
    }
}
