//! Makes steps of a view's plan, and declares their states.
//!
//! An operator's state is named after its view and its role, as in `revenue/join 2`. The view's own keyspace records the
//! plan's fingerprint, so a start refuses to read any of them by another plan.

use super::{
    aggregate::{AggregatePlan, Combine, Groups, ShownGroups, partial_fields},
    compute::{Computation, Compute, DropWeights, Repeat, Unnest},
    failures::Reporting,
    fill::{Fill, FillPlan, FirstRow},
    join::{Join, JoinPlan},
    over::{Over, OverPlan},
    rows::{RowCoding, unnamed},
    steps::{StoredGroups, ViewSteps},
    store::{Net, ShownRows, Store, StorePlan},
    table::{TableInput, lower_table},
    top::{Top, TopPlan},
    windows::AddWindows,
};
use crate::{
    base::Result,
    data::{Field, Fields, Type},
    logical::{ChangeKind, Context, Lowering, Properties, RowSchema, Tip},
    operator::stateless::Project,
    runtime::{
        Access, KeyspaceId, Layout, PlainRows, Routing, StateDef, ValueDecoder, ValueState, ViewInput, ViewState, Wait,
    },
    sql::{self, Relation, Scalar},
    state::VIEW_KIND,
};
use std::sync::Arc;

/// The kind that the manifest records for the state of an operator. It must never be reworded.
const PART_KIND: &str = "a part of a view";
/// What a view that is not stored is said to hold.
pub(super) const WORKING_STATE: &str = "the working rows of a view that is not stored";

impl ViewSteps {
    pub fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let tips = lowering.take_inputs();
        let mut steps = Steps {
            view: self,
            lowering,
            inputs: Vec::new(),
            shared: Vec::new(),
            first_row: None,
            parts: 0,
            fallible: 0,
        };
        let mut inputs = Vec::new();
        for ((input, rows), tip) in self.plan.inputs.iter().zip(&context.inputs).zip(tips) {
            inputs.push(steps.input(&input.name, rows, tip)?);
        }
        for shared in &self.plan.shared {
            let tip = steps.relation(shared)?;
            steps.shared.push(tip);
        }
        match self.stored_groups() {
            Some(groups) => steps.end_with_groups(groups, inputs),
            None => steps.end(inputs),
        }
    }
}

/// A view's steps so far.
struct Steps<'a, 'l> {
    view: &'a ViewSteps,
    lowering: &'a mut Lowering<'l>,
    inputs: Vec<Tip>,
    shared: Vec<Tip>,
    first_row: Option<Tip>,
    /// How many operators have a state.
    parts: usize,
    /// How many operators have their failures judged at rest.
    fallible: u32,
}

/// The end of some rows, and how they are brought to the partitions of their keys.
type Keyed = (Tip, Routing, PlainRows);

fn position(wanted: &Field, among: &[Field]) -> usize {
    among.iter().position(|known| known == wanted).expect("its input has the column")
}

fn positions(wanted: &[Field], among: &[Field]) -> Vec<usize> {
    wanted.iter().map(|column| position(column, among)).collect()
}

/// Lets others read a view's own state.
fn show_rows(
    state: &mut StateDef,
    cells: &ValueState,
    schema: &RowSchema,
    decoder: impl ValueDecoder + Clone + Sync + 'static,
) {
    state.show_rows(cells, schema.fields.clone(), Some(Arc::new(move |_| Ok(Box::new(decoder.clone())))));
    // The manifest has taken the key by position, since an alias is no edit.
    state.key = schema.key.clone();
}

/// The access of a step that gives rows by itself, after the batch before has said how far it has come.
fn filling() -> Access {
    Access { waits: Wait::Written, has_own_timing: true, ..Access::default() }
}

impl Steps<'_, '_> {
    fn first_row_name(&self) -> String {
        format!("{}/first row", self.view.name)
    }

