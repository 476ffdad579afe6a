//! Running an expression over a chunk, and finding the rows for which it fails.

use super::{
    errors::{check_is_row_fault, explain},
    parse::{Scope, Sql},
    planner::{self, Plan},
};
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
    /// The type of the expression's value.
    pub ty: Type,
    /// The fields that the expression may name. They are the first columns of each chunk that it is given.
    pub input: Fields,
    physical: Arc<dyn PhysicalExpr>,
    /// The input's fields, then the batch's time if the expression asks for it.
    schema: SchemaRef,
}

impl Expression {
    pub fn new(sql: &Sql, scope: &Scope) -> Result<Self> {
        let Plan { ty, physical, schema } = planner::plan(sql, scope)?;
        Ok(Self { ty, input: scope.fields.clone(), physical, schema })
    }

    pub fn parse(text: &str, scope: &Scope) -> Result<Self> {
        Self::new(&Sql::parse(text, &scope.fields)?, scope)
    }

    /// Like [`Self::parse`], for an expression that must be true or false.
    pub fn condition(text: &str, scope: &Scope) -> Result<Self> {
        let condition = Self::parse(text, scope)?;
        if condition.ty != Type::Bool {
            let message =
                format!("a condition must be true or false, and this is {}. Compare it with something", condition.ty);
            return Err(Error::invalid(message).about(text));
        }
        Ok(condition)
    }

    /// Gives the rows for which the expression succeeds, and its values for them. `time_ms` is the batch's time.
    ///
    /// Each other row goes to `reject`, in order, with its index in the chunk and the cause.
    pub fn evaluate(
        &self,
        chunk: Chunk,
        time_ms: i64,
        mut reject: impl FnMut(&Chunk, usize, String) -> Result<()>,
    ) -> Result<(Chunk, ArrayRef)> {
        let batch = self.record_batch(&chunk, time_ms)?;
        match self.run(&batch) {
            Ok(values) => return Ok((chunk, values)),
            Err(cause) => check_is_row_fault(&cause)?,
        }
        let keep = self.find_good_rows(&batch, |row, cause| reject(&chunk, row, cause))?;
        let chunk = chunk.filter(&keep)?;
        let batch = self.record_batch(&chunk, time_ms)?;
        let values = self.run(&batch).map_err(|cause| Error::failed(explain(&cause)).caused_by(cause))?;
        Ok((chunk, values))
    }

    /// Tells for each row whether the expression succeeds, and gives each row that fails to `reject`, in order.
    ///
    /// An expression fails for all its rows at once, so the rows at fault are found by halving.
    fn find_good_rows(
        &self,
        batch: &RecordBatch,
        mut reject: impl FnMut(usize, String) -> Result<()>,
    ) -> Result<BooleanArray> {
        let mut keep = vec![true; batch.num_rows()];
        let all_rows = 0..batch.num_rows();
        let mut suspects = vec![all_rows];
        while let Some(rows) = suspects.pop() {
            let Err(cause) = self.run(&batch.slice(rows.start, rows.len())) else { continue };
            if rows.len() > 1 {
                let middle = rows.start + rows.len() / 2;
                // The first half goes on top of the stack, so that rows are rejected in order.
                suspects.push(middle..rows.end);
                suspects.push(rows.start..middle);
            } else {
                check_is_row_fault(&cause)?;
                keep[rows.start] = false;
                reject(rows.start, explain(&cause))?;
            }
        }
        Ok(BooleanArray::from(keep))
    }

    /// A chunk as DataFusion takes it: under the expression's schema.
    fn record_batch(&self, chunk: &Chunk, time_ms: i64) -> Result<RecordBatch> {
        let mut columns = chunk.columns[..self.input.len()].to_vec();
        if self.schema.fields().len() > columns.len() {
            let now = TimestampMicrosecondArray::from_value(time_ms * 1000, chunk.len());
            columns.push(Arc::new(now.with_data_type(Type::Timestamp.arrow())));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(chunk.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    /// The values for all rows, of exactly the expression's type. With no rows this never fails.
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
