//! What a view's state grows with, for `tine validate`.

use super::steps::ViewSteps;
use crate::{
    data::Field,
    logical::{ChangeKind, Context},
    runtime::TimeOf,
    sql::{Aggregate, AggregateFunction, Closing, Relation, ViewPlan},
};

fn names(columns: &[Field]) -> String {
    Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ")
}

fn until(closing: &Option<Closing>) -> &'static str {
    if closing.is_some() { " until it closes" } else { "" }
}

/// A line for each part of the state.
pub(super) fn kept_by(view: &ViewSteps, context: &Context<'_>) -> Vec<String> {
    let plan = &view.plan;
    let mut lines = Vec::new();
    for (input, rows) in plan.inputs.iter().zip(&context.inputs) {
        if rows.changes == ChangeKind::RestatesLast {
            lines.push(format!("a row for each key of {}", input.name));
        }
    }
    for operator in plan.operators().into_iter().rev() {
        match operator {
            Relation::Join(join) => {
                let [left, right] = [&join.left, &join.right].map(|side| names(&side.columns()));
                let [left_until, right_until] = join.closings.each_ref().map(until);
                lines.push(format!("each distinct [{left}]{left_until} and [{right}]{right_until}, for a join"));
            }
            Relation::Aggregate(aggregate) => lines.extend(kept_by_groups(aggregate, plan)),
            Relation::Top(top) if plan.appends(&top.input) => {
                lines.push(format!("the first rows of each [{}]{}", names(&top.partition), until(&top.closing)));
            }
            Relation::Top(top) => {
                lines.push(format!(
                    "each distinct [{}]{}, for a top-N",
                    names(&top.input.columns()),
                    until(&top.closing)
                ));
            }
            Relation::Over(over) => {
                let until = if over.closing.is_some() { " until it closes and no frame holds it" } else { "" };
                lines.push(format!("each distinct [{}]{until}, in order", names(&over.input.columns())));
            }
            _ => {}
        }
    }
    if view.is_stored && view.stored_groups().is_none() {
        lines.push(
            if view.is_retained() { "its own rows, for as long as `retain` says" } else { "its own rows" }.to_owned(),
        );
    }
    lines
}

fn kept_by_groups(aggregate: &Aggregate, plan: &ViewPlan) -> Vec<String> {
    let mut lines = vec![format!("a group for each [{}]{}", names(&aggregate.keys), until(&aggregate.closing))];
    for call in &aggregate.calls {
        let is_extreme = matches!(call.function, AggregateFunction::Min | AggregateFunction::Max);
        let has_bag = call.is_distinct || call.function.makes_list() || (is_extreme && !plan.appends(&aggregate.input));
        if let Some(value) = &call.value
            && has_bag
        {
            lines.push(format!("each distinct {} of a group, for {}", value.name, call.function.name()));
        }
    }
    lines
}

/// If the state grows with every record, what would bound it.
pub(super) fn unbounded(view: &ViewSteps) -> Option<&'static str> {
    let plan = &view.plan;
    let cure = if !plan.operators().into_iter().any(|operator| keeps_every_record(operator, plan)) {
        if !view.is_stored || view.is_retained() || !has_every_record(&plan.root, plan) {
            return None;
        }
        if view.closes.is_some() { "Set `retain`, or `store: false`" } else { "Set `store: false`" }
    } else if view.closes.is_some() {
        "Bound each join by a range of event times, group by windows, and order each OVER by event time, with frames that end"
    } else if plan.inputs.iter().all(|input| input.appends) {
        "Bound its query in time, and set `close_after`"
    } else {
        "To keep nothing of a record, look the table up with a `state_query` step"
    };
    Some(cure)
}

fn keeps_every_record(operator: &Relation, plan: &ViewPlan) -> bool {
    match operator {
        Relation::Join(join) => {
            let mut sides = [&join.left, &join.right].into_iter().zip(&join.closings);
            sides.any(|(side, closing)| closing.is_none() && has_every_record(side, plan))
        }
        Relation::Aggregate(aggregate) => {
            let has_list = aggregate.calls.iter().any(|call| call.function.makes_list() && !call.is_distinct);
            let keeps_all = has_list || has_event_time(&aggregate.keys, plan);
            keeps_all && aggregate.closing.is_none() && has_every_record(&aggregate.input, plan)
        }
        Relation::Top(top) => top.closing.is_none() && !plan.appends(&top.input) && has_every_record(&top.input, plan),
        Relation::Over(over) => {
            let frees = |closing: &Closing| over.partition.contains(&closing.column) || !over.preceding().is_all();
            !over.closing.as_ref().is_some_and(frees) && has_every_record(&over.input, plan)
        }
        _ => false,
    }
}

/// Whether any of these columns is a record's own event time, which few other records share.
fn has_event_time(wanted: &[Field], plan: &ViewPlan) -> bool {
    plan.operators().into_iter().any(|operator| {
        let Relation::Scan { input, columns, positions } = operator else { return false };
        let is_time = |&position: &usize| plan.inputs[*input].time_fields.contains(&(position, TimeOf::default()));
        columns.iter().zip(positions).any(|(column, position)| is_time(position) && wanted.contains(column))
    })
}

/// Whether a relation has a row for each record of some input that only appends.
fn has_every_record(relation: &Relation, plan: &ViewPlan) -> bool {
    match relation {
        Relation::Scan { input, .. } => plan.inputs[*input].appends,
        Relation::Shared { index, .. } => has_every_record(&plan.shared[*index], plan),
        Relation::Aggregate(_) | Relation::Top(_) => false,
        Relation::Join(join) if !join.kind.has_pairs() => has_every_record(&join.left, plan),
        _ => relation.inputs().into_iter().any(|input| has_every_record(input, plan)),
    }
}
