//! A few thousand rows of a batch, column by column, with what travels beside them.

use super::{
    column::Column,
    column_builder::ColumnBuilder,
    fields::Fields,
    origin::{Origin, Place},
    time::Stamps,
    value::Value,
};
use crate::base::Result;
use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array},
    compute::{FilterBuilder, concat, take},
};

/// The most rows that a spout or a step should put in one chunk.
pub(crate) const CHUNK_ROWS: usize = 8192;
/// A step that repeats or makes large rows ends a chunk at about this size, since only then is its memory counted.
pub(crate) const CHUNK_BYTES: usize = 2 << 20;

/// A *chunk* is a run of one batch's rows, held as one Arrow array for each field. Steps take and emit chunks.
///
/// The columns carry no names: the plan knows each stream's fields, by position. So projecting and merging cost
/// nothing, and a step may append columns for the next step that no field names. A clone shares the arrays.
///
/// Every column has one value for each row, and so have the places, the stamps and the weights. A chunk may have rows and no
/// columns, as for `count(*)`.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub columns: Vec<ArrayRef>,
    /// For a step that has several inputs, such as a join: the index of the input that this chunk came from.
    pub side: usize,
    rows: usize,
    /// The record behind each row, until an aggregate mixes the rows.
    places: Option<PlaceColumn>,
    /// Each row's stamp, where its spout has event time.
    stamps: Option<StampColumns>,
    /// In a view, how many copies each row adds. A negative weight deletes so many. With none, each row adds one.
    weights: Option<Int64Array>,
}

/// The [`Place`] of each row. All rows of a chunk have one origin.
#[derive(Clone, Debug)]
struct PlaceColumn {
    origin: Origin,
    offsets: Int64Array,
}

/// The [`Stamp`](super::time::Stamp) of each row.
#[derive(Clone, Debug)]
struct StampColumns {
    times: Int64Array,
    watermarks: Int64Array,
}

