//! The count, the sum and the sum of squares of some numbers, with no rounding.
//!
//! A float is a whole number times a power of two, and so are sums of floats. Kept so, a sum does not drift when its
//! values are subtracted again, and does not depend on their order. Only an answer is rounded.

use crate::{
    base::{Result, put_signed_64},
    data::Value,
    sql::AggregateFunction,
    state::{Reader, put_bytes},
};
use num_bigint::BigInt;
use num_traits::{Float, Signed, ToPrimitive, Zero};

/// No square of a float has an exponent beyond this.
const MAX_EXPONENT: i64 = 2200;

/// `mantissa` × 2^`exponent`.
#[derive(Clone, Default)]
struct Dyadic {
    mantissa: BigInt,
    exponent: i64,
}

impl Dyadic {
    fn whole(number: impl Into<BigInt>) -> Self {
        Self { mantissa: number.into(), exponent: 0 }
    }

    fn of_finite(float: f64) -> Self {
        let (mantissa, exponent, sign) = float.integer_decode();
        if mantissa == 0 {
            return Self::default();
        }
        let zeros = mantissa.trailing_zeros();
        Self { mantissa: BigInt::from(mantissa >> zeros) * sign, exponent: i64::from(exponent) + i64::from(zeros) }
    }

    fn add(&mut self, other: Self) {
        if other.exponent < self.exponent {
            self.mantissa <<= self.exponent - other.exponent;
            self.exponent = other.exponent;
        }
        self.mantissa += other.mantissa << (other.exponent - self.exponent);
    }

    fn times(&self, other: &Self) -> Self {
        Self { mantissa: &self.mantissa * &other.mantissa, exponent: self.exponent + other.exponent }
    }

    /// The float nearest to its quotient by a positive number.
    fn over(&self, divisor: &BigInt) -> f64 {
        /// The quotient gets about so many bits, which a float's exponent can still take.
        const BITS: i64 = 120;
        let shift = BITS + divisor.bits() as i64 - self.mantissa.bits() as i64;
        let magnitude = self.mantissa.abs();
        let (dividend, divisor) =
            if shift >= 0 { (magnitude << shift, divisor.clone()) } else { (magnitude, divisor << -shift) };
        // The last bit says that something is left over, so that the quotient is not taken for a tie.
        let quotient = (&dividend / &divisor) | BigInt::from(!(dividend % divisor).is_zero());
        let float = libm::scalbn(quotient.to_f64().unwrap_or(f64::NAN), (self.exponent - shift) as i32);
        if self.mantissa.is_negative() { -float } else { float }
    }

    /// Equal numbers get the same bytes.
    fn save(&self, out: &mut Vec<u8>) {
        let zeros = self.mantissa.trailing_zeros();
        put_signed_64(out, zeros.map_or(0, |zeros| self.exponent + zeros as i64));
        put_bytes(out, &(&self.mantissa >> zeros.unwrap_or(0)).to_signed_bytes_le());
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self> {
        let exponent = reader.time()?;
        if !(-MAX_EXPONENT..=MAX_EXPONENT).contains(&exponent) {
            return Err(Reader::damaged());
        }
        Ok(Self { exponent, mantissa: BigInt::from_signed_bytes_le(reader.bytes()?) })
    }
}

#[derive(Clone, Default)]
pub(super) struct Moments {
    count: i64,
    /// How many of the values are infinity, minus infinity and NaN. The sums leave those out.
    specials: [i64; 3],
    sum: Dyadic,
    squares: Dyadic,
}

impl Moments {
    /// A decimal counts in its units.
    pub fn add(&mut self, value: &Value<'_>, weight: i64, needs_squares: bool) {
        self.count += weight;
        let number = match *value {
            Value::Int(int) => Dyadic::whole(int),
            Value::Decimal(decimal) => Dyadic::whole(decimal.units),
            Value::Float(float) if float.is_finite() => Dyadic::of_finite(float),
            Value::Float(f64::INFINITY) => return self.specials[0] += weight,
            Value::Float(f64::NEG_INFINITY) => return self.specials[1] += weight,
            _ => return self.specials[2] += weight,
        };
        let weighted = Dyadic { mantissa: &number.mantissa * weight, exponent: number.exponent };
        if needs_squares {
            self.squares.add(weighted.times(&number));
        }
        self.sum.add(weighted);
    }

