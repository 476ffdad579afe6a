//! Operators fused into a stage. Each pushes its chunks depth-first, so little is held between them.

use super::{
    access::Access,
    batch::Batch,
    on_error::{ErrorPolicy, row_as_json, values_as_json},
    task::Task,
};
use crate::{
    base::{Error, ErrorKind, Result, panicked},
    data::{CHUNK_BYTES, CHUNK_ROWS, Chunk, ChunkBuilder, Fields, Stamp, Value},
    expr::Expression,
    format::BadRecord,
};
use arrow::array::ArrayRef;
use async_trait::async_trait;
use futures::FutureExt;
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

/// One step's work on one partition of one batch. A new operator is started for each.
///
/// An operator may assume that no chunk is empty, that the rows of a key come in order, and that `finish` is called
/// once, after the last `push`. It must keep all that outlives the batch in cells, since a batch may be dropped at any
/// point and run again. It counts what it holds meanwhile with a `HeldMemory`.
#[async_trait]
pub(crate) trait Operator: Send {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()>;

    /// The partition has no more rows in this batch. Only here may an operator wait, and so read cells.
    async fn finish(&mut self, _out: &mut Output<'_>) -> Result<()> {
        Ok(())
    }
}

/// A step of a stage, which starts an operator for each partition of each batch.
pub(crate) struct Step {
    pub on_error: ErrorPolicy,
    pub access: Access,
    pub start: Box<StartOperator>,
}

pub(crate) type StartOperator = dyn Fn(&Batch) -> Result<Box<dyn Operator>> + Send + Sync;

struct Link {
    step: Arc<Step>,
    operator: Box<dyn Operator>,
}

/// The running operators of one task.
pub(crate) struct Chain {
    links: Vec<Link>,
    pub task: Task,
}

impl Chain {
    pub fn start(steps: &[Arc<Step>], task: Task) -> Result<Self> {
        let mut links = Vec::with_capacity(steps.len());
        for step in steps {
            links.push(Link { step: step.clone(), operator: (step.start)(&task.batch)? });
        }
        Ok(Self { links, task })
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        push(&mut self.links, &mut self.task, chunk)
    }

    /// Has the first step work off its rows so far, as at the end of a batch. A new operator takes those that follow.
    pub async fn restart_first(&mut self) -> Result<()> {
        let Some((Link { step, operator }, rest)) = self.links.split_first_mut() else { return Ok(()) };
        let mut operator = std::mem::replace(operator, (step.start)(&self.task.batch)?);
        let mut out = Output { on_error: &step.on_error, rest, task: &mut self.task };
        let outcome = AssertUnwindSafe(operator.finish(&mut out)).catch_unwind().await;
        blame(outcome, step)
    }

    /// Finishes the operators in order, so that each has seen all that those before it emit.
    pub async fn finish(mut self) -> Result<Task> {
        while !self.links.is_empty() {
            // The operator is dropped at the end of its turn, with the memory that it holds.
            let Link { step, mut operator } = self.links.remove(0);
            let mut out = Output { on_error: &step.on_error, rest: &mut self.links, task: &mut self.task };
            let outcome = AssertUnwindSafe(operator.finish(&mut out)).catch_unwind().await;
            blame(outcome, &step)?;
        }
        Ok(self.task)
    }
}

/// Gives a chunk to the first of `links`, or to the task's outlets if there are none.
fn push(links: &mut [Link], task: &mut Task, chunk: Chunk) -> Result<()> {
    task.batch.check_deadline()?;
    if chunk.len() == 0 {
        return Ok(());
    }
    for probe in &task.probes {
        if probe.steps_after == links.len() {
            probe.see(&chunk, &task.batch, &mut task.effects)?;
        }
    }
    let Some((Link { step, operator }, rest)) = links.split_first_mut() else {
        for outlet in &mut task.outlets {
            outlet.push(&chunk, task.partition, &task.batch)?;
        }
        return Ok(());
    };
    let mut out = Output { on_error: &step.on_error, rest, task };
    let outcome = catch_unwind(AssertUnwindSafe(|| operator.push(chunk, &mut out)));
    blame(outcome, step)
}

/// Names the step in its error. A panic, which is most likely of a user's code, becomes an error too.
fn blame(outcome: std::thread::Result<Result<()>>, step: &Step) -> Result<()> {
    let outcome = outcome.unwrap_or_else(|panic| Err(panicked(&*panic)));
    outcome.map_err(|error| error.in_step(&step.on_error.step))
}

/// What an operator sees of the rest of its stage.
pub(crate) struct Output<'a> {
    on_error: &'a ErrorPolicy,
    rest: &'a mut [Link],
    pub task: &'a mut Task,
}

