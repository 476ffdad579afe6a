//! Operators fused into a stage. Each pushes its chunks depth-first, so little is held between them.

use super::{Batch, Rejects, Task};
use crate::{
    data::{Chunk, Result},
    expr::Expression,
    format::{BadRecord, JsonEncoder},
};
use arrow::array::ArrayRef;
use async_trait::async_trait;
use std::sync::Arc;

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
    pub rejects: Rejects,
    /// Then it runs for a batch only once the batch before is written.
    pub uses_cells: bool,
    pub start: Box<Start>,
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
        let mut links = &mut self.links[..];
        while let Some((Link { step, operator }, rest)) = links.split_first_mut() {
            let mut out = Output { rejects: &step.rejects, rest, task: &mut self.task };
            operator.finish(&mut out).await.map_err(|error| error.in_step(&step.rejects.step))?;
            links = rest;
        }
        Ok(self.task)
    }
}

fn push(links: &mut [Link], task: &mut Task, chunk: Chunk) -> Result<()> {
    match links.split_first_mut() {
        _ if chunk.len() == 0 => Ok(()),
        None => task.outlets.iter_mut().try_for_each(|outlet| outlet.push(&chunk, task.partition, &task.batch.memory)),
        Some((Link { step, operator }, rest)) => {
            let mut out = Output { rejects: &step.rejects, rest, task };
            operator.push(chunk, &mut out).map_err(|error| error.in_step(&step.rejects.step))
        }
    }
}

/// What an operator sees of the rest of its stage.
pub(crate) struct Output<'a> {
    rejects: &'a Rejects,
    rest: &'a mut [Link],
    pub task: &'a mut Task,
}

impl Output<'_> {
    pub fn emit(&mut self, chunk: Chunk) -> Result<()> {
        push(self.rest, self.task, chunk)
    }

    /// Gives the rows that have a value, and their values. The others follow the stream's `on_error`.
    pub fn evaluate(&mut self, expression: &Expression, chunk: Chunk) -> Result<(Chunk, ArrayRef)> {
        expression.evaluate(chunk, self.task.batch.time_ms, |chunk, row, cause| {
            let (fields, mut payload) = (&expression.input, Vec::new());
            JsonEncoder::new(fields, false)
                .write(&mut payload, chunk.views(fields).iter().map(|column| column.get(row)));
            self.rejects.handle(&BadRecord { place: chunk.place(row), cause, payload: &payload }, self.task)
        })
    }
}
