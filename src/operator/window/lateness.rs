//! What a window of time needs to know of rows that come too late.

use crate::{
    base::Result,
    logical::Lowering,
    runtime::{Batch, EventClock, Late, LateRows, Time},
};

#[derive(Clone)]
pub(super) struct Lateness {
    pub time: Time,
    pub rows: LateRows,
    /// The event clocks of the window's input, if that is finite.
    finite_clocks: Vec<usize>,
}

impl Lateness {
    pub fn new(time: Time, late: &Late, lowering: &mut Lowering<'_>) -> Result<Self> {
        let context = lowering.context;
        let rows = lowering.late_rows(late, context.fields())?;
        let finite_clocks = if lowering.output.is_finite { lowering.step_time(time).clocks } else { Vec::new() };
        Ok(Self { time, rows, finite_clocks })
    }

    /// The time up to which the end of an earlier run's input has closed every window, if it has.
    pub fn closed(&self, batch: &Batch) -> Option<i64> {
        EventClock::merged(&batch.stream().clocks.lock(), &self.finite_clocks).closed
    }
}
