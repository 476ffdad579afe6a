//! States of whole rows or of keys alone: tables, their history, and `dedup`.

use super::{
    options::StateOptions,
    states::TridentState,
    stream::{Stream, Tip},
    strings,
    timing::RowTime,
};
use crate::{
    aggregate::Aggregate,
    base::{Error, Result},
    data::{Field, Fields, Type, micros},
    expr::Expression,
    operator::{Aggregation, Argument, AsOf, Dedup, Each, Feed, History, LookupPlan, Member, Persist, Prepare},
    runtime::{Access, Holds, Routing, RowLimit, Time, TimerSpec},
};
use arrow::array::{Array, AsArray};
use std::sync::Arc;

impl Stream {
    /// Keeps each key's last row in Tine's own state: a table. A row that meets `delete_when`, a SQL condition, deletes
    /// its key.
    pub fn partition_persist(
        &self,
        state: impl Into<StateOptions>,
        key: &[&str],
        delete_when: Option<&str>,
    ) -> TridentState {
        let state: StateOptions = state.into();
        let stream = self.step("partition_persist", |tip| {
            state.allow(&["ttl", "history"])?;
            let (input, key) = (tip.fields(), strings(key.iter().copied()));
            let (key_fields, columns) = input.select(&key)?;
            let values: Vec<usize> = (0..input.len()).filter(|index| !columns.contains(index)).collect();
            let member = |&index: &usize| {
                let (Field { name, ty }, arguments) = (&input[index], vec![Argument::Column(index)]);
                let (names, call) = (vec![name.clone()], "the last value".to_owned());
                Member {
                    names,
                    call,
                    uncast: None,
                    wider_call: None,
                    arguments,
                    filter: None,
                    aggregate: Aggregate::latest(ty),
                }
            };
            let aggregation = Aggregation::new(&input, &key, values.iter().map(member).collect())?;
            let ((ttl, access), has_history) = (tip.ttl(&state, &[])?, state.history.is_some());
            let def = tip.define(&state.name, Holds::Table { has_history }, &aggregation, ttl)?;
            let mut prepare = Prepare { aggregation: aggregation.clone(), extra: 0..0, limit: None };
            let mut limit = RowLimit::of_prepared(&def, &input);
            if let Some(condition) = delete_when {
                Expression::condition(condition, &tip.scope())?;
                tip.add_stateless(input.clone(), Each::new(condition, &tip.scope())?)?;
                let column = input.len();
                prepare.extra = column..column + 1;
                limit = limit.sparing(move |chunk, row| {
                    let deletes = chunk.columns[column].as_boolean();
                    deletes.is_valid(row) && deletes.value(row)
                });
            }
            prepare.limit = Some(limit);
            tip.add_stateless(aggregation.prepared.clone(), prepare)?;
            tip.repartition_for(&aggregation, Feed::Rows, Routing::Keys(key_fields, (0..key.len()).collect()))?;
            let deletes = delete_when.map(|_| input.len());
            if let Some((hidden, kept)) = def.history().zip(state.history) {
                let by =
                    tip.step_time(Some(Time::Event)).map_err(|error| error.within("`history`").about("history"))?;
                let access = tip.time_state(
                    TimerSpec { lag: micros(kept), ..TimerSpec::new(&hidden, by.time, by.clocks) },
                    &hidden,
                );
                let def = def.clone();
                tip.add(tip.fields(), access, move |_| Ok(History::new(&def, deletes)))?;
            }
            tip.add(def.fields.clone(), access, move |batch| Persist::new(&def, Feed::Rows, deletes, batch))
        });
        TridentState::written(&state.name, stream)
    }

