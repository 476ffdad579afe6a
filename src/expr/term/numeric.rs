//! Exact numbers of any size, with the scales that Postgres gives its `numeric`.
//!
//! A quotient has just the digits that it has in Postgres: about 16 to 20 that count. With more or fewer, a result that
//! lies on half a cent, such as `x / 7 * 7`, would now and then be rounded the other way.

use crate::{
    base::{excerpt, planted},
    data::Decimal,
};
use num_bigint::{BigInt, BigUint, Sign};
use num_traits::{Signed, ToPrimitive, Zero};
use std::fmt;

pub(crate) const DIVISION_BY_ZERO: &str = "division by zero";

/// A number that is read, or that a power makes, has at most so many digits on each side of its point.
const MAX_DIGITS: i64 = 1000;
/// Postgres gives a quotient at least so many digits that count.
const QUOTIENT_DIGITS: i64 = 16;

/// `units` × 10^-`scale`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Numeric {
    units: BigInt,
    scale: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    /// To the nearest, and halves away from zero.
    Nearest,
    TowardsZero,
    Down,
    Up,
}

fn power_of_ten(exponent: u32) -> BigInt {
    match 10_u128.checked_pow(exponent) {
        Some(small) => small.into(),
        None => BigInt::from(10).pow(exponent),
    }
}

/// The divisor must not be zero.
fn divide(dividend: &BigInt, divisor: &BigInt, rounding: Rounding) -> BigInt {
    let quotient = dividend / divisor;
    let remainder = dividend - &quotient * divisor;
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let goes_outwards = match rounding {
        Rounding::Nearest => remainder.magnitude() * 2_u8 >= *divisor.magnitude(),
        Rounding::TowardsZero => false,
        Rounding::Down => is_negative && !remainder.is_zero(),
        Rounding::Up => !is_negative && !remainder.is_zero(),
    };
    match (goes_outwards, is_negative) {
        (false, _) => quotient,
        (true, false) => quotient + 1,
        (true, true) => quotient - 1,
    }
}

/// How many digits a number has, and its first four, with zeros after it if it has fewer. It must not be zero.
fn leading_digits(number: &BigUint) -> (i64, u32) {
    let Some(small) = number.to_u128() else {
        let digits = number.to_string();
        return (digits.len() as i64, digits[..4].parse().expect("they are digits"));
    };
    let count = small.ilog10() + 1;
    let first = if count > 4 { small / 10_u128.pow(count - 4) } else { small * 10_u128.pow(4 - count) };
    (count.into(), first as u32)
}

impl Numeric {
    /// A negative scale stands for so many zeros before the point.
    pub fn new(units: impl Into<BigInt>, scale: i64) -> Self {
        match u32::try_from(scale) {
            Ok(scale) => Self { units: units.into(), scale },
            Err(_) => Self { units: units.into() * power_of_ten(scale.unsigned_abs() as u32), scale: 0 },
        }
    }

