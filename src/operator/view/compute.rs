//! The operators of a view that keep nothing. Each treats a row the same whatever its weight.

use super::{
    deltas::too_many_copies,
    failures::{Failures, Reporting},
};
use crate::{
    base::{Result, planted},
    data::{Chunk, Fields, Type},
    expr::Expression,
    runtime::{Batch, Operator, Output, rows_a_chunk, too_large},
    state::{MAX_ROW_BYTES, key},
};
use arrow::{
    array::{Array, AsArray, Int64Array, UInt32Array},
    compute::take,
    datatypes::Int64Type,
};
use async_trait::async_trait;
use std::sync::Arc;

/// What may fail for a row.
pub(super) enum Computation {
    /// Keeps the rows for which it is true.
    Filter(Expression),
    /// Appends a column for each.
    Map(Vec<Expression>),
    /// Keeps the rows whose key, which is so many of their first columns, fits in a cell.
    KeyLimit { fields: Fields, key_len: usize, view: String },
}

impl Computation {
    /// `None` if the types alone show that every key fits.
    pub fn key_limit(fields: Fields, key_len: usize, view: &str) -> Option<Self> {
        let may_be_large = |ty: &Type| matches!(ty, Type::String | Type::Json | Type::Bytes | Type::List(_));
        let is_needed = fields[..key_len].iter().any(|field| may_be_large(&field.ty));
        is_needed.then(|| Self::KeyLimit { fields, key_len, view: view.to_owned() })
    }
}

pub(super) struct Compute {
    computation: Arc<Computation>,
    failures: Failures,
}

impl Compute {
    pub fn new(computation: &Arc<Computation>, reporting: Reporting, batch: &Batch) -> Self {
        Self { computation: computation.clone(), failures: Failures::new(reporting, batch) }
    }
}

#[async_trait]
impl Operator for Compute {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        match &*self.computation {
            Computation::Filter(condition) => {
                let (rows, verdicts) = self.failures.evaluate(condition, chunk, out)?;
                chunk = rows.filter(verdicts.as_boolean())?;
            }
            Computation::Map(expressions) => {
                for expression in expressions {
                    let values;
                    (chunk, values) = self.failures.evaluate(expression, chunk, out)?;
                    chunk.columns.push(values);
                }
            }
            Computation::KeyLimit { fields, key_len, view } => {
                let large = large_keys(&chunk, fields, *key_len);
                if large.is_empty() {
                    return out.emit(chunk);
                }
                let mut fits = vec![true; chunk.len()];
                for (row, bytes) in large {
                    fits[row] = false;
                    self.failures.add_row(&chunk, fields, row, too_large("key", bytes, view), out)?;
                }
                chunk = chunk.filter(&fits.into())?;
            }
        }
        out.emit(chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.failures.report(out)
    }
}

/// The rows whose keys are too large, each with its key's size.
fn large_keys(chunk: &Chunk, fields: &Fields, key_len: usize) -> Vec<(usize, usize)> {
    /// A value takes less than so many times its size, once it is encoded.
    const MOST_GROWTH: usize = 20;
    let keys = chunk.select(&Vec::from_iter(0..key_len));
    if keys.memory() <= MAX_ROW_BYTES / MOST_GROWTH || keys.widest_row() <= MAX_ROW_BYTES / MOST_GROWTH {
        return Vec::new();
    }
    let columns = keys.views(fields);
    let mut large = Vec::new();
    let mut encoded = Vec::new();
    for row in 0..chunk.len() {
        encoded.clear();
        key::encode_row(&mut encoded, &columns, row);
        if encoded.len() > MAX_ROW_BYTES {
            large.push((row, encoded.len()));
        }
    }
    large
}

/// Makes a row of each item of a list.
#[derive(Clone)]
pub(super) struct Unnest {
    /// The list's column.
    pub list: usize,
    /// The columns that are copied for each item.
    pub kept: Vec<usize>,
    pub has_position: bool,
}

impl Operator for Unnest {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let chunk = if planted!(WeightsLost) { chunk.split_off_weights().0 } else { chunk };
        let lists = chunk.columns[self.list].as_list::<i32>();
        let offsets = lists.value_offsets();
        let present = (0..chunk.len()).filter(|&row| lists.is_valid(row));
        let mut items =
            present.flat_map(|row| (offsets[row]..offsets[row + 1]).map(move |item| (row as u32, item as u32)));
        let kept = chunk.select(&self.kept);
        let most_rows = rows_a_chunk(kept.widest_row());
        loop {
            let (rows, items): (Vec<u32>, Vec<u32>) = items.by_ref().take(most_rows).unzip();
            if rows.is_empty() {
                return Ok(());
            }
            let position = |(&row, &item): (&u32, &u32)| i64::from(item) - i64::from(offsets[row as usize]) + 1;
            let positions: Int64Array = rows.iter().zip(&items).map(position).collect();
            let mut part = kept.take(&rows.into())?;
            part.columns.push(take(lists.values(), &UInt32Array::from(items), None)?);
            if self.has_position {
                part.columns.push(Arc::new(positions));
            }
            out.emit(part)?;
        }
    }
}

/// Multiplies each row's weight by one of its columns.
#[derive(Clone)]
pub(super) struct Repeat {
    pub times: usize,
}

impl Operator for Repeat {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        if planted!(WeightsLost) {
            return out.emit(chunk);
        }
        let times = chunk.columns[self.times].as_primitive::<Int64Type>();
        let weights =
            (0..chunk.len()).map(|row| chunk.weight(row).checked_mul(times.value(row)).ok_or_else(too_many_copies));
        let weights = weights.collect::<Result<_>>()?;
        out.emit(chunk.weighted(weights))
    }
}

/// Hands `each` a chunk's rows with every weight 1 or -1, by repeating those that have more.
pub(super) fn for_unit_weights(chunk: Chunk, mut each: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
    let Some(weights) = chunk.weights().filter(|weights| weights.iter().any(|weight| weight.abs() != 1)) else {
        return each(chunk);
    };
    let copies_of =
        |(row, weight): (u32, &i64)| std::iter::repeat_n((row, weight.signum()), weight.unsigned_abs() as usize);
    let mut copies = (0..).zip(weights).flat_map(copies_of);
    let most_rows = rows_a_chunk(chunk.widest_row());
    loop {
        let (rows, signs): (Vec<u32>, Vec<i64>) = copies.by_ref().take(most_rows).unzip();
        if rows.is_empty() {
            return Ok(());
        }
        each(chunk.take(&rows.into())?.weighted(signs))?;
    }
}

/// Ends a view that only appends: gives each copy of a row, with no weight, as steps take it.
#[derive(Clone)]
pub(super) struct DropWeights;

impl Operator for DropWeights {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        if chunk.weights().is_none() {
            return out.emit(chunk);
        }
        for_unit_weights(chunk, |copies| {
            let (rows, weights) = copies.split_off_weights();
            assert!(weights.values().iter().all(|&weight| weight == 1), "a view that only appends has deleted a row");
            out.emit(rows)
        })
    }
}
