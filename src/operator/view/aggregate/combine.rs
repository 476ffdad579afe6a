//! Folds a partition's rows into partial results, so that any number of rows with few keys takes little memory.

use super::{
    plan::{AggregatePlan, CallPlan, Keeps, TOTALS, bag_tag, partial_fields},
    totals::Totals,
};
use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result, put_signed_64},
    data::{Chunk, Value},
    operator::view::emitter::ChangeEmitter,
    runtime::{Batch, Operator, Output},
    sql::AggregateFunction,
    state::put_bytes,
};
use arrow::array::{Array, AsArray};
use async_trait::async_trait;
use std::sync::Arc;

pub(in crate::operator::view) struct Combine {
    plan: Arc<AggregatePlan>,
    keys: Groups,
    /// By group, the weight of its rows.
    counts: Vec<i64>,
    totals: Vec<Option<Box<dyn Totals>>>,
    /// The rows for bags. Each is the number of its group, and then its entry.
    entries: Groups,
    /// One for each of `entries`.
    weights: Vec<i64>,
    held: HeldMemory,
}

impl Combine {
    pub fn new(plan: &Arc<AggregatePlan>, batch: &Batch) -> Self {
        Self {
            plan: plan.clone(),
            keys: Groups::default(),
            counts: Vec::new(),
            totals: plan.new_totals(),
            entries: Groups::default(),
            weights: Vec::new(),
            held: HeldMemory::new(&batch.memory),
        }
    }

    fn add_entries(&mut self, index: usize, call: &CallPlan, chunk: &Chunk, groups: &[u32]) {
        let arguments = chunk.select(&call.bag_columns);
        let columns = arguments.views(&call.bag_coding.fields);
        let values = &chunk.columns[call.value.expect("a bag has values")];
        let keeps_nulls = call.call.function == AggregateFunction::ArrayAgg;
        let filter = call.filter.map(|column| chunk.columns[column].as_boolean());
        let mut entry = Vec::new();
        for (row, group) in groups.iter().enumerate() {
            let passes = filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
            if !passes || (values.is_null(row) && !keeps_nulls) {
                continue;
            }
            entry.clear();
            entry.extend(group.to_be_bytes());
            entry.extend(bag_tag(index));
            call.bag_coding.encode(&mut entry, &columns, row);
            let number = self.entries.intern(&entry) as usize;
            self.weights.resize(self.entries.len(), 0);
            self.weights[number] += chunk.weight(row);
        }
    }
}

/// Appends a group's count of rows and its totals, as a cell and a partial result have them. Gives whether all are zero.
pub(super) fn save_group(count: i64, totals: &[Option<Box<dyn Totals>>], group: usize, out: &mut Vec<u8>) -> bool {
    let mut is_zero = count == 0;
    let mut part = Vec::new();
    put_signed_64(out, count);
    for totals in totals.iter().flatten() {
        part.clear();
        totals.save(group, &mut part);
        put_bytes(out, &part);
        is_zero &= part.is_empty();
    }
    is_zero
}

#[async_trait]
impl Operator for Combine {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let plan = self.plan.clone();
        let mut groups = Vec::with_capacity(chunk.len());
        self.keys.assign(&chunk.views(&plan.key), chunk.len(), &mut groups);
        self.counts.resize(self.keys.len(), 0);
        for (row, &group) in groups.iter().enumerate() {
            self.counts[group as usize] += chunk.weight(row);
        }
        let mut memory = self.keys.memory() + size_of_val(&*self.counts);
        for (index, call) in plan.calls.iter().enumerate() {
            if call.keeps != Keeps::Totals {
                self.add_entries(index, call, &chunk, &groups);
            }
            if let Some(totals) = &mut self.totals[index] {
                totals.resize(self.keys.len());
                if call.keeps == Keeps::Totals {
                    totals.add(&groups, call.value.map(|column| &chunk.columns[column]), &chunk);
                }
                memory += totals.memory();
            }
        }
        self.held.set(memory + self.entries.memory() + size_of_val(&*self.weights))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let mut partials = ChangeEmitter::new(&partial_fields());
        let mut entry = Vec::new();
        for (group, key) in self.keys.keys().enumerate() {
            entry.clear();
            entry.extend(TOTALS);
            let is_zero = save_group(self.counts[group], &self.totals, group, &mut entry);
            if !is_zero {
                partials.push(&[Value::Bytes(key.into()), Value::Bytes(entry[..].into())], 1)?;
                partials.flush_if_full(out)?;
            }
        }
        for (numbered, &weight) in self.entries.keys().zip(&self.weights).filter(|(_, weight)| **weight != 0) {
            let (group, entry) = numbered.split_first_chunk().expect("an entry follows the number of its group");
            let key = self.keys.key(u32::from_be_bytes(*group) as usize);
            partials.push(&[Value::Bytes(key.into()), Value::Bytes(entry.into())], weight)?;
            partials.flush_if_full(out)?;
        }
        partials.flush(out)
    }
}
