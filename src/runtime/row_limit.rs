//! Keeps out of a state the rows that no cell could hold. They follow the stream's `on_error`.
//!
//! The check runs before the state's repartition. There a row still has its record, and has not been combined with
//! others or sent to another shard.

use super::{
    chain::{Operator, Output},
    state_def::{Holds, StateDef},
};
use crate::{
    aggregate::Keeps,
    base::Result,
    data::{Chunk, Fields, Type, Value},
    state::{MAX_ROW_BYTES, key},
};
use arrow::array::{ArrayRef, AsArray};
use std::{ops::Range, sync::Arc};

/// Says of a row of a chunk that the state stores no more than its key.
type KeyOnly = dyn Fn(&Chunk, usize) -> bool + Send + Sync;

#[derive(Clone)]
pub(crate) struct RowLimit {
    state: String,
    /// The stream's fields, as a dead letter shows them.
    input: Fields,
    /// The fields of the rows that are measured.
    measured: Fields,
    key: Vec<usize>,
    /// For each cell that a row is written to, the columns that it holds beside the key.
    cells: Vec<Vec<usize>>,
    /// The arguments of aggregates with a `FILTER`, which is the column after them. Only rows that it passes are stored.
    filtered: Vec<Range<usize>>,
    is_key_only: Option<Arc<KeyOnly>>,
}

impl RowLimit {
    /// For a state that stores these columns of the stream's own rows.
    pub fn new(state: &str, input: &Fields, key: Vec<usize>, values: Vec<usize>) -> Self {
        let state = state.to_owned();
        Self {
            state,
            input: input.clone(),
            measured: input.clone(),
            key,
            cells: vec![values],
            filtered: Vec::new(),
            is_key_only: None,
        }
    }

    /// For a state of aggregates or a table, whose rows are measured once they are prepared.
    pub fn of_prepared(def: &StateDef, input: &Fields) -> Self {
        let aggregation = &def.aggregation;
        let mut cells = vec![Vec::new()];
        let mut filtered = Vec::new();
        if matches!(def.holds, Holds::Windows(..)) && !def.keeps_totals() {
            cells[0].extend(0..aggregation.prepared.len());
        } else {
            for (member, arguments) in aggregation.members.iter().zip(&aggregation.arguments) {
                if member.filter.is_some() {
                    filtered.push(arguments.clone());
                }
                match member.aggregate.keeps {
                    Keeps::Value | Keeps::Items => cells[0].extend(arguments.clone()),
                    Keeps::Elements => cells.push(arguments.clone().collect()),
                    Keeps::Nothing | Keeps::Total | Keeps::Hashes => {}
                }
            }
        }
        let key = (0..def.key.len()).collect();
        Self { measured: aggregation.prepared.clone(), cells, filtered, ..Self::new(&def.name, input, key, Vec::new()) }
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
    pub(crate) fn keep(&self, input: &Chunk, measured: Chunk, out: &mut Output<'_>) -> Result<Chunk> {
        let bound = |column: usize| most_bytes(&measured.columns[column], &self.measured[column].ty);
        if total(&self.key, bound).saturating_add(self.largest_cell(bound)) <= MAX_ROW_BYTES {
            return Ok(measured);
        }
        let columns = measured.views(&self.measured);
        let mut keep = vec![true; measured.len()];
        let mut encoded = Vec::new();
        let mut sizes = Vec::new();
        for (row, fits) in keep.iter_mut().enumerate() {
            sizes.clear();
            for column in &columns {
                encoded.clear();
                key::encode(&mut encoded, &column.get(row));
                sizes.push(encoded.len());
            }
            for arguments in &self.filtered {
                if columns[arguments.end].get(row) != Value::Bool(true) {
                    sizes[arguments.clone()].fill(0);
                }
            }
            let key = total(&self.key, |column| sizes[column]);
            let is_key_only = self.is_key_only.as_ref().is_some_and(|is_key_only| is_key_only(&measured, row));
            let values = if is_key_only { 0 } else { self.largest_cell(|column| sizes[column]) };
            if key + values > MAX_ROW_BYTES {
                *fits = false;
                let cause = if key > MAX_ROW_BYTES {
                    too_large("key", key, &self.state)
                } else {
                    too_large("row", key + values, &self.state)
                };
                out.reject_because(input, &self.input, row, cause)?;
            }
        }
        drop(columns);
        measured.filter(&keep.into())
    }

    fn largest_cell(&self, size: impl Fn(usize) -> usize) -> usize {
        self.cells.iter().map(|columns| total(columns, &size)).max().unwrap_or(0)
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

fn total(columns: &[usize], size: impl Fn(usize) -> usize) -> usize {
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
