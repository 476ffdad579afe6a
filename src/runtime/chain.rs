//! Operators fused into a stage. Each pushes its chunks depth-first, so little is held between them.

use super::{
    context::{Batch, Task},
    on_error::ErrorPolicy,
    route::Routing,
};
use crate::{
    base::{Error, ErrorKind, Result, panicked},
    data::{CHUNK_ROWS, Chunk, ChunkBuilder, Fields, Stamp, Value},
    expr::Expression,
    external::State,
    format::{BadRecord, JsonEncoder},
};
use arrow::array::ArrayRef;
use async_trait::async_trait;
use futures::FutureExt;
use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

/// One step's work on one partition of one batch.
#[async_trait]
pub(crate) trait Operator: Send {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()>;

    /// The partition has no more rows in this batch.
    async fn finish(&mut self, _out: &mut Output<'_>) -> Result<()> {
        Ok(())
    }
}

type Start = dyn Fn(&Batch) -> Result<Box<dyn Operator>> + Send + Sync;

/// A step of a topology, which starts an operator for each partition of each batch.
pub(crate) struct Step {
    pub rejects: ErrorPolicy,
    pub access: Access,
    pub start: Box<Start>,
}

/// Which state a step touches.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub waits: Wait,
    pub reads: Option<String>,
    pub writes: Option<String>,
    /// Brings each row to the shard that has the key which it reads. Within a shard, any partition can read any key.
    pub by: Option<Routing>,
    /// The state that holds its timers.
    pub timers: Option<String>,
    /// Which batch it emits a row in depends on more than the recorded input, so a replay may differ.
    pub has_own_timing: bool,
    /// A user's store that it writes, which is told when each batch begins and ends.
    pub store: Option<Arc<dyn State>>,
}

/// How far the batch before must have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wait {
    #[default]
    Nothing,
    Written,
    /// And this batch's input is recorded, if it is transactional.
    Committed,
}

impl Access {
    pub fn writing(state: &str) -> Self {
        Self { waits: Wait::Written, writes: Some(state.to_owned()), ..Self::default() }
    }

    pub fn reading(state: &str, waits: Wait) -> Self {
        Self { waits, reads: Some(state.to_owned()), ..Self::default() }
    }
}

struct Link {
    step: Arc<Step>,
    operator: Box<dyn Operator>,
}

pub(crate) struct Chain {
    links: Vec<Link>,
    pub task: Task,
}

impl Chain {
    pub fn start(steps: &[Arc<Step>], task: Task) -> Result<Self> {
        let link = |step: &Arc<Step>| Ok(Link { step: step.clone(), operator: (step.start)(&task.batch)? });
        Ok(Self { links: steps.iter().map(link).collect::<Result<_>>()?, task })
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        push(&mut self.links, &mut self.task, chunk)
    }

    pub async fn finish(mut self) -> Result<Task> {
        while !self.links.is_empty() {
            // Dropped at the end of its turn, with the memory that it holds.
            let Link { step, mut operator } = self.links.remove(0);
            let mut out = Output { rejects: &step.rejects, rest: &mut self.links, task: &mut self.task };
            blame(AssertUnwindSafe(operator.finish(&mut out)).catch_unwind().await, &step)?;
        }
        Ok(self.task)
    }
}

fn push(links: &mut [Link], task: &mut Task, chunk: Chunk) -> Result<()> {
    task.batch.check_deadline()?;
    if chunk.len() == 0 {
        return Ok(());
    }
    for probe in task.probes.iter().filter(|probe| probe.steps_after == links.len()) {
        probe.see(&chunk, &task.batch, &mut task.effects)?;
    }
    match links.split_first_mut() {
        None => task.outlets.iter_mut().try_for_each(|outlet| outlet.push(&chunk, task.partition, &task.batch)),
        Some((Link { step, operator }, rest)) => {
            let mut out = Output { rejects: &step.rejects, rest, task };
            blame(catch_unwind(AssertUnwindSafe(|| operator.push(chunk, &mut out))), step)
        }
    }
}

fn blame(outcome: std::thread::Result<Result<()>>, step: &Step) -> Result<()> {
    outcome.unwrap_or_else(|panic| Err(panicked(&*panic))).map_err(|error| error.in_step(&step.rejects.step))
}

/// What an operator sees of the rest of its stage.
pub(crate) struct Output<'a> {
    rejects: &'a ErrorPolicy,
    rest: &'a mut [Link],
    pub task: &'a mut Task,
}

impl Output<'_> {
    pub fn emit(&mut self, chunk: Chunk) -> Result<()> {
        push(self.rest, self.task, chunk)
    }

    pub fn rows(&self, fields: Fields) -> Rows {
        Rows { builder: ChunkBuilder::new(&fields, 0), fields, stamps: Default::default() }
    }

    /// The step's name in messages and metrics.
    pub fn step(&self) -> Arc<str> {
        self.rejects.step.clone()
    }

    /// Gives the rows that have a value, and their values. The others follow the stream's `on_error`.
    pub fn evaluate(&mut self, expression: &Expression, chunk: Chunk) -> Result<(Chunk, ArrayRef)> {
        expression.evaluate(chunk, self.task.batch.time_ms, |chunk, row, cause| {
            self.reject_because(chunk, &expression.input, row, cause)
        })
    }

    pub fn reject_because(&mut self, chunk: &Chunk, fields: &Fields, row: usize, cause: String) -> Result<()> {
        let mut payload = Vec::new();
        JsonEncoder::new(fields, false).write(&mut payload, chunk.views(fields).iter().map(|column| column.get(row)));
        self.rejects.handle(&BadRecord { place: chunk.place(row), cause, payload: &payload }, self.task)
    }

    /// For a row that a step has made itself, and that so has no record.
    pub fn reject_values(&mut self, fields: &Fields, row: &[Value<'_>], cause: String) -> Result<()> {
        let mut payload = Vec::new();
        JsonEncoder::new(fields, false).write(&mut payload, row.iter().cloned());
        self.rejects.handle(&BadRecord { place: None, cause, payload: &payload }, self.task)
    }

    /// For a row on which a user's function failed. Unlike an expression, that may go better another time.
    pub fn reject(&mut self, chunk: &Chunk, fields: &Fields, row: usize, error: &Error) -> Result<()> {
        if error.kind() == ErrorKind::Unavailable {
            return Err(error.clone());
        }
        let outcome = self.reject_because(chunk, fields, row, error.to_string().escape_debug().to_string());
        outcome
            .map_err(|error| if error.kind() == ErrorKind::Failed { error.with_kind(ErrorKind::Step) } else { error })
    }
}

/// Emits rows that are made one at a time, a chunk at a time.
pub(crate) struct Rows {
    fields: Fields,
    builder: ChunkBuilder,
    stamps: (Vec<i64>, Vec<i64>),
}

impl Rows {
    /// All the rows of a stream have a stamp, or none has.
    pub fn push(&mut self, row: &[Value<'_>], stamp: Option<Stamp>, out: &mut Output<'_>) -> Result<()> {
        self.builder.push(row)?;
        self.stamps.extend(stamp.map(|stamp| (stamp.time, stamp.mark)));
        if self.builder.len() < CHUNK_ROWS { Ok(()) } else { self.flush(out) }
    }

    pub fn flush(&mut self, out: &mut Output<'_>) -> Result<()> {
        let chunk = std::mem::replace(&mut self.builder, ChunkBuilder::new(&self.fields, 0)).finish()?;
        let (times, marks) = std::mem::take(&mut self.stamps);
        out.emit(if times.len() == chunk.len() { chunk.stamped(times, marks) } else { chunk })
    }
}
