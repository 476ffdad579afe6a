//! The two halves of a view that `tine explain` runs. Each is a view itself, with a plan that is given.

use super::{
    lower::{Tracing, lower_traced, lower_view},
    properties::derive_view,
    steps::{Closes, ViewSteps},
    store::KeyKind,
};
use crate::{
    base::Result,
    logical::{Context, Derived, KeySource, Lowering, Operation, StateUse, ViewTrace},
    operator::trace::{KeyFilter, TRACED},
    sql::TracePlan,
};
use std::sync::Arc;

pub(super) fn trace_view(view: ViewSteps, texts: &[String], sources: Vec<Option<KeySource>>) -> Result<ViewTrace> {
    let key_fields = view.schema()?.key;
    let ViewSteps { name, plan, key, key_kind, closes, .. } = view;
    let TracePlan { rows, fields, key: key_columns, key_in_inputs, fold } = plan.trace(&key)?;
    let filter = KeyFilter::new(&name, &key_fields, &key_columns, texts)?;
    let mut input_filters = vec![KeyFilter::default(); sources.len()];
    for ((_, field, value), origin) in filter.wanted.iter().zip(key_in_inputs) {
        if let Some((input, column)) = origin {
            input_filters[input].wanted.push((column, field.clone(), value.clone()));
        }
    }
    let collect = ViewSteps {
        name: TRACED.to_owned(),
        key: (0..rows.fields.len()).collect(),
        plan: rows,
        key_kind: KeyKind::None,
        is_stored: true,
        appends: false,
        closes: closes.map(|closes| Closes { retain: None, ..closes }),
    };
    let tracing = Some(Tracing { inputs: input_filters.into_iter().zip(sources).collect(), filter });
    let fold = fold.map(|plan| {
        let view = ViewSteps { name, plan, key, key_kind, is_stored: true, appends: false, closes: None };
        Arc::new(PlannedView { view, tracing: None }) as Arc<dyn Operation>
    });
    Ok(ViewTrace { collect: Arc::new(PlannedView { view: collect, tracing }), fields, fold })
}

struct PlannedView {
    view: ViewSteps,
    tracing: Option<Tracing>,
}

impl Operation for PlannedView {
    fn name(&self) -> &'static str {
        "view"
    }

    fn arguments(&self) -> String {
        String::new()
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.view.name))
    }

    fn is_relational(&self) -> bool {
        true
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        derive_view(&self.view, context)
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        match &self.tracing {
            Some(tracing) => lower_traced(&self.view, tracing, context, lowering),
            None => lower_view(&self.view, context, lowering),
        }
    }
}
