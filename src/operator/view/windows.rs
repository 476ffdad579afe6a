//! `TUMBLE` and `HOP`. They keep nothing: a window is only two more columns, which later operators group or join by.

use crate::{
    base::{Result, planted},
    data::{Chunk, Type},
    runtime::{Operator, Output, Slicer, Windows, rows_a_chunk},
};
use arrow::{
    array::{AsArray, TimestampMicrosecondBuilder},
    datatypes::TimestampMicrosecondType,
};
use std::{ops::Range, sync::Arc};

/// Emits each row once for each of its windows, with that window's start and end.
pub(super) struct AddWindows {
    /// The column of the rows' times.
    time: usize,
    slicer: Slicer,
    /// The rows of the chunk that are yet to be emitted, one for each of the bounds.
    rows: Vec<u32>,
    bounds: [TimestampMicrosecondBuilder; 2],
}

impl AddWindows {
    pub fn new(time: usize, windows: Windows) -> Self {
        let bounds = [(); 2].map(|()| TimestampMicrosecondBuilder::new().with_data_type(Type::Timestamp.arrow()));
        Self { time, slicer: Slicer::new(windows), rows: Vec::new(), bounds }
    }

    fn add(&mut self, row: usize, window: Option<Range<i64>>) {
        self.rows.push(row as u32);
        self.bounds[0].append_option(window.as_ref().map(|window| window.start));
        self.bounds[1].append_option(window.map(|window| window.end));
    }

    fn flush(&mut self, chunk: &Chunk, out: &mut Output<'_>) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let is_each_once = rows.iter().copied().eq(0..chunk.len() as u32);
        let mut part = if is_each_once { chunk.clone() } else { chunk.take(&rows.into())? };
        for bounds in &mut self.bounds {
            part.columns.push(Arc::new(bounds.finish()));
        }
        out.emit(part)
    }
}

impl Operator for AddWindows {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let grid = self.slicer.grid;
        let most_rows = if grid.length == grid.slide { usize::MAX } else { rows_a_chunk(chunk.widest_row()) };
        for (row, time) in chunk.columns[self.time].as_primitive::<TimestampMicrosecondType>().iter().enumerate() {
            let Some(time) = time else {
                self.add(row, None);
                continue;
            };
            let span = self.slicer.slice_at(time).span;
            let last = if planted!(HopHasOneWindow) { span.first } else { span.last };
            for end in (span.first..=last).step_by(grid.slide as usize) {
                let window = self.slicer.bounds(end);
                self.add(row, Some(window));
                if self.rows.len() >= most_rows {
                    self.flush(&chunk, out)?;
                }
            }
        }
        self.flush(&chunk, out)
    }
}
