//! `+`, `-`, `*`, `/` and `%` on numbers. An overflow and a division by zero fail the row.
//!
//! Ints stay ints, and a float makes all beside it floats. Decimals are exact. Their sums and products stay in 128 bits
//! for as long as their scales are fixed, and a quotient is a [`Numeric`].

use super::{
    cast::{cast, power_of_ten},
    delegate::delegate,
    mistake::{Bound, Mistake},
    unify::Digits,
};
use crate::{
    data::{Decimal, Type},
    expr::term::{Ambiguity, DIVISION_BY_ZERO, Exact, Float, Int, Numeric, RowResult, SqlType, Term, Units},
};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, Operator};

pub(super) const INT_OVERFLOW: &str = "the result is too large for an int";
const DECIMAL_OVERFLOW: &str = "the result has more than 38 digits";

/// One operand must be a number, and the other a number or a bare null.
pub(crate) fn arithmetic(left: Term, operator: Operator, right: Term) -> Bound {
    let left = if left.ty == SqlType::Null { cast(left, &right.ty)? } else { left };
    let right = if right.ty == SqlType::Null { cast(right, &left.ty)? } else { right };
    if left.ty == SqlType::Float || right.ty == SqlType::Float {
        let left = cast(left, &SqlType::Float)?;
        let right = cast(right, &SqlType::Float)?;
        return Ok(
            left.zip::<Float, Float, Float>(right, SqlType::Float, move |left, right| of_floats(left, operator, right))
        );
    }
    if left.ty == SqlType::Int && right.ty == SqlType::Int {
        let mut result =
            left.zip::<Int, Int, Int>(right, SqlType::Int, move |left, right| of_ints(left, operator, right));
        if operator == Operator::Divide && result.provenance.is_part_of_time {
            result.provenance.ambiguity.get_or_insert(Ambiguity::DividedPart);
        }
        return Ok(result);
    }
    match (operator, Digits::of(&left), Digits::of(&right)) {
        (Operator::Plus | Operator::Minus, Some(one), Some(other)) => {
            fixed_sum(left, operator, right, one.covering(other))
        }
        (Operator::Multiply, Some(one), Some(other)) if one.scale + other.scale <= Type::MAX_DIGITS => {
            Ok(fixed_product(cast(left, &one.ty())?, cast(right, &other.ty())?, one, other))
        }
        _ => Ok(of_numerics(left, operator, right)),
    }
}

/// Whether a product of fixed scale would have so many places that it lacks room before the point, as that of two means would.
pub(crate) fn crowds_out_whole_digits(left: &Term, right: &Term) -> bool {
    const MOST_PLACES: u8 = 18;
    let Some((one, other)) = Digits::of(left).zip(Digits::of(right)) else { return false };
    one.scale + other.scale > MOST_PLACES && one.precision() + other.precision() > Type::MAX_DIGITS
}

fn of_ints(left: i64, operator: Operator, right: i64) -> RowResult<i64> {
    let result = match operator {
        Operator::Plus => left.checked_add(right),
        Operator::Minus => left.checked_sub(right),
        Operator::Multiply => left.checked_mul(right),
        Operator::Divide | Operator::Modulo if right == 0 => return Err(DIVISION_BY_ZERO.to_owned()),
        Operator::Divide => left.checked_div(right),
        // The least int divided by -1 overflows, and still leaves no remainder.
        Operator::Modulo => Some(left.wrapping_rem(right)),
        other => unreachable!("{other} is no arithmetic"),
    };
    result.ok_or_else(|| INT_OVERFLOW.to_owned())
}

fn of_floats(left: f64, operator: Operator, right: f64) -> RowResult<f64> {
    let result = match operator {
        Operator::Plus => left + right,
        Operator::Minus => left - right,
        Operator::Multiply => left * right,
        Operator::Divide | Operator::Modulo if right == 0.0 && !left.is_nan() => {
            return Err(DIVISION_BY_ZERO.to_owned());
        }
        Operator::Divide => left / right,
        Operator::Modulo => left % right,
        other => unreachable!("{other} is no arithmetic"),
    };
    checked_float(result, &[left, right])
}

