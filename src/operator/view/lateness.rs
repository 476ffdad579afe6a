//! Where a view that closes meets event time: late records are kept out at its start, and rows are stamped at its end.

use crate::{
    base::{Result, planted},
    data::{Chunk, NO_WATERMARK},
    expr::Expression,
    runtime::{Batch, EventClock, LateRows, Operator, Output, Time, TimeOf, Times},
};
use arrow::{
    array::{AsArray, BooleanArray, UInt32Array},
    datatypes::{TimestampMicrosecondType, UInt32Type},
};
use std::sync::Arc;

/// What decides which records of one input are late. Such a record is left out of all the view's scans.
pub(super) struct GatePlan {
    pub scans: Vec<ScanRule>,
    pub close_after: i64,
    pub rows: LateRows,
    /// The clocks of all inputs, if their end closes every row.
    pub finite_clocks: Vec<usize>,
    pub reaches: Vec<TimeOf>,
}

/// A [`LateRule`](crate::sql::LateRule), compiled.
pub(super) struct ScanRule {
    pub time: TimeOf,
    /// It is over the input's fields at `positions`.
    pub condition: Option<Expression>,
    pub positions: Vec<usize>,
}

/// The event time of the last record that could change a row which was stored, given that of the last which came.
pub(super) fn reach_of(reaches: &[TimeOf], last_record: i64) -> i64 {
    reaches.iter().map(|reach| reach.times().at(last_record)).fold(last_record, i64::max)
}

pub(super) struct Gate {
    plan: Arc<GatePlan>,
    /// One for each scan.
    times: Vec<Times>,
    /// The end of an earlier run's input has closed the rows that a record up to this time would change.
    sealed: i64,
}

impl Gate {
    pub fn new(plan: &Arc<GatePlan>, batch: &Batch) -> Self {
        let closed = EventClock::merged(&batch.stream().clocks.lock(), &plan.finite_clocks).closed;
        Self {
            plan: plan.clone(),
            times: plan.scans.iter().map(|scan| scan.time.times()).collect(),
            sealed: closed.map_or(NO_WATERMARK, |last_record| reach_of(&plan.reaches, last_record)),
        }
    }
}

impl ScanRule {
    /// Those of some rows that the scan does not drop. A row for which its condition fails is among them.
    fn kept(&self, chunk: &Chunk, mut rows: Vec<u32>, batch: &Batch) -> Result<Vec<u32>> {
        let Some(condition) = &self.condition else { return Ok(rows) };
        let indices = UInt32Array::from(rows.clone());
        let mut chosen = chunk.select(&self.positions).take(&indices)?;
        chosen.columns.push(Arc::new(indices));
        let (judged, verdicts) = condition.evaluate(chosen, batch.time_ms, |_, _, _| Ok(()))?;
        let indices = judged.columns[self.positions.len()].as_primitive::<UInt32Type>().values();
        let is_dropped = |(&row, verdict): (&u32, Option<bool>)| (verdict != Some(true)).then_some(row);
        let dropped: Vec<u32> = indices.iter().zip(verdicts.as_boolean()).filter_map(is_dropped).collect();
        rows.retain(|row| dropped.binary_search(row).is_err());
        Ok(rows)
    }
}

impl Operator for Gate {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let stamps = Time::Event.stamps(&chunk, out.task.batch.time_ms)?;
        let mut late = Vec::new();
        for (scan, times) in self.plan.scans.iter().zip(&mut self.times) {
            let is_closed = |&row: &u32| {
                let stamp = stamps.get(row as usize);
                stamp.time <= self.sealed
                    || (stamp.time < stamp.watermark && times.at(stamp.time) + self.plan.close_after < stamp.watermark)
            };
            let closed: Vec<u32> = (0..chunk.len() as u32).filter(is_closed).collect();
            if !closed.is_empty() {
                late.extend(scan.kept(&chunk, closed, &out.task.batch)?);
            }
        }
        if late.is_empty() {
            return out.emit(chunk);
        }
        late.sort_unstable();
        late.dedup();
        let is_in_time = |row: u32| late.binary_search(&row).is_err() || planted!(LateRowsCount);
        let are_in_time: BooleanArray = (0..chunk.len() as u32).map(is_in_time).collect();
        self.plan.rows.handle(&chunk, late, out)?;
        out.emit(chunk.filter(&are_in_time)?)
    }
}

/// Gives each row the event time that follows from one of its columns. No such row is ever late.
pub(super) struct Restamp {
    pub column: usize,
    pub times: Times,
}

impl Operator for Restamp {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let values = chunk.columns[self.column].as_primitive::<TimestampMicrosecondType>().values();
        let times: Vec<i64> = values.iter().map(|&value| self.times.at(value)).collect();
        let watermarks = vec![NO_WATERMARK; chunk.len()];
        out.emit(chunk.stamped(times, watermarks))
    }
}
