//! `stddev`, of a sample. It keeps the mean and the squared distances from it, which lose no digits to a large mean.

use super::{
    fold::{self, Fold},
    function::{Aggregate, Kind, need_number},
};
use crate::{
    base::Result,
    data::{Type, Value},
    state::Reader,
};

pub(super) fn aggregate(input: &Type) -> Result<Aggregate> {
    need_number(input)?;
    Ok(fold::aggregate(Kind::Combiner, input, &[], Type::Float, Spread::default()))
}

#[derive(Clone, Default)]
struct Spread {
    count: f64,
    mean: f64,
    /// The sum of each value's squared distance from the mean.
    squares: f64,
}

impl Spread {
    /// Takes in the values of another, by Chan's formula for combining variances.
    fn join(&mut self, other: &Self) {
        if other.count > 0.0 {
            let count = self.count + other.count;
            let gap = other.mean - self.mean;
            self.squares += other.squares + gap * gap * self.count * other.count / count;
            self.mean += gap * other.count / count;
            self.count = count;
        }
    }
}

impl Fold for Spread {
    fn add(&mut self, value: &Value<'_>, _order: &[u8]) -> usize {
        self.join(&Self { count: 1.0, mean: fold::as_float(value), squares: 0.0 });
        0
    }

    fn merge(&mut self, saved: &[u8]) -> Result<()> {
        let mut reader = Reader(saved);
        let count = f64::from_be_bytes(reader.array()?);
        let mean = f64::from_be_bytes(reader.array()?);
        let squares = f64::from_be_bytes(reader.array()?);
        self.join(&Self { count, mean, squares });
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        for number in [self.count, self.mean, self.squares] {
            out.extend_from_slice(&number.to_be_bytes());
        }
    }

    fn answer(&self, _input: &Type) -> Result<Value<'static>> {
        if self.count > 1.0 {
            let variance = self.squares / (self.count - 1.0);
            Ok(Value::Float(variance.sqrt()))
        } else {
            Ok(Value::Null)
        }
    }
}
