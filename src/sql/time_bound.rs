//! What the watermark tells of a relation: which of its rows will never again be inserted or deleted.

use super::relation::Closing;
use crate::{data::Field, runtime::TimeOf};

/// Each row of some relation has a **time**, and is **final** once the relation's clock is more than `delay` past that.
#[derive(Clone)]
pub(super) struct TimeBound {
    /// Each of these gives that same time, as a window's start and its end both give its last instant. None is ever null.
    /// One that [overshoots](TimeOf::overshoots) may give a later time.
    pub columns: Vec<(Field, TimeOf)>,
    pub delay: i64,
    /// Given the event time of the last record so far, the greatest of these gives the greatest time of any row.
    pub ceilings: Vec<TimeOf>,
}

impl TimeBound {
    /// How one of its columns gives the time.
    pub fn time_of(&self, wanted: &Field) -> Option<&TimeOf> {
        self.columns.iter().find(|(column, _)| column == wanted).map(|(_, time)| time)
    }

    /// For a relation that has only these columns.
    pub fn among(mut self, columns: &[Field]) -> Self {
        self.columns.retain(|(column, _)| columns.contains(column));
        self
    }

    /// For a relation that has each column of `new` in the place of the one of `old` with the same index.
    pub fn renamed(&self, old: &[Field], new: &[Field]) -> Self {
        let rename = |(old, new): (&Field, &Field)| Some((new.clone(), self.time_of(old)?.clone()));
        Self { columns: old.iter().zip(new).filter_map(rename).collect(), ..self.clone() }
    }

    /// For the rows of both relations together.
    pub fn merged(&self, other: &Self) -> Self {
        let mut ceilings = self.ceilings.clone();
        ceilings.extend(other.ceilings.iter().filter(|ceiling| !self.ceilings.contains(ceiling)).cloned());
        let columns = self.columns.iter().filter(|column| other.columns.contains(column)).cloned().collect();
        Self { columns, delay: self.delay.max(other.delay), ceilings }
    }

    pub fn with_delay(&self, delay: i64) -> Self {
        Self { delay, ..self.clone() }
    }

    /// `column` must be one of its own.
    pub fn closing(&self, column: &Field, waits: bool) -> Closing {
        let time = self.time_of(column).expect("the column gives the time").clone();
        Closing { column: column.clone(), time, delay: self.delay, waits }
    }
}

/// The first bound that has any of these columns, and the column to close by.
///
/// The bound loses the columns that may give an earlier time than that one, since rows are not final by then.
pub(super) fn bound_of(bounds: &[TimeBound], columns: &[Field]) -> Option<(TimeBound, Field)> {
    bounds.iter().find_map(|bound| {
        let known = columns.iter().filter_map(|column| Some((column, bound.time_of(column)?.overshoots())));
        let (column, overshoots) = known.min_by_key(|&(_, overshoots)| overshoots)?;
        let mut bound = bound.clone();
        bound.columns.retain(|(_, time)| time.overshoots() >= overshoots);
        Some((bound, column.clone()))
    })
}

/// How much later the time that `to` gives may be than the one that `from` gives, of a value at most `most` later.
pub(super) fn lead(from: &TimeOf, to: &TimeOf, most: i64) -> i64 {
    let by_distances = most.saturating_add(*to.distances().end()).saturating_sub(*from.distances().start());
    if from == to && most <= 0 { by_distances.min(0) } else { by_distances }
}
