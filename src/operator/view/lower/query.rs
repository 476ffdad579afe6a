//! The steps of a query: those of a view, from scans of states to an answer in order.

use super::steps::{Source, Steps};
use crate::{
    base::Result,
    logical::Lowering,
    operator::view::{compute::DropWeights, rows::RowCoding, sorted::Sorted, steps::ViewSteps, store::KeyKind},
    sql::{Relation, ViewPlan},
    state::key::Direction,
};

/// Each of the plan's inputs is the spout of the same index. The one after those gives a single row of no columns.
///
/// The plan's root must have a column for each of `order`, and then those of the answer.
pub(crate) fn lower_query(plan: ViewPlan, order: &[Direction], lowering: &mut Lowering<'_>) -> Result<()> {
    let appends = plan.appends(&plan.root);
    let name = lowering.context.label.to_string();
    let view =
        ViewSteps { name, plan, key: Vec::new(), key_kind: KeyKind::None, is_stored: false, appends, closes: None };
    let plan = &view.plan;
    let mut steps = Steps::new(&view, lowering);
    for input in 0..plan.inputs.len() {
        let tip = steps.lowering.start_at_spout(input);
        steps.inputs.push(Source { tip, clocks: Vec::new() });
    }
    if plan.operators().into_iter().any(|operator| matches!(operator, Relation::Unit)) {
        steps.first_row = Some(steps.lowering.start_at_spout(plan.inputs.len()));
    }
    steps.shared_relations()?;
    steps.relation(&plan.root)?;
    if !order.is_empty() || !appends {
        let columns = plan.root.columns();
        let coding = RowCoding::new(&columns, 0).ordered(order.iter().copied());
        steps.lowering.buffering(move |batch| Sorted::new(&coding, batch));
        steps.project((order.len()..columns.len()).collect());
    }
    steps.lowering.stateless(DropWeights);
    Ok(())
}
