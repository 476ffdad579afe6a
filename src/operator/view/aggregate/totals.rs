//! The running values of the aggregates that need no rows, for many groups at once.

use super::moments::Moments;
use crate::{
    base::{Result, put_signed_64},
    data::{Chunk, Column, Decimal, Type, Value},
    sql::{AggregateFunction, Call},
    state::{Bytes, Reader, key, put_signed},
};
use arrow::{
    array::{Array, ArrayRef, ArrowPrimitiveType, AsArray},
    datatypes::{Decimal128Type, Int64Type, i256},
};

/// A group's answer, or why it has none.
pub(in crate::operator::view) type Answer = Result<Value<'static>, String>;

/// Groups are known by their index, from 0. Totals are exact, so the order of rows never shows.
pub(in crate::operator::view) trait Totals: Send {
    /// Sets the number of groups, by adding empty ones or dropping the last.
    fn resize(&mut self, groups: usize);

    /// Adds each row of `values` that is not null to its group, with its weight in `rows`. `count(*)` has no values.
    fn add(&mut self, groups: &[u32], values: Option<&ArrayRef>, rows: &Chunk);

    /// Adds one value that is not null, so many times.
    fn add_value(&mut self, group: usize, value: &Value<'_>, weight: i64);

    /// Adds what [`Self::save`] wrote.
    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()>;

    /// Appends a group's totals. Those of no rows take no bytes.
    fn save(&self, group: usize, out: &mut Vec<u8>);

    fn answer(&self, group: usize) -> Result<Answer>;

    /// About how many bytes all groups hold.
    fn memory(&self) -> usize;
}

pub(in crate::operator::view) fn new_totals(call: &Call) -> Box<dyn Totals> {
    use AggregateFunction::{Avg, Count, Max, Min, Sum};
    let input = call.value.as_ref().map_or(Type::Int, |value| value.ty.clone());
    match call.function {
        Count => Box::new(Counts::default()),
        Sum | Avg if input != Type::Float => {
            Box::new(Sums { input, output: call.output.ty.clone(), is_mean: call.function == Avg, groups: Vec::new() })
        }
        Min | Max => Box::new(Extremes { ty: input, is_max: call.function == Max, groups: Vec::new(), bytes: 0 }),
        function => Box::new(MomentTotals { input, function, groups: Vec::new() }),
    }
}

/// The rows whose values are not null.
fn present_rows<'a>(values: Option<&'a ArrayRef>, rows: &Chunk) -> impl Iterator<Item = usize> + use<'a> {
    let nulls = values.and_then(|values| values.nulls());
    (0..rows.len()).filter(move |&row| nulls.is_none_or(|nulls| nulls.is_valid(row)))
}

#[derive(Default)]
struct Counts(Vec<i64>);

impl Totals for Counts {
    fn resize(&mut self, groups: usize) {
        self.0.resize(groups, 0);
    }

    fn add(&mut self, groups: &[u32], values: Option<&ArrayRef>, rows: &Chunk) {
        for row in present_rows(values, rows) {
            self.0[groups[row] as usize] += rows.weight(row);
        }
    }

    fn add_value(&mut self, group: usize, _value: &Value<'_>, weight: i64) {
        self.0[group] += weight;
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        if !saved.is_empty() {
            self.0[group] = self.0[group].wrapping_add(Reader(saved).time()?);
        }
        Ok(())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        if self.0[group] != 0 {
            put_signed_64(out, self.0[group]);
        }
    }

    fn answer(&self, group: usize) -> Result<Answer> {
        Ok(Ok(Value::Int(self.0[group])))
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.0)
    }
}

/// Sums and means of ints and decimals. In 256 bits no sum overflows on its way, so only an answer can be too large.
struct Sums {
    input: Type,
    output: Type,
    is_mean: bool,
    groups: Vec<Sum>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Sum {
    count: i64,
    units: i256,
}

impl Sums {
    fn add_all<T: ArrowPrimitiveType<Native: Into<i128>>>(&mut self, groups: &[u32], values: &ArrayRef, rows: &Chunk) {
        let units = values.as_primitive::<T>().values();
        for row in present_rows(Some(values), rows) {
            self.add_units(groups[row] as usize, units[row].into(), rows.weight(row));
        }
    }

