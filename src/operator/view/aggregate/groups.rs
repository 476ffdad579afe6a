//! Adds a batch's partial results to the stored groups. A group whose row changes is deleted as it was, and inserted anew.

use super::{
    combine::save_group,
    plan::{AggregatePlan, CallPlan, Keeps, TOTALS, bag_tag},
    totals::{Answer, Totals},
};
use crate::{
    base::{HeldMemory, Result, planted, put_signed_64},
    data::{Arena, Chunk, Value},
    operator::view::{
        deltas::{Cuts, Deltas},
        emitter::ChangeEmitter,
        failures::{Failures, Reporting},
    },
    runtime::{BagChange, BagEntry, Bags, Batch, Operator, Output, Spill, SpillingValues},
    sql::AggregateFunction,
    state::{Reader, key},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::{
    ops::{ControlFlow, Range},
    sync::Arc,
};

/// The side of the rows that only keep their groups there.
const SEED: usize = 1;

/// The answers of a group's calls, or why one has none. `None` if the group has no rows.
type GroupRow = Option<Result<Vec<Value<'static>>, String>>;

pub(in crate::operator::view) struct Groups {
    plan: Arc<AggregatePlan>,
    partials: Deltas,
    failures: Failures,
}

impl Groups {
    pub fn new(plan: &Arc<AggregatePlan>, batch: &Batch) -> Self {
        Self { plan: plan.clone(), partials: Deltas::new(batch), failures: Failures::new(Reporting::AtRest, batch) }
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
        let batch = out.task.batch.clone();
        self.partials.net()?;
        let mut rows = ChangeEmitter::new(&self.plan.output);
        let mut row = Vec::new();
        for runs in self.partials.slices(Cuts::BetweenKeys) {
            let mut slice = Slice::new(&self.plan, &self.partials, runs, &batch)?;
            for (group, (before, after)) in slice.apply(&batch).await?.into_iter().enumerate() {
                if before == after {
                    continue;
                }
                for (answers, weight) in [(before, -1), (after, 1)] {
                    let Some(answers) = answers else { continue };
                    row.clear();
                    key::decode_row(slice.key(group), &self.plan.key, &mut row)?;
                    match answers {
                        Ok(values) => {
                            row.extend(values);
                            rows.push(&row, weight)?;
                        }
                        Err(cause) => self.failures.add_values(&self.plan.key, &row, cause, weight)?,
                    }
                }
                rows.flush_if_full(out)?;
            }
        }
        rows.flush(out)?;
        self.failures.report(out)
    }
}

/// Some groups, while their partial results are added.
struct Slice<'a> {
    plan: &'a AggregatePlan,
    partials: &'a Deltas,
    /// By group, its partial results.
    runs: Vec<Range<usize>>,
    counts: Vec<i64>,
    totals: Vec<Option<Box<dyn Totals>>>,
    /// The calls that have bags.
    bag_calls: Vec<usize>,
    /// For each group in turn, the cell of each such call's bag.
    bag_cells: Arena,
    held: HeldMemory,
}

impl<'a> Slice<'a> {
    fn new(plan: &'a AggregatePlan, partials: &'a Deltas, runs: Vec<Range<usize>>, batch: &Batch) -> Result<Self> {
        let mut totals = plan.new_totals();
        for totals in totals.iter_mut().flatten() {
            totals.resize(runs.len());
        }
        let bag_calls: Vec<usize> =
            (0..plan.calls.len()).filter(|&call| plan.calls[call].keeps != Keeps::Totals).collect();
        let bags = plan.bags.open(&batch.manifest)?;
        let mut bag_cells = Arena::default();
        for run in &runs {
            for &call in &bag_calls {
                bag_cells.push(Some(&bags.cell(partials.get(run.start).key, &bag_tag(call))));
            }
        }
        let held = HeldMemory::new(&batch.memory);
        Ok(Self { plan, partials, counts: vec![0; runs.len()], runs, totals, bag_calls, bag_cells, held })
    }

