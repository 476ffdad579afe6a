//! Lets go of the rows that no change can match any more. If the join has waited for that, it emits the lone ones.

use super::plan::{JoinPlan, LEFT, RIGHT};
use crate::{
    base::Result,
    data::Arena,
    operator::view::{closer::Closer, final_rows::FinalRows},
    runtime::{BagEdits, BagEntry, Bags, KeyedBag, Output, Task},
    sql::JoinKind,
};

pub(super) async fn expire(plan: &JoinPlan, mut closer: Closer, out: &mut Output<'_>) -> Result<()> {
    let mut lone_rows = FinalRows::new(&plan.output, &out.task.batch);
    for keys in closer.take_woken() {
        expire_keys(plan, &keys, &mut closer, &mut lone_rows, out.task).await?;
    }
    lone_rows.emit(out)
}

async fn expire_keys(
    plan: &JoinPlan,
    keys: &Arena,
    closer: &mut Closer,
    lone_rows: &mut FinalRows,
    task: &mut Task,
) -> Result<()> {
    let batch = task.batch.clone();
    let mut sides = Vec::new();
    for state in &plan.bags {
        let state = state.open(&batch.manifest)?;
        let cells: Arena = keys.iter().map(|key| state.cell(key)).collect();
        sides.push((Bags::open(cells.clone(), &batch.cells).await?, cells));
    }
    let reach = closer.reach;
    for side in [LEFT, RIGHT] {
        let Some(closing) = &plan.closings[side] else { continue };
        let coding = &plan.codings[side];
        let (bags, cells) = &sides[side];
        let (other_bags, _) = &sides[1 - side];
        let emits = closing.waits && plan.has_lone_rows(side);
        let mut deadline = closing.deadline();
        let mut edits = BagEdits::new(&batch);
        for (bag, key) in keys.iter().enumerate() {
            let others = other_bags.total(bag)?;
            let is_done = |entry: BagEntry<'_>| {
                let due = deadline.of_row(coding, key, entry.row)?;
                let is_matched = if plan.counts_matches(side) { entry.matches > 0 } else { others > 0 };
                if due <= reach && emits && (!is_matched || matches!(plan.kind, JoinKind::Mark(_))) {
                    let mut row = coding.values(key, entry.row)?;
                    plan.make_lone(side, &mut row, is_matched);
                    lone_rows.push(&row, entry.weight, due)?;
                }
                Ok(due <= reach)
            };
            closer.delete_while(KeyedBag { key, bags, bag }, &mut edits, task, is_done).await?;
        }
        edits.store(cells, &batch).await?;
    }
    Ok(())
}
