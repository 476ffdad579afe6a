//! Users' functions and filters, called a row at a time or for whole columns.

use crate::{
    base::{Error, ErrorKind, Result, users_code},
    data::{CHUNK_ROWS, Chunk, Collector, Fields, Tuple},
    runtime::{Operator, Output},
};
use arrow::array::{Array, ArrayRef, BooleanArray};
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

/// What becomes of the rows that a function emits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Emits {
    /// `each`: their fields follow the input's.
    Append,
    /// `flat_map`, and `map`, which must emit exactly one.
    Replace,
    ReplaceOne,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub function: Arc<dyn Function>,
    pub input: (Fields, Vec<usize>),
    pub output: Fields,
    pub shape: Emits,
}

impl Call {
    fn flush(&self, chunk: &Chunk, collector: &mut Collector, out: &mut Output<'_>) -> Result<()> {
        let (emitted, parents) = collector.take()?;
        let base = if self.shape == Emits::Append { chunk.clone() } else { chunk.select(&[]) };
        append(&base, emitted, &parents, out)
    }
}

/// Emits each row of `emitted` after the fields of its parent row.
pub(crate) fn append(chunk: &Chunk, emitted: Chunk, parents: &[u32], out: &mut Output<'_>) -> Result<()> {
    for (emitted, parents) in emitted.split(CHUNK_ROWS)?.into_iter().zip(parents.chunks(CHUNK_ROWS)) {
        let mut rows = chunk.take(&parents.to_vec().into())?;
        rows.columns.extend(emitted.columns);
        out.emit(rows)?;
    }
    Ok(())
}

impl Operator for Call {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (fields, passed) = (&self.input.0, chunk.select(&self.input.1));
        let (columns, mut collector) = (passed.views(fields), Collector::new(&self.output));
        for row in 0..chunk.len() {
            let before = collector.len();
            collector.parent = row as u32;
            if let Err(error) = self.function.execute(&Tuple::new(&columns, fields, row), &mut collector) {
                collector.truncate(before);
                out.reject(&passed, fields, row, &error)?;
            } else if self.shape == Emits::ReplaceOne && collector.len() != before + 1 {
                collector.check()?;
                return Err(Error::new(
                    ErrorKind::Step,
                    "a map must emit exactly one row. For any other number, use flat_map",
                ));
            }
            if collector.len() >= CHUNK_ROWS {
                self.flush(&chunk, &mut collector, out)?;
            }
        }
        self.flush(&chunk, &mut collector, out)
    }
}

#[derive(Clone)]
pub(crate) struct Keep {
    pub filter: Arc<dyn Filter>,
    pub input: (Fields, Vec<usize>),
}

impl Operator for Keep {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (fields, passed) = (&self.input.0, chunk.select(&self.input.1));
        let columns = passed.views(fields);
        let is_kept = |row| {
            let verdict = self.filter.is_keep(&Tuple::new(&columns, fields, row));
            verdict.or_else(|error| out.reject(&passed, fields, row, &error).map(|()| false))
        };
        let keep = BooleanArray::from((0..chunk.len()).map(is_kept).collect::<Result<Vec<_>>>()?);
        out.emit(chunk.filter(&keep)?)
    }
}

#[derive(Clone)]
pub(crate) struct CallColumns {
    pub function: Arc<dyn ColumnFunction>,
    pub input: Vec<usize>,
    pub output: Fields,
}

impl Operator for CallColumns {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let arrays = users_code(|| {
            let arrays = self.function.execute(&chunk.select(&self.input).columns)?;
            let found = arrays.iter().map(|array| (array.data_type().clone(), array.len()));
            if !found.eq(self.output.iter().map(|field| (field.ty.arrow(), chunk.len()))) {
                return Err(Error::failed(format!(
                    "it must give {} values for each of the fields [{}]",
                    chunk.len(),
                    self.output
                )));
            }
            Ok(arrays)
        })?;
        chunk.columns.extend(arrays);
        out.emit(chunk)
    }
}
