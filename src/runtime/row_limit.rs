//! Keeps out of a state the rows that no cell could hold. They follow the stream's `on_error`.
//!
//! The check runs before the state's repartition. There a row still has its record, and has not been combined with
//! others or sent to another shard.

use super::chain::{Operator, Output};
use crate::{
    base::Result,
    data::{Chunk, Column, Fields, Type, Value},
    state::{MAX_ROW_BYTES, key},
};
use arrow::array::{ArrayRef, AsArray};
use std::{ops::Range, sync::Arc};

/// Says of a row of a chunk that the state stores no more than its key.
type IsKeyOnly = dyn Fn(&Chunk, usize) -> bool + Send + Sync;

#[derive(Clone)]
pub(crate) struct RowLimit {
    state: String,
    /// The stream's fields, as a dead letter shows them.
    input: Fields,
    /// The fields of the rows that are measured. All the columns below are theirs.
    pub measured: Fields,
    key: Vec<usize>,
    /// For each cell that a row is written to, the columns that it holds beside the key.
    pub cells: Vec<Vec<usize>>,
    /// Runs of columns that are stored only if the column after them is true, as an aggregate's with a `FILTER` are.
    pub filtered: Vec<Range<usize>>,
    is_key_only: Option<Arc<IsKeyOnly>>,
}

impl RowLimit {
    /// The limit of a state that stores these columns of the stream's own rows.
    pub fn new(state: &str, input: &Fields, key: Vec<usize>, values: Vec<usize>) -> Self {
        Self {
            state: state.to_owned(),
            input: input.clone(),
            measured: input.clone(),
            key,
            cells: vec![values],
            filtered: Vec::new(),
            is_key_only: None,
        }
    }

    /// Measures only the key of the rows whose values the state will not store.
    pub fn sparing(self, is_key_only: impl Fn(&Chunk, usize) -> bool + Send + Sync + 'static) -> Self {
        Self { is_key_only: Some(Arc::new(is_key_only)), ..self }
    }

    /// False if the types alone show that every row fits.
    pub fn can_be_exceeded(&self) -> bool {
        let mut columns = self.key.iter().chain(self.cells.iter().flatten());
        columns
            .any(|&column| matches!(self.measured[column].ty, Type::String | Type::Json | Type::Bytes | Type::List(_)))
    }

    /// Gives the rows of `measured` that fit. The first columns of `input` are the same rows as the stream has them.
    pub fn keep(&self, input: &Chunk, measured: Chunk, out: &mut Output<'_>) -> Result<Chunk> {
        let bound = |column: usize| most_bytes(&measured.columns[column], &self.measured[column].ty);
        if sum_of(&self.key, bound).saturating_add(self.largest_cell(bound)) <= MAX_ROW_BYTES {
            return Ok(measured);
        }
        let mut keep = vec![true; measured.len()];
        let columns = measured.views(&self.measured);
        let mut sizes = vec![0; columns.len()];
        let mut encoded = Vec::new();
        for (row, fits) in keep.iter_mut().enumerate() {
            for (size, column) in sizes.iter_mut().zip(&columns) {
                encoded.clear();
                key::encode(&mut encoded, &column.get(row));
                *size = encoded.len();
            }
            if let Some(cause) = self.refusal(&measured, &columns, row, &mut sizes) {
                *fits = false;
                out.reject(input, &self.input, row, cause)?;
            }
        }
        drop(columns);
        measured.filter(&keep.into())
    }

    /// Why a row does not fit, if it does not. `sizes` has the encoded size of each of its values.
    fn refusal(&self, chunk: &Chunk, columns: &[Column<'_>], row: usize, sizes: &mut [usize]) -> Option<String> {
        for run in &self.filtered {
            if columns[run.end].get(row) != Value::Bool(true) {
                sizes[run.clone()].fill(0);
            }
        }
        let key = sum_of(&self.key, |column| sizes[column]);
        if key > MAX_ROW_BYTES {
            return Some(too_large("key", key, &self.state));
        }
        if self.is_key_only.as_ref().is_some_and(|is_key_only| is_key_only(chunk, row)) {
            return None;
        }
        let bytes = key + self.largest_cell(|column| sizes[column]);
        (bytes > MAX_ROW_BYTES).then(|| too_large("row", bytes, &self.state))
    }

    fn largest_cell(&self, size: impl Fn(usize) -> usize) -> usize {
        self.cells.iter().map(|columns| sum_of(columns, &size)).max().unwrap_or(0)
    }
}

/// As a step of its own, it measures the stream's rows as they are.
impl Operator for RowLimit {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let kept = self.keep(&chunk, chunk.clone(), out)?;
        out.emit(kept)
    }
}

/// The cause for rejecting a row, of which `part` is too large.
pub(crate) fn too_large(part: &str, bytes: usize, state: &str) -> String {
    format!(
        "the {part} would take {bytes} bytes in the state `{state}`, and the limit is {MAX_ROW_BYTES}. \
         Filter out or shorten such values"
    )
}

fn sum_of(columns: &[usize], size: impl Fn(usize) -> usize) -> usize {
    columns.iter().map(|&column| size(column)).fold(0, usize::saturating_add)
}

/// No value of the array is longer than this when it is stored. It reads only offsets, so it is cheap.
fn most_bytes(array: &ArrayRef, ty: &Type) -> usize {
    let longest = |offsets: &[i32]| offsets.windows(2).map(|ends| ends[1] - ends[0]).fold(0, i32::max) as usize;
    match ty {
        // A zero byte is stored as two.
        Type::String | Type::Json => 3 + 2 * longest(array.as_string::<i32>().value_offsets()),
        Type::Bytes => 3 + 2 * longest(array.as_binary::<i32>().value_offsets()),
        Type::List(item) => {
            let lists = array.as_list::<i32>();
            let item_bytes = most_bytes(lists.values(), item).saturating_add(1);
            longest(lists.value_offsets()).saturating_mul(item_bytes).saturating_add(2)
        }
        _ => 1 + size_of::<i128>(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{ColumnBuilder, Decimal, Value};

    #[test]
    fn the_cheap_bound_is_never_below_the_stored_size() {
        let empty_lists = Value::List(vec![Value::List(Vec::new()); 9]);
        let cases = [
            ("string", Value::from("\0\0\0")),
            ("bytes", Value::Bytes(vec![0; 5].into())),
            ("decimal(4,2)", Value::Decimal(Decimal { units: 1, scale: 2 })),
            ("list<string>", Value::List(vec!["\0".into(), Value::Null, "\0".into()])),
            ("list<list<bool>>", empty_lists),
        ];
        for (ty, value) in cases {
            let ty: Type = ty.parse().unwrap();
            let mut column = ColumnBuilder::new(&ty, 2);
            column.push(&Value::Null).unwrap();
            column.push(&value).unwrap();
            let mut stored = Vec::new();
            key::encode(&mut stored, &value);
            assert!(most_bytes(&column.finish().unwrap(), &ty) >= stored.len(), "{ty}");
        }
    }
}
