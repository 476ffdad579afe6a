//! The rows that one operator of a view fails on. Such a row is absent from the view, and follows `on_error`.
//!
//! A row fails when it is deleted just as it did when it was inserted. So failures are netted like any rows, and only those
//! that are left with a positive weight are reported.

use crate::{
    base::{HeldMemory, Result, excerpt},
    data::{Chunk, Fields, Value},
    expr::Expression,
    format::JsonEncoder,
    runtime::{Batch, Output, row_as_json},
};
use arrow::array::ArrayRef;
use std::collections::BTreeMap;

pub(super) struct Failures {
    /// No row is ever deleted, so each failure is reported at once, and with its record.
    appends: bool,
    /// By the row as JSON.
    rows: BTreeMap<Vec<u8>, Failure>,
    held: HeldMemory,
}

struct Failure {
    cause: String,
    weight: i64,
}

impl Failures {
    pub fn new(appends: bool, batch: &Batch) -> Self {
        Self { appends, rows: BTreeMap::new(), held: HeldMemory::new(&batch.memory) }
    }

    /// Gives the rows for which an expression has a value, and those values.
    pub fn evaluate(
        &mut self,
        expression: &Expression,
        chunk: Chunk,
        out: &mut Output<'_>,
    ) -> Result<(Chunk, ArrayRef)> {
        let time_ms = out.task.batch.time_ms;
        expression.evaluate(chunk, time_ms, |chunk, row, cause| {
            self.add_row(chunk, &expression.input, row, format!("{cause}, in {}", excerpt(&*expression.text)), out)
        })
    }

    pub fn add_row(
        &mut self,
        chunk: &Chunk,
        fields: &Fields,
        row: usize,
        cause: String,
        out: &mut Output<'_>,
    ) -> Result<()> {
        if self.appends {
            return out.reject(chunk, fields, row, cause);
        }
        self.add(row_as_json(chunk, fields, row), cause, chunk.weight(row))
    }

    /// Notes a row that the operator has made itself. It is netted even where the input only appends.
    pub fn add_values(&mut self, fields: &Fields, row: &[Value<'_>], cause: String, weight: i64) -> Result<()> {
        let mut json = Vec::new();
        JsonEncoder::new(fields, false).write(&mut json, row.iter().cloned());
        self.add(json, cause, weight)
    }

    fn add(&mut self, json: Vec<u8>, cause: String, weight: i64) -> Result<()> {
        self.held.add(json.len() + cause.len() + 2 * size_of::<(Vec<u8>, Failure)>())?;
        self.rows.entry(json).or_insert(Failure { cause, weight: 0 }).weight += weight;
        Ok(())
    }

    /// Hands the rows that have begun to fail to `on_error`.
    pub fn report(&mut self, out: &mut Output<'_>) -> Result<()> {
        for (json, Failure { cause, weight }) in std::mem::take(&mut self.rows) {
            if weight > 0 {
                out.reject_json(&json, cause)?;
            }
        }
        Ok(())
    }
}
