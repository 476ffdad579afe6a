//! The sum of a column of numbers, which no count of rows can overflow.

use crate::data::Value;
use arrow::datatypes::{Decimal256Type, DecimalType, i256};
use std::fmt;

#[derive(Clone, Copy)]
pub(super) enum Total {
    Exact { units: i256, scale: u8 },
    Float(f64),
}

/// Floats that were added in another order may differ by this part of their size.
const FLOAT_TOLERANCE: f64 = 1e-9;

impl Total {
    pub const ZERO: Self = Self::Exact { units: i256::ZERO, scale: 0 };

    /// `None` unless the value is a number.
    pub fn of(value: &Value<'_>) -> Option<Self> {
        match *value {
            Value::Int(number) => Some(Self::Exact { units: number.into(), scale: 0 }),
            Value::Decimal(number) => Some(Self::Exact { units: i256::from_i128(number.units), scale: number.scale }),
            Value::Float(number) => Some(Self::Float(number)),
            _ => None,
        }
    }

    /// Adds `other` so many times.
    pub fn plus(self, other: Self, times: i64) -> Self {
        if let Self::Exact { units, scale } = self
            && let Self::Exact { units: other_units, scale: other_scale } = other
            && let Some(own) = shifted(units, other_scale.saturating_sub(scale))
            && let Some(added) = shifted(other_units, scale.saturating_sub(other_scale))
            && let Some(units) = added.checked_mul(times.into()).and_then(|added| own.checked_add(added))
        {
            return Self::Exact { units, scale: scale.max(other_scale) };
        }
        Self::Float(self.as_float() + other.as_float() * times as f64)
    }

    fn as_float(self) -> f64 {
        match self {
            Self::Float(number) => number,
            Self::Exact { .. } => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// Whether the two are one number, whatever their types.
    pub fn equals(self, other: Self) -> bool {
        if let Self::Exact { units, .. } = self.plus(other, -1) {
            return units == i256::ZERO;
        }
        let [one, other] = [self, other].map(Self::as_float);
        let is_near =
            (one - other).is_finite() && (one - other).abs() <= FLOAT_TOLERANCE * one.abs().max(other.abs()).max(1.0);
        one == other || is_near || (one.is_nan() && other.is_nan())
    }
}

fn shifted(units: i256, places: u8) -> Option<i256> {
    if places == 0 { Some(units) } else { units.checked_mul(i256::from(10).checked_pow(places.into())?) }
}

impl fmt::Display for Total {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exact { units, scale } => {
                f.write_str(&Decimal256Type::format_decimal(units, Decimal256Type::MAX_PRECISION, scale as i8))
            }
            Self::Float(number) => number.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Decimal;

    fn decimal(units: i128, scale: u8) -> Total {
        Total::of(&Value::Decimal(Decimal { units, scale })).unwrap()
    }

    #[test]
    fn totals_are_exact_past_any_type() {
        let most = decimal(10_i128.pow(38) - 1, 2);
        assert_eq!(most.plus(most, 9).to_string(), format!("{}.90", "9".repeat(37)));
        assert_eq!(decimal(5, 0).plus(decimal(501, 2), -1).to_string(), "-0.01");
    }

    #[test]
    fn only_floats_may_be_a_little_off() {
        assert!(decimal(5, 0).equals(decimal(500, 2)));
        assert!(!decimal(10_i128.pow(30), 2).equals(decimal(10_i128.pow(30) + 1, 2)));
        assert!(Total::Float(0.1 + 0.2).equals(Total::Float(0.3)));
        assert!(!Total::Float(1000.01).equals(Total::Float(1000.0)));
        assert!(!Total::Float(f64::INFINITY).equals(Total::Float(1.0)));
    }
}
