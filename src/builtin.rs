//! Trident's built-in operations, under their own names.
//!
//! `Sum`, `Min` and `Max` are the SQL aggregates of those names, which fit any type. `FirstN` is
//! [`Stream::first_n`](crate::Stream::first_n), `Debug` is [`Stream::peek_log`](crate::Stream::peek_log), and
//! `TupleCollectionGet` is [`Stream::state_scan`](crate::Stream::state_scan).

use crate::{
    aggregate::{Aggregator, CombinerAggregator},
    base::{Error, Result, excerpt},
    data::{Collector, Tuple},
    external::{MapState, QueryFunction},
    format::from_json,
    operator::{Filter, Function},
};
use serde_json::Value as Json;

/// Counts rows, as a combiner. SQL's `count(*)` does the same faster.
pub struct Count;

impl CombinerAggregator for Count {
    type Value = i64;

    fn init(&self, _tuple: &Tuple<'_>) -> Result<i64> {
        Ok(1)
    }

    fn combine(&self, first: i64, second: i64) -> Result<i64> {
        Ok(first + second)
    }

    fn zero(&self) -> i64 {
        0
    }
}

/// Counts rows, as a general aggregator.
pub struct CountAsAggregator;

impl Aggregator for CountAsAggregator {
    type State = i64;

    fn init(&self, _out: &mut Collector) -> Result<i64> {
        Ok(0)
    }

    fn aggregate(&self, count: &mut i64, _tuple: &Tuple<'_>, _out: &mut Collector) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn complete(&self, count: i64, out: &mut Collector) -> Result<()> {
        out.emit([count]);
        Ok(())
    }
}

/// Emits a row for each word of a string, as spaces part them. Empty words are left out, and a null has none.
pub struct Split;

impl Function for Split {
    fn execute(&self, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()> {
        let text: Option<&str> = tuple.get(0)?;
        for word in text.unwrap_or_default().split(' ') {
            if !word.is_empty() {
                out.emit([word]);
            }
        }
        Ok(())
    }
}

/// Emits the number of characters of a string, or null for a null.
pub struct StringLength;

impl Function for StringLength {
    fn execute(&self, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()> {
        let text: Option<&str> = tuple.get(0)?;
        let length = text.map(|text| text.chars().count() as i64);
        out.emit([length]);
        Ok(())
    }
}

/// Emits the rows that a string lists as JSON, such as `[["a", 1], ["b", 2]]`.
pub struct TuplifyArgs;

impl Function for TuplifyArgs {
    fn execute(&self, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()> {
        let text: &str = tuple.get(0)?;
        let refusal = || Error::failed(format!("{} is not a JSON array of rows of [{}]", excerpt(text), out.fields));
        let rows: Vec<Vec<Json>> = serde_json::from_str(text).map_err(|cause| refusal().caused_by(cause))?;
        if rows.iter().any(|row| row.len() != out.fields.len()) {
            return Err(refusal());
        }
        for row in &rows {
            emit_json(row, out)?;
        }
        Ok(())
    }
}

/// Emits one row, reading each JSON value as the type of its field.
fn emit_json<'a>(row: impl IntoIterator<Item = &'a Json>, out: &mut Collector) -> Result<()> {
    let mut values = Vec::new();
    for (json, field) in row.into_iter().zip(out.fields.iter()) {
        values.push(from_json(json, &field.ty)?);
    }
    out.emit(values);
    Ok(())
}

/// Keeps a row if none of its values is null.
pub struct FilterNull;

impl Filter for FilterNull {
    fn is_keep(&self, tuple: &Tuple<'_>) -> Result<bool> {
        Ok(tuple.values().all(|value| !value.is_null()))
    }
}

/// Keeps a row if all its values are equal. Unlike in SQL, two nulls are equal.
pub struct Equals;

impl Filter for Equals {
    fn is_keep(&self, tuple: &Tuple<'_>) -> Result<bool> {
        Ok(tuple.values().zip(tuple.values().skip(1)).all(|(a, b)| a == b))
    }
}

/// Keeps the rows that another filter drops.
pub struct Negate<F>(pub F);

impl<F: Filter> Filter for Negate<F> {
    fn is_keep(&self, tuple: &Tuple<'_>) -> Result<bool> {
        let Self(filter) = self;
        Ok(!filter.is_keep(tuple)?)
    }
}

/// Keeps every row.
pub struct TrueFilter;

impl Filter for TrueFilter {
    fn is_keep(&self, _tuple: &Tuple<'_>) -> Result<bool> {
        Ok(true)
    }
}

/// Looks each tuple up as a key of a user's map, and emits one row, of nulls if there is no value.
///
/// From a JSON object it takes the members that the output fields name. Any other value is the one field.
pub struct MapGet;

/// Given no input fields, [`MapGet`] reads the snapshot.
pub use MapGet as SnapshotGet;

impl<M: MapState> QueryFunction<M> for MapGet {
    type Found = Json;

    fn batch_retrieve(&self, map: &M, as_of: u64, tuples: &[Tuple<'_>]) -> Result<Vec<Json>> {
        let keys: Vec<Vec<_>> = tuples.iter().map(|tuple| tuple.values().collect()).collect();
        map.multi_get(&keys, as_of)
    }

    fn execute(&self, _tuple: &Tuple<'_>, found: Json, out: &mut Collector) -> Result<()> {
        let fields = out.fields.clone();
        if found.is_object() || found.is_null() {
            emit_json(fields.names().map(|name| &found[name]), out)
        } else {
            emit_json([&found], out)
        }
    }
}