    #[inline(always)]
    fn add_units(&mut self, group: usize, units: i128, weight: i64) {
        let mut units = i256::from_i128(units);
        if weight != 1 {
            units = units.wrapping_mul(weight.into());
        }
        let sum = &mut self.groups[group];
        *sum = Sum { count: sum.count + weight, units: sum.units.wrapping_add(units) };
    }

    /// A mean with `places` places. Halves go away from zero.
    fn mean(&self, Sum { count, units }: Sum, places: u8) -> Option<i256> {
        let scale = if let Type::Decimal(_, scale) = self.input { scale } else { 0 };
        let shifted = units.checked_mul(i256::from(10).wrapping_pow((places - scale).into()))?;
        let half = i256::from(count / 2);
        (if shifted.is_negative() { shifted.checked_sub(half) } else { shifted.checked_add(half) })?
            .checked_div(count.into())
    }
}

impl Totals for Sums {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Sum::default());
    }

    fn add(&mut self, groups: &[u32], values: Option<&ArrayRef>, rows: &Chunk) {
        let values = values.expect("a sum has a value");
        if self.input == Type::Int {
            self.add_all::<Int64Type>(groups, values, rows);
        } else {
            self.add_all::<Decimal128Type>(groups, values, rows);
        }
    }

    fn add_value(&mut self, group: usize, value: &Value<'_>, weight: i64) {
        match *value {
            Value::Int(int) => self.add_units(group, int.into(), weight),
            Value::Decimal(decimal) => self.add_units(group, decimal.units, weight),
            _ => unreachable!("an exact sum is of ints or decimals"),
        }
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        if saved.is_empty() {
            return Ok(());
        }
        let mut reader = Reader(saved);
        let count = reader.time()?;
        let low = reader.signed()?;
        let high = if reader.is_empty() { low >> 127 } else { reader.signed()? };
        let sum = &mut self.groups[group];
        sum.count = sum.count.wrapping_add(count);
        sum.units = sum.units.wrapping_add(i256::from_parts(low.cast_unsigned(), high));
        Ok(())
    }

    /// The count, the low half of the sum, and its high half unless that only repeats the sign.
    fn save(&self, group: usize, out: &mut Vec<u8>) {
        let sum = self.groups[group];
        if sum == Sum::default() {
            return;
        }
        put_signed_64(out, sum.count);
        let (low, high) = sum.units.to_parts();
        put_signed(out, low.cast_signed());
        if sum.units.to_i128().is_none() {
            put_signed(out, high);
        }
    }

    fn answer(&self, group: usize) -> Result<Answer> {
        let sum = self.groups[group];
        let Type::Decimal(precision, scale) = self.output else { unreachable!("an exact total is a decimal") };
        if sum.count <= 0 {
            return Ok(Ok(Value::Null));
        }
        let units = if self.is_mean { self.mean(sum, scale) } else { Some(sum.units) };
        Ok(match units.and_then(i256::to_i128).map(|units| Decimal { units, scale }) {
            Some(answer) if answer.fits(precision) => Ok(Value::Decimal(answer)),
            _ => Err(format!("it is too large for {}", self.output)),
        })
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }
}

/// The least or the greatest value, of rows that are never deleted.
struct Extremes {
    ty: Type,
    is_max: bool,
    /// Each is encoded as a key's field, and empty for no value.
    groups: Vec<Bytes>,
    bytes: usize,
}

impl Extremes {
    fn offer(&mut self, group: usize, value: &[u8]) {
        let best = &mut self.groups[group];
        let is_better = if self.is_max { *value > best[..] } else { *value < best[..] };
        if !value.is_empty() && (best.is_empty() || is_better) {
            self.bytes = self.bytes + value.len() - best.len();
            *best = Bytes::from_slice(value);
        }
    }
}

