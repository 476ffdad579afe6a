//! The operations that a window is made of.

use super::{aggregates::Agg, options::StateOptions, stream::Tip, timing::StepTime};
use crate::{
    base::{Error, Result},
    operator::{CombineSlices, CountWindow, Feed, SessionWindow, Slice, TimeWindow, Totals, WINDOW_HEAD, WindowShape},
    runtime::{Access, Batch, EventClock, Holds, Late, Routing, Time, TimerSpec},
};

impl Tip<'_> {
    pub(super) fn window(
        &mut self,
        key: &[String],
        state: &StateOptions,
        shape: WindowShape,
        aggregates: Vec<Agg>,
    ) -> Result<()> {
        let WindowShape::Count(grid) = shape else { return self.window_of_time(key, state, shape, aggregates) };
        let cure = "A size with no unit counts rows: for a window of time, write one such as 60s";
        state.allow(&["ttl"]).map_err(|error| error.advise(cure))?;
        let aggregation = self.aggregation(key, aggregates)?;
        let (ttl, access) = self.ttl(state, WINDOW_HEAD)?;
        let def = self.define(&state.name, Holds::Windows(shape, Time::Processing), &aggregation, ttl)?;
        self.prepare_for(&def, 0..0)?;
        self.gather(&aggregation, false, Routing::by_no_key())?;
        self.add(shape.fields(&def)?, access, move |batch| CountWindow::new(&def, grid, batch))
    }

    fn window_of_time(
        &mut self,
        key: &[String],
        state: &StateOptions,
        shape: WindowShape,
        aggregates: Vec<Agg>,
    ) -> Result<()> {
        state.allow(&["late"])?;
        let (by, input, is_finite) =
            (self.step_time(state.time)?, self.fields(), self.graph.nodes[self.node].is_finite);
        if state.late.is_none() && by.time == Time::Event && !is_finite {
            return Err(Error::invalid(
                "its input has no end, so it must say what becomes of a row that comes after its window has ended. \
                 Add `late: drop`, `late: stop`, or a sink such as `late: {kafka: {topic: NAME}}`",
            ));
        }
        let late = self.late_rows(state.late.as_ref().unwrap_or(&Late::Stop), input.clone())?;
        let StepTime { time, clocks } = by.clone();
        let closed =
            move |batch: &Batch| EventClock::merged(&batch.clocks.lock(), &clocks).closed.filter(|_| is_finite);
        let onward = self.onward(&by, 0, Some(shape));
        let clock = onward.as_ref().map(|onward| onward.clock);
        let timed = TimerSpec { fan_out: shape.fan_out(), onward, ..TimerSpec::new(&state.name, time, by.clocks) };
        let access = self.time_state(timed, &state.name);

        if let WindowShape::Time(grid, zone) = shape {
            self.add(input.clone(), Access::default(), move |batch| {
                Ok(Slice::new(grid, zone, time, late.clone(), closed(batch)))
            })?;
            let aggregation = self.aggregation(key, aggregates)?;
            let def = self.define(&state.name, Holds::Windows(shape, time), &aggregation, None)?;
            self.prepare_for(&def, input.len()..input.len() + 2)?;
            let feed = if def.keeps_totals() {
                let combined = def.clone();
                self.add(CombineSlices::fields(), Access::default(), move |_| {
                    Ok(CombineSlices::new(Totals::partial(&combined)))
                })?;
                self.repartition_for(&aggregation, Feed::Partials, Routing::EncodedKey).map(|()| Feed::Partials)?
            } else {
                self.gather(&aggregation, false, Routing::by_no_key())?
            };
            self.add(shape.fields(&def)?, access, move |batch| TimeWindow::new(&def, grid, zone, time, feed, batch))?;
        } else if let WindowShape::Session { gap, max_length } = shape {
            let aggregation = self.aggregation(key, aggregates)?;
            let def = self.define(&state.name, Holds::Windows(shape, time), &aggregation, None)?;
            self.prepare_for(&def, 0..late.sink.as_ref().map_or(0, |_| input.len()))?;
            self.gather(&aggregation, false, Routing::by_no_key())?;
            self.add(shape.fields(&def)?, access, move |batch| {
                SessionWindow::new(&def, (gap, max_length), time, late.clone(), closed(batch), batch)
            })?;
        }
        self.hold_back(&state.name, clock);
        Ok(())
    }
}