impl Output<'_> {
    /// Runs the following steps on a chunk, before it returns.
    pub fn emit(&mut self, chunk: Chunk) -> Result<()> {
        push(self.rest, self.task, chunk)
    }

    /// Emits each row of `appended` after the fields of its parent, which is a row of `chunk`.
    pub fn emit_appended(&mut self, chunk: &Chunk, appended: Chunk, parents: &[u32]) -> Result<()> {
        let most_rows = rows_a_chunk(chunk.widest_row());
        for (appended, parents) in appended.split(most_rows)?.into_iter().zip(parents.chunks(most_rows)) {
            let mut rows = chunk.take(&parents.to_vec().into())?;
            rows.columns.extend(appended.columns);
            self.emit(rows)?;
        }
        Ok(())
    }

    /// Emits each row of `chunk` with the fields of the row of `found` that it picks. `widest` is that of `found`.
    pub fn emit_picked(&mut self, chunk: Chunk, found: &Chunk, widest: usize, picks: &[u32]) -> Result<()> {
        let rows = rows_a_chunk(widest);
        for (mut part, picks) in chunk.split(rows)?.into_iter().zip(picks.chunks(rows)) {
            part.columns.extend(found.take(&picks.to_vec().into())?.columns);
            self.emit(part)?;
        }
        Ok(())
    }

    /// The step's name in messages and metrics.
    pub fn step(&self) -> Arc<str> {
        self.on_error.step.clone()
    }

    /// Gives the rows for which an expression has a value, and those values. The other rows follow `on_error`.
    pub fn evaluate(&mut self, expression: &Expression, chunk: Chunk) -> Result<(Chunk, ArrayRef)> {
        expression.evaluate(chunk, self.task.batch.time_ms, |chunk, row, cause| {
            self.reject(chunk, &expression.input, row, cause)
        })
    }

    /// As [`Self::evaluate`], with the values as one more column.
    pub fn append(&mut self, expression: &Expression, chunk: Chunk) -> Result<Chunk> {
        let (mut chunk, values) = self.evaluate(expression, chunk)?;
        chunk.columns.push(values);
        Ok(chunk)
    }

    /// Hands one row to `on_error`. If this returns `Ok`, the caller leaves the row out.
    pub fn reject(&mut self, chunk: &Chunk, fields: &Fields, row: usize, cause: String) -> Result<()> {
        let payload = row_as_json(chunk, fields, row);
        self.on_error.handle(
            &BadRecord { place: chunk.place(row), cause, payload: &payload, metadata: None },
            &self.task.batch,
            &mut self.task.effects,
        )
    }

    /// As [`Self::reject`], for a row that the step has made itself, and that so has no record.
    pub fn reject_values(&mut self, fields: &Fields, row: &[Value<'_>], cause: String) -> Result<()> {
        self.reject_json(&values_as_json(fields, row), cause)
    }

    /// As [`Self::reject_values`], for a row that is JSON already.
    pub fn reject_json(&mut self, payload: &[u8], cause: String) -> Result<()> {
        let bad = BadRecord { place: None, cause, payload, metadata: None };
        self.on_error.handle(&bad, &self.task.batch, &mut self.task.effects)
    }

    /// As [`Self::reject`], for a row on which a user's function failed. Unlike an expression, that may go better
    /// another time, so the batch is tried again before the job stops.
    pub fn reject_failed_call(&mut self, chunk: &Chunk, fields: &Fields, row: usize, error: &Error) -> Result<()> {
        if error.kind() == ErrorKind::Unavailable {
            return Err(error.clone());
        }
        match self.reject(chunk, fields, row, error.to_string().escape_debug().to_string()) {
            Err(stop) if stop.kind() == ErrorKind::Failed => Err(stop.with_kind(ErrorKind::Step)),
            outcome => outcome,
        }
    }
}

/// How many rows a chunk may have, if each may be a copy of one of so many bytes.
pub(crate) fn rows_a_chunk(widest_row: usize) -> usize {
    (CHUNK_BYTES / widest_row.max(1)).clamp(1, CHUNK_ROWS)
}

/// Gathers rows that are made one at a time, and emits them a chunk at a time.
pub(crate) struct RowEmitter {
    fields: Fields,
    builder: ChunkBuilder,
    times: Vec<i64>,
    watermarks: Vec<i64>,
}

impl RowEmitter {
    pub fn new(fields: &Fields) -> Self {
        Self {
            fields: fields.clone(),
            builder: ChunkBuilder::new(fields, 0),
            times: Vec::new(),
            watermarks: Vec::new(),
        }
    }

    /// All the rows of a stream have a stamp, or none has.
    pub fn push(&mut self, row: &[Value<'_>], stamp: Option<Stamp>, out: &mut Output<'_>) -> Result<()> {
        self.builder.push(row)?;
        if let Some(stamp) = stamp {
            self.times.push(stamp.time);
            self.watermarks.push(stamp.watermark);
        }
        if self.builder.len() >= CHUNK_ROWS || self.builder.variable_bytes() >= CHUNK_BYTES {
            self.flush(out)?;
        }
        Ok(())
    }

    /// Emits the rows that are left. It must follow the last [`Self::push`].
    pub fn flush(&mut self, out: &mut Output<'_>) -> Result<()> {
        let mut chunk = std::mem::replace(&mut self.builder, ChunkBuilder::new(&self.fields, 0)).finish()?;
        let times = std::mem::take(&mut self.times);
        let watermarks = std::mem::take(&mut self.watermarks);
        if times.len() == chunk.len() {
            chunk = chunk.stamped(times, watermarks);
        }
        out.emit(chunk)
    }
}
