//! Which time each stream goes by, and which clocks its steps follow.

use super::{options::StateOptions, stream::Tip};
use crate::{
    base::{Error, Result},
    data::{Fields, micros},
    operator::WindowShape,
    runtime::{Access, Late, LateRows, OutputClock, Time, TimerSpec, Ttl},
    state::TTL_MARK,
};
use std::{collections::BTreeSet, sync::Arc};

/// The event time of a stream's rows.
#[derive(Clone)]
pub(crate) enum RowTime {
    /// No spout upstream has one.
    Absent,
    /// With the clocks that say how far it has come.
    Event(Vec<usize>),
    /// Some have, and this step did not keep it.
    Lost(Arc<str>),
}

impl RowTime {
    /// Of a stream that has the rows of all these.
    pub(super) fn merged<'a>(inputs: impl Iterator<Item = &'a Self>) -> Self {
        let merge = |a, b| match (a, b) {
            (Self::Event(a), Self::Event(b)) => {
                Self::Event(Vec::from_iter(a.into_iter().chain(b).collect::<BTreeSet<_>>()))
            }
            (Self::Absent, Self::Absent) => Self::Absent,
            (Self::Lost(step), _) | (_, Self::Lost(step)) => Self::Lost(step),
            _ => Self::Lost("a merge or join with a spout that has no `event_time`".into()),
        };
        inputs.cloned().reduce(merge).unwrap_or(Self::Absent)
    }
}

/// What a whole topology has of time.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    /// For each clock, the spouts whose rows it speaks for.
    pub clocks: Vec<Vec<usize>>,
    pub timed: Vec<TimerSpec>,
    pub merged: Vec<Vec<usize>>,
    pub paced: Vec<Vec<usize>>,
    pub late_steps: Vec<Arc<str>>,
}

impl Timing {
    pub(super) fn spouts_of(&self, clocks: &[usize]) -> Vec<usize> {
        Vec::from_iter(clocks.iter().flat_map(|&clock| &self.clocks[clock]).copied().collect::<BTreeSet<_>>())
    }
}

/// The time that a step goes by.
#[derive(Clone)]
pub(super) struct StepTime {
    pub time: Time,
    pub clocks: Vec<usize>,
}

impl Tip<'_> {
    pub(super) fn row_time(&self) -> RowTime {
        self.graph.nodes[self.node].time.clone()
    }

    /// For a step whose rows don't stem from single rows of its input.
    pub(super) fn lose_time(&mut self) {
        if let RowTime::Event(_) = self.row_time() {
            self.graph.nodes[self.node].time = RowTime::Lost(self.rejects.step.clone());
        }
    }

    pub(super) fn step_time(&self, asked: Option<Time>) -> Result<StepTime> {
        match (self.row_time(), asked) {
            (RowTime::Event(clocks), None | Some(Time::Event)) => Ok(StepTime { time: Time::Event, clocks }),
            (RowTime::Absent, None) | (_, Some(Time::Processing)) => {
                Ok(StepTime { time: Time::Processing, clocks: Vec::new() })
            }
            (RowTime::Absent, _) => {
                Err(Error::invalid("it needs event time. Give the spout an `event_time: {field: …}`"))
            }
            (RowTime::Lost(step), _) => Err(Error::invalid(format!(
                "its rows have no event time after {step}. Put this step before that, or set `time: processing`"
            ))),
        }
    }

    /// Registers a state's timers. Gives what the step that writes it needs.
    pub(super) fn time_state(&mut self, timed: TimerSpec, writes: &str) -> Access {
        let (timing, timers) = (&mut self.graph.timing, Some(timed.state.clone()));
        let spouts = timing.spouts_of(&timed.follows);
        timing.merged.push(spouts.clone());
        timing.paced.push(spouts);
        timing.timed.push(timed);
        Access { timers, has_own_timing: true, ..Access::writing(writes) }
    }

    /// A clock for the output of a step that holds rows back.
    pub(super) fn onward(&mut self, by: &StepTime, holds: i64, window: Option<WindowShape>) -> Option<OutputClock> {
        let timing = &mut self.graph.timing;
        (by.time == Time::Event).then(|| {
            timing.clocks.push(timing.spouts_of(&by.clocks));
            OutputClock { clock: timing.clocks.len() - 1, inputs: by.clocks.clone(), holds, window }
        })
    }

    /// To follow the step that was just added. It is closed at the end of finite input.
    pub(super) fn hold_back(&mut self, state: &str, clock: Option<usize>) {
        let node = &mut self.graph.nodes[self.node];
        node.time = clock.map_or(RowTime::Absent, |clock| RowTime::Event(vec![clock]));
        self.graph.final_states.extend(node.is_finite.then(|| state.to_owned()));
    }

    /// A state's `ttl`, and what its step needs. `tag` precedes the fields in its keys.
    pub(super) fn ttl(&mut self, state: &StateOptions, tag: &'static [u8]) -> Result<(Option<Ttl>, Access)> {
        let Some(length) = state.ttl.map(micros) else { return Ok((None, Access::writing(&state.name))) };
        if length == 0 {
            return Err(Error::invalid("a `ttl` must be longer than 0. To keep keys for ever, remove it").about("ttl"));
        }
        let StepTime { time, clocks } = self.step_time(state.time)?;
        let hidden = format!("{}{TTL_MARK} by {}", state.name, time.name());
        let timed =
            TimerSpec { lag: length, adopts: Some((state.name.clone(), tag)), ..TimerSpec::new(&hidden, time, clocks) };
        Ok((Some(Ttl { state: hidden, length, time }), self.time_state(timed, &state.name)))
    }

    pub(super) fn late_rows(&mut self, late: &Late, fields: Fields) -> Result<LateRows> {
        let sink = if let Late::To(sink) = late { Some(self.sink(sink, &fields)?) } else { None };
        self.graph.timing.late_steps.push(self.rejects.step.clone());
        Ok(LateRows { fields, stops: matches!(late, Late::Stop), sink })
    }
}