    /// Adds the steps that give the changes of one input, from the view's first start on.
    fn input(&mut self, name: &str, rows: &Properties, tip: Tip) -> Result<ViewInput> {
        self.lowering.go_on_from(Some(tip));
        // A stream with no steps is only another name for what it reads.
        let state = rows.relation.as_ref().map_or(name, |facts| &facts.name).to_owned();
        let is_stored = rows.relation.as_ref().is_some_and(|facts| facts.is_stored);
        let restates = rows.changes == ChangeKind::RestatesLast;
        let mut fill = None;
        if let Some(stored) = if is_stored { Some(&state) } else { rows.last_rows_in.as_ref() } {
            let name = format!("{}/{name}", self.view.name);
            fill = Some(name.clone());
            let plan = Arc::new(FillPlan { name, state: stored.clone(), fields: rows.fields.clone(), restates });
            self.lowering.step(filling(), move |batch| Ok(Fill::new(&plan, batch)));
        }
        if restates {
            self.table_of(name, rows)?;
        }
        self.inputs.push(self.lowering.tip());
        let changes = rows.changes == ChangeKind::Weighted;
        Ok(ViewInput { name: state, fill, changes })
    }

    /// A stream that restates its keys is kept as a table, which knows the rows to delete.
    fn table_of(&mut self, stream: &str, rows: &Properties) -> Result<()> {
        let (key, _) = rows.fields.select(rows.key.as_deref().unwrap_or_default())?;
        let fields = key.with(rows.fields.iter().filter(|field| !key.contains(field)).cloned())?;
        self.project(positions(&fields, &rows.fields));
        let back = positions(&rows.fields, &fields);
        let input = TableInput { key, fields, change: None, deletes: None, version: None, watches_partitions: false };
        lower_table(&format!("{}/table of {stream}", self.view.name), input, self.lowering)?;
        self.project(back);
        Ok(())
    }

    fn project(&mut self, columns: Vec<usize>) {
        self.lowering.stateless(Project { columns });
    }

    /// How the next operator reports the rows that may fail only for a moment.
    fn at_rest(&mut self) -> Reporting {
        self.fallible += 1;
        Reporting::AtRest { operator: self.fallible }
    }

    /// Adds a step over the rows of `input`.
    fn compute(&mut self, computation: Computation, input: &Relation) {
        let reporting = if self.view.plan.appends(input) {
            Reporting::AtOnce
        } else if self.view.plan.is_row_by_row(input) {
            Reporting::WithTheBatch
        } else {
            self.at_rest()
        };
        let computation = Arc::new(computation);
        self.lowering.buffering(move |batch| Compute::new(&computation, reporting, batch));
    }

    /// Adds a relation's steps, and leaves the lowering at their end.
    fn relation(&mut self, relation: &Relation) -> Result<Tip> {
        let plan = &self.view.plan;
        match relation {
            Relation::Unit => self.unit(),
            Relation::Scan { input, positions, .. } => {
                self.lowering.go_on_from(Some(self.inputs[*input]));
                self.project(positions.clone());
            }
            Relation::Shared { index, originals, .. } => {
                self.lowering.go_on_from(Some(self.shared[*index]));
                self.project(positions(originals, &plan.shared[*index].columns()));
            }
            Relation::Filter { input, conditions } => {
                self.relation(input)?;
                if !conditions.is_empty() {
                    let condition =
                        Scalar::all(conditions).compile(&input.columns(), &plan.functions, Some(&Type::Bool))?;
                    self.compute(Computation::Filter(condition), input);
                }
            }
            Relation::Map { input, values } => {
                self.relation(input)?;
                let mut columns = input.columns();
                let mut expressions = Vec::new();
                for (column, value) in values {
                    expressions.push(value.compile(&columns, &plan.functions, Some(&column.ty))?);
                    columns.push(column.clone());
                }
                self.compute(Computation::Map(expressions), input);
            }
            Relation::Project { input, columns } => {
                self.relation(input)?;
                self.project(positions(columns, &input.columns()));
            }
            Relation::Unnest { input, list, keeps_list, position: ordinality, .. } => {
                self.relation(input)?;
                let columns = input.columns();
                let list = position(list, &columns);
                let kept = (0..columns.len()).filter(|&column| *keeps_list || column != list).collect();
                self.lowering.stateless(Unnest { list, kept, has_position: ordinality.is_some() });
            }
            Relation::Repeat { input, times } => {
                self.relation(input)?;
                self.lowering.stateless(Repeat { times: position(times, &input.columns()) });
            }
            Relation::Windowed(windowed) => {
                self.relation(&windowed.input)?;
                let time = position(&windowed.time, &windowed.input.columns());
                let windows = windowed.windows;
                self.lowering.buffering(move |_| AddWindows::new(time, windows));
            }
            Relation::Join(join) => self.join(join)?,
            Relation::Aggregate(aggregate) => self.aggregate(aggregate)?,
            Relation::Top(top) => self.top(top, &relation.columns())?,
            Relation::Over(over) => self.over(over)?,
            Relation::Union { columns, branches } => {
                let mut inputs = Vec::new();
                for branch in branches {
                    inputs.push((
                        self.relation(&branch.relation)?,
                        Routing::Identity,
                        self.exchanged(&unnamed(columns)),
                    ));
                }
                self.lowering.gather(inputs);
            }
        }
        Ok(self.lowering.tip())
    }

