//! Rows on their way to an aggregate on another shard, and how those from before an edit are converted.
//!
//! Format 1 identifies such rows by hashes of the texts that are made here, so none may be reworded.

use super::{
    accumulators::{Accumulators, AggregateInput},
    aggregation::Aggregation,
};
use crate::{
    aggregate::Keeps,
    base::Result,
    data::{Chunk, ColumnBuilder, Field, Fields, Type, Value},
    format::JsonEncoder,
    runtime::{ExchangedRows, StoredPart, exchange_id},
    state::{AggregateShape, Manifest, Reader, key, put_bytes},
};
use arrow::{array::AsArray, compute::cast};
use std::{borrow::Cow, sync::Arc};

/// Each set of cast sums has a description of its own, so only the first few sums of a step count.
const MAX_CAST_SUMS: usize = 8;
/// The type to which a sum of ints that overflows is cast.
const WIDEST: Type = Type::Decimal(Type::MAX_DIGITS, 0);

/// Rows that are for exactly one list of aggregates.
///
/// One edit is allowed all the same: the cast of a sum. That is the cure for an overflow, which a drain of the exchange
/// would meet again.
pub(super) struct AggregateRows {
    aggregation: Arc<Aggregation>,
    input: AggregateInput,
    /// The members that may have been sums of ints when the rows were sent.
    cast_sums: Vec<usize>,
}

impl AggregateRows {
    pub fn new(aggregation: &Arc<Aggregation>, input: AggregateInput) -> Self {
        let is_cast_sum = |&index: &usize| {
            let member = &aggregation.members[index];
            member.uncast.as_ref().is_some_and(|call| call.starts_with("sum("))
                && member.aggregate.keeps == Keeps::Total
                && aggregation.prepared[aggregation.arguments[index].start].ty == WIDEST
        };
        let cast_sums = (0..aggregation.members.len()).filter(is_cast_sum).take(MAX_CAST_SUMS).collect();
        Self { aggregation: aggregation.clone(), input, cast_sums }
    }

    /// The description of the rows as they were when the members in `uncast` were sums of ints.
    fn description_with(&self, uncast: &[usize]) -> String {
        let aggregation = &self.aggregation;
        let mut input = self.input.fields(aggregation).to_vec();
        let mut output = aggregation.fields.to_vec();
        let mut members = String::new();
        for (index, member) in aggregation.members.iter().enumerate() {
            let mut call = &member.call;
            if uncast.contains(&index) {
                call = member.uncast.as_ref().unwrap_or(call);
                if let Some(field) = output.iter_mut().find(|field| field.name == member.names[0]) {
                    field.ty = Type::Int;
                }
                if self.input == AggregateInput::Rows {
                    input[aggregation.arguments[index].start].ty = Type::Int;
                }
            }
            members += &format!("{}: {call}", member.names.join(", "));
        }
        let list = |fields: &[Field]| fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
        format!("[{}]{members}{}", list(&input), list(&output))
    }
}

impl ExchangedRows for AggregateRows {
    fn description(&self) -> String {
        self.description_with(&[])
    }

    /// There is one for each set of the cast sums but the empty one.
    fn earlier_descriptions(&self) -> Vec<String> {
        let mut descriptions = Vec::new();
        for set in 1..1_usize << self.cast_sums.len() {
            let bits = (0..self.cast_sums.len()).filter(|bit| set >> bit & 1 == 1);
            descriptions.push(self.description_with(&bits.map(|bit| self.cast_sums[bit]).collect::<Vec<_>>()));
        }
        descriptions
    }

    fn fit(&self, parts: &[u64], mut chunk: Chunk, _manifest: &Manifest) -> Result<Option<Chunk>> {
        if !parts.is_empty() {
            return Ok(None);
        }
        // A partial sum has the same bytes with the cast and without.
        if self.input == AggregateInput::Rows {
            for &member in &self.cast_sums {
                let column = self.aggregation.arguments[member].start;
                chunk.columns[column] = cast(&chunk.columns[column], &WIDEST.arrow())?;
            }
        }
        Ok(Some(chunk))
    }

    fn show(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        show_contribution(&self.aggregation, self.input, chunk)
    }
}

/// Partial results for a state. Each chunk names its parts, so an edit may add, widen and remove fields meanwhile.
pub(crate) struct StatePartials {
    aggregation: Arc<Aggregation>,
    state: String,
    /// The encoded key and the saved accumulators come first.
    fields: Fields,
    parts: Vec<u64>,
}

