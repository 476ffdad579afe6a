//! `each`, `map` and `flat_map` with a user's function, which is called a row at a time.

use super::selection::{Selected, Selection, describe_call};
use crate::{
    base::{Error, ErrorKind, Result},
    data::{CHUNK_ROWS, Chunk, Collector, Fields, Tuple, Type},
    logical::{Context, Derived, Lowering, Operation},
    runtime::{Operator, Output},
    topology::{GroupedStream, Stream, owned, owned_fields},
};
use std::sync::Arc;

/// Emits any number of rows for one tuple. A replay calls it again, so it should have no other effect.
///
/// An error follows the stream's `on_error`, and what was emitted for that tuple is dropped.
pub trait Function: Send + Sync + 'static {
    /// Called for each row.
    fn execute(&self, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()>;
}

impl<F: Fn(&Tuple<'_>, &mut Collector) -> Result<()> + Send + Sync + 'static> Function for F {
    fn execute(&self, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()> {
        self(tuple, out)
    }
}

impl Stream {
    /// Calls a function with some fields of each row. Each row that it emits follows all the fields of that row.
    ///
    /// ```
    /// # use tine::{Collector, FixedBatchSpout, Source, Topology, Tuple, Type};
    /// # let numbers = Source::spout(FixedBatchSpout::new(1, [[3]]), &[("n", Type::Int)]);
    /// let below = |tuple: &Tuple, out: &mut Collector| {
    ///     for smaller in 0..tuple.get::<i64>(0)? {
    ///         out.emit([smaller]);
    ///     }
    ///     Ok(())
    /// };
    /// Topology::new("t").new_stream("numbers", numbers).each(&["n"], below, &[("smaller", Type::Int)]);
    /// ```
    pub fn each(&self, inputs: &[&str], function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.step(FunctionNode::new(Emits::Appended, Some(owned(inputs)), function, outputs))
    }

    /// Replaces each row by the one row that a function emits. With no `outputs`, the fields stay as they are.
    pub fn map(&self, function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.step(FunctionNode::new(Emits::OneReplacement, None, function, outputs))
    }

    /// As [`Self::map`], for a function that emits any number of rows.
    pub fn flat_map(&self, function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.step(FunctionNode::new(Emits::Replacements, None, function, outputs))
    }
}

impl GroupedStream {
    /// As [`Stream::each`]. The stream stays grouped.
    pub fn each(&self, inputs: &[&str], function: impl Function, outputs: &[(&str, Type)]) -> Self {
        self.stream.each(inputs, function, outputs).grouped(&self.key)
    }
}

/// What the rows are that a function emits.
#[derive(Clone, Copy, PartialEq)]
enum Emits {
    /// Their fields follow those of the input.
    Appended,
    Replacements,
    OneReplacement,
}

struct FunctionNode {
    emits: Emits,
    inputs: Selection,
    function: Arc<dyn Function>,
    outputs: Vec<(String, Type)>,
}

impl FunctionNode {
    fn new(emits: Emits, inputs: Selection, function: impl Function, outputs: &[(&str, Type)]) -> Self {
        Self { emits, inputs, function: Arc::new(function), outputs: owned_fields(outputs) }
    }

    fn bind(&self, context: &Context<'_>) -> Result<CallFunction> {
        let input = Selected::bind(&self.inputs, context.fields())?;
        let keeps_fields = self.outputs.is_empty() && self.emits != Emits::Appended;
        let output = if keeps_fields { context.fields().clone() } else { Fields::declared(self.outputs.clone())? };
        Ok(CallFunction { function: self.function.clone(), input, output, emits: self.emits })
    }
}

impl Operation for FunctionNode {
    fn name(&self) -> &'static str {
        match self.emits {
            Emits::Appended => "each",
            Emits::Replacements => "flat_map",
            Emits::OneReplacement => "map",
        }
    }

    fn arguments(&self) -> String {
        describe_call("function", &self.inputs)
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let emitted = self.bind(context)?.output;
        let output = match self.emits {
            Emits::Appended => context.input().appending(emitted.iter().cloned())?,
            Emits::Replacements | Emits::OneReplacement => context.input().with_fields(emitted, |_| false),
        };
        Ok(output.multiplied().into())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.stateless(self.bind(context)?);
        Ok(())
    }
}

#[derive(Clone)]
struct CallFunction {
    function: Arc<dyn Function>,
    input: Selected,
    /// The fields of the rows that the function emits.
    output: Fields,
    emits: Emits,
}

impl CallFunction {
    fn flush(&self, chunk: &Chunk, collector: &mut Collector, out: &mut Output<'_>) -> Result<()> {
        let (emitted, parents) = collector.take()?;
        // A replacement has none of its parent's fields, but keeps its record and its stamp.
        let parent_rows = if self.emits == Emits::Appended { chunk.clone() } else { chunk.select(&[]) };
        out.emit_appended(&parent_rows, emitted, &parents)
    }
}

impl Operator for CallFunction {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let fields = &self.input.fields;
        let passed = self.input.of(&chunk);
        let columns = passed.views(fields);
        let mut collector = Collector::new(&self.output);
        for row in 0..chunk.len() {
            let emitted_before = collector.len();
            collector.parent = row as u32;
            if let Err(error) = self.function.execute(&Tuple::new(&columns, fields, row), &mut collector) {
                collector.truncate(emitted_before);
                out.reject_failed_call(&passed, fields, row, &error)?;
            } else if self.emits == Emits::OneReplacement && collector.len() != emitted_before + 1 {
                collector.check()?;
                let message = "a map must emit exactly one row. For any other number, use flat_map";
                return Err(Error::new(ErrorKind::Step, message));
            }
            if collector.len() >= CHUNK_ROWS {
                self.flush(&chunk, &mut collector, out)?;
            }
        }
        self.flush(&chunk, &mut collector, out)
    }
}