    fn unit(&mut self) {
        self.lowering.go_on_from(self.first_row);
        if self.first_row.is_none() {
            let first_row = FirstRow { name: self.first_row_name() };
            self.lowering.step(filling(), move |_| Ok(first_row.clone()));
            self.first_row = Some(self.lowering.tip());
        }
    }

    /// The exchange knows a view's rows by its plan, and not by names that may be aliases.
    fn exchanged(&self, fields: &Fields) -> PlainRows {
        PlainRows { fields: fields.clone(), description: format!("{VIEW_KIND}{:016x}", self.view.fingerprint()) }
    }

    /// Adds the steps of a relation whose first columns are the key of a cell.
    fn keyed(&mut self, relation: &Relation, key_len: usize) -> Result<Keyed> {
        self.relation(relation)?;
        let fields = Fields::new(relation.columns())?;
        Ok(self.by_key(fields, key_len, relation))
    }

    fn by_key(&mut self, fields: Fields, key_len: usize, input: &Relation) -> Keyed {
        if let Some(limit) = Computation::key_limit(fields.clone(), key_len, &self.view.name) {
            self.compute(limit, input);
        }
        let key = Fields::new(fields[..key_len].to_vec()).expect("they are among fields that differ");
        (self.lowering.tip(), Routing::by_leading(&key), self.exchanged(&fields))
    }

    /// Begins to declare the state of the next operator.
    fn part(&mut self, role: &str, key: &[Field]) -> StateDef {
        self.parts += 1;
        let name = format!("{}/{role} {}", self.view.name, self.parts);
        StateDef::new(&name, unnamed(key), PART_KIND.to_owned(), Vec::new())
    }

    fn join(&mut self, join: &sql::Join) -> Result<()> {
        let view = &self.view.plan;
        let key_len = join.keys.len();
        let inputs = vec![self.keyed(&join.left, key_len)?, self.keyed(&join.right, key_len)?];
        self.lowering.gather(inputs);
        let [left, right] = [&join.left, &join.right].map(Relation::columns);
        let mut condition = None;
        if !join.conditions.is_empty() {
            let both = [&left[..], &right].concat();
            condition = Some(Scalar::all(&join.conditions).compile(&both, &view.functions, Some(&Type::Bool))?);
        }
        let mut state = self.part("join", &left[..key_len]);
        let plan = Arc::new(JoinPlan {
            kind: join.kind.clone(),
            codings: [RowCoding::new(&left, key_len), RowCoding::new(&right, key_len)],
            bags: [0, 1].map(|side| state.value(KeyspaceId::OWN, Layout::tagged(side))),
            are_nulls_equal: join.keys.iter().map(|key| key.are_nulls_equal).collect(),
            condition,
        });
        let appends = view.appends(&join.left) && view.appends(&join.right);
        let reporting = if appends { Reporting::AtOnce } else { self.at_rest() };
        let state = self.lowering.declare(state);
        self.lowering.writer(&state, move |batch| Ok(Join::new(&plan, reporting, batch)));
        Ok(())
    }

