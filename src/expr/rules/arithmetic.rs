//! `+`, `-`, `*`, `/` and `%` on numbers. An overflow and a division by zero fail the row.
//!
//! Ints stay ints, and a float makes all beside it floats. Decimals are exact. Their sums and products stay in 128 bits
//! for as long as their scales are fixed, and a quotient is a [`Numeric`].

use super::{
    cast::cast,
    delegate::delegate,
    mistake::{Bound, Mistake},
    unify::fixed_digits,
};
use crate::{
    data::{Decimal, Type},
    expr::term::{DIVISION_BY_ZERO, Exact, Float, Int, Numeric, RowResult, SqlType, Term, Units},
};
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
        return Ok(left.zip::<Int, Int, Int>(right, SqlType::Int, move |left, right| of_ints(left, operator, right)));
    }
    match (operator, fixed_digits(&left), fixed_digits(&right)) {
        (Operator::Plus | Operator::Minus, Some(one), Some(other)) => fixed_sum(left, operator, right, one, other),
        (Operator::Multiply, Some(one), Some(other)) if one.1 + other.1 <= Type::MAX_DIGITS => {
            fixed_product(left, right, one, other)
        }
        _ => Ok(of_numerics(left, operator, right)),
    }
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

/// The type of a result of so many digits, and the check that a row's result fits it.
fn fixed_result(precision: u8, scale: u8) -> (SqlType, impl Fn(Option<i128>) -> RowResult<i128>) {
    let precision = precision.min(Type::MAX_DIGITS);
    let check = move |units: Option<i128>| match units {
        Some(units) if (Decimal { units, scale }).fits(precision) => Ok(units),
        _ => Err(DECIMAL_OVERFLOW.to_owned()),
    };
    (SqlType::Decimal(precision, scale), check)
}

/// `one` and `other` are the precision and the scale of each operand.
fn fixed_sum(left: Term, operator: Operator, right: Term, one: (u8, u8), other: (u8, u8)) -> Bound {
    let scale = one.1.max(other.1);
    let whole_digits = (one.0 - one.1).max(other.0 - other.1) + 1;
    let (ty, check) = fixed_result(whole_digits + scale, scale);
    let left = cast(left, &ty)?;
    let right = cast(right, &ty)?;
    Ok(left.zip::<Units, Units, Units>(right, ty, move |left, right| {
        check(if operator == Operator::Plus { left.checked_add(right) } else { left.checked_sub(right) })
    }))
}

fn fixed_product(left: Term, right: Term, one: (u8, u8), other: (u8, u8)) -> Bound {
    let (ty, check) = fixed_result(one.0 + other.0, one.1 + other.1);
    let left = cast(left, &SqlType::Decimal(one.0, one.1))?;
    let right = cast(right, &SqlType::Decimal(other.0, other.1))?;
    Ok(left.zip::<Units, Units, Units>(right, ty, move |left, right| check(left.checked_mul(right))))
}

fn of_numerics(left: Term, operator: Operator, right: Term) -> Term {
    let mut result = left.zip::<Exact, Exact, Exact>(right, SqlType::Numeric, move |left, right| match operator {
        Operator::Plus => Ok(left.plus(&right)),
        Operator::Minus => Ok(left.minus(&right)),
        Operator::Multiply => Ok(left.times(&right)),
        Operator::Divide => left.divided_by(&right),
        Operator::Modulo => left.modulo(&right),
        other => unreachable!("{other} is no arithmetic"),
    });
    result.provenance.is_quotient |= operator == Operator::Divide;
    result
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
