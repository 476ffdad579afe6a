//! Exact numbers, read from their digits and never through a float.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;

/// An exact number: `units` × 10^-`scale`. So 19.99 is `Decimal { units: 1999, scale: 2 }`.
///
/// Two decimals are equal only at the same scale: 1.5 is not 1.50. One that a function emits is brought to its field's
/// scale, and fails the batch if that would lose a digit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    /// The number with its point left out, such as cents.
    pub units: i128,
    /// How many digits follow the point.
    pub scale: u8,
}

/// As its digits, in a text.
impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// From a text of digits, with as many places as that has.
impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let places = text.split_once('.').map_or(0, |(_, places)| places.len()).min(POWERS_OF_TEN.len() - 1);
        Self::parse(text.as_bytes(), places as u8, false)
            .map_err(|_| de::Error::invalid_value(de::Unexpected::Str(&text), &"the digits of a decimal"))
    }
}

/// Why a text is not a number of the wanted shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inexact {
    NotANumber,
    /// The text has more digits after the point than the scale holds.
    LosesDigits,
    TooLarge,
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Decimal {
    /// Reads `-12.5`, `1e3` and the like at the given scale. With `round`, halves go away from zero.
    pub(crate) fn parse(text: &[u8], scale: u8, round: bool) -> Result<Self, Inexact> {
        let (negative, digits) = match text {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, text),
        };
        let units = match plain_units(digits, scale) {
            Some(units) => units,
            None => any_units(digits, scale, round)?,
        };
        Ok(Self { units: if negative { -units } else { units }, scale })
    }

    /// The usual case of [`Self::parse`], small enough to inline. On `None`, only `parse` can judge the text.
    #[inline(always)]
    pub(crate) fn parse_plain(text: &[u8], scale: u8) -> Option<Self> {
        match text {
            [b'-', digits @ ..] => plain_units(digits, scale).map(|units| Self { units: -units, scale }),
            digits => plain_units(digits, scale).map(|units| Self { units, scale }),
        }
    }

    /// Whether this number has at most `precision` digits.
    #[inline]
    pub(crate) fn fits(self, precision: u8) -> bool {
        self.units.unsigned_abs() < POWERS_OF_TEN[usize::from(precision)].unsigned_abs()
    }

    /// Divides by a positive count, giving `scale` places (at least this number's). Halves go away from zero.
    pub(crate) fn divide(self, count: u64, scale: u8) -> Option<Self> {
        let count = i128::from(count);
        let shift = POWERS_OF_TEN[usize::from(scale - self.scale)];
        // Quotient and remainder are shifted apart, since the shifted dividend may overflow where the result does not.
        let remainder = (self.units % count).checked_mul(shift)?;
        let fraction = (remainder + remainder.signum() * (count / 2)) / count;
        let quotient = (self.units / count).checked_mul(shift)?;
        Some(Self { units: quotient.checked_add(fraction)?, scale })
    }

    /// Writes every digit of the scale.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        // Printing 64 bits is much faster than printing 128.
        let digits = match u64::try_from(self.units.unsigned_abs()) {
            Ok(short) => buffer.format(short).as_bytes(),
            Err(_) => buffer.format(self.units.unsigned_abs()).as_bytes(),
        };
        let scale = usize::from(self.scale);
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        if self.units < 0 {
            out.push(b'-');
        }
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

/// The usual case, in 64 bits: a short number with no exponent and no digit to drop.
#[inline(always)]
fn plain_units(digits: &[u8], scale: u8) -> Option<i128> {
    if digits.len() > 18 || !digits.first()?.is_ascii_digit() {
        return None;
    }
    let mut units = 0_u64;
    let mut places = None;
    for (index, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => units = units * 10 + u64::from(byte - b'0'),
            b'.' if places.is_none() => places = Some(digits.len() - index - 1),
            _ => return None,
        }
    }
    let shift = usize::from(scale).checked_sub(places.unwrap_or(0))?;
    if shift > 18 {
        return None;
    }
    Some(i128::from(units) * POWERS_OF_TEN[shift])
}

/// The units of any unsigned number, which may have an exponent, or more digits than the scale keeps.
fn any_units(text: &[u8], scale: u8, round: bool) -> Result<i128, Inexact> {
    let text = std::str::from_utf8(text).map_err(|_| Inexact::NotANumber)?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i32 = exponent.parse().map_err(|_| Inexact::NotANumber)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return Err(Inexact::NotANumber);
    }
    // How many digits, written or implied by the exponent, stand before the point of `units`.
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut units = 0_i128;
    let mut round_up = false;
    for (index, digit) in (0..).zip(digits().map(|byte| i128::from(byte - b'0'))) {
        if index < kept {
            units = units.checked_mul(10).and_then(|units| units.checked_add(digit)).ok_or(Inexact::TooLarge)?;
        } else if digit != 0 && !round {
            return Err(Inexact::LosesDigits);
        } else if index == kept {
            round_up = digit >= 5;
        }
    }
    let implied = kept - (whole.len() + fraction.len()) as i64;
    if implied > 0 && units != 0 {
        let shift = POWERS_OF_TEN.get(implied as usize).ok_or(Inexact::TooLarge)?;
        units = units.checked_mul(*shift).ok_or(Inexact::TooLarge)?;
    }
    if round_up {
        units = units.checked_add(1).ok_or(Inexact::TooLarge)?;
    }
    Ok(units)
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, round: bool) -> Result<String, Inexact> {
        Decimal::parse(text.as_bytes(), 2, round).map(|decimal| decimal.to_string())
    }

    #[test]
    fn reads_every_exact_spelling() {
        let cases = [
            ("19.99", "19.99"),
            ("-0.05", "-0.05"),
            ("+7", "7.00"),
            (".5", "0.50"),
            ("1.2300000000000000000000000000000000000000000000", "1.23"),
            ("1.5e3", "1500.00"),
            ("125E-2", "1.25"),
            ("0e999999", "0.00"),
            ("9007199254740993.01", "9007199254740993.01"),
        ];
        for (text, expected) in cases {
            assert_eq!(read(text, false).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn never_drops_a_digit_unless_asked() {
        assert_eq!(read("12.345", false), Err(Inexact::LosesDigits));
        assert_eq!(read("1e-999", false), Err(Inexact::LosesDigits));
        assert_eq!(read("12.345", true).unwrap(), "12.35");
        assert_eq!(read("-12.345", true).unwrap(), "-12.35");
        assert_eq!(read("0.0009", true).unwrap(), "0.00");
    }

    #[test]
    fn refuses_what_is_not_a_number() {
        for text in ["", "-", ".", "1,5", "1.2.3", "1e", "NaN", "--1", "0x10"] {
            assert_eq!(read(text, true), Err(Inexact::NotANumber), "{text}");
        }
        assert_eq!(read("1e40", false), Err(Inexact::TooLarge));
    }

    #[test]
    fn division_rounds_halves_away_from_zero() {
        let divide = |units, count| Decimal { units, scale: 2 }.divide(count, 3).unwrap().to_string();
        assert_eq!(
            [divide(200, 3), divide(-200, 3), divide(1, 4), divide(-1, 4)],
            ["0.667", "-0.667", "0.003", "-0.003"]
        );
    }
}
