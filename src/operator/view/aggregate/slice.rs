//! Some groups in hand: their cells and bags, what a batch adds to those, and their answers.

use super::{
    combine::save_group,
    plan::{AggregatePlan, CallPlan, Keeps, TOTALS, WOKEN, bag_tag},
    totals::{Answer, Totals},
};
use crate::{
    base::{HeldMemory, Result, planted},
    data::{Arena, Value},
    operator::view::{closer::Closer, deltas::Deltas, emitter::ChangeEmitter, rows::RowCoding},
    runtime::{BagChange, BagEntry, Bags, Batch, Spill, SpillingValues, Task},
    sql::AggregateFunction,
    state::{Bytes, Reader, put_bytes},
};
use std::ops::{ControlFlow, Range};

/// The answers of a group's calls, or why one has none. `None` if the group has no rows.
pub(super) type GroupRow = Option<Result<Vec<Value<'static>>, String>>;

/// Some groups, while their partial results are added.
pub(super) struct Slice<'a> {
    plan: &'a AggregatePlan,
    partials: &'a Deltas,
    /// By group, its partial results.
    runs: Vec<Range<usize>>,
    stored: SpillingValues,
    counts: Vec<i64>,
    totals: Vec<Option<Box<dyn Totals>>>,
    /// The calls that have bags.
    bag_calls: Vec<usize>,
    /// For each group in turn, the cell of each such call's bag.
    bag_cells: Arena,
    /// For each bag of a `min` or a `max`, its first row. That is empty if it has none, and for any other bag.
    firsts: Vec<Bytes>,
    held: HeldMemory,
}

impl<'a> Slice<'a> {
    /// Reads the groups as the batch before has left them.
    pub async fn load(
        plan: &'a AggregatePlan,
        partials: &'a Deltas,
        runs: Vec<Range<usize>>,
        batch: &Batch,
    ) -> Result<Self> {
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
        let firsts = vec![Bytes::new(); bag_cells.len()];
        let cells = plan.totals.open(&batch.manifest)?;
        let keys = runs.iter().map(|run| cells.cell(partials.get(run.start).key)).collect();
        let stored = SpillingValues::new(batch.cells.load(keys).await?, &batch.cells).await?;
        let counts = vec![0; runs.len()];
        let mut slice = Self { plan, partials, runs, stored, counts, totals, bag_calls, bag_cells, firsts, held };
        slice.read_cells()?;
        Ok(slice)
    }

    fn read_cells(&mut self) -> Result<()> {
        for group in 0..self.len() {
            let Some(saved) = self.stored.cells.value(group) else { continue };
            let mut reader = Reader(saved);
            merge(&mut self.counts, &mut self.totals, group, &mut reader)?;
            for bag in self.bags_with_firsts(group) {
                self.firsts[bag] = reader.bytes()?.into();
            }
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// Whether a timer of the group has come.
    pub fn is_woken(&self, group: usize) -> bool {
        self.partials.get(self.runs[group].end - 1).rest == WOKEN
    }

    /// Whether the batch brings the group nothing but a timer.
    pub fn is_only_woken(&self, group: usize) -> bool {
        self.runs[group].len() == 1 && self.is_woken(group)
    }

    pub fn is_stored(&self, group: usize) -> bool {
        self.stored.cells.value(group).is_some()
    }

    /// A timestamp of the group's row, which is part of its key or the answer of a `max`. `None` if it is null.
    pub fn time_at(&self, group: usize, column: usize, key: &RowCoding) -> Result<Option<i64>> {
        let Some(call) = column.checked_sub(self.plan.key.len()) else {
            return key.time_at(column, self.key(group), &[]).map(Some);
        };
        let value = match &self.totals[call] {
            Some(totals) => totals.answer(group)?.unwrap_or(Value::Null),
            None => value_of_first(&self.plan.calls[call], &self.firsts[self.bag(group, call)])?,
        };
        Ok(if let Value::Timestamp(time) = value { Some(time) } else { None })
    }

    pub fn key(&self, group: usize) -> &'a [u8] {
        self.partials.get(self.runs[group].start).key
    }

    /// The number of a group's bag for a call that has one.
    fn bag(&self, group: usize, call: usize) -> usize {
        group * self.bag_calls.len() + self.bag_calls.partition_point(|&other| other < call)
    }

    /// The numbers of a group's bags whose first rows are kept in the group's cell.
    fn bags_with_firsts(&self, group: usize) -> impl Iterator<Item = usize> + use<'a> {
        let first_bag = group * self.bag_calls.len();
        let with_bags = self.plan.calls.iter().filter(|call| call.keeps != Keeps::Totals);
        (first_bag..).zip(with_bags).filter(|(_, call)| call.keeps == Keeps::First).map(|(bag, _)| bag)
    }