impl StatePartials {
    pub fn new(aggregation: &Arc<Aggregation>, fields: Fields) -> Self {
        let state = aggregation.state.clone().expect("these partial results are for a state");
        let parts = aggregation.members.iter().map(|member| part_id(&member.names.join(", "), &member.call)).collect();
        Self { aggregation: aggregation.clone(), state, fields, parts }
    }

    /// Rewrites partial results that have these parts. A member that has none of them starts empty.
    fn convert(&self, sent: &[StoredPart], mut chunk: Chunk) -> Result<Chunk> {
        let mut accumulators = Accumulators::new(&self.aggregation);
        accumulators.resize(1);
        let mut nothing = Vec::new();
        accumulators.save(0, &mut nothing);
        let empty: Vec<_> = Reader(&nothing).parts()?.into_iter().map(Cow::Borrowed).collect();

        let mut column = ColumnBuilder::new(&Type::Bytes, chunk.len());
        let mut saved = Vec::new();
        for old in chunk.columns[1].as_binary::<i32>() {
            let mut members = empty.clone();
            for (part, bytes) in sent.iter().zip(Reader(old.unwrap_or_default()).parts()?) {
                match part {
                    StoredPart::Live(member) => members[*member] = bytes.into(),
                    StoredPart::Widened(member, from) => {
                        members[*member] = self.aggregation.widen(*member, bytes, from)?.into();
                    }
                    StoredPart::Removed => {}
                }
            }
            saved.clear();
            for bytes in &members {
                put_bytes(&mut saved, bytes);
            }
            column.push(&Value::Bytes(saved[..].into()))?;
        }
        chunk.columns[1] = column.finish()?;
        Ok(chunk)
    }
}

impl ExchangedRows for StatePartials {
    fn description(&self) -> String {
        format!("[{}]", self.fields)
    }

    fn combined_state(&self) -> Option<&str> {
        Some(&self.state)
    }

    fn parts(&self) -> &[u64] {
        &self.parts
    }

    fn fit(&self, parts: &[u64], chunk: Chunk, manifest: &Manifest) -> Result<Option<Chunk>> {
        if parts == self.parts {
            return Ok(Some(chunk));
        }
        let stored = &manifest.state(&self.state)?.shape.aggregates;
        let names = self.aggregation.member_names();
        let mut sent = Vec::new();
        for &id in parts {
            let has_id = |shape: &&AggregateShape| {
                let (field, call) = shape.origin();
                part_id(field, call) == id
            };
            // Of two parts with one id, the earlier has the same bytes or was drained.
            let Some(shape) = stored.iter().rfind(has_id) else { return Ok(None) };
            sent.push(StoredPart::new(shape, &names)?);
        }
        self.convert(&sent, chunk).map(Some)
    }

    fn show(&self, chunk: &Chunk) -> Result<Vec<u8>> {
        show_contribution(&self.aggregation, AggregateInput::Partials, chunk)
    }
}

fn part_id(field: &str, call: &str) -> u64 {
    exchange_id(&format!("{field}: {call}"))
}

/// A chunk's first row as JSON: its key, and under each aggregate's name what it would have added to that.
fn show_contribution(aggregation: &Arc<Aggregation>, input: AggregateInput, chunk: &Chunk) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    match input {
        AggregateInput::Rows => row.extend(chunk.views(&aggregation.key).iter().map(|key| key.get(0).into_owned())),
        AggregateInput::Partials => {
            key::decode_row(chunk.columns[0].as_binary::<i32>().value(0), &aggregation.key, &mut row)?;
        }
    }
    let mut accumulators = Accumulators::new(aggregation);
    accumulators.resize(1);
    let is_folded = accumulators.fold(input, chunk, &[0]).is_ok();
    for (member, accumulator) in aggregation.members.iter().zip(&mut accumulators.members) {
        let mut values = Vec::new();
        // A value that can't be worked out even from this row alone shows as null, unless it is only too large.
        if is_folded
            && accumulator.answer(0, &mut values).is_err()
            && let Some(digits) = accumulator.digits(0)
        {
            values.push(Value::Json(digits.into()));
        }
        values.resize(member.names.len(), Value::Null);
        row.extend(values);
    }
    let mut json = Vec::new();
    JsonEncoder::new(&aggregation.fields, false).write(&mut json, row);
    Ok(json)
}