/// Fails if finite operands gave no finite result. A result that is too small for a float is 0, where Postgres fails.
pub(super) fn checked_float(result: f64, operands: &[f64]) -> RowResult<f64> {
    if result.is_infinite() && operands.iter().all(|operand| operand.is_finite()) {
        return Err("the result is too large for a float".to_owned());
    }
    Ok(result)
}

/// Fails for a result that has overflowed, or does not fit its type.
fn checked_units(units: Option<i128>, digits: Digits) -> RowResult<i128> {
    match units {
        Some(units) if (Decimal { units, scale: digits.scale }).fits(digits.precision()) => Ok(units),
        _ => Err(DECIMAL_OVERFLOW.to_owned()),
    }
}

/// `operands` has room for the values of both.
fn fixed_sum(left: Term, operator: Operator, right: Term, operands: Digits) -> Bound {
    let digits = Digits { whole: operands.whole + 1, ..operands };
    let left = cast(left, &digits.ty())?;
    let right = cast(right, &digits.ty())?;
    Ok(left.zip::<Units, Units, Units>(right, digits.ty(), move |left, right| {
        checked_units(
            if operator == Operator::Plus { left.checked_add(right) } else { left.checked_sub(right) },
            digits,
        )
    }))
}

/// The operands are decimals, of the sizes `one` and `other`.
fn fixed_product(left: Term, right: Term, one: Digits, other: Digits) -> Term {
    let digits = Digits { whole: one.whole + other.whole, scale: one.scale + other.scale };
    left.zip::<Units, Units, Units>(right, digits.ty(), move |left, right| {
        checked_units(left.checked_mul(right), digits)
    })
}

fn of_numerics(left: Term, operator: Operator, right: Term) -> Term {
    // `None` for a quotient that may never end.
    let places = match operator {
        Operator::Multiply => Some(left.places() + right.places()),
        Operator::Divide => places_of_reciprocal(&right).map(|more| left.places() + more),
        _ => Some(left.places().max(right.places())),
    };
    let mut result = left.zip::<Exact, Exact, Exact>(right, SqlType::Numeric, move |left, right| match operator {
        Operator::Plus => Ok(left.plus(&right)),
        Operator::Minus => Ok(left.minus(&right)),
        Operator::Multiply => Ok(left.times(&right)),
        Operator::Divide => left.divided_by(&right),
        Operator::Modulo => left.modulo(&right),
        other => unreachable!("{other} is no arithmetic"),
    });
    result.provenance.places = places.unwrap_or(0);
    result.provenance.is_quotient |= places.is_none();
    result
}

/// The places of 1 / `divisor`, if that is a constant such as 100 or 0.25, by which every quotient ends.
fn places_of_reciprocal(divisor: &Term) -> Option<u32> {
    let (units, scale) = match *divisor.as_constant()? {
        ScalarValue::Int64(int) => (int?.into(), 0),
        ScalarValue::Decimal128(units, _, scale) => (units?, scale.unsigned_abs()),
        _ => return None,
    };
    let exponent = (0..=Type::MAX_DIGITS).find(|&exponent| power_of_ten(exponent).checked_rem(units) == Some(0))?;
    Some(exponent.saturating_sub(scale).into())
}

pub(crate) fn negate(term: Term) -> Bound {
    let ty = term.ty.clone();
    match ty {
        SqlType::Null => Ok(term),
        SqlType::Int => Ok(term.map::<Int, Int>(ty, |int| int.checked_neg().ok_or_else(|| INT_OVERFLOW.to_owned()))),
        SqlType::Numeric => Ok(term.map::<Exact, Exact>(ty, |number| Ok(Numeric::negated(number))).infallible()),
        SqlType::Float | SqlType::Decimal(..) | SqlType::Interval | SqlType::Span => {
            delegate(vec![term], |mut children| Expr::Negative(Box::new(children.remove(0))))
        }
        other => Err(Mistake::Misfit(format!("{other} has no negative"))),
    }
}