    fn key(&self, group: usize) -> &'a [u8] {
        self.partials.get(self.runs[group].start).key
    }

    /// Gives each group's row before the batch, and after it.
    async fn apply(&mut self, batch: &Batch) -> Result<Vec<(GroupRow, GroupRow)>> {
        let cells = self.plan.totals.open(&batch.manifest)?;
        let keys = (0..self.runs.len()).map(|group| cells.cell(self.key(group))).collect();
        let mut stored = SpillingValues::new(batch.cells.load(keys).await?, &batch.cells).await?;
        for group in 0..self.runs.len() {
            if let Some(saved) = stored.cells.value(group) {
                self.merge(group, saved)?;
            }
        }
        let before = self.rows(batch).await?;
        let changes = self.merge_partials()?;
        let old_weights = Bags::change(&self.bag_cells, &changes, batch).await?;
        self.add_distinct_values(&changes, &old_weights)?;
        let after = self.rows(batch).await?;

        let mut saved = Vec::new();
        for group in 0..self.runs.len() {
            saved.clear();
            let is_zero = save_group(self.counts[group], &self.totals, group, &mut saved);
            let value = if is_zero { None } else { Some(&saved[..]) };
            if value != stored.cells.value(group) {
                stored.set(group, value, Spill::Late)?;
            }
        }
        stored.store(&batch.cells).await?;
        Ok(before.into_iter().zip(after).collect())
    }

    /// Adds what [`save_group`] wrote. A seed has only its count.
    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        self.counts[group] = self.counts[group].wrapping_add(reader.time()?);
        for totals in self.totals.iter_mut().flatten() {
            if !reader.is_empty() {
                totals.merge(group, reader.bytes()?)?;
            }
        }
        Ok(())
    }

    /// Adds the partial totals, and gives the changes of the bags.
    fn merge_partials(&mut self) -> Result<Vec<BagChange<'a>>> {
        let mut changes = Vec::new();
        for group in 0..self.runs.len() {
            for partial in self.partials.range(self.runs[group].clone()) {
                let (tag, row) = partial.rest.split_first_chunk().ok_or_else(Reader::damaged)?;
                if *tag == TOTALS {
                    // Several partitions may have sent the very same totals.
                    for _ in 0..partial.weight {
                        self.merge(group, row)?;
                    }
                    continue;
                }
                let place =
                    self.bag_calls.iter().position(|&call| bag_tag(call) == *tag).ok_or_else(Reader::damaged)?;
                let bag = group * self.bag_calls.len() + place;
                changes.push(BagChange { bag, entry: BagEntry { row, weight: partial.weight, matches: 0 } });
            }
        }
        Ok(changes)
    }

    /// A value counts towards the totals of a `DISTINCT` from its first row on, and until its last has gone.
    fn add_distinct_values(&mut self, changes: &[BagChange<'_>], old_weights: &[i64]) -> Result<()> {
        let mut row = Vec::new();
        for (place, &index) in self.bag_calls.iter().enumerate() {
            let Some(totals) = &mut self.totals[index] else { continue };
            let coding = &self.plan.calls[index].bag_coding;
            let mut values = ChangeEmitter::new(&coding.fields);
            let mut groups = Vec::new();
            for (&BagChange { bag, entry }, &old_weight) in changes.iter().zip(old_weights) {
                let mut weight = i64::from(old_weight + entry.weight > 0) - i64::from(old_weight > 0);
                if planted!(DistinctCountsCopies) {
                    weight = entry.weight.signum();
                }
                if bag % self.bag_calls.len() == place && weight != 0 {
                    coding.decode(&[], entry.row, &mut row)?;
                    values.push(&row, weight)?;
                    groups.push((bag / self.bag_calls.len()) as u32);
                }
            }
            let values = values.take()?;
            totals.add(&groups, values.columns.first(), &values);
        }
        Ok(())
    }

    async fn rows(&mut self, batch: &Batch) -> Result<Vec<GroupRow>> {
        let reads_bags = self.plan.calls.iter().any(|call| matches!(call.keeps, Keeps::First | Keeps::All));
        let bags = Bags::open(if reads_bags { self.bag_cells.clone() } else { Arena::default() }, &batch.cells).await?;
        let mut rows = Vec::with_capacity(self.runs.len());
        for group in 0..self.runs.len() {
            if self.counts[group] <= 0 && !planted!(EmptyGroupStays) {
                rows.push(None);
                continue;
            }
            let mut answers = Vec::with_capacity(self.plan.calls.len());
            for (index, call) in self.plan.calls.iter().enumerate() {
                let answer: Answer = if let Some(totals) = &self.totals[index] {
                    totals.answer(group)?
                } else {
                    let bag = group * self.bag_calls.len() + self.bag_calls.partition_point(|&call| call < index);
                    Ok(answer_of_bag(call, &bags, bag, &mut self.held, batch).await?)
                };
                answers.push(answer.map_err(|cause| format!("its {}: {cause}", call.call.function.name())));
            }
            rows.push(Some(answers.into_iter().collect()));
        }
        Ok(rows)
    }
}

/// The answer of `min`, `max`, `array_agg` or `string_agg`.
async fn answer_of_bag(
    call: &CallPlan,
    bags: &Bags,
    bag: usize,
    held: &mut HeldMemory,
    batch: &Batch,
) -> Result<Value<'static>> {
    let value_at = call.call.order.len();
    let mut items = Vec::new();
    let mut text = None::<String>;
    let mut row = Vec::new();
    let take = |entry: BagEntry<'_>| {
        call.bag_coding.decode(&[], entry.row, &mut row)?;
        let is_once = call.call.is_distinct || call.keeps == Keeps::First;
        for _ in 0..if is_once { entry.weight.min(1) } else { entry.weight } {
            held.add(entry.row.len() + size_of::<Value<'_>>())?;
            match (&row[value_at..], &mut text) {
                ([Value::String(value), separator], Some(text)) => {
                    text.push_str(if let Value::String(separator) = separator { separator } else { "" });
                    text.push_str(value);
                }
                ([Value::String(value), _], None) => text = Some(value.to_string()),
                _ => items.push(row[value_at].clone()),
            }
        }
        Ok(if call.keeps == Keeps::First && !items.is_empty() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    };
    bags.read(bag, &batch.cells, take).await?;
    Ok(match call.call.function {
        AggregateFunction::StringAgg => text.into(),
        AggregateFunction::ArrayAgg if !items.is_empty() => Value::List(items),
        _ => items.pop().unwrap_or(Value::Null),
    })
}
