//! A few thousand rows of a batch, column by column, and where they came from.

use super::{
    column::{Column, ColumnBuilder},
    fields::Fields,
    time::Stamps,
    value::Value,
};
use crate::base::Result;
use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array},
    compute::{FilterBuilder, concat, take},
};
use std::{fmt, sync::Arc};

pub(crate) const CHUNK_ROWS: usize = 8192;

/// A Kafka partition, or a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    /// A topic or a path.
    pub source: Arc<str>,
    pub partition: Option<i32>,
}

/// One record of an origin: its offset in Kafka, or its line in a file.
pub(crate) struct Place<'a> {
    pub origin: &'a Origin,
    pub offset: i64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            Some(partition) => write!(f, "topic {}, partition {partition}", self.source),
            None => write!(f, "file {}", self.source),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} {}", self.origin, self.origin.partition.map_or("line", |_| "offset"), self.offset)
    }
}

/// The columns carry no names: the plan knows each stream's fields, by position.
#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    pub columns: Vec<ArrayRef>,
    /// Which of its inputs a step of several has it from.
    pub side: usize,
    rows: usize,
    /// The record behind each row, until an aggregate mixes them.
    places: Option<(Origin, Int64Array)>,
    /// Each row's event time and mark, where its spout has them.
    stamps: Option<[Int64Array; 2]>,
}

impl Chunk {
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self { columns, side: 0, rows, places: None, stamps: None }
    }

    pub fn placed(self, origin: Origin, offsets: Vec<i64>) -> Self {
        Self { places: Some((origin, offsets.into())), ..self }
    }

    pub fn stamped(self, times: impl Into<Int64Array>, marks: Vec<i64>) -> Self {
        Self { stamps: Some([times.into(), marks.into()]), ..self }
    }

    pub fn stamps(&self) -> Option<Stamps<'_>> {
        self.stamps.as_ref().map(|[times, marks]| Stamps::Each { times: times.values(), marks: marks.values() })
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.places.as_ref().map(|(origin, _)| origin)
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    pub fn place(&self, row: usize) -> Option<Place<'_>> {
        self.places.as_ref().map(|(origin, offsets)| Place { origin, offset: offsets.value(row) })
    }

    pub fn views(&self, fields: &Fields) -> Vec<Column<'_>> {
        self.columns.iter().zip(fields.iter()).map(|(array, field)| Column::new(array, &field.ty)).collect()
    }

    pub fn select(&self, indices: &[usize]) -> Self {
        let columns = indices.iter().map(|&index| self.columns[index].clone()).collect();
        Self { columns, side: self.side, rows: self.rows, places: self.places.clone(), stamps: self.stamps.clone() }
    }

    /// Keeps the rows where `keep` is true, and so not those where it is null.
    pub fn filter(self, keep: &BooleanArray) -> Result<Self> {
        if keep.true_count() == self.rows {
            return Ok(self);
        }
        let predicate = FilterBuilder::new(keep).optimize().build();
        self.pick(predicate.count(), |array| Ok(predicate.filter(array)?))
    }

    pub fn take(&self, rows: &UInt32Array) -> Result<Self> {
        self.pick(rows.len(), |array| Ok(take(array, rows, None)?))
    }

    /// Consecutive parts of at most so many rows.
    pub fn split(self, most: usize) -> Result<Vec<Self>> {
        if self.rows <= most {
            return Ok(vec![self]);
        }
        let part = |start: usize| self.take(&(start as u32..self.rows.min(start + most) as u32).collect());
        (0..self.rows).step_by(most).map(part).collect()
    }

    pub fn concat(chunks: &[Self], fields: &Fields) -> Result<Self> {
        if chunks.is_empty() {
            return ChunkBuilder::new(fields, 0).finish();
        }
        let column = |index: usize| concat(&chunks.iter().map(|chunk| &*chunk.columns[index]).collect::<Vec<_>>());
        let (columns, rows) = ((0..fields.len()).map(column), chunks.iter().map(Self::len).sum());
        let stamps = chunks.iter().map(|chunk| chunk.stamps.as_ref()).collect::<Option<Vec<_>>>().map(|all| {
            [0, 1].map(|part| all.iter().flat_map(|stamps| stamps[part].values()).copied().collect::<Vec<_>>().into())
        });
        Ok(Self { stamps, ..Self::new(columns.collect::<Result<_, _>>()?, rows) })
    }

    fn pick(&self, rows: usize, pick: impl Fn(&dyn Array) -> Result<ArrayRef>) -> Result<Self> {
        let columns = self.columns.iter().map(|array| pick(array)).collect::<Result<_>>()?;
        let places = match &self.places {
            Some((origin, offsets)) => Some((origin.clone(), pick(offsets)?.as_primitive().clone())),
            None => None,
        };
        let stamps = match &self.stamps {
            Some([times, marks]) => Some([pick(times)?.as_primitive().clone(), pick(marks)?.as_primitive().clone()]),
            None => None,
        };
        Ok(Self { columns, side: self.side, rows, places, stamps })
    }

    pub fn memory(&self) -> usize {
        let places = self.places.as_ref().map_or(0, |(_, offsets)| offsets.get_buffer_memory_size());
        let stamps = self.stamps.as_ref().map_or(0, |_| 2 * size_of::<i64>() * self.rows);
        places + stamps + self.columns.iter().map(|array| array.get_array_memory_size()).sum::<usize>()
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

    pub fn push(&mut self, row: &[Value<'_>]) -> Result<()> {
        self.rows += 1;
        self.columns.iter_mut().zip(row).try_for_each(|(column, value)| column.push(value))
    }

    pub fn finish(self) -> Result<Chunk> {
        Ok(Chunk::new(self.columns.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?, self.rows))
    }
}