    pub fn merge(&mut self, saved: &[u8]) -> Result<()> {
        if saved.is_empty() {
            return Ok(());
        }
        let mut reader = Reader(saved);
        for count in [&mut self.count].into_iter().chain(&mut self.specials) {
            *count = count.wrapping_add(reader.time()?);
        }
        self.sum.add(Dyadic::load(&mut reader)?);
        self.squares.add(Dyadic::load(&mut reader)?);
        Ok(())
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        if self.count == 0 && self.specials == [0; 3] && self.sum.mantissa.is_zero() && self.squares.mantissa.is_zero()
        {
            return;
        }
        for count in [self.count].into_iter().chain(self.specials) {
            put_signed_64(out, count);
        }
        self.sum.save(out);
        self.squares.save(out);
    }

    /// `None` stands for null. `scale` is that of the values, if they are decimals.
    pub fn answer(&self, function: AggregateFunction, scale: u8) -> Result<Option<f64>, String> {
        use AggregateFunction::{Avg, StddevPop, StddevSamp, Sum, VarSamp};
        let is_sample = matches!(function, VarSamp | StddevSamp);
        if self.count <= i64::from(is_sample) {
            return Ok(None);
        }
        let is_total = matches!(function, Sum | Avg);
        match self.specials.map(|count| count > 0) {
            [false, false, false] => {}
            [true, false, false] if is_total => return Ok(Some(f64::INFINITY)),
            [false, true, false] if is_total => return Ok(Some(f64::NEG_INFINITY)),
            _ => return Ok(Some(f64::NAN)),
        }
        let answer = match function {
            Sum => self.sum.over(&1.into()),
            Avg => self.sum.over(&self.count.into()),
            StddevSamp | StddevPop => self.variance(is_sample, scale).sqrt(),
            _ => self.variance(is_sample, scale),
        };
        if answer.is_finite() { Ok(Some(answer)) } else { Err("it is too large for a float".to_owned()) }
    }

    fn variance(&self, is_sample: bool, scale: u8) -> f64 {
        let mut spread = self.squares.times(&Dyadic::whole(self.count));
        spread.add(self.sum.times(&self.sum).times(&Dyadic::whole(-1)));
        let unit = BigInt::from(10).pow(2 * u32::from(scale));
        // It is negative only while a delete has overtaken its insert.
        spread.over(&(unit * self.count * (self.count - i64::from(is_sample)))).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[(f64, i64)]) -> Moments {
        let mut moments = Moments::default();
        for &(value, weight) in values {
            moments.add(&Value::Float(value), weight, true);
        }
        moments
    }

    fn saved(moments: &Moments) -> Vec<u8> {
        let mut bytes = Vec::new();
        moments.save(&mut bytes);
        bytes
    }

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(saved(&of(&[(-1.5, 1), (f64::NAN, 2)])), [6, 0, 0, 4, 1, 1, 0xFD, 3, 1, 9]);
    }

    #[test]
    fn deleted_floats_leave_no_trace() {
        let mut moments = of(&[(0.1, 1), (1e300, 1), (5e-324, 3), (f64::INFINITY, 1), (0.2, 1)]);
        assert_eq!(moments.answer(AggregateFunction::Sum, 0), Ok(Some(f64::INFINITY)));
        moments.merge(&saved(&of(&[(1e300, -1), (5e-324, -3), (f64::INFINITY, -1)]))).unwrap();
        assert_eq!(saved(&moments), saved(&of(&[(0.2, 1), (0.1, 1)])));
        assert_eq!(moments.answer(AggregateFunction::Sum, 0), Ok(Some(0.1 + 0.2)));
    }

    #[test]
    fn a_large_mean_costs_a_spread_no_digits() {
        let moments = of(&[(1e15 + 1.0, 1), (1e15 + 2.0, 1), (1e15 + 3.0, 1)]);
        assert_eq!(moments.answer(AggregateFunction::StddevSamp, 0), Ok(Some(1.0)));
    }

    #[test]
    fn fuzz_moments() {
        crate::base::fuzz(&[&saved(&of(&[(-1.5, 1)]))], |bytes| Moments::default().merge(bytes).is_ok());
    }
}