    /// Reads `-12.5`, `1e3` and the like.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim_ascii().eq_ignore_ascii_case("NaN") {
            return Err("a decimal can't be NaN".to_owned());
        }
        let not_a_number = || format!("{} is not a decimal number", excerpt(text));
        let number = text.trim_ascii();
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let exponent: i32 = exponent.parse().map_err(|_| not_a_number())?;
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(not_a_number());
        }
        let scale = fraction.len() as i64 - i64::from(exponent);
        if scale > MAX_DIGITS || digits.len() as i64 - scale > MAX_DIGITS {
            return Err(format!("{} has more than {MAX_DIGITS} digits on one side of its point", excerpt(text)));
        }
        let units: BigInt = digits.parse().map_err(|_| not_a_number())?;
        Ok(Self::new(if mantissa.starts_with('-') { -units } else { units }, scale))
    }

    /// Takes a float's first 15 digits, which are those that a float is sure to keep. So 1.005 stays 1.005.
    pub fn from_float(float: f64) -> Result<Self, String> {
        if !float.is_finite() {
            return Err(format!("a decimal can't be {float}"));
        }
        Ok(Self::parse(&format!("{float:.14e}"))?.without_trailing_zeros())
    }

    /// The nearest float.
    pub fn to_float(&self) -> Result<f64, String> {
        let float: f64 = format!("{}e-{}", self.units, self.scale).parse().expect("it is written as a float");
        if float.is_finite() { Ok(float) } else { Err("the number is too large for a float".to_owned()) }
    }

    /// The units of the nearest `decimal(precision, scale)`.
    pub fn to_decimal(&self, precision: u8, scale: u8) -> Result<i128, String> {
        let rounding = if planted!(QuotientCutShort) { Rounding::TowardsZero } else { Rounding::Nearest };
        match self.round(scale.into(), rounding).units.to_i128() {
            Some(units) if (Decimal { units, scale }).fits(precision) => Ok(units),
            _ => Err(format!("{} is too large for decimal({precision},{scale})", excerpt(self.to_string()))),
        }
    }

    pub fn to_int(&self, rounding: Rounding) -> Result<i64, String> {
        let whole = self.round(0, rounding);
        whole.units.to_i64().ok_or_else(|| format!("{} is too large for an int", excerpt(whole.to_string())))
    }

    /// The same number with so many places. With fewer than none, the last digits before the point become zeros.
    pub fn round(&self, places: i64, rounding: Rounding) -> Self {
        let places = places.clamp(-2 * MAX_DIGITS, 2 * MAX_DIGITS);
        let dropped = i64::from(self.scale) - places;
        let shift = power_of_ten(dropped.unsigned_abs() as u32);
        let units = if dropped > 0 { divide(&self.units, &shift, rounding) } else { &self.units * shift };
        Self::new(units, places)
    }

    fn without_trailing_zeros(mut self) -> Self {
        while self.scale > 0 && (&self.units % 10_u8).is_zero() {
            self.units /= 10_u8;
            self.scale -= 1;
        }
        self
    }

    /// The units of both numbers at the greater of their scales, and that scale.
    fn aligned(&self, other: &Self) -> (BigInt, BigInt, u32) {
        let scale = self.scale.max(other.scale);
        (&self.units * power_of_ten(scale - self.scale), &other.units * power_of_ten(scale - other.scale), scale)
    }

    pub fn plus(&self, other: &Self) -> Self {
        let (left, right, scale) = self.aligned(other);
        Self { units: left + right, scale }
    }

    pub fn minus(&self, other: &Self) -> Self {
        let (left, right, scale) = self.aligned(other);
        Self { units: left - right, scale }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self { units: &self.units * &other.units, scale: self.scale + other.scale }
    }

    /// The remainder has the dividend's sign.
    pub fn modulo(&self, divisor: &Self) -> Result<Self, String> {
        if divisor.units.is_zero() {
            return Err(DIVISION_BY_ZERO.to_owned());
        }
        let (left, right, scale) = self.aligned(divisor);
        Ok(Self { units: left % right, scale })
    }

    pub fn divided_by(&self, divisor: &Self) -> Result<Self, String> {
        if planted!(QuotientHasFewPlaces) {
            return self.quotient(divisor, self.scale + 4);
        }
        // Postgres counts digits in groups of four, and guesses the quotient's size from each side's first group.
        let (own_weight, own_group) = self.first_group();
        let (divisors_weight, divisors_group) = divisor.first_group();
        let weight = own_weight - divisors_weight - i64::from(own_group <= divisors_group);
        let scale = (QUOTIENT_DIGITS - 4 * weight).max(self.scale.max(divisor.scale).into()).min(MAX_DIGITS);
        self.quotient(divisor, scale as u32)
    }

    /// The quotient, rounded to so many places.
    fn quotient(&self, divisor: &Self, scale: u32) -> Result<Self, String> {
        if divisor.units.is_zero() {
            return Err(DIVISION_BY_ZERO.to_owned());
        }
        let dividend = &self.units * power_of_ten(scale + divisor.scale);
        let divisor = &divisor.units * power_of_ten(self.scale);
        Ok(Self { units: divide(&dividend, &divisor, Rounding::Nearest), scale })
    }

    /// The first digit of this number in base 10,000, after the power of 10,000 that it stands for.
    fn first_group(&self) -> (i64, u32) {
        if self.units.is_zero() {
            return (0, 0);
        }
        let (_, first_four) = leading_digits(self.units.magnitude());
        let exponent = self.exponent();
        (exponent.div_euclid(4), first_four / 10_u32.pow(3 - exponent.rem_euclid(4) as u32))
    }

    /// The power of ten that the first digit stands for. It is 0 for zero.
    fn exponent(&self) -> i64 {
        if self.units.is_zero() {
            return 0;
        }
        let (digits, _) = leading_digits(self.units.magnitude());
        digits - 1 - i64::from(self.scale)
    }

    /// A whole power. It has 16 places, or the base's if those are more, and at least 16 digits that count.
    pub fn power(&self, exponent: i64) -> Result<Self, String> {
        let one = Self::new(1, 0);
        let mut factor = self.clone();
        if exponent < 0 {
            factor = one.quotient(self, (WORKING_DIGITS + self.exponent().max(0)) as u32)?;
        }
        let mut power = one;
        let mut rest = exponent.unsigned_abs();
        while rest > 0 {
            if rest % 2 == 1 {
                power = power.times(&factor).shortened()?;
            }
            rest /= 2;
            if rest > 0 {
                factor = factor.times(&factor).shortened()?;
            }
        }
        let zeros_after_point = (-power.exponent() - 1).max(0);
        let places = (QUOTIENT_DIGITS + zeros_after_point).max(self.scale.into()).min(MAX_DIGITS);
        Ok(power.round(places, Rounding::Nearest))
    }

    /// Drops the places that can't show in a long product, whose digits would otherwise grow without bound.
    pub fn shortened(self) -> Result<Self, String> {
        if self.exponent() >= MAX_DIGITS {
            return Err(format!("the result has more than {MAX_DIGITS} digits"));
        }
        let places = WORKING_DIGITS + (-self.exponent()).clamp(0, MAX_DIGITS);
        Ok(if i64::from(self.scale) > places { self.round(places, Rounding::Nearest) } else { self })
    }

    /// The precision and the scale of the least decimal that holds it.
    pub fn digits(&self) -> (i64, i64) {
        let scale = i64::from(self.scale);
        let whole_digits = if self.units.is_zero() { i64::from(scale == 0) } else { (self.exponent() + 1).max(0) };
        (whole_digits + scale, scale)
    }

    pub fn negated(self) -> Self {
        Self { units: -self.units, ..self }
    }

    pub fn abs(self) -> Self {
        Self { units: self.units.abs(), ..self }
    }

    pub fn signum(&self) -> i128 {
        match self.units.sign() {
            Sign::Minus => -1,
            Sign::NoSign => 0,
            Sign::Plus => 1,
        }
    }

    /// Bytes that sort as the numbers do, and are the same for 1.5 and 1.50.
    pub fn sort_key(&self) -> Vec<u8> {
        let mut key = vec![(self.signum() + 1) as u8];
        key.extend((self.exponent().cast_unsigned() ^ (1 << 63)).to_be_bytes());
        key.extend(self.units.magnitude().to_string().trim_end_matches('0').bytes());
        // The end sorts before any digit.
        key.push(0);
        if self.units.is_negative() {
            for byte in &mut key[1..] {
                *byte = !*byte;
            }
        }
        key
    }

    /// The form that it has in a column.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.units.to_signed_bytes_le();
        bytes.extend(self.scale.to_le_bytes());
        bytes
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        let (units, scale) = bytes.split_last_chunk().expect("a numeric ends in its scale");
        Self { units: BigInt::from_signed_bytes_le(units), scale: u32::from_le_bytes(*scale) }
    }
}

/// A power is worked out with so many digits after its first.
const WORKING_DIGITS: i64 = 120;

/// Writes every digit of the scale.
impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = self.scale as usize;
        let digits = format!("{:0>width$}", self.units.magnitude().to_string(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let sign = if self.units.is_negative() { "-" } else { "" };
        let point = if scale > 0 { "." } else { "" };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}