    /// Passes each key's first row, and keeps the key in the state. Later rows of the key don't prolong its `ttl`.
    pub fn dedup(&self, state: impl Into<StateOptions>, key: &[&str]) -> Self {
        self.step("dedup", |tip| {
            let (state, (key_fields, columns)): (StateOptions, _) = (state.into(), tip.select(key)?);
            state.allow(&["ttl"])?;
            if key.is_empty() {
                return Err(Error::invalid("it needs a `key`: the fields that two copies of a row share"));
            }
            let (ttl, access) = tip.ttl(&state, &[])?;
            // Times are kept with no `ttl` too, for one that is added later.
            let time = tip.step_time(state.time).map_or(Time::Processing, |by| by.time);
            let aggregation = Aggregation::new(&tip.fields(), &strings(key.iter().copied()), Vec::new())?;
            let def = tip.define(&state.name, Holds::Seen, &aggregation, ttl)?;
            tip.limit_rows(RowLimit::new(&state.name, &tip.fields(), columns.clone(), Vec::new()))?;
            tip.repartition(Routing::Keys(key_fields, columns.clone()))?;
            tip.add(tip.fields(), access, move |batch| Dedup::new(&def, time, columns.clone(), batch))
        })
    }
}

impl Tip<'_> {
    pub(super) fn as_of(
        &mut self,
        stream: &str,
        plan: Arc<LookupPlan>,
        field: &str,
        output: Fields,
        access: Access,
    ) -> Result<()> {
        let (table, column) = (plan.state.clone(), plan.input.index_of(field)?);
        if plan.input[column].ty != Type::Timestamp {
            return Err(
                Error::invalid(format!("`as_of` needs a timestamp, and this is `{}`", plan.input[column])).about(field)
            );
        }
        let hidden = self.graph.states.iter().find(|def| def.name == table).and_then(|def| def.history());
        let history = self.graph.timing.timed.iter().position(|timed| Some(&timed.state) == hidden.as_ref());
        let writer =
            self.graph.nodes.iter().find(|node| node.writes(&table)).map(|node| (node.time.clone(), node.is_finite));
        let (Some(history), Some((RowTime::Event(table_clocks), is_finite))) = (history, writer) else {
            let cure = "Write it upstream of this step or in another stream, by a `partition_persist` with `history`";
            return Err(Error::invalid(format!("`as_of` needs the earlier rows of `{table}`. {cure}")).about(&table));
        };
        if self.graph.nodes[self.node].query.is_some() {
            return self.add(output, access, move |_| Ok(AsOf::new(&plan, column, None)));
        }
        let names =
            (1..).map(|count| format!("{}-awaiting{}-{table}", stream.replace('+', "."), "-again".repeat(count - 1)));
        let name = names.into_iter().find(|name| !self.graph.written.contains(name)).unwrap_or_default();
        let (row_time, has_time) = (self.row_time(), matches!(self.row_time(), RowTime::Event(_)));
        let rows =
            format!("rows [{}] that wait for `{field}`{}", plan.input, if has_time { ", with event time" } else { "" });
        self.define(&name, Holds::Rows(rows), &Aggregation::new(&plan.input, &[], Vec::new())?, None)?;

        let by = self.step_time(Some(if has_time { Time::Event } else { Time::Processing }))?;
        let onward = self.onward(&by, 0, None);
        let (clock, timing) = (onward.as_ref().map(|onward| onward.clock), &mut self.graph.timing);
        let own = timing.spouts_of(&by.clocks);
        timing.paced.push([timing.spouts_of(&table_clocks), own.clone()].concat());
        timing.merged.push(own.clone());
        let (clocks, waiting) = &mut timing.timed[history].readers;
        clocks.extend(own.iter().filter_map(|&spout| Some(self.graph.spouts[spout].time?.clock)));
        waiting.push(name.clone());
        let timed = TimerSpec { is_impatient: true, onward, ..TimerSpec::new(&name, Time::Event, table_clocks) };
        let access = Access { reads: access.reads, by: access.by, ..self.time_state(timed, &name) };
        let waits_in: Arc<str> = name.as_str().into();
        self.add(output, access, move |_| Ok(AsOf::new(&plan, column, Some(waits_in.clone()))))?;
        self.graph.nodes[self.node].is_finite &= is_finite;
        self.hold_back(&name, clock);
        if !has_time {
            self.graph.nodes[self.node].time = row_time;
        }
        Ok(())
    }
}