    pub async fn add_partials(&mut self, batch: &Batch) -> Result<()> {
        let changes = self.merge_partials()?;
        let old_weights = Bags::change(&self.bag_cells, &changes, batch).await?;
        self.add_distinct_values(&changes, &old_weights)?;
        self.find_firsts(&changes, batch).await
    }

    /// Writes the groups back, but for those that have closed. `closed` is in order.
    pub async fn store(mut self, closed: &[usize], closer: &mut Closer, task: &mut Task) -> Result<()> {
        let mut saved = Vec::new();
        for group in 0..self.len() {
            saved.clear();
            let mut is_zero = true;
            if closed.binary_search(&group).is_err() {
                is_zero = save_group(self.counts[group], &self.totals, group, &mut saved);
                for bag in self.bags_with_firsts(group) {
                    put_bytes(&mut saved, &self.firsts[bag]);
                    is_zero &= self.firsts[bag].is_empty();
                }
            }
            let value = if is_zero { None } else { Some(&saved[..]) };
            if value != self.stored.cells.value(group) {
                self.stored.set(group, value, Spill::Late)?;
            }
        }
        let mut cells = Arena::default();
        let mut keys = Vec::new();
        for &group in closed {
            for &call in &self.bag_calls {
                cells.push(Some(self.bag_cells.bytes(self.bag(group, call))));
                keys.push(self.key(group));
            }
        }
        closer.clear_cells(&cells, keys.into_iter(), task).await?;
        self.stored.store(&task.batch.cells).await
    }

