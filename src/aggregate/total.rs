//! `sum` and `avg`. Integers and decimals add exactly, and an overflow is an error.

use super::{
    accumulator::Accumulator,
    function::{Aggregate, need_number},
};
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
    need_number(input)?;
    let output = output_type(input, answer);
    if *input == Type::Float {
        Ok(Total::<f64>::aggregate(input, output, answer))
    } else {
        Ok(Total::<i128>::aggregate(input, output, answer))
    }
}

fn output_type(input: &Type, answer: Answer) -> Type {
    match (input, answer) {
        (Type::Int, Answer::Sum) => Type::Int,
        (Type::Int, Answer::Mean) | (Type::Float, _) => Type::Float,
        (Type::Decimal(_, scale), Answer::Sum) => Type::Decimal(Type::MAX_DIGITS, *scale),
        (Type::Decimal(_, scale), Answer::Mean) => {
            Type::Decimal(Type::MAX_DIGITS, (scale + MEAN_PLACES).min(Type::MAX_DIGITS))
        }
        (other, _) => unreachable!("{other} passed for a number"),
    }
}

/// The accumulator of a sum or a mean, which adds in the type `N`.
#[derive(Clone)]
struct Total<N> {
    input: Type,
    output: Type,
    answer: Answer,
    groups: Vec<Subtotal<N>>,
    /// The group for which the last call failed with an overflow.
    overflowed: Option<usize>,
}

/// The sum of some values, and how many they are. Only a mean saves the count.
#[derive(Clone, Copy, Default)]
struct Subtotal<N> {
    sum: N,
    count: u64,
}

/// What a total adds in: `i128` for ints and for the units of decimals, and `f64` for floats.
trait Number: Copy + Default + PartialEq + Send + Sync + 'static {
    /// The sum, or `None` on an overflow.
    fn plus(self, other: Self) -> Option<Self>;

    /// This sum of values of the type `input`, as text.
    fn digits(self, input: &Type) -> String;

    fn save(self, out: &mut Vec<u8>);

    fn load(reader: &mut Reader<'_>) -> Result<Self>;

    /// Adds each value of a column to its row's group. Gives `None` on an overflow.
    fn add_column(total: &mut Total<Self>, groups: &[u32], column: &dyn Array) -> Option<()>;

    /// The answer for this sum of `count` values, or `None` if it does not fit the output's type.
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
        if total.input == Type::Int {
            total.add::<Int64Type>(groups, column)
        } else {
            total.add::<Decimal128Type>(groups, column)
        }
    }

    fn answer(self, count: u64, total: &Total<Self>) -> Option<Value<'static>> {
        match (&total.input, &total.output) {
            (&Type::Decimal(_, scale), &Type::Decimal(precision, places)) => {
                let sum = Decimal { units: self, scale };
                let answer = match total.answer {
                    Answer::Sum => sum,
                    Answer::Mean => sum.divide(count, places)?,
                };
                answer.fits(precision).then_some(Value::Decimal(answer))
            }
            (Type::Int, Type::Int) => self.try_into().ok().map(Value::Int),
            (Type::Int, Type::Float) => Some(Value::Float(self as f64 / count as f64)),
            (input, output) => unreachable!("no total of {input} is {output}"),
        }
    }
}

impl Number for f64 {
    fn digits(self, _input: &Type) -> String {
        self.to_string()
    }

    fn plus(self, other: Self) -> Option<Self> {
        let sum = self + other;
        // An infinity or a NaN that came with the input is no overflow.
        let has_overflowed = !sum.is_finite() && self.is_finite() && other.is_finite();
        if has_overflowed { None } else { Some(sum) }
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
        Some(Value::Float(match total.answer {
            Answer::Sum => self,
            Answer::Mean => self / count as f64,
        }))
    }
}

impl<N: Number> Total<N> {
    fn aggregate(input: &Type, output: Type, answer: Answer) -> Aggregate {
        let empty = Self { input: input.clone(), output: output.clone(), answer, groups: Vec::new(), overflowed: None };
        Aggregate::combiner(output, empty)
    }

    fn add<T: ArrowPrimitiveType<Native: Into<N>>>(&mut self, groups: &[u32], column: &dyn Array) -> Option<()> {
        let values = column.as_primitive::<T>().values();
        if let Some(nulls) = column.nulls() {
            for row in nulls.valid_indices() {
                self.add_one(groups[row] as usize, Subtotal { sum: values[row].into(), count: 1 })?;
            }
        } else {
            for (row, &group) in groups.iter().enumerate() {
                self.add_one(group as usize, Subtotal { sum: values[row].into(), count: 1 })?;
            }
        }
        Some(())
    }

    /// Adds to one group. On an overflow it gives `None`, and leaves the group as it was.
    #[inline]
    fn add_one(&mut self, group: usize, more: Subtotal<N>) -> Option<()> {
        let total = &mut self.groups[group];
        if let Some(sum) = total.sum.plus(more.sum)
            && let Some(count) = total.count.checked_add(more.count)
        {
            *total = Subtotal { sum, count };
            return Some(());
        }
        self.overflowed = Some(group);
        None
    }

    /// Reads a saved mean, or gives `None` if the bytes make no sense as one of `N`.
    ///
    /// A mean of ints and a mean of floats have the same type, so only their bytes show which one was saved.
    fn load_mean(saved: &[u8]) -> Option<Subtotal<N>> {
        let mut reader = Reader(saved);
        let sum = N::load(&mut reader).ok()?;
        let count: u64 = reader.unsigned().ok()?;
        let is_sane = count < MAX_COUNT && (count > 0 || sum == N::default());
        (reader.is_empty() && is_sane).then_some(Subtotal { sum, count })
    }

    fn overflow(&self) -> Error {
        Error::failed(format!("the total is too large for {}", self.output))
    }
}

impl<N: Number> Accumulator for Total<N> {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Subtotal::default());
    }

    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()> {
        N::add_column(self, groups, &arguments.columns[0]).ok_or_else(|| self.overflow())
    }

    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()> {
        let more = match self.answer {
            Answer::Sum => Subtotal { sum: N::load(&mut Reader(saved))?, count: 0 },
            Answer::Mean => Self::load_mean(saved).ok_or_else(|| {
                let cause = format!("its saved value is not a mean of {}, so its input had another type", self.input);
                Error::failed(cause).advise("Undo the edit of that type, or remove the field")
            })?,
        };
        self.add_one(group, more).ok_or_else(|| self.overflow())
    }

    fn save(&self, group: usize, out: &mut Vec<u8>) {
        let Subtotal { sum, count } = self.groups[group];
        sum.save(out);
        if self.answer == Answer::Mean {
            put_unsigned(out, count);
        }
    }

    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()> {
        let Subtotal { sum, count } = self.groups[group];
        if self.answer == Answer::Mean && count == 0 {
            out.push(Value::Null);
            return Ok(());
        }
        let Some(answer) = sum.answer(count, self) else {
            self.overflowed = Some(group);
            return Err(self.overflow());
        };
        out.push(answer);
        Ok(())
    }

    fn memory(&self) -> usize {
        size_of_val(&*self.groups)
    }

    fn digits(&self, group: usize) -> Option<String> {
        match self.answer {
            Answer::Sum => Some(self.groups[group].sum.digits(&self.input)),
            Answer::Mean => None,
        }
    }

    fn take_overflow(&mut self) -> Option<usize> {
        self.overflowed.take()
    }
}
