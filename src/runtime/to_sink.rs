//! Encodes rows for a sink. They leave with the batch's commit.

use super::{
    chain::{Operator, Output},
    effects::Counter,
};
use crate::{
    base::Result,
    data::Chunk,
    expr::{Expression, Scope},
    kafka::Limits,
    sink::{Outputs, Sink, SinkRows, SinkWriter},
};
use arrow::array::{ArrayRef, AsArray, BooleanArray};
use std::{path::Path, sync::Arc};

#[derive(Clone)]
pub(crate) struct ToSink {
    pub writer: SinkWriter,
    delete_when: Option<Expression>,
    headers: Vec<Expression>,
}

impl ToSink {
    /// Fits a sink to the fields of `scope`. A relative path starts at `base`.
    pub fn new(sink: &Sink, scope: &Scope, base: &Path) -> Result<Self> {
        let writer = SinkWriter::new(sink, &scope.fields, base)?;
        let delete_when = match &sink.delete_when {
            Some(condition) => Some(Expression::condition(condition, scope)?),
            None => None,
        };
        let headers = sink.header_expressions().map(|sql| Expression::parse(sql, scope)).collect::<Result<_>>()?;
        Ok(Self { writer, delete_when, headers })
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
        // A row for which a header fails is left out, so all that is known of the rows goes along as columns.
        let mut rows = rows.clone();
        let width = rows.columns.len();
        rows.columns.extend(deletes.map(|deletes| Arc::new(deletes.clone()) as ArrayRef));
        for header in &self.headers {
            rows = out.append(header, rows)?;
        }
        let mut added = rows.columns[width..].iter();
        let deletes = if deletes.is_some() { added.next().map(AsArray::as_boolean) } else { None };
        let headers = added.zip(self.headers.iter().map(|header| &header.ty)).collect();
        let batch = &out.task.batch;
        let sink_rows = SinkRows { chunk: &rows, deletes, headers };
        let written = writer.write(&sink_rows, &batch.stream().limits, batch.time_ms, &mut out.task.effects.outputs);
        out.task.effects.count(Counter::RecordsOut, &writer.label, (rows.len() - written.refused.len()) as u64);
        out.task.batch.memory.grow(written.memory)?;
        for (row, cause) in written.refused {
            out.reject(&rows, &writer.fields, row, cause)?;
        }
        Ok(())
    }

    /// Encodes rows outside any batch, for a recompute's corrections. Also gives why it has left any of them out.
    pub fn encode(
        &self,
        mut rows: Chunk,
        deletes: bool,
        limits: &Limits,
        time_ms: i64,
    ) -> Result<(Outputs, Vec<String>)> {
        let mut refusals = Vec::new();
        let width = rows.columns.len();
        for header in &self.headers {
            let refuse = |_: &Chunk, _, cause| {
                refusals.push(cause);
                Ok(())
            };
            let values;
            (rows, values) = header.evaluate(rows, time_ms, refuse)?;
            rows.columns.push(values);
        }
        let deletes = BooleanArray::from(vec![deletes; rows.len()]);
        let headers = rows.columns[width..].iter().zip(self.headers.iter().map(|header| &header.ty)).collect();
        let mut outputs = Outputs::default();
        let sink_rows = SinkRows { chunk: &rows, deletes: Some(&deletes), headers };
        let written = self.writer.write(&sink_rows, limits, time_ms, &mut outputs);
        refusals.extend(written.refused.into_iter().map(|(_, cause)| cause));
        Ok((outputs, refusals))
    }
}

/// As a step, it passes its rows on.
impl Operator for ToSink {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.write(&chunk, out)?;
        out.emit(chunk)
    }
}
