//! The first half of a window of time, which runs ahead: finds each row's slice, and adds up the rows of each.

use super::{
    grid::{Calendar, Grid},
    slots::{Slots, Span},
};
use crate::{
    aggregate::Groups,
    base::Result,
    data::{Chunk, Fields, Stamp, Type, Value},
    operator::aggregate::{Feed, Totals},
    runtime::{HeldMemory, LateRows, Operator, Output, Time},
};
use arrow::{
    array::{AsArray, Int64Array},
    datatypes::Int64Type,
};
use async_trait::async_trait;
use chrono_tz::Tz;
use std::{ops::Range, sync::Arc};

/// Appends two columns: the first and the last window that the row is in, of those that have not ended.
///
/// A row is late if one of its windows has. It is still in the others.
pub(crate) struct Slice {
    grid: Grid,
    calendar: Calendar,
    time: Time,
    late: LateRows,
    /// The first window that the end of an earlier run's input did not close.
    first_open: i64,
    /// The last row's slice: its instants, its span, and the instant at which its first window ends.
    recent: (Range<i64>, Span, i64),
}

impl Slice {
    pub fn new(grid: Grid, zone: Option<Tz>, time: Time, late: LateRows, closed: Option<i64>) -> Self {
        let calendar = Calendar::new(grid, zone);
        let first_open = closed.map_or(i64::MIN, |closed| grid.last_end(calendar.position(closed)) + grid.slide);
        Self { grid, calendar, time, late, first_open, recent: Default::default() }
    }

    fn find(&mut self, time: i64) {
        let (Grid { length, slide, .. }, position) = (self.grid, self.calendar.position(time));
        let (first, last) = (self.grid.first_end(position), self.grid.last_end(position));
        let [from, to, end] = [(first - slide).max(last - length), first.min(last - length + slide), first]
            .map(|position| self.calendar.instant(position));
        self.recent = (from..to, (first, last), end);
    }
}

impl Operator for Slice {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (stamps, mut late) = (self.time.stamps(&chunk, &out.task.batch)?, Vec::new());
        let span = |row: usize| {
            let Stamp { time, mark } = stamps.get(row);
            if !self.recent.0.contains(&time) {
                self.find(time);
            }
            let (_, (first, last), end) = self.recent;
            if mark < end && first >= self.first_open {
                return (first, last);
            }
            late.push(row as u32);
            (self.grid.first_end(self.calendar.position(mark.max(time))).max(self.first_open), last)
        };
        let (firsts, lasts): (Vec<i64>, Vec<i64>) = (0..chunk.len()).map(span).collect();
        let keep = (!late.is_empty())
            .then(|| firsts.iter().zip(&lasts).map(|(first, last)| first <= last).collect::<Vec<_>>());
        self.late.handle(&chunk, late, out)?;
        chunk.columns.extend([firsts, lasts].map(|ends| Arc::new(Int64Array::from(ends)) as _));
        out.emit(if let Some(keep) = keep { chunk.filter(&keep.into())? } else { chunk })
    }
}

/// Turns each row's group into its slot, by the chunk's last two columns.
pub(super) fn place(chunk: &Chunk, assigned: &mut [u32], slots: &mut Slots) {
    let [firsts, lasts] =
        [2, 1].map(|back| chunk.columns[chunk.columns.len() - back].as_primitive::<Int64Type>().values());
    for (group, (&first, &last)) in assigned.iter_mut().zip(firsts.iter().zip(lasts)) {
        *group = slots.intern(*group, (first, last));
    }
}

/// As [`Combine`](crate::operator::aggregate::Combine), with a partial result for each key and slice.
pub(crate) struct CombineSlices {
    totals: Totals,
    groups: Groups,
    slots: Slots,
    held: HeldMemory,
}

impl CombineSlices {
    pub fn new(totals: Totals) -> Self {
        Self { totals, groups: Groups::default(), slots: Slots::default(), held: HeldMemory::default() }
    }

    pub fn fields() -> Fields {
        Fields::unnamed([Type::Bytes, Type::Bytes, Type::Int, Type::Int])
    }
}

#[async_trait]
impl Operator for CombineSlices {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let mut assigned = self.totals.assign(Feed::Rows, &chunk, &mut self.groups);
        place(&chunk, &mut assigned, &mut self.slots);
        self.totals.resize(self.slots.all.len());
        let key_of = |slot: usize| self.groups.key(self.slots.all[slot].0 as usize);
        self.totals.fold(Feed::Rows, &chunk, &assigned).map_err(|error| self.totals.locate(error, key_of))?;
        self.held.set(self.groups.memory() + self.slots.memory() + self.totals.memory(), out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (mut rows, mut saved) = (out.rows(Self::fields()), Vec::new());
        for (slot, &(group, (first, last))) in self.slots.all.iter().enumerate() {
            saved.clear();
            self.totals.save(slot, &mut saved);
            let key = self.groups.key(group as usize);
            rows.push(
                &[Value::Bytes(key.into()), Value::Bytes(saved[..].into()), first.into(), last.into()],
                None,
                out,
            )?;
        }
        rows.flush(out)
    }
}
