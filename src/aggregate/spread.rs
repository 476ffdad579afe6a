//! `stddev`, of a sample. It keeps the mean and the squared distances from it, which lose no digits to a large mean.

use super::{
    Aggregate, Kind,
    fold::{self, Fold},
};
use crate::{
    base::Result,
    data::{Type, Value},
    state::Reader,
};

pub(super) fn aggregate(input: &Type) -> Result<Aggregate> {
    super::need_number(input).map(|()| fold::aggregate(Kind::Combiner, input, &[], Type::Float, Spread::default()))
}

#[derive(Clone, Default)]
struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn join(&mut self, other: &Self) {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        if other.count > 0.0 {
            self.squares += other.squares + gap * gap * self.count * other.count / count;
            (self.mean, self.count) = (self.mean + gap * other.count / count, count);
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
        let mut next = || reader.array().map(f64::from_be_bytes);
        self.join(&Self { count: next()?, mean: next()?, squares: next()? });
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        out.extend([self.count, self.mean, self.squares].into_iter().flat_map(f64::to_be_bytes));
    }

    fn answer(&self, _input: &Type) -> Result<Value<'static>> {
        Ok((self.count > 1.0).then(|| (self.squares / (self.count - 1.0)).sqrt()).into())
    }
}
