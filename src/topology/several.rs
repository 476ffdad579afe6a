//! Operations over several streams: merge, join and multi-reduce.

use super::{
    Topology,
    graph::NodeKind,
    grouped::GroupedStream,
    options::StateOptions,
    stream::{Stream, Tip},
    strings,
};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type, micros},
    operator::{Aggregation, Join, JoinInput, JoinPlan, JoinWithin, MultiReduce, MultiReducer, WithinPlan},
    runtime::{Access, Holds, Late, Routing, RowLimit, Time, TimerSpec},
};
use std::{sync::Arc, time::Duration};

/// One input of a join.
#[derive(Clone)]
pub struct JoinSide {
    grouped: GroupedStream,
    is_outer: bool,
}

impl JoinSide {
    /// A side that every joined row has.
    pub fn inner(stream: &Stream, key: &[&str]) -> Self {
        Self { grouped: stream.regroup(&strings(key.iter().copied())), is_outer: false }
    }

    /// A side that a joined row may lack. So inner then outer is a left join, and all outer a full one.
    pub fn outer(stream: &Stream, key: &[&str]) -> Self {
        Self { is_outer: true, ..Self::inner(stream, key) }
    }
}

/// An input's fields, and its key's fields and columns.
type Input = (Fields, (Fields, Vec<usize>));

impl Topology {
    /// Gives the rows of all the streams. Their fields are matched by position, under the first one's names.
    pub fn merge(&self, streams: &[&Stream]) -> Stream {
        let inputs: Vec<_> = streams.iter().map(|stream| stream.regroup(&[])).collect();
        self.several("merge", &inputs, None, |tip, found| {
            match found.iter().zip(streams).find(|((fields, _), _)| !fields.has_types_of(&found[0].0)) {
                None => Ok(()),
                Some(((theirs, _), other)) => {
                    let message = format!(
                        "their types differ: one has {}, and another {theirs}. Use `project` or a cast",
                        tip.fields()
                    );
                    Err(Error::invalid(message).about(&other.name))
                }
            }
        })
    }

    /// Joins streams on equal keys, within each batch. A key with a null matches nothing.
    ///
    /// A row has the key once, then each side's other fields. `names` renames them all, unless it is empty.
    pub fn join(&self, sides: &[JoinSide], names: &[&str]) -> Stream {
        self.join_as(sides, names, true, None, add_join)
    }

    /// Joins two streams across batches: rows of equal keys whose times are at most `within` apart. They wait in the state.
    ///
    /// The first side must be inner, and a joined row has its row's event time. If the second is outer, a row of the
    /// first that has found no match comes out once the watermark is `within` past it.
    pub fn join_within(
        &self,
        state: impl Into<StateOptions>,
        within: Duration,
        sides: &[JoinSide],
        names: &[&str],
    ) -> Stream {
        let state: StateOptions = state.into();
        self.join_as(sides, names, true, Some(&state), |tip, output, join| {
            add_join_within(tip, &state, micros(within), output, join)
        })
    }

    /// As [`Self::join`], but a row has each side whole. One that it lacks is all nulls, key included.
    pub fn join_preserving(&self, sides: &[JoinSide], names: &[&str]) -> Stream {
        self.join_as(sides, names, false, None, add_join)
    }

