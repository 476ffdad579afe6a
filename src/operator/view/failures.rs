//! The rows that one operator of a view fails on. Such a row is absent from the view, and follows `on_error`.
//!
//! A row fails when it is deleted just as it did when it was inserted. So failures are netted like any rows, and only those
//! that are left with a positive weight are reported.

use crate::{
    base::{HeldMemory, Result, excerpt},
    data::{Chunk, Fields, Value},
    expr::Expression,
    runtime::{Batch, Output, RowFailure, values_as_json},
    state::key,
};
use arrow::array::ArrayRef;
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// When an operator's failures go to `on_error`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reporting {
    /// No row is ever deleted, so each is reported at once, and with its record.
    AtOnce,
    /// Each row is one that a table really has, and is reported unless the batch also deletes it.
    WithTheBatch,
    /// A row may come of just a part of some change, so the engine judges it once the view has had the rest.
    AtRest {
        /// Tells the operator's rows from those of the view's other operators.
        operator: u32,
    },
}

pub(super) struct Failures {
    reporting: Reporting,
    /// By the row's encoded values. Its JSON and the cause have names in them, which an edit of an alias changes.
    rows: BTreeMap<Vec<u8>, Failure>,
    held: HeldMemory,
}

struct Failure {
    json: Vec<u8>,
    cause: String,
    weight: i64,
}

impl Failures {
    pub fn new(reporting: Reporting, batch: &Batch) -> Self {
        Self { reporting, rows: BTreeMap::new(), held: HeldMemory::new(&batch.memory) }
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
        if self.reporting == Reporting::AtOnce {
            return out.reject(chunk, fields, row, cause);
        }
        let columns = chunk.views(fields);
        self.add_values(fields, &Vec::from_iter(columns.iter().map(|column| column.get(row))), cause, chunk.weight(row))
    }

    /// Notes a row that the operator has made itself. It is netted even where the input only appends.
    pub fn add_values(&mut self, fields: &Fields, row: &[Value<'_>], cause: String, weight: i64) -> Result<()> {
        let mut encoded = Vec::new();
        for value in row {
            key::encode(&mut encoded, value);
        }
        let json = values_as_json(fields, row);
        self.held.add(encoded.len() + json.len() + cause.len() + 2 * size_of::<RowFailure>())?;
        let earlier_weight = self.rows.get(&encoded).map_or(0, |earlier| earlier.weight);
        self.rows.insert(encoded, Failure { json, cause, weight: earlier_weight + weight });
        Ok(())
    }

    /// Hands on the rows whose weights have not cancelled. It must follow the batch's last row.
    pub fn report(&mut self, out: &mut Output<'_>) -> Result<()> {
        for (encoded, Failure { json, cause, weight }) in std::mem::take(&mut self.rows) {
            if let Reporting::AtRest { operator } = self.reporting
                && weight != 0
            {
                out.task.batch.memory.grow(json.len() + cause.len() + size_of::<RowFailure>())?;
                let id = xxh3_128_with_seed(&encoded, operator.into());
                let step = out.step();
                out.task.effects.failures.push(RowFailure { step, id, json, cause, weight });
            } else if weight > 0 {
                out.reject_json(&json, cause)?;
            }
        }
        Ok(())
    }
}
