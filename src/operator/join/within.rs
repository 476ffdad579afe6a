//! `join` with `within`, an interval join: pairs the rows of two streams whose times are at most so far apart.

use super::{
    index::{LEFT, RIGHT},
    interval::{IntervalJoin, IntervalJoinPlan},
    sides::{JoinInput, JoinPlan, JoinSide, JoinSpec, KeyPlacement, streams_of},
    waiting::waiting_scan,
};
use crate::{
    base::{Error, Result},
    data::micros,
    logical::{
        Context, Derived, InputSide, Lowering, Meaning, Operation, Pairing, RowOrder, RowTime, StateKind, StateUse,
    },
    runtime::{KeyspaceId, Late, Layout, ROWS_THAT_WAIT, RowLimit, StateDef, Time},
    topology::{StateOption, StateOptions, Stream, Topology},
};
use std::{sync::Arc, time::Duration};

impl Topology {
    /// Joins two streams across batches: rows of equal keys whose times are at most `within` apart. They wait in the state.
    ///
    /// A row that has found no match comes out once the watermark is `within` past it, if the other side is outer. A pair has
    /// the event time of its first side's row, or of its second's if only the first side is outer.
    pub fn join_within(
        &self,
        state: impl Into<StateOptions>,
        within: Duration,
        sides: &[JoinSide],
        names: &[&str],
    ) -> Stream {
        let join = JoinSpec::new(sides, names, KeyPlacement::Leading);
        self.combine(&streams_of(sides), IntervalJoinNode { join, state: state.into(), within })
    }
}

struct IntervalJoinNode {
    join: JoinSpec,
    state: StateOptions,
    within: Duration,
}

impl IntervalJoinNode {
    fn late(&self) -> &Late {
        self.state.late.as_ref().unwrap_or(&Late::Stop)
    }

    /// The kind that format 1 records for the state. It must never be reworded.
    fn kind(&self, join: &JoinPlan, time: Time) -> String {
        let stored_fields = |side: &JoinInput| {
            let fields: Vec<String> = side.kept.iter().map(|&column| side.keyed.fields[column].to_string()).collect();
            fields.join(", ")
        };
        let left = stored_fields(&join.sides[LEFT]);
        let right = stored_fields(&join.sides[RIGHT]);
        format!("rows [{left}] and [{right}] within {} µs of {}", micros(self.within), time.name())
    }

    /// The limit on one side's rows. A row that is late or has a null key never waits.
    fn row_limit(&self, side: &JoinInput) -> RowLimit {
        let keyed = side.keyed.clone();
        let limit = RowLimit::new(&self.state.name, &keyed.fields, keyed.key_columns.clone(), side.kept.clone());
        let can_be_late = self.state.time != Some(Time::Processing);
        limit.sparing(move |chunk, row| {
            let stamp = chunk.stamps().map(|stamps| stamps.get(row));
            let is_late = can_be_late && stamp.is_some_and(|stamp| stamp.time < stamp.watermark);
            is_late || keyed.has_null_key(chunk, row)
        })
    }
}

impl Operation for IntervalJoinNode {
    fn name(&self) -> &'static str {
        "join"
    }

    fn arguments(&self) -> String {
        let within = humantime::format_duration(self.within);
        format!("{} within {within}, in {}", self.join.describe(), self.state.describe())
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let join = self.join.bind(context)?;
        if join.sides.len() != 2 {
            return Err(Error::invalid("a join with `within` is of two streams. For a third, join its rows again"));
        }
        self.state.allow(&[StateOption::Late])?;
        let input = context.input();
        if self.state.time != Some(Time::Processing) {
            check_both_have_time(context)?;
        }
        let time = input.time.choose(self.state.time)?;
        for side in &join.sides {
            context.late_rows(self.late(), &side.keyed.fields)?;
        }
        let output = context.held_back(join.properties(input), time);
        let derived = Derived::writing(output, &self.state.name, StateKind::Hidden(ROWS_THAT_WAIT));
        Ok(Derived { order: RowOrder::MadeBy(join.key_names()), ..derived })
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let time = context.input().time.choose(self.state.time)?;
        let how = inputs[LEFT].of_time(time).with(&self.join.describe()).with(&micros(self.within).to_string());
        Ok(Meaning::made_of(inputs, &context.inputs, how, &self.derive(context)?.output.fields))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let join = self.join.bind(context)?;
        let within = micros(self.within);
        let time = lowering.step_time(context.input().time.choose(self.state.time)?);

        let key = join.sides[LEFT].keyed.key.clone();
        let mut state = StateDef::new(&self.state.name, key, self.kind(&join, time.kind), Vec::new());
        let indexes = state.value(KeyspaceId::OWN, Layout::tagged(0));
        let rows = state.sorted_map(KeyspaceId::OWN, Layout::tagged(1));
        state.timers(KeyspaceId::OWN, &time).output = lowering.output_clock(&time, within, |time, _| time);
        let state = lowering.declare(state);
        lowering.close_at_end(&state.name);

        let late = [
            lowering.late_rows(self.late(), &join.sides[LEFT].keyed.fields)?,
            lowering.late_rows(self.late(), &join.sides[RIGHT].keyed.fields)?,
        ];
        let side = |side: &JoinInput| InputSide { routing: side.keyed.routing(), limit: Some(self.row_limit(side)) };
        lowering.bring_together(join.sides.iter().map(side).collect(), Pairing::AnyBatch);
        let plan = IntervalJoinPlan { state: state.clone(), indexes, rows, join, within, time: time.kind, late };
        let plan = Arc::new(plan);
        lowering.scan_inner_rows_by(&state, waiting_scan(&plan));
        lowering.writer(&state, move |batch| Ok(IntervalJoin::new(&plan, batch)));
        Ok(())
    }
}

/// Refuses a join of which only one side has event time.
fn check_both_have_time(context: &Context<'_>) -> Result<()> {
    let side = match (&context.inputs[LEFT].time, &context.inputs[RIGHT].time) {
        (RowTime::Absent, RowTime::Event(_)) => "this stream's rows",
        (RowTime::Event(_), RowTime::Absent) => "the rows that it joins `with`",
        _ => return Ok(()),
    };
    let cure = "Give their spout an `event_time` too, or set `time: processing`";
    Err(Error::invalid(format!("{side} have no event time, and the other side's have. {cure}")))
}
