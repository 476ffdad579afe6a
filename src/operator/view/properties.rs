//! What the logical plan knows of a view's rows.

use super::{
    keeps::{kept_by, unbounded},
    lower::WORKING_STATE,
    steps::ViewSteps,
    store::KeyKind,
};
use crate::{
    base::Result,
    logical::{ChangeKind, Context, Derived, Partitioning, Properties, RelationFacts, RowOrder, RowTime, StateKind},
    runtime::TimeOf,
};
use std::{collections::BTreeSet, sync::Arc};

pub(super) fn derive_view(view: &ViewSteps, context: &Context<'_>) -> Result<Derived> {
    let schema = view.schema()?;
    let upstream = context.inputs.iter().filter_map(|input| input.relation.as_ref()).flat_map(|facts| &facts.views);
    let views = Vec::from_iter(BTreeSet::from_iter(upstream.chain([&view.name]).cloned()));
    let facts = RelationFacts {
        name: view.name.clone(),
        is_stored: view.is_stored,
        can_fill: view.is_stored_in_line(),
        forgets_rows: view.is_retained(),
        definition: Some(view.fingerprint()),
        local_times: view.plan.local_times.clone(),
        views,
        keeps: kept_by(view, context),
        unbounded: unbounded(view),
    };
    let key: Vec<String> = schema.key.names().map(str::to_owned).collect();
    let time_field = |(field, time): &(usize, TimeOf)| (view.plan.fields[*field].name.clone(), time.clone());
    let output = Properties {
        changes: if view.appends { ChangeKind::Appends } else { ChangeKind::Weighted },
        key: (view.key_kind != KeyKind::None).then(|| key.clone()),
        time: event_time(view, context),
        time_fields: view.plan.time.fields.iter().map(time_field).collect(),
        partitioning: Partitioning::Any,
        is_finite: context.inputs.iter().all(|input| input.is_finite),
        relation: Some(Arc::new(facts)),
        ..Properties::new(view.plan.fields.clone())
    };
    let kind = if view.is_stored { StateKind::Rows(schema) } else { StateKind::Hidden(WORKING_STATE) };
    // The changes of one key come in order, and nothing else does.
    let order = if view.appends && !view.has_stateful_operator() { RowOrder::Kept } else { RowOrder::MadeBy(key) };
    Ok(Derived { order, ..Derived::writing(output, &view.name, kind) })
}

/// A view that passes rows on one by one keeps their event time. One that closes may give them its own.
fn event_time(view: &ViewSteps, context: &Context<'_>) -> RowTime {
    let has_fill = context.inputs.iter().any(|input| input.relation.as_ref().is_some_and(|facts| facts.can_fill));
    if context.inputs.is_empty() {
        RowTime::Absent
    } else if view.has_own_time() {
        RowTime::Event([context.id].into())
    } else if view.appends && !view.is_stored && !has_fill && !view.has_stateful_operator() {
        context.input().time
    } else {
        context.input().losing_time(context.label).time
    }
}