impl Totals for Extremes {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Bytes::new());
    }

    fn add(&mut self, groups: &[u32], values: Option<&ArrayRef>, rows: &Chunk) {
        let column = Column::new(values.expect("an extreme has a value"), &self.ty);
        let mut encoded = Vec::new();
        for row in present_rows(values, rows) {
            encoded.clear();
            key::encode_as_postgres(&mut encoded, &column.get(row), key::Direction::default());
            self.offer(groups[row] as usize, &encoded);
        }
    }

    fn add_value(&mut self, group: usize, value: &Value<'_>, weight: i64) {
        assert!(weight > 0, "an extreme that keeps one value can't forget it");
        let mut encoded = Vec::new();
        key::encode_as_postgres(&mut encoded, value, key::Direction::default());
        self.offer(group, &encoded);
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        self.offer(group, saved);
        Ok(())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.groups[group]);
    }

    fn answer(&self, group: usize) -> Result<Answer> {
        let best = &self.groups[group];
        Ok(Ok(if best.is_empty() { Value::Null } else { key::decode(&mut Reader(best), &self.ty)? }))
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups) + self.bytes
    }
}

/// Sums and means of floats, and the spread of any numbers.
struct MomentTotals {
    input: Type,
    function: AggregateFunction,
    groups: Vec<Moments>,
}

impl Totals for MomentTotals {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Moments::default());
    }

    fn add(&mut self, groups: &[u32], values: Option<&ArrayRef>, rows: &Chunk) {
        let column = Column::new(values.expect("a moment has a value"), &self.input);
        for row in present_rows(values, rows) {
            self.add_value(groups[row] as usize, &column.get(row), rows.weight(row));
        }
    }

    fn add_value(&mut self, group: usize, value: &Value<'_>, weight: i64) {
        let needs_squares = !matches!(self.function, AggregateFunction::Sum | AggregateFunction::Avg);
        self.groups[group].add(value, weight, needs_squares);
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        self.groups[group].merge(saved)
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        self.groups[group].save(out);
    }

    fn answer(&self, group: usize) -> Result<Answer> {
        let scale = if let Type::Decimal(_, scale) = self.input { scale } else { 0 };
        Ok(self.groups[group].answer(self.function, scale).map(Value::from))
    }

    fn memory(&self) -> usize {
        2 * size_of_val(&*self.groups)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use arrow::array::Decimal128Array;
    use std::sync::Arc;

    fn sum_of(units: &[i128], weights: &[i64]) -> Sums {
        let ty = Type::Decimal(38, 0);
        let values: ArrayRef = Arc::new(Decimal128Array::from(units.to_vec()).with_data_type(ty.arrow()));
        let mut sums = Sums { input: ty.clone(), output: ty, is_mean: false, groups: Vec::new() };
        sums.resize(2);
        sums.add(&vec![0; units.len()], Some(&values), &Chunk::new(Vec::new(), units.len()).weighted(weights.to_vec()));
        sums
    }

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let mut saved = Vec::new();
        sum_of(&[-3], &[2]).save(0, &mut saved);
        assert_eq!(saved, [4, 11]);
    }

    #[test]
    fn a_sum_that_is_too_large_comes_back_when_rows_are_deleted() {
        let large = 9 * 10_i128.pow(37);
        let mut sums = sum_of(&[large, 5], &[7, 1]);
        assert_eq!(sums.answer(0).unwrap(), Err("it is too large for decimal(38,0)".to_owned()));
        let mut saved = Vec::new();
        sum_of(&[large], &[-7]).save(0, &mut saved);
        sums.merge(0, &saved).unwrap();
        assert_eq!(sums.answer(0).unwrap(), Ok(Value::Decimal(Decimal { units: 5, scale: 0 })));
    }
}
