//! `sum` and `avg`. Integers and decimals add exactly, and an overflow is an error.

use super::{Accumulator, Aggregate};
use crate::{
    base::{Error, Result},
    data::{Chunk, Decimal, Type, Value},
    state::{MEAN_PLACES, Reader, put_signed, put_unsigned},
};
use arrow::{
    array::{Array, ArrowPrimitiveType, AsArray},
    datatypes::{Decimal128Type, Float64Type, Int64Type},
};

/// No mean has so many rows. Bytes that say so were saved for another type.
const MAX_COUNT: u64 = 1 << 48;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Answer {
    Sum,
    Mean,
}

pub(super) fn aggregate(input: &Type, answer: Answer) -> Result<Aggregate> {
    super::need_number(input)?;
    let output = match (input, answer) {
        (Type::Int, Answer::Sum) => Type::Int,

        (Type::Decimal(_, scale), Answer::Sum) => Type::Decimal(Type::MAX_DIGITS, *scale),
        (Type::Decimal(_, scale), Answer::Mean) => {
            Type::Decimal(Type::MAX_DIGITS, (scale + MEAN_PLACES).min(Type::MAX_DIGITS))
        }
        _ => Type::Float,
    };
    let (input, result) = (input.clone(), output.clone());
    Ok(match input {
        Type::Float => {
            Aggregate::new(result, Total::<f64> { input, output, answer, groups: Vec::new(), overflowed: None })
        }
        _ => Aggregate::new(result, Total::<i128> { input, output, answer, groups: Vec::new(), overflowed: None }),
    })
}

#[derive(Clone)]
struct Total<N> {
    input: Type,
    output: Type,
    answer: Answer,
    /// Each group's sum and count.
    groups: Vec<(N, u64)>,
    overflowed: Option<usize>,
}

trait Number: Copy + Default + PartialEq + Send {
    fn plus(self, other: Self) -> Option<Self>;
    fn digits(self, input: &Type) -> String;
    fn save(self, out: &mut Vec<u8>);
    fn load(reader: &mut Reader<'_>) -> Result<Self>;
    fn add_column(total: &mut Total<Self>, groups: &[u32], column: &dyn Array) -> Option<()>;
    /// `None` if it does not fit the output's type.
    fn answer(self, count: u64, total: &Total<Self>) -> Option<Value<'static>>;
}

impl Number for i128 {
    fn digits(self, input: &Type) -> String {
        let scale = if let Type::Decimal(_, scale) = *input { scale } else { 0 };
        Decimal { units: self, scale }.to_string()
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn save(self, out: &mut Vec<u8>) {
        put_signed(out, self);
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self> {
        reader.signed()
    }

    fn add_column(total: &mut Total<Self>, groups: &[u32], column: &dyn Array) -> Option<()> {
        match total.input {
            Type::Int => total.add::<Int64Type>(groups, column),
            _ => total.add::<Decimal128Type>(groups, column),
        }
    }

    fn answer(self, count: u64, total: &Total<Self>) -> Option<Value<'static>> {
        match (&total.input, &total.output) {
            (&Type::Decimal(_, scale), &Type::Decimal(precision, places)) => {
                let sum = Decimal { units: self, scale };
                let answer = if total.answer == Answer::Sum { sum } else { sum.divide(count, places)? };
                answer.fits(precision).then_some(Value::Decimal(answer))
            }
            (_, Type::Int) => self.try_into().ok().map(Value::Int),
            _ => Some(Value::Float(self as f64 / count as f64)),
        }
    }
}

impl Number for f64 {
    fn digits(self, _input: &Type) -> String {
        self.to_string()
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite() || !self.is_finite() || !other.is_finite())
    }

    fn save(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_be_bytes());
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self> {
        reader.array().map(Self::from_be_bytes)
    }

    fn add_column(total: &mut Total<Self>, groups: &[u32], column: &dyn Array) -> Option<()> {
        total.add::<Float64Type>(groups, column)
    }

    fn answer(self, count: u64, total: &Total<Self>) -> Option<Value<'static>> {
        Some(Value::Float(if total.answer == Answer::Sum { self } else { self / count as f64 }))
    }
}

impl<N: Number> Total<N> {
    fn add<T: ArrowPrimitiveType<Native: Into<N>>>(&mut self, groups: &[u32], column: &dyn Array) -> Option<()> {
        let values = column.as_primitive::<T>().values();
        let add_row = |row: usize| self.add_one(groups[row] as usize, values[row].into(), 1);
        match column.nulls() {
            None => (0..groups.len()).try_for_each(add_row),
            Some(nulls) => nulls.valid_indices().try_for_each(add_row),
        }
    }

    #[inline]
    fn add_one(&mut self, group: usize, sum: N, count: u64) -> Option<()> {
        let total = &mut self.groups[group];
        let Some(added) = total.0.plus(sum).zip(total.1.checked_add(count)) else {
            self.overflowed = Some(group);
            return None;
        };
        *total = added;
        Some(())
    }

    /// A mean of ints and a mean of floats have the same type, so only their bytes show which one was saved.
    fn load_mean(saved: &[u8]) -> Option<(N, u64)> {
        let mut reader = Reader(saved);
        let sum = N::load(&mut reader).ok()?;
        let count: u64 = reader.unsigned().ok()?;
        let is_sane = count < MAX_COUNT && (count > 0 || sum == N::default());
        (reader.is_empty() && is_sane).then_some((sum, count))
    }

    fn overflow(&self) -> Error {
        Error::failed(format!("the total is too large for {}", self.output))
    }
}

impl<N: Number> Accumulator for Total<N> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Default::default());
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        N::add_column(self, groups, &arguments.columns[0]).ok_or_else(|| self.overflow())
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let (sum, count) = match self.answer {
            Answer::Sum => (N::load(&mut Reader(saved))?, 0),
            Answer::Mean => Self::load_mean(saved).ok_or_else(|| {
                let cause = format!("its saved value is not a mean of {}, so its input had another type", self.input);
                Error::failed(cause).advise("Undo the edit of that type, or remove the field")
            })?,
        };
        self.add_one(group, sum, count).ok_or_else(|| self.overflow())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        let (sum, count) = self.groups[group];
        sum.save(out);
        if self.answer == Answer::Mean {
            put_unsigned(out, count);
        }
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        out.push(match self.groups[group] {
            (_, 0) if self.answer == Answer::Mean => Value::Null,
            (sum, count) => sum.answer(count, self).ok_or_else(|| {
                self.overflowed = Some(group);
                self.overflow()
            })?,
        });
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }

    fn digits(&self, group: usize) -> Option<String> {
        let (sum, _) = self.groups[group];
        (self.answer == Answer::Sum).then(|| sum.digits(&self.input))
    }

    fn take_overflow(&mut self) -> Option<usize> {
        self.overflowed.take()
    }
}
