//! SQL expressions, planned and run by DataFusion's expression crates.

mod bounded;
mod casts;
#[cfg(test)]
mod catalogue;
mod functions;
mod parse;
mod planner;
mod split;

pub(crate) use functions::Functions;
pub(crate) use parse::{Scope, Sql};

use crate::{
    base::{Error, Result},
    data::{Chunk, Fields, Type},
};
use arrow::{
    array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{Decimal128Type, SchemaRef},
};
use datafusion_common::DataFusionError;
use datafusion_physical_expr::PhysicalExpr;
use std::sync::Arc;

/// An expression over a stream's fields, checked and ready to run.
#[derive(Clone)]
pub(crate) struct Expression {
    pub ty: Type,
    pub input: Fields,
    physical: Arc<dyn PhysicalExpr>,
    /// The input's fields, then the batch's time if the expression asks for it.
    schema: SchemaRef,
}

impl Expression {
    pub fn new(sql: &Sql, scope: &Scope) -> Result<Self> {
        planner::plan(sql, scope)
    }

    pub fn parse(text: &str, scope: &Scope) -> Result<Self> {
        Self::new(&Sql::parse(text, &scope.fields)?, scope)
    }

    pub fn condition(text: &str, scope: &Scope) -> Result<Self> {
        let condition = Self::parse(text, scope)?;
        match &condition.ty {
            Type::Bool => Ok(condition),
            other => Err(Error::invalid(format!(
                "a condition must be true or false, and this is {other}. Compare it with something"
            ))
            .about(text)),
        }
    }

    /// Gives the rows that have a value, and their values. Each other row goes to `reject`, with the cause.
    pub fn evaluate(
        &self,
        chunk: Chunk,
        time_ms: i64,
        mut reject: impl FnMut(&Chunk, usize, String) -> Result<()>,
    ) -> Result<(Chunk, ArrayRef)> {
        let batch = self.batch(&chunk, time_ms)?;
        match self.run(&batch) {
            Ok(values) => return Ok((chunk, values)),
            Err(cause) => functions::unavailable(&cause)?,
        }
        // An expression fails for a whole chunk, so the rows at fault are found by halving.
        let (mut keep, mut ranges) = (vec![true; chunk.len()], vec![(0, chunk.len())]);
        while let Some((start, rows)) = ranges.pop() {
            match self.run(&batch.slice(start, rows)) {
                Err(cause) if rows == 1 => {
                    functions::unavailable(&cause)?;
                    keep[start] = false;
                    reject(&chunk, start, explain(&cause))?;
                }
                Err(_) if rows > 1 => ranges.extend([(start + rows / 2, rows - rows / 2), (start, rows / 2)]),
                _ => {}
            }
        }
        let chunk = chunk.filter(&BooleanArray::from(keep))?;
        let values = self.run(&self.batch(&chunk, time_ms)?).map_err(|cause| Error::failed(explain(&cause)))?;
        Ok((chunk, values))
    }

    fn batch(&self, chunk: &Chunk, time_ms: i64) -> Result<RecordBatch> {
        let mut columns = chunk.columns[..self.input.len()].to_vec();
        if self.schema.fields().len() > columns.len() {
            let now = TimestampMicrosecondArray::from_value(time_ms * 1000, chunk.len());
            columns.push(Arc::new(now.with_data_type(Type::Timestamp.arrow())));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(chunk.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    fn run(&self, batch: &RecordBatch) -> Result<ArrayRef, DataFusionError> {
        let wanted = self.ty.arrow();
        if batch.num_rows() == 0 {
            return Ok(arrow::array::new_empty_array(&wanted));
        }
        let mut values = self.physical.evaluate(batch)?.into_array(batch.num_rows())?;
        if *values.data_type() != wanted {
            values = cast_with_options(&values, &wanted, &CastOptions { safe: false, ..CastOptions::default() })?;
        }
        // Arrow's arithmetic checks only that a decimal fits in 128 bits.
        if let Type::Decimal(precision @ Type::MAX_DIGITS, _) = self.ty {
            values.as_primitive::<Decimal128Type>().validate_decimal_precision(precision)?;
        }
        Ok(values)
    }
}

/// DataFusion's message on one line, without the names of its layers.
fn explain(error: &DataFusionError) -> String {
    let text = error.find_root().strip_backtrace();
    let mut text = text.lines().next().unwrap_or_default();
    let layers = [
        "Error during planning: ",
        "Arrow error: ",
        "Execution error: ",
        "Internal error: ",
        "Compute error: ",
        "External error: ",
    ];
    while let Some(rest) = layers.iter().find_map(|layer| text.strip_prefix(layer)) {
        text = rest;
    }
    text.trim_end_matches('.').chars().filter(|c| !c.is_control()).take(300).collect()
}

#[cfg(test)]
mod tests;
