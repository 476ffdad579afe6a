//! A view's steps from end to end, and the last of them, which net and store its rows.

use super::steps::{Steps, positions};
use crate::{
    base::Result,
    logical::{Context, KeySource, Lowering, RowSchema},
    operator::trace::{AddSource, KeyFilter},
    operator::view::{
        aggregate::ShownGroups,
        closer::ClosingPlan,
        compute::DropWeights,
        lateness::Restamp,
        rows::{RowCoding, unnamed},
        steps::{StoredGroups, ViewSteps},
        store::{Net, ShownRows, Store, StorePlan},
    },
    runtime::{KeyspaceId, Layout, StateDef, ValueDecoder, ValueState, ViewInput, ViewState},
    state::VIEW_KIND,
};
use std::sync::Arc;

/// What a view that is not stored is said to hold.
pub(in crate::operator::view) const WORKING_STATE: &str = "the working rows of a view that is not stored";

pub(in crate::operator::view) fn lower_view(
    view: &ViewSteps,
    context: &Context<'_>,
    lowering: &mut Lowering<'_>,
) -> Result<()> {
    let tips = lowering.take_inputs();
    let mut steps = Steps::new(view, lowering);
    let mut inputs = Vec::new();
    for ((input, rows), tip) in view.plan.inputs.iter().zip(&context.inputs).zip(tips) {
        inputs.push(steps.input(&input.name, rows, tip)?);
    }
    steps.shared_relations()?;
    match view.stored_groups() {
        Some(groups) => steps.end_with_groups(groups, inputs),
        None => steps.end(inputs),
    }
}

/// What a view that collects the rows behind one key does besides its plan.
pub(in crate::operator::view) struct Tracing {
    /// For each input, a filter for the rows that may matter, and the state that they come out of.
    pub inputs: Vec<(KeyFilter, Option<KeySource>)>,
    pub filter: KeyFilter,
}

pub(in crate::operator::view) fn lower_traced(
    view: &ViewSteps,
    tracing: &Tracing,
    context: &Context<'_>,
    lowering: &mut Lowering<'_>,
) -> Result<()> {
    let tips = lowering.take_inputs();
    let mut steps = Steps::new(view, lowering);
    let mut inputs = Vec::new();
    for (index, (filter, state)) in tracing.inputs.iter().enumerate() {
        let rows = context.inputs[index];
        inputs.push(steps.input(&view.plan.inputs[index].name, rows, tips[index])?);
        steps.lowering.stateless(filter.clone());
        steps.lowering.stateless(AddSource { fields: rows.fields.clone(), state: state.clone() });
        steps.inputs[index].tip = steps.lowering.tip();
    }
    steps.shared_relations()?;
    steps.relation(&view.plan.root)?;
    steps.lowering.stateless(tracing.filter.clone());
    let schema = view.schema()?;
    steps.net(steps.own_state(&schema, inputs), &schema);
    Ok(())
}

/// Lets others read a view's own state.
fn show_rows<D: ValueDecoder + 'static>(
    state: &mut StateDef,
    cells: &ValueState,
    schema: &RowSchema,
    decoder: impl Fn() -> D + Send + Sync + 'static,
) {
    state.show_rows(cells, schema.fields.clone(), Some(Arc::new(move |_| Ok(Box::new(decoder())))));
    // The manifest has taken the key by position, since an alias is no edit.
    state.key = schema.key.clone();
}

impl Steps<'_, '_> {
    /// Begins to declare the view's own state. It must follow the steps of every relation with no `FROM`.
    fn own_state(&self, schema: &RowSchema, inputs: Vec<ViewInput>) -> StateDef {
        let view = self.view;
        let stored = if view.is_stored { " stored" } else { "" };
        let kind = format!("{VIEW_KIND}{:016x}{stored}", view.fingerprint());
        let mut state = StateDef::new(&view.name, unnamed(&schema.key), kind, Vec::new());
        let views = self.lowering.output.relation.as_ref().expect("a view has its facts").views.clone();
        state.view = Some(ViewState { inputs, views, first_row: self.first_row.map(|_| self.first_row_name()) });
        state.hide(WORKING_STATE);
        state
    }