    fn join_as(
        &self,
        sides: &[JoinSide],
        names: &[&str],
        leads_with_key: bool,
        state: Option<&StateOptions>,
        add: impl FnOnce(&mut Tip<'_>, Fields, Arc<JoinPlan>) -> Result<()>,
    ) -> Stream {
        let inputs: Vec<_> = sides.iter().map(|side| side.grouped.clone()).collect();
        self.several("join", &inputs, state, |tip, found| {
            if sides.len() < 2 || found[0].1.0.is_empty() {
                return Err(Error::invalid("a join needs two or more sides, and a key"));
            }
            let mut output: Vec<Field> = found[0].1.0.iter().filter(|_| leads_with_key).cloned().collect();
            let mut plan = JoinPlan { sides: Vec::new(), leads_with_key };
            for ((fields, key), side) in found.into_iter().zip(sides) {
                let kept: Vec<usize> =
                    (0..fields.len()).filter(|index| !leads_with_key || !key.1.contains(index)).collect();
                output.extend(kept.iter().map(|&index| fields[index].clone()));
                plan.sides.push(JoinInput { fields, key, kept, is_outer: side.is_outer });
            }
            if !names.is_empty() && names.len() != output.len() {
                let fields: Vec<&str> = output.iter().map(|field| field.name.as_str()).collect();
                return Err(Error::invalid(format!(
                    "it has the {} fields {}, and {} names for them",
                    fields.len(),
                    fields.join(", "),
                    names.len()
                )));
            }
            output.iter_mut().zip(names).for_each(|(field, name)| field.name = (*name).to_owned());
            let output = Fields::new(output).map_err(|error| error.advise("`as` renames all the fields of a join"))?;
            add(tip, output, Arc::new(plan))
        })
    }

    /// Runs a reducer over the rows of several streams, in each partition of each batch.
    pub fn multi_reduce(&self, streams: &[&Stream], reducer: impl MultiReducer, outputs: &[(&str, Type)]) -> Stream {
        self.multi_reduce_grouped(
            &streams.iter().map(|stream| stream.regroup(&[])).collect::<Vec<_>>(),
            reducer,
            outputs,
        )
    }

    /// Runs a reducer for each key of each batch. A row has the key's fields, then those that it emits.
    pub fn multi_reduce_grouped(
        &self,
        streams: &[GroupedStream],
        reducer: impl MultiReducer,
        outputs: &[(&str, Type)],
    ) -> Stream {
        self.several("multi_reduce", streams, None, |tip, found| {
            let (key, output, reducer) = (found[0].1.0.clone(), Fields::declared(outputs.to_vec())?, Arc::new(reducer));
            let inputs: Vec<_> = found.into_iter().map(|(fields, (_, columns))| (fields, columns)).collect();
            let fields = key.with(output.iter().cloned())?;
            tip.add(fields, Access::default(), move |_| {
                Ok(MultiReduce::new(reducer.clone(), inputs.clone(), key.clone(), &output))
            })?;
            tip.lose_time();
            Ok(())
        })
    }

    /// Brings the inputs to one stage, by key if they have one, as a step of the first.
    ///
    /// `state` is the one in which their rows wait, if they do.
    fn several(
        &self,
        operation: &str,
        inputs: &[GroupedStream],
        state: Option<&StateOptions>,
        add: impl FnOnce(&mut Tip<'_>, Vec<Input>) -> Result<()>,
    ) -> Stream {
        let is_ours = |input: &GroupedStream| Arc::ptr_eq(&input.stream.topology.0, &self.0);
        let Some(first) = inputs.first().filter(|_| inputs.iter().all(is_ours)) else {
            return Stream::start(self, operation, |_| {
                Err(Error::invalid(format!("{operation} needs streams of this topology")))
            });
        };
        let add_step = |tip: &mut Tip<'_>| {
            let mut found = Vec::<Input>::new();
            for input in inputs {
                let fields = tip.graph.nodes[input.stream.node].fields.clone();
                let key = fields.select(&input.key)?;
                if let Some((_, (first, _))) = found.first().filter(|(_, (first, _))| !first.has_types_of(&key.0)) {
                    return Err(Error::invalid(format!(
                        "the keys [{first}] and [{}] differ in their types. Cast one",
                        key.0
                    )));
                }
                found.push((fields, key));
            }
            let route = |(_, (key, columns)): &Input| {
                if key.is_empty() { Routing::Identity } else { Routing::Keys(key.clone(), columns.clone()) }
            };
            let mut nodes = Vec::new();
            for (input, side) in inputs.iter().zip(&found) {
                tip.node = input.stream.node;
                if let Some(state) = state {
                    tip.limit_rows(waiting_limit(state, side))?;
                }
                nodes.push(tip.node);
            }
            let fields = found[0].0.clone();
            tip.node = tip.graph.add(NodeKind::Repartition(found.iter().map(route).collect()), nodes, fields)?;
            add(tip, found)
        };
        // A merge does not go on from its first input, whose name so keeps its own fields.
        if operation == "merge" {
            first.stream.unlisted("merge").extend("merge", add_step)
        } else {
            first.stream.step(operation, add_step)
        }
    }
}

/// The limit on one side's rows in a join across batches. A row that is late or has a null key never waits.
fn waiting_limit(state: &StateOptions, (fields, (_, key)): &Input) -> RowLimit {
    let values = (0..fields.len()).filter(|column| !key.contains(column)).collect();
    let limit = RowLimit::new(&state.name, fields, key.clone(), values);
    let key = key.clone();
    let minds_stamps = state.time != Some(Time::Processing);
    limit.sparing(move |chunk, row| {
        let stamp = chunk.stamps().map(|stamps| stamps.get(row));
        let is_late = minds_stamps && stamp.is_some_and(|stamp| stamp.time < stamp.mark);
        is_late || key.iter().any(|&column| chunk.columns[column].is_null(row))
    })
}

fn add_join(tip: &mut Tip<'_>, output: Fields, plan: Arc<JoinPlan>) -> Result<()> {
    tip.add(output, Access::default(), move |_| Ok(Join::new(plan.clone())))
}

fn add_join_within(
    tip: &mut Tip<'_>,
    state: &StateOptions,
    within: i64,
    output: Fields,
    join: Arc<JoinPlan>,
) -> Result<()> {
    let [left @ JoinInput { is_outer: false, .. }, right] = &join.sides[..] else {
        return Err(Error::invalid(
            "a join with `within` is of two streams, and inner or left. For a right join, swap them",
        ));
    };
    state.allow(&["late"])?;
    let by = tip.step_time(state.time)?;
    let [ours, theirs] = [left, right].map(|side| side.kept.iter().map(|&column| side.fields[column].to_string()));
    let [ours, theirs] = [ours, theirs].map(|fields| fields.collect::<Vec<_>>().join(", "));
    let rows = format!("rows [{ours}] and [{theirs}] within {within} µs of {}", by.time.name());
    let key = Aggregation::new(&left.key.0, &strings(left.key.0.names()), Vec::new())?;
    let (def, late) =
        (tip.define(&state.name, Holds::Rows(rows), &key, None)?, state.late.as_ref().unwrap_or(&Late::Stop));
    let late = [tip.late_rows(late, left.fields.clone())?, tip.late_rows(late, right.fields.clone())?];
    let onward = tip.onward(&by, within, None);
    let clock = onward.as_ref().map(|onward| onward.clock);
    let access = tip.time_state(TimerSpec { onward, ..TimerSpec::new(&state.name, by.time, by.clocks) }, &state.name);
    let plan = Arc::new(WithinPlan { def, join: join.clone(), output: output.clone(), within, time: by.time, late });
    tip.add(output, access, move |batch| JoinWithin::new(&plan, batch))?;
    tip.hold_back(&state.name, clock);
    Ok(())
}