    /// Adds the partial totals, and gives the changes of the bags.
    fn merge_partials(&mut self) -> Result<Vec<BagChange<'a>>> {
        let mut changes = Vec::new();
        for group in 0..self.runs.len() {
            for partial in self.partials.range(self.runs[group].clone()) {
                let (tag, row) = partial.rest.split_first_chunk().ok_or_else(Reader::damaged)?;
                if *tag == WOKEN {
                    continue;
                }
                if *tag == TOTALS {
                    // Several partitions may have sent the very same totals.
                    for _ in 0..partial.weight {
                        merge(&mut self.counts, &mut self.totals, group, &mut Reader(row))?;
                    }
                    continue;
                }
                let place =
                    self.bag_calls.iter().position(|&call| bag_tag(call) == *tag).ok_or_else(Reader::damaged)?;
                let bag = group * self.bag_calls.len() + place;
                changes.push(BagChange::new(bag, row, partial.weight));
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

    /// Reads the first row anew of each bag that has changed at that row or before it.
    async fn find_firsts(&mut self, changes: &[BagChange<'_>], batch: &Batch) -> Result<()> {
        let mut stale = Vec::new();
        for changes in changes.chunk_by(|one, next| one.bag == next.bag) {
            let BagChange { bag, entry } = changes[0];
            let call = &self.plan.calls[self.bag_calls[bag % self.bag_calls.len()]];
            if call.keeps == Keeps::First && (self.firsts[bag].is_empty() || *entry.row <= self.firsts[bag][..]) {
                stale.push(bag);
            }
        }
        let bags = Bags::open(stale.iter().map(|&bag| self.bag_cells.bytes(bag)).collect(), &batch.cells).await?;
        for (index, bag) in stale.into_iter().enumerate() {
            let first = &mut self.firsts[bag];
            first.clear();
            let take = |entry: BagEntry<'_>| {
                if entry.weight <= 0 {
                    return Ok(ControlFlow::Continue(()));
                }
                first.extend_from_slice(entry.row);
                Ok(ControlFlow::Break(()))
            };
            bags.read(index, &batch.cells, take).await?;
            self.held.add(self.firsts[bag].len())?;
        }
        Ok(())
    }

    /// The rows of some groups.
    pub async fn rows(
        &mut self,
        groups: impl ExactSizeIterator<Item = usize> + Send,
        batch: &Batch,
    ) -> Result<Vec<GroupRow>> {
        let reads_bags = self.plan.calls.iter().any(|call| call.keeps == Keeps::All);
        let bags = Bags::open(if reads_bags { self.bag_cells.clone() } else { Arena::default() }, &batch.cells).await?;
        let mut rows = Vec::with_capacity(groups.len());
        for group in groups {
            if self.counts[group] <= 0 && !planted!(EmptyGroupStays) {
                rows.push(None);
                continue;
            }
            let mut answers = Vec::with_capacity(self.plan.calls.len());
            for (index, call) in self.plan.calls.iter().enumerate() {
                let answer: Answer = if let Some(totals) = &self.totals[index] {
                    totals.answer(group)?
                } else if call.keeps == Keeps::First {
                    Ok(value_of_first(call, &self.firsts[self.bag(group, index)])?)
                } else {
                    Ok(answer_of_bag(call, &bags, self.bag(group, index), &mut self.held, batch).await?)
                };
                answers.push(answer.map_err(|cause| format!("the group's {}: {cause}", call.call.output.name)));
            }
            rows.push(Some(answers.into_iter().collect()));
        }
        Ok(rows)
    }
}

/// Adds to a group what [`save_group`] wrote. A seed has only its count.
fn merge(
    counts: &mut [i64],
    totals: &mut [Option<Box<dyn Totals>>],
    group: usize,
    reader: &mut Reader<'_>,
) -> Result<()> {
    counts[group] = counts[group].wrapping_add(reader.time()?);
    for totals in totals.iter_mut().flatten() {
        if !reader.is_empty() {
            totals.merge(group, reader.bytes()?)?;
        }
    }
    Ok(())
}

/// The answer of `min` or `max`.
pub(super) fn value_of_first(call: &CallPlan, first: &[u8]) -> Result<Value<'static>> {
    if first.is_empty() {
        return Ok(Value::Null);
    }
    Ok(call.bag_coding.values(&[], first)?.pop().map_or(Value::Null, Value::into_owned))
}

/// The answer of `array_agg` or `string_agg`.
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
    let take = |entry: BagEntry<'_>| {
        let row = call.bag_coding.values(&[], entry.row)?;
        for _ in 0..if call.call.is_distinct { entry.weight.min(1) } else { entry.weight } {
            held.add(entry.row.len() + size_of::<Value<'_>>())?;
            match (&row[value_at..], &mut text) {
                ([Value::String(value), separator], Some(text)) => {
                    text.push_str(if let Value::String(separator) = separator { separator } else { "" });
                    text.push_str(value);
                }
                ([Value::String(value), _], None) => text = Some(value.to_string()),
                _ => items.push(row[value_at].clone().into_owned()),
            }
        }
        Ok(ControlFlow::Continue(()))
    };
    bags.read(bag, &batch.cells, take).await?;
    Ok(match call.call.function {
        AggregateFunction::StringAgg => text.into(),
        _ if items.is_empty() => Value::Null,
        _ => Value::List(items),
    })
}
