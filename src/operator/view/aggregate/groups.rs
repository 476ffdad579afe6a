//! Adds a batch's partial results to the stored groups. A group whose row changes is deleted as it was, and inserted anew.
//!
//! An aggregate that waits emits each group just once, as it closes.

use super::{
    plan::{AggregatePlan, TOTALS, WOKEN},
    slice::{GroupRow, Slice},
};
use crate::{
    base::{Result, put_signed_64},
    data::{Chunk, Value},
    operator::view::{
        closer::{Closer, ClosingPlan},
        deltas::{Cuts, Deltas},
        emitter::ChangeEmitter,
        failures::{Failures, Reporting},
        final_rows::FinalRows,
        rows::RowCoding,
    },
    runtime::{Batch, Operator, Output, Task},
    state::key,
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::sync::Arc;

/// The side of the rows that only keep their groups there.
const SEED: usize = 1;

/// Unlike `==`, it takes one NaN for another.
fn is_same_row(before: &GroupRow, after: &GroupRow) -> bool {
    let is_nan = |value: &Value<'_>| matches!(value, Value::Float(number) if number.is_nan());
    match (before, after) {
        (Some(Ok(before)), Some(Ok(after))) => {
            before.iter().zip(after).all(|(old, new)| old == new || (is_nan(old) && is_nan(new)))
        }
        _ => before == after,
    }
}

pub(in crate::operator::view) struct Groups {
    plan: Arc<AggregatePlan>,
    partials: Deltas,
    failures: Failures,
}

impl Groups {
    pub fn new(plan: &Arc<AggregatePlan>, reporting: Reporting, batch: &Batch) -> Self {
        Self { plan: plan.clone(), partials: Deltas::new(batch), failures: Failures::new(reporting, batch) }
    }
}

#[async_trait]
impl Operator for Groups {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        if chunk.side == SEED {
            let (keys, weights) = chunk.split_off_weights();
            let columns = keys.views(&self.plan.key);
            return self.partials.push_with(&keys, |row, out| {
                let start = out.len();
                key::encode_row(out, &columns, row);
                let key_bytes = out.len() - start;
                out.extend(TOTALS);
                put_signed_64(out, weights.value(row));
                key_bytes
            });
        }
        let [keys, entries] = [0, 1].map(|column| chunk.columns[column].as_binary::<i32>());
        self.partials.push_with(&chunk, |row, out| {
            out.extend_from_slice(keys.value(row));
            out.extend_from_slice(entries.value(row));
            keys.value(row).len()
        })
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let plan = &*self.plan;
        let batch = out.task.batch.clone();
        let mut closer = Closer::new(false, out.task);
        for keys in closer.take_woken() {
            self.partials.push_with(&Chunk::new(Vec::new(), keys.len()), |index, out| {
                out.extend_from_slice(keys.bytes(index));
                out.extend(WOKEN);
                keys.bytes(index).len()
            })?;
        }
        self.partials.net()?;
        let mut results = Results::new(plan, &mut self.failures, &batch);
        for runs in self.partials.slices(Cuts::BetweenKeys) {
            let mut slice = Slice::load(plan, &self.partials, runs, &batch).await?;
            let old_dues = dues(plan, &slice)?;
            let before = if plan.waits() { Vec::new() } else { slice.rows(0..slice.len(), &batch).await? };
            slice.add_partials(&batch).await?;
            let new_dues = dues(plan, &slice)?;
            let closed = close(&slice, &old_dues, &new_dues, &mut closer, out.task);
            if plan.waits() {
                results.add_closed(&mut slice, &closed, &new_dues, &batch).await?;
            } else {
                results.emit_changes(&mut slice, before, out).await?;
            }
            slice.store(&closed, &mut closer, out.task).await?;
        }
        results.changes.flush(out)?;
        results.final_rows.emit(out)?;
        self.failures.report(out)
    }
}

/// When each group is due, if the aggregate closes. A session has no such time until its last row has come.
fn dues(plan: &AggregatePlan, slice: &Slice<'_>) -> Result<Vec<Option<i64>>> {
    let Some(closing @ ClosingPlan { column, .. }) = &plan.closing else { return Ok(Vec::new()) };
    let key = RowCoding::new(&plan.key, plan.key.len());
    let mut deadline = closing.deadline();
    let due = |group| Ok(slice.time_at(group, *column, &key)?.map(|time| deadline.at(time)));
    (0..slice.len()).map(due).collect()
}

/// Gives the groups that close in this batch. Each of the others gets a timer, unless it has one that comes in time.
fn close(
    slice: &Slice<'_>,
    old_dues: &[Option<i64>],
    new_dues: &[Option<i64>],
    closer: &mut Closer,
    task: &mut Task,
) -> Vec<usize> {
    let mut closed = Vec::new();
    for (group, (&old, &new)) in old_dues.iter().zip(new_dues).enumerate() {
        let has_timer = slice.is_stored(group) && !slice.is_woken(group) && old.is_some() && old <= new;
        match new {
            Some(due) if due <= closer.reach => closed.push(group),
            Some(due) if !has_timer => closer.wake_at(due, slice.key(group), task),
            // An earlier batch has closed it, and may have left a part of its bags.
            None if slice.is_only_woken(group) && !slice.is_stored(group) => closed.push(group),
            Some(_) | None => {}
        }
    }
    closed
}

/// Where the rows of groups go.
struct Results<'a> {
    plan: &'a AggregatePlan,
    changes: ChangeEmitter,
    final_rows: FinalRows,
    failures: &'a mut Failures,
    row: Vec<Value<'static>>,
}

impl<'a> Results<'a> {
    fn new(plan: &'a AggregatePlan, failures: &'a mut Failures, batch: &Batch) -> Self {
        let changes = ChangeEmitter::new(&plan.output);
        Self { plan, changes, final_rows: FinalRows::new(&plan.output, batch), failures, row: Vec::new() }
    }

    /// Makes the row of a group. Gives false if it has none, or if it fails, which is then noted.
    fn make_row(&mut self, key: &[u8], answers: GroupRow, weight: i64) -> Result<bool> {
        let Some(answers) = answers else { return Ok(false) };
        self.row.clear();
        key::decode_row(key, &self.plan.key, &mut self.row)?;
        match answers {
            Ok(values) => self.row.extend(values),
            Err(cause) => return self.failures.add_values(&self.plan.key, &self.row, cause, weight).map(|()| false),
        }
        Ok(true)
    }

    async fn emit_changes(&mut self, slice: &mut Slice<'_>, before: Vec<GroupRow>, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let after = slice.rows(0..slice.len(), &batch).await?;
        for (group, (before, after)) in before.into_iter().zip(after).enumerate() {
            if is_same_row(&before, &after) {
                continue;
            }
            for (answers, weight) in [(before, -1), (after, 1)] {
                if self.make_row(slice.key(group), answers, weight)? {
                    self.changes.push(&self.row, weight)?;
                }
            }
            self.changes.flush_if_full(out)?;
        }
        Ok(())
    }

    async fn add_closed(
        &mut self,
        slice: &mut Slice<'_>,
        closed: &[usize],
        dues: &[Option<i64>],
        batch: &Batch,
    ) -> Result<()> {
        let rows = slice.rows(closed.iter().copied(), batch).await?;
        for (&group, answers) in closed.iter().zip(rows) {
            if let Some(due) = dues[group]
                && self.make_row(slice.key(group), answers, 1)?
            {
                self.final_rows.push(&self.row, 1, due)?;
            }
        }
        Ok(())
    }
}
