//! `filter` with a user's own test.

use super::selection::{Selected, Selection, describe_call};
use crate::{
    base::Result,
    data::{Chunk, Tuple},
    logical::{Context, Derived, Lowering, Operation},
    runtime::{Operator, Output},
    topology::{Stream, owned},
};
use std::sync::Arc;

/// Decides which rows to keep. An error follows the stream's `on_error`.
pub trait Filter: Send + Sync + 'static {
    /// Called for each row.
    fn is_keep(&self, tuple: &Tuple<'_>) -> Result<bool>;
}

impl<F: Fn(&Tuple<'_>) -> Result<bool> + Send + Sync + 'static> Filter for F {
    fn is_keep(&self, tuple: &Tuple<'_>) -> Result<bool> {
        self(tuple)
    }
}

impl Stream {
    /// Keeps the rows that a filter keeps. It sees all their fields.
    pub fn filter(&self, filter: impl Filter) -> Self {
        self.step(UsersFilterNode { inputs: None, filter: Arc::new(filter) })
    }

    /// As [`Self::filter`], but it sees only these fields.
    pub fn filter_on(&self, inputs: &[&str], filter: impl Filter) -> Self {
        self.step(UsersFilterNode { inputs: Some(owned(inputs)), filter: Arc::new(filter) })
    }
}

struct UsersFilterNode {
    inputs: Selection,
    filter: Arc<dyn Filter>,
}

impl Operation for UsersFilterNode {
    fn name(&self) -> &'static str {
        "filter"
    }

    fn arguments(&self) -> String {
        describe_call("filter", &self.inputs)
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        Selected::bind(&self.inputs, context.fields())?;
        let is_read =
            |field: &&str| self.inputs.as_ref().is_none_or(|inputs| inputs.iter().any(|input| input == field));
        let doubt = context.doubt_of_choosing_by(context.fields().names().filter(is_read));
        Ok(Derived::from(context.input()).doubting(doubt))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let input = Selected::bind(&self.inputs, context.fields())?;
        lowering.stateless(CallFilter { filter: self.filter.clone(), input });
        Ok(())
    }
}

#[derive(Clone)]
struct CallFilter {
    filter: Arc<dyn Filter>,
    input: Selected,
}

impl Operator for CallFilter {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let fields = &self.input.fields;
        let passed = self.input.of(&chunk);
        let columns = passed.views(fields);
        let mut keep = vec![false; chunk.len()];
        for (row, is_kept) in keep.iter_mut().enumerate() {
            match self.filter.is_keep(&Tuple::new(&columns, fields, row)) {
                Ok(verdict) => *is_kept = verdict,
                Err(error) => out.reject_failed_call(&passed, fields, row, &error)?,
            }
        }
        out.emit(chunk.filter(&keep.into())?)
    }
}
