//! `project`: keeps some fields, in a given order.

use crate::{
    base::{Error, Result},
    data::Chunk,
    logical::{Context, Derived, Lowering, Meaning, Operation},
    runtime::{Operator, Output},
    topology::{Stream, owned},
};

impl Stream {
    /// Keeps these fields, in this order.
    pub fn project(&self, fields: &[&str]) -> Self {
        self.step(ProjectNode { fields: owned(fields) })
    }
}

struct ProjectNode {
    fields: Vec<String>,
}

impl Operation for ProjectNode {
    fn name(&self) -> &'static str {
        "project"
    }

    fn arguments(&self) -> String {
        self.fields.join(", ")
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let (fields, _) = context.fields().select(&self.fields)?;
        if fields.is_empty() {
            return Err(Error::invalid("it needs at least one field"));
        }
        Ok(context.input().with_fields(fields, |name| self.fields.iter().any(|kept| kept == name)).into())
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let (fields, _) = context.fields().select(&self.fields)?;
        Ok(inputs[0].clone().keeping(&fields))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (_, columns) = context.fields().select(&self.fields)?;
        lowering.stateless(Project { columns });
        Ok(())
    }

    fn takes_any_types(&self) -> bool {
        true
    }
}

#[derive(Clone)]
pub(crate) struct Project {
    pub columns: Vec<usize>,
}

impl Operator for Project {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        out.emit(chunk.select(&self.columns))
    }
}
