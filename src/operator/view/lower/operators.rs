//! The steps and the states of the operators that store rows.

use super::steps::{Keyed, Steps};
use crate::{
    base::Result,
    data::{Field, Type},
    operator::view::{
        aggregate::{AggregatePlan, Combine, Groups, partial_fields},
        closer::ClosingPlan,
        failures::Reporting,
        first_rows::Ranks,
        join::{Join, JoinPlan},
        over::{Over, OverPlan},
        rows::{RowCoding, unnamed},
        shortlist::Shortlist,
        top::{Top, TopPlan},
    },
    runtime::{Access, KeyspaceId, Layout, Routing, StateDef},
    sql::{self, Closing, Purpose, Relation, Scalar},
};
use std::sync::Arc;

fn closing_plan(closing: &Option<Closing>, columns: &[Field]) -> Option<ClosingPlan> {
    closing.as_ref().map(|closing| ClosingPlan::new(closing, columns))
}

impl Steps<'_, '_> {
    /// Registers an operator's state, with timers if it closes.
    fn declare<'c>(&mut self, mut state: StateDef, closings: impl IntoIterator<Item = &'c Closing>) -> Arc<StateDef> {
        if let Some(closing) = closings.into_iter().next() {
            if closing.waits {
                self.hold_back(&mut state, 0, Vec::new());
                self.lowering.close_at_end(&state.name);
            } else {
                state.timers(KeyspaceId::OWN, &self.event_time());
            }
        }
        self.lowering.declare(state)
    }

    /// How an operator reports the rows that it makes itself. Those that have waited are final.
    fn reporting(&mut self, closing: Option<&Closing>) -> Reporting {
        if closing.is_some_and(|closing| closing.waits) { Reporting::WithTheBatch } else { self.at_rest() }
    }

    pub fn join(&mut self, join: &sql::Join, output: &[Field]) -> Result<()> {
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
            range: join.range.clone(),
            closings: [closing_plan(&join.closings[0], &left), closing_plan(&join.closings[1], &right)],
            output: unnamed(output),
        });
        let appends = view.appends(&join.left) && view.appends(&join.right);
        let reporting = if appends { Reporting::AtOnce } else { self.at_rest() };
        let state = self.declare(state, join.closings.iter().flatten());
        let access = Access { build_sides: plan.build_sides(), ..Access::writing(&state.name, state.writers_timers()) };
        self.lowering.step(access, move |batch| Ok(Join::new(&plan, reporting, batch)));
        Ok(())
    }

    pub fn aggregate(&mut self, aggregate: &sql::Aggregate) -> Result<()> {
        let seed = self.aggregates_inputs(aggregate)?;
        let mut state = self.part("groups", &aggregate.keys);
        let plan = self.aggregates_plan(aggregate, &mut state)?;
        self.groups(aggregate, plan, state, seed);
        Ok(())
    }

    /// Adds the steps of an aggregate's input, and before them those of its seed. Gives the seed's end, if there is one.
    pub fn aggregates_inputs(&mut self, aggregate: &sql::Aggregate) -> Result<Option<Keyed>> {
        let seed = aggregate.seed.as_ref().map(|seed| self.keyed(&seed.relation, aggregate.keys.len())).transpose()?;
        self.keyed(&aggregate.input, aggregate.keys.len())?;
        Ok(seed)
    }

    pub fn aggregates_plan(&self, aggregate: &sql::Aggregate, state: &mut StateDef) -> Result<Arc<AggregatePlan>> {
        let totals = state.value(KeyspaceId::OWN, Layout::tagged(0));
        let bags = state.sorted_map(KeyspaceId::OWN, Layout::tagged(1));
        AggregatePlan::new(aggregate, self.view.plan.appends(&aggregate.input), totals, bags).map(Arc::new)
    }

    /// Adds an aggregate's own steps.
    pub fn groups(
        &mut self,
        aggregate: &sql::Aggregate,
        plan: Arc<AggregatePlan>,
        state: StateDef,
        seed: Option<Keyed>,
    ) {
        let combined = plan.clone();
        self.lowering.buffering(move |batch| Combine::new(&combined, batch));
        let partials = (self.lowering.tip(), Routing::EncodedKey(plan.key.clone()), self.exchanged(&partial_fields()));
        self.lowering.gather([partials].into_iter().chain(seed).collect());
        let state = self.declare(state, &aggregate.closing);
        let reporting = self.reporting(aggregate.closing.as_ref());
        self.lowering.writer(&state, move |batch| Ok(Groups::new(&plan, reporting, batch)));
    }

    pub fn top(&mut self, top: &sql::Top, output: &[Field]) -> Result<()> {
        let (_, routing, rows) = self.keyed(&top.input, top.partition.len())?;
        let mut state = self.part("top", &top.partition);
        let columns = top.input.columns();
        let ranks = Ranks {
            coding: RowCoding::new(&columns, top.partition.len()).ordered(top.order.iter().map(|key| key.direction)),
            order_len: top.order.len(),
            ranking: top.ranking,
            limit: top.limit,
            are_shown: output.len() > columns.len(),
        };
        let plan = Arc::new(TopPlan {
            ranks,
            output: unnamed(output),
            bags: state.value(KeyspaceId::OWN, Layout::PLAIN),
            appends: self.view.plan.appends(&top.input),
            closing: closing_plan(&top.closing, output),
        });
        if self.view.plan.purpose == Purpose::Query && plan.appends {
            let plan = plan.clone();
            let sorted_columns = self.view.plan.sorted_columns(top);
            self.lowering.buffering(move |batch| Shortlist::new(&plan, sorted_columns, batch));
        }
        self.lowering.gather(vec![(self.lowering.tip(), routing, rows)]);
        let state = self.declare(state, &top.closing);
        self.lowering.writer(&state, move |batch| Ok(Top::new(&plan, batch)));
        Ok(())
    }

    pub fn over(&mut self, over: &sql::Over) -> Result<()> {
        let input = self.keyed(&over.input, over.partition.len())?;
        self.lowering.gather(vec![input]);
        let mut state = self.part("over", &over.partition);
        let bags = state.value(KeyspaceId::OWN, Layout::tagged(0));
        let plan = Arc::new(OverPlan::new(over, bags, self.lowering.output.is_finite)?);
        let state = self.declare(state, &over.closing);
        let reporting = self.reporting(over.closing.as_ref());
        self.lowering.writer(&state, move |batch| Ok(Over::new(&plan, reporting, batch)));
        Ok(())
    }
}
