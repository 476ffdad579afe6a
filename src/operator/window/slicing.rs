//! The first half of a window of time, which runs ahead: finds each row's slice, and adds up the rows of each.

use super::{
    lateness::Lateness,
    shape::StoredShape,
    slots::{Bucket, Slots},
};
use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result},
    data::{Chunk, Fields, Stamp, Type, Value},
    logical::Lowering,
    operator::aggregate::{Accumulators, AggregateInput, Aggregation, StatePartials},
    runtime::{Batch, Operator, Output, Routing, RowEmitter, Slice, Slicer, Span, Windows},
};
use arrow::{
    array::{AsArray, Int64Array},
    datatypes::Int64Type,
};
use async_trait::async_trait;
use std::sync::Arc;

/// How many columns a span takes. They are a chunk's last.
pub(super) const SPAN_COLUMNS: usize = 2;

/// Appends each row's span: the first and the last window that it is in, of those that have not ended.
///
/// A row is late if one of its windows has ended. It is still in the others.
pub(super) struct AssignSlices {
    slicer: Slicer,
    lateness: Lateness,
    /// The first window that the end of an earlier run's input did not close.
    first_open: i64,
}

impl AssignSlices {
    pub fn new(shape: &StoredShape, lateness: &Lateness, batch: &Batch) -> Self {
        let (grid, zone) = shape.grid(&batch.manifest);
        let slicer = Slicer::new(Windows { grid, zone });
        let first_open = match lateness.closed(batch) {
            Some(closed) => grid.last_end(slicer.calendar.position(closed)) + grid.slide,
            None => i64::MIN,
        };
        Self { slicer, lateness: lateness.clone(), first_open }
    }
}

impl Operator for AssignSlices {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let stamps = self.lateness.time.stamps(&chunk, out.task.batch.time_ms)?;
        let mut firsts = Vec::with_capacity(chunk.len());
        let mut lasts = Vec::with_capacity(chunk.len());
        let mut late = Vec::new();
        for row in 0..chunk.len() {
            let Stamp { time, watermark } = stamps.get(row);
            let Slice { mut span, first_end, .. } = *self.slicer.slice_at(time);
            if watermark >= first_end || span.first < self.first_open {
                late.push(row as u32);
                let Slicer { grid, calendar, .. } = &self.slicer;
                span.first = grid.first_end(calendar.position(watermark.max(time))).max(self.first_open);
            }
            firsts.push(span.first);
            lasts.push(span.last);
        }
        let mut has_window = None;
        if !late.is_empty() {
            has_window = Some(firsts.iter().zip(&lasts).map(|(first, last)| first <= last).collect::<Vec<_>>());
            self.lateness.rows.handle(&chunk, late, out)?;
        }
        chunk.columns.push(Arc::new(Int64Array::from(firsts)));
        chunk.columns.push(Arc::new(Int64Array::from(lasts)));
        if let Some(has_window) = has_window {
            chunk = chunk.filter(&has_window.into())?;
        }
        out.emit(chunk)
    }
}

/// Replaces the group of each row by its slot, given the span in the chunk's last columns.
pub(super) fn assign_slots(chunk: &Chunk, groups: &mut [u32], slots: &mut Slots) {
    let spans = &chunk.columns[chunk.columns.len() - SPAN_COLUMNS..];
    let firsts = spans[0].as_primitive::<Int64Type>().values();
    let lasts = spans[1].as_primitive::<Int64Type>().values();
    for (group, (&first, &last)) in groups.iter_mut().zip(firsts.iter().zip(lasts)) {
        *group = slots.intern(*group, Span { first, last });
    }
}

/// Adds the steps that combine prepared rows by key and slice, and bring each key's results to one partition.
pub(super) fn gather_slices(aggregation: &Arc<Aggregation>, lowering: &mut Lowering<'_>) {
    let combined = aggregation.clone();
    lowering.buffering(move |batch| CombineSlices {
        accumulators: Accumulators::new(&combined),
        keys: Groups::default(),
        slots: Slots::default(),
        held: HeldMemory::new(&batch.memory),
    });
    let rows = StatePartials::new(aggregation, partial_fields());
    lowering.repartition_as(Routing::EncodedKey(aggregation.key.clone()), rows);
}

/// The encoded key, the saved accumulators, and the span.
fn partial_fields() -> Fields {
    Fields::unnamed([Type::Bytes, Type::Bytes, Type::Int, Type::Int])
}

/// Folds a partition's rows into one partial result for each key and slice.
struct CombineSlices {
    /// They have a group for each slot.
    accumulators: Accumulators,
    keys: Groups,
    slots: Slots,
    held: HeldMemory,
}

#[async_trait]
impl Operator for CombineSlices {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let mut slots = AggregateInput::Rows.assign(&self.accumulators.aggregation, &chunk, &mut self.keys);
        assign_slots(&chunk, &mut slots, &mut self.slots);
        self.accumulators.resize(self.slots.all.len());
        let folded = self.accumulators.fold(AggregateInput::Rows, &chunk, &slots);
        folded.map_err(|error| self.accumulators.locate(error, |slot| self.slots.key(slot, &self.keys).fields))?;
        self.held.set(self.keys.memory() + self.slots.memory() + self.accumulators.memory())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let mut rows = RowEmitter::new(&partial_fields());
        let mut saved = Vec::new();
        for (slot, &Bucket { group, span }) in self.slots.all.iter().enumerate() {
            saved.clear();
            self.accumulators.save(slot, &mut saved);
            let key = Value::Bytes(self.keys.key(group as usize).into());
            rows.push(&[key, Value::Bytes(saved[..].into()), span.first.into(), span.last.into()], None, out)?;
        }
        rows.flush(out)
    }
}