    fn aggregate(&mut self, aggregate: &sql::Aggregate) -> Result<()> {
        let seed = self.aggregates_inputs(aggregate)?;
        let mut state = self.part("groups", &aggregate.keys);
        let plan = self.aggregates_plan(aggregate, &mut state)?;
        self.groups(plan, state, seed);
        Ok(())
    }

    /// Adds the steps of an aggregate's input, and before them those of its seed. Gives the seed's end, if there is one.
    fn aggregates_inputs(&mut self, aggregate: &sql::Aggregate) -> Result<Option<Keyed>> {
        let seed = aggregate.seed.as_ref().map(|seed| self.keyed(&seed.relation, aggregate.keys.len())).transpose()?;
        self.keyed(&aggregate.input, aggregate.keys.len())?;
        Ok(seed)
    }

    fn aggregates_plan(&self, aggregate: &sql::Aggregate, state: &mut StateDef) -> Result<Arc<AggregatePlan>> {
        let totals = state.value(KeyspaceId::OWN, Layout::tagged(0));
        let bags = state.sorted_map(KeyspaceId::OWN, Layout::tagged(1));
        AggregatePlan::new(aggregate, self.view.plan.appends(&aggregate.input), totals, bags).map(Arc::new)
    }

    /// Adds an aggregate's own steps.
    fn groups(&mut self, plan: Arc<AggregatePlan>, state: StateDef, seed: Option<Keyed>) {
        let combined = plan.clone();
        self.lowering.buffering(move |batch| Combine::new(&combined, batch));
        let partials = (self.lowering.tip(), Routing::EncodedKey(plan.key.clone()), self.exchanged(&partial_fields()));
        self.lowering.gather([partials].into_iter().chain(seed).collect());
        let state = self.lowering.declare(state);
        let reporting = self.at_rest();
        self.lowering.writer(&state, move |batch| Ok(Groups::new(&plan, reporting, batch)));
    }

    fn top(&mut self, top: &sql::Top, output: &[Field]) -> Result<()> {
        let input = self.keyed(&top.input, top.partition.len())?;
        self.lowering.gather(vec![input]);
        let mut state = self.part("top", &top.partition);
        let plan = Arc::new(TopPlan {
            coding: RowCoding::new(&top.input.columns(), top.partition.len())
                .ordered(top.order.iter().map(|key| key.direction)),
            order_len: top.order.len(),
            ranking: top.ranking,
            limit: top.limit,
            output: unnamed(output),
            bags: state.value(KeyspaceId::OWN, Layout::PLAIN),
            appends: self.view.plan.appends(&top.input),
        });
        let state = self.lowering.declare(state);
        self.lowering.writer(&state, move |batch| Ok(Top::new(&plan, batch)));
        Ok(())
    }

    fn over(&mut self, over: &sql::Over) -> Result<()> {
        let input = self.keyed(&over.input, over.partition.len())?;
        self.lowering.gather(vec![input]);
        let mut state = self.part("over", &over.partition);
        let plan = Arc::new(OverPlan::new(over, state.value(KeyspaceId::OWN, Layout::tagged(0)))?);
        let state = self.lowering.declare(state);
        let reporting = self.at_rest();
        self.lowering.writer(&state, move |batch| Ok(Over::new(&plan, reporting, batch)));
        Ok(())
    }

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
        show_rows(&mut state, &plan.totals, &schema, ShownGroups { plan: plan.clone(), calls });
        self.groups(plan, state, seed);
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
        if view.is_stored || !view.appends {
            self.net(state, &schema);
        } else if view.has_stateful_operator() || has_fill {
            self.lowering.declare(state);
        }
        if view.appends {
            self.lowering.stateless(DropWeights);
        }
        Ok(())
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
            show_rows(&mut state, &rows, schema, ShownRows(coding.clone()));
            let state = self.lowering.declare(state);
            let plan = Arc::new(StorePlan { fields: schema.fields.clone(), coding, key_kind: view.key_kind, rows });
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
