//! Shows a row that is on its way to an aggregation, whose columns have no names by then.

use super::{
    aggregation::Aggregation,
    totals::{Feed, Totals},
};
use crate::{
    base::Result,
    data::{Chunk, Value},
    format::JsonEncoder,
    state::key,
};
use arrow::array::AsArray;
use std::sync::Arc;

/// A chunk's first row as JSON: its key, and under each aggregate's name what it would have added to that.
pub(crate) fn describe_row(aggregation: &Arc<Aggregation>, feed: Feed, chunk: &Chunk) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    let mut totals = Totals::new(aggregation);
    totals.resize(1);
    if feed == Feed::Partials {
        key::decode_row(chunk.columns[0].as_binary::<i32>().value(0), &aggregation.key, &mut row)?;
    } else {
        row.extend(chunk.views(&aggregation.key).iter().map(|column| column.get(0).into_owned()));
    }
    let is_folded = totals.fold(feed, chunk, &[0]).is_ok();
    for (member, accumulator) in aggregation.members.iter().zip(&mut totals.accumulators) {
        let mut values = Vec::new();
        // A value that can't be worked out even from this row alone shows as null, unless it is only too large.
        if is_folded && accumulator.answer(0, &mut values).is_err() {
            values.extend(accumulator.digits(0).map(|digits| Value::Json(digits.into())));
        }
        values.resize(member.names.len(), Value::Null);
        row.extend(values);
    }
    let mut json = Vec::new();
    JsonEncoder::new(&aggregation.fields, false).write(&mut json, row);
    Ok(json)
}