    /// Adds the steps of a plan whose groups are the view's own state.
    fn end_with_groups(mut self, groups: StoredGroups<'_>, inputs: Vec<ViewInput>) -> Result<()> {
        let StoredGroups { aggregate, calls } = groups;
        let schema = self.view.schema()?;
        let seed = self.aggregates_inputs(aggregate)?;
        let mut state = self.own_state(&schema, inputs);
        let plan = self.aggregates_plan(aggregate, &mut state)?;
        let shown = plan.clone();
        show_rows(&mut state, &plan.totals, &schema, move || ShownGroups::new(&shown, &calls));
        self.groups(aggregate, plan, state, seed);
        let outputs = aggregate.calls.iter().map(|call| &call.output);
        let columns = Vec::from_iter(aggregate.keys.iter().chain(outputs).cloned());
        self.project(positions(&self.view.plan.root.columns(), &columns));
        Ok(())
    }

    /// Adds the steps of any other plan, and those that net and store its rows.
    fn end(mut self, inputs: Vec<ViewInput>) -> Result<()> {
        let view = self.view;
        self.relation(&view.plan.root)?;
        let has_fill = inputs.iter().any(|input| input.fill.is_some());
        let schema = view.schema()?;
        let state = self.own_state(&schema, inputs);
        let rows = self.lowering.tip();
        if view.is_stored || !view.appends {
            self.net(state, &schema);
        } else if view.has_stateful_operator() || has_fill {
            self.lowering.declare(state);
        }
        if !view.is_stored_in_line() && view.appends {
            self.lowering.go_on_from(Some(rows));
        }
        if view.has_own_time() {
            self.restamp();
        }
        if view.appends {
            self.lowering.stateless(DropWeights);
        }
        Ok(())
    }

    /// Gives the rows event times of their own, and a clock that no row to come is behind.
    fn restamp(&mut self) {
        let time = &self.view.plan.time;
        let (column, of_column) = time.fields[0].clone();
        let mut state = self.part("clock", &[]);
        self.hold_back(&mut state, time.delay, time.reaches.clone());
        let state = self.lowering.declare(state);
        self.lowering.writer(&state, move |_| Ok(Restamp { column, times: of_column.times() }));
    }

    /// Declares that the view's rows leave its state some time after they have closed, if it asks for that.
    fn retention(&self, state: &mut StateDef, rows: &ValueState) -> Option<ClosingPlan> {
        state.expiry_timers(rows, self.view.closes.as_ref()?.retain?, &self.event_time());
        let time = &self.view.plan.time;
        let (field, of_field) = time.fields[0].clone();
        let column = self.view.stored_order().iter().position(|&known| known == field)?;
        Some(ClosingPlan { column, time: of_field, delay: time.delay, lookahead: 0, waits: false })
    }

    /// Brings each key's changes together, to be netted and maybe stored.
    fn net(&mut self, mut state: StateDef, schema: &RowSchema) {
        let view = self.view;
        self.project(view.stored_order());
        let input = self.by_key(schema.fields.clone(), schema.key.len(), &view.plan.root);
        self.lowering.gather(vec![input]);
        let coding = RowCoding::new(&schema.fields, schema.key.len());
        if view.is_stored {
            let rows = state.value(KeyspaceId::OWN, Layout::PLAIN);
            let shown = ShownRows(coding.clone());
            show_rows(&mut state, &rows, schema, move || shown.clone());
            let retention = self.retention(&mut state, &rows);
            let state = self.lowering.declare(state);
            let fields = schema.fields.clone();
            let plan = Arc::new(StorePlan { fields, coding, key_kind: view.key_kind, rows, retention });
            let reporting = self.at_rest();
            self.lowering.writer(&state, move |batch| Ok(Store::new(&plan, reporting, batch)));
        } else {
            // As a writer it has the view's name in the exchange.
            let state = self.lowering.declare(state);
            self.lowering.writer(&state, move |batch| Ok(Net::new(&coding, batch)));
        }
        self.project(positions(&view.plan.fields, &schema.fields));
    }
}
