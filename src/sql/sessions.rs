//! Spares a `GROUP BY` of whole sessions from being given all of a session's rows again whenever that grows.
//!
//! Each new row moves its session's end, and so changes every row that has the end as a column. A session's start tells it
//! apart just as well, and seldom moves. So the rows are grouped by that, and the end becomes an aggregate of the last row.

use super::{
    calls::{AggregateFunction, Call},
    over::{OverFunction, SessionBound},
    planner::Planner,
    relation::{Aggregate, Over, Relation, add_new},
};
use crate::data::{Field, Type};

pub(super) fn group_sessions_by_start(planner: &mut Planner<'_>, relation: &mut Relation) {
    if let Relation::Aggregate(aggregate) = relation
        && let Some([start, end]) = bounds_of_whole_sessions(aggregate)
    {
        let over = move_maps_below(&mut aggregate.input);
        let end_of_last = planner.column("end_of_last", Type::Timestamp);
        for call in &mut over.calls {
            if let OverFunction::Session { bound: bound @ SessionBound::End, .. } = &mut call.function {
                *bound = SessionBound::EndOfLast;
                call.output = end_of_last.clone();
            }
        }
        aggregate.keys.retain(|key| *key != end);
        add_new(&mut aggregate.keys, [&start]);
        aggregate.session_end = Some(end.clone());
        aggregate.calls.push(Call::new(AggregateFunction::Max, Some(end_of_last), end));
    }
    for input in relation.inputs_mut() {
        group_sessions_by_start(planner, input);
    }
}

/// The columns of the start and the end, if each group is one session, and only the groups' keys have its bounds.
fn bounds_of_whole_sessions(aggregate: &Aggregate) -> Option<[Field; 2]> {
    let mut read: Vec<&Field> = aggregate.calls.iter().flat_map(Call::reads).collect();
    let mut input = &aggregate.input;
    while let Relation::Map { input: below, values } = input {
        read.extend(values.iter().flat_map(|(_, value)| &value.columns));
        input = below;
    }
    let Relation::Over(over) = input else { return None };
    let bounds = [over.session_bound(SessionBound::Start)?.clone(), over.session_bound(SessionBound::End)?.clone()];
    let keys = &aggregate.keys;
    let is_whole = over.partition.iter().all(|column| keys.contains(column))
        && bounds.iter().any(|bound| keys.contains(bound))
        && keys.iter().all(|key| over.partition.contains(key) || bounds.contains(key));
    let is_plain = aggregate.seed.is_none() && aggregate.dependent_keys == 0;
    (is_whole && is_plain && bounds.iter().all(|bound| !read.contains(&bound))).then_some(bounds)
}

/// Has the values be computed before the sessions are found, since a last row that failed would take the end with it.
fn move_maps_below(relation: &mut Relation) -> &mut Over {
    if let Relation::Map { input, values } = relation {
        let over = move_maps_below(input);
        for (column, value) in std::mem::take(values) {
            over.input.wrap(|rows| rows.map(column, value));
        }
        *relation = std::mem::take(input);
    }
    let Relation::Over(over) = relation else { unreachable!("only maps lie above the sessions") };
    over
}
