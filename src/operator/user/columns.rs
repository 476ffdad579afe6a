//! `each` with a user's function of whole columns.

use super::selection::{Selected, Selection, describe_call};
use crate::{
    base::{Error, Result, users_code},
    data::{Chunk, Field, Fields, Type},
    logical::{Context, Derived, Lowering, Operation},
    runtime::{Operator, Output},
    topology::{Stream, owned, owned_fields},
};
use arrow::array::{Array, ArrayRef};
use std::sync::Arc;

/// Works out new fields for a few thousand rows at once, from Arrow arrays. An error fails the batch.
pub trait ColumnFunction: Send + Sync + 'static {
    /// Gives one array for each declared field, of its type and as long as the inputs.
    fn execute(&self, inputs: &[ArrayRef]) -> Result<Vec<ArrayRef>>;
}

impl<F: Fn(&[ArrayRef]) -> Result<Vec<ArrayRef>> + Send + Sync + 'static> ColumnFunction for F {
    fn execute(&self, inputs: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        self(inputs)
    }
}

impl Stream {
    /// Appends fields that a function works out from whole columns.
    pub fn each_columns(&self, inputs: &[&str], function: impl ColumnFunction, outputs: &[(&str, Type)]) -> Self {
        let function = Arc::new(function);
        self.step(ColumnFunctionNode { inputs: Some(owned(inputs)), function, outputs: owned_fields(outputs) })
    }
}

struct ColumnFunctionNode {
    inputs: Selection,
    function: Arc<dyn ColumnFunction>,
    outputs: Vec<(String, Type)>,
}

impl ColumnFunctionNode {
    fn bind(&self, context: &Context<'_>) -> Result<CallColumns> {
        Ok(CallColumns {
            function: self.function.clone(),
            input: Selected::bind(&self.inputs, context.fields())?,
            output: Fields::declared(self.outputs.clone())?,
        })
    }
}

impl Operation for ColumnFunctionNode {
    fn name(&self) -> &'static str {
        "each"
    }

    fn arguments(&self) -> String {
        describe_call("function", &self.inputs)
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let appended = self.bind(context)?.output;
        Ok(context.input().appending(appended.iter().cloned())?.into())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.stateless(self.bind(context)?);
        Ok(())
    }
}

#[derive(Clone)]
struct CallColumns {
    function: Arc<dyn ColumnFunction>,
    input: Selected,
    output: Fields,
}

impl CallColumns {
    fn call(&self, chunk: &Chunk) -> Result<Vec<ArrayRef>> {
        let arrays = self.function.execute(&self.input.of(chunk).columns)?;
        let fits =
            |(array, field): (&ArrayRef, &Field)| *array.data_type() == field.ty.arrow() && array.len() == chunk.len();
        if arrays.len() != self.output.len() || !arrays.iter().zip(self.output.iter()).all(fits) {
            let message = format!("it must give {} values for each of the fields [{}]", chunk.len(), self.output);
            return Err(Error::failed(message));
        }
        Ok(arrays)
    }
}

impl Operator for CallColumns {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let arrays = users_code(|| self.call(&chunk))?;
        chunk.columns.extend(arrays);
        out.emit(chunk)
    }
}