impl Chunk {
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        let chunk = Self { columns, side: 0, rows, places: None, stamps: None, weights: None };
        debug_assert!(chunk.is_rectangular(), "each column of a chunk must have one value a row");
        chunk
    }

    /// Notes which record of `origin` each row came from.
    pub fn placed(self, origin: Origin, offsets: Vec<i64>) -> Self {
        debug_assert_eq!(offsets.len(), self.rows, "each row must have one offset");
        Self { places: Some(PlaceColumn { origin, offsets: offsets.into() }), ..self }
    }

    /// Gives each row its event time, and the watermark that it met.
    pub fn stamped(self, times: impl Into<Int64Array>, watermarks: Vec<i64>) -> Self {
        let times = times.into();
        debug_assert!(times.len() == self.rows && watermarks.len() == self.rows, "each row must have one stamp");
        Self { stamps: Some(StampColumns { times, watermarks: watermarks.into() }), ..self }
    }

    pub fn weighted(self, weights: Vec<i64>) -> Self {
        debug_assert_eq!(weights.len(), self.rows, "each row must have one weight");
        Self { weights: Some(weights.into()), ..self }
    }

    /// The same rows with no weights, and those that they had.
    pub fn split_off_weights(self) -> (Self, Int64Array) {
        let weights = self.weights.clone().unwrap_or_else(|| Int64Array::from_value(1, self.rows));
        (Self { weights: None, ..self }, weights)
    }

    pub fn weights(&self) -> Option<&[i64]> {
        self.weights.as_ref().map(|weights| &weights.values()[..])
    }

    #[inline]
    pub fn weight(&self, row: usize) -> i64 {
        self.weights.as_ref().map_or(1, |weights| weights.value(row))
    }

    /// Steps append to `columns` directly, so this is checked again wherever rows are read or picked.
    fn is_rectangular(&self) -> bool {
        self.columns.iter().all(|array| array.len() == self.rows)
    }

    pub fn stamps(&self) -> Option<Stamps<'_>> {
        let stamps = self.stamps.as_ref()?;
        Some(Stamps::Each { times: stamps.times.values(), watermarks: stamps.watermarks.values() })
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.places.as_ref().map(|places| &places.origin)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// The record that a row came from, if that is still known.
    pub fn place(&self, row: usize) -> Option<Place<'_>> {
        let places = self.places.as_ref()?;
        Some(Place { origin: &places.origin, offset: places.offsets.value(row) })
    }

    /// A view of each column that `fields` names. The columns after those are left out.
    pub fn views(&self, fields: &Fields) -> Vec<Column<'_>> {
        debug_assert!(self.is_rectangular(), "each column of a chunk must have one value a row");
        self.columns.iter().zip(fields.iter()).map(|(array, field)| Column::new(array, &field.ty)).collect()
    }

    /// The same rows, with only the columns at these indices.
    pub fn select(&self, indices: &[usize]) -> Self {
        let columns = indices.iter().map(|&index| self.columns[index].clone()).collect();
        let Self { side, rows, places, stamps, weights, .. } = self;
        Self {
            columns,
            side: *side,
            rows: *rows,
            places: places.clone(),
            stamps: stamps.clone(),
            weights: weights.clone(),
        }
    }

    /// Keeps the rows where `keep` is true, and so not those where it is null.
    pub fn filter(self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.rows {
            return Ok(self);
        }
        let predicate = FilterBuilder::new(keep).optimize().build();
        self.pick(predicate.count(), |array| Ok(predicate.filter(array)?))
    }

    /// The rows at these indices, in this order.
    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        self.pick(rows.len(), |array| Ok(take(array, rows, None)?))
    }

    /// Splits the chunk into consecutive parts of at most `max_rows` rows.
    pub fn split(self, max_rows: usize) -> Result<Vec<Self>> {
        if self.rows <= max_rows {
            return Ok(vec![self]);
        }
        let mut parts = Vec::new();
        for start in (0..self.rows).step_by(max_rows) {
            let end = self.rows.min(start + max_rows);
            let indices: UInt32Array = (start as u32..end as u32).collect();
            parts.push(self.take(&indices)?);
        }
        Ok(parts)
    }

    /// The rows of all the chunks, with the columns that `fields` names. Stamps are kept if every chunk has them.
    /// Places are lost.
    pub fn concat(chunks: &[Self], fields: &Fields) -> Result<Self> {
        debug_assert!(chunks.iter().all(|chunk| chunk.weights.is_none()), "the weights would be lost");
        if chunks.is_empty() {
            return ChunkBuilder::new(fields, 0).finish();
        }
        let mut columns = Vec::with_capacity(fields.len());
        for index in 0..fields.len() {
            let arrays: Vec<&dyn Array> = chunks.iter().map(|chunk| &*chunk.columns[index]).collect();
            columns.push(concat(&arrays)?);
        }
        let rows = chunks.iter().map(Self::len).sum();
        Ok(Self { stamps: Self::concat_stamps(chunks), ..Self::new(columns, rows) })
    }

    fn concat_stamps(chunks: &[Self]) -> Option<StampColumns> {
        let mut times: Vec<i64> = Vec::new();
        let mut watermarks: Vec<i64> = Vec::new();
        for chunk in chunks {
            let stamps = chunk.stamps.as_ref()?;
            times.extend_from_slice(stamps.times.values());
            watermarks.extend_from_slice(stamps.watermarks.values());
        }
        Some(StampColumns { times: times.into(), watermarks: watermarks.into() })
    }

    /// Applies one choice of `rows` rows to the columns, the places, the stamps and the weights alike.
    fn pick(&self, rows: usize, pick: impl Fn(&dyn Array) -> Result<ArrayRef>) -> Result<Self> {
        debug_assert!(self.is_rectangular(), "each column of a chunk must have one value a row");
        let pick_ints = |ints: &Int64Array| -> Result<Int64Array> { Ok(pick(ints)?.as_primitive().clone()) };
        let columns = self.columns.iter().map(|array| pick(array)).collect::<Result<_>>()?;
        let places = match &self.places {
            Some(places) => Some(PlaceColumn { origin: places.origin.clone(), offsets: pick_ints(&places.offsets)? }),
            None => None,
        };
        let stamps = match &self.stamps {
            Some(stamps) => {
                Some(StampColumns { times: pick_ints(&stamps.times)?, watermarks: pick_ints(&stamps.watermarks)? })
            }
            None => None,
        };
        let weights = self.weights.as_ref().map(pick_ints).transpose()?;
        Ok(Self { columns, side: self.side, rows, places, stamps, weights })
    }

    /// No row takes more bytes than this, as far as its values can be large.
    pub fn widest_row(&self) -> usize {
        self.columns.iter().map(widest_value).sum()
    }

    /// The bytes that the chunk holds, for the memory budget.
    pub fn memory(&self) -> usize {
        let mut bytes: usize = self.columns.iter().map(|array| array.get_array_memory_size()).sum();
        if let Some(places) = &self.places {
            bytes += places.offsets.get_buffer_memory_size();
        }
        if self.stamps.is_some() {
            bytes += 2 * size_of::<i64>() * self.rows;
        }
        bytes + self.weights().map_or(0, size_of_val)
    }
}

fn widest_value(array: &ArrayRef) -> usize {
    let longest = |offsets: &[i32]| offsets.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0) as usize;
    if let Some(texts) = array.as_string_opt::<i32>() {
        longest(texts.value_offsets())
    } else if let Some(bytes) = array.as_binary_opt::<i32>() {
        longest(bytes.value_offsets())
    } else if let Some(lists) = array.as_list_opt::<i32>() {
        longest(lists.value_offsets()).saturating_mul(widest_value(lists.values())).min(array.get_array_memory_size())
    } else {
        size_of::<i128>()
    }
}

/// Builds a chunk row by row.
pub(crate) struct ChunkBuilder {
    columns: Vec<ColumnBuilder>,
    rows: usize,
}

impl ChunkBuilder {
    pub fn new(fields: &Fields, rows: usize) -> Self {
        Self { columns: fields.iter().map(|field| ColumnBuilder::new(&field.ty, rows)).collect(), rows: 0 }
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    /// About how many bytes its texts and lists take.
    #[inline]
    pub fn variable_bytes(&self) -> usize {
        self.columns.iter().map(ColumnBuilder::variable_bytes).sum()
    }

    /// Appends a row, which must have a value for each field. After an error, the builder must not be used again.
    pub fn push(&mut self, row: &[Value<'_>]) -> Result<()> {
        self.push_values(row)
    }

    /// As [`Self::push`], for values that do not lie together.
    #[inline]
    pub fn push_values<'a>(&mut self, row: impl IntoIterator<Item = &'a Value<'a>>) -> Result<()> {
        self.rows += 1;
        for (column, value) in self.columns.iter_mut().zip(row) {
            column.push(value)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Chunk> {
        let columns = self.columns.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?;
        Ok(Chunk::new(columns, self.rows))
    }
}
