//! Functions of numbers. Those that can be exact are so for decimals. The others work on floats.

use super::{
    arithmetic::{INT_OVERFLOW, checked_float},
    cast::cast,
    mistake::Bound,
    unify::Digits,
};
use crate::{
    base::planted,
    data::Type,
    expr::term::{Exact, Float, Int, Provenance, Rounding, RowResult, SqlType, Term, Units},
};

/// Gives `None` for a call that is left to DataFusion.
pub(crate) fn math_function(name: &str, arguments: &[Term]) -> Bound<Option<Term>> {
    if !arguments.iter().all(|argument| argument.ty.is_number()) {
        return Ok(None);
    }
    let rounding = match name {
        "round" => Some(Rounding::Nearest),
        "trunc" => Some(Rounding::TowardsZero),
        "floor" => Some(Rounding::Down),
        "ceil" => Some(Rounding::Up),
        _ => None,
    };
    if let Some(rounding) = rounding {
        return round(arguments, rounding);
    }
    let term = match (name, arguments) {
        ("abs", [number]) => return Ok(abs(number.clone())),
        ("signum", [number]) => signum(number.clone())?,
        ("power", [base, exponent]) => power(base.clone(), exponent.clone())?,
        ("log", [base, number]) => of_two_floats(base.clone(), number.clone(), logarithm)?,
        (_, [number]) => match float_function(name) {
            Some(function) => cast(number.clone(), &SqlType::Float)?.map::<Float, Float>(SqlType::Float, function),
            None => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(term))
}

fn round(arguments: &[Term], rounding: Rounding) -> Bound<Option<Term>> {
    let (number, places) = match arguments {
        [number] => (number.clone(), Term::int(0)),
        [number, places] if places.ty == SqlType::Int => (number.clone(), places.clone()),
        _ => return Ok(None),
    };
    let constant_places = places.as_int();
    let mut rounded = match (&number.ty, constant_places) {
        // Postgres makes a float or a decimal of an int here. Jobs rely on `round(n, -2) / 100` being an int.
        (SqlType::Int, _) if rounding == Rounding::Nearest => {
            number.zip::<Exact, Int, Int>(places, SqlType::Int, move |number, places| {
                number.round(places, rounding).to_int(rounding)
            })
        }
        (SqlType::Int, _) if arguments.len() == 1 => cast(number, &SqlType::Float)?,
        (SqlType::Float, _) => return Ok(None),
        (_, Some(places)) if has_room_for(&number, places) => to_fixed_places(number, places, rounding)?,
        _ => number.zip::<Exact, Int, Exact>(places, SqlType::Numeric, move |number, places| {
            Ok(number.round(places, rounding))
        }),
    };
    if matches!(rounding, Rounding::Down | Rounding::TowardsZero) {
        rounded.provenance.drop_fraction();
    }
    if let Some(places) = constant_places {
        rounded.provenance.is_quotient = false;
        rounded.provenance.places = places.clamp(0, u16::MAX.into()) as u32;
    }
    Ok(Some(rounded))
}

/// Rounds a number as a float, whose halves Postgres takes to the even neighbour.
pub(crate) fn round_to_even(number: Term) -> Bound {
    Ok(cast(number, &SqlType::Float)?
        .map::<Float, Float>(SqlType::Float, |float| Ok(float.round_ties_even()))
        .infallible())
}

/// Rounds a decimal or a float as Postgres does when it casts that to an int. Any other value stays.
pub(crate) fn round_for_int(value: Term) -> Bound {
    match value.ty {
        SqlType::Float => round_to_even(value),
        SqlType::Decimal(..) | SqlType::Numeric => to_fixed_places(value, 0, Rounding::Nearest),
        _ => Ok(value),
    }
}

/// Whether a fixed decimal of so many places leaves enough digits before the point.
fn has_room_for(number: &Term, places: i64) -> bool {
    /// It leaves 28 digits for a value of unknown size.
    const MOST_PLACES: i64 = 10;
    match Digits::of(number) {
        Some(digits) => places <= (Type::MAX_DIGITS - digits.whole).into(),
        None => places <= MOST_PLACES,
    }
}

fn to_fixed_places(number: Term, places: i64, rounding: Rounding) -> Bound {
    let scale = places.max(0) as u8;
    let precision = match number.ty {
        // Rounding up may add a digit.
        SqlType::Decimal(precision, from_scale) => (precision - from_scale + 1 + scale).min(Type::MAX_DIGITS),
        _ => Type::MAX_DIGITS,
    };
    let ty = SqlType::Decimal(precision, scale);
    if rounding == Rounding::Nearest && places >= 0 {
        return cast(number, &ty);
    }
    Ok(number.map::<Exact, Units>(ty, move |number| number.round(places, rounding).to_decimal(precision, scale)))
}

fn abs(number: Term) -> Option<Term> {
    let ty = number.ty.clone();
    match ty {
        SqlType::Int => {
            Some(number.map::<Int, Int>(ty, |int| int.checked_abs().ok_or_else(|| INT_OVERFLOW.to_owned())))
        }
        SqlType::Numeric => Some(number.map::<Exact, Exact>(ty, |number| Ok(number.abs()))),
        _ => None,
    }
}

fn signum(number: Term) -> Bound {
    if number.ty.is_decimal() {
        let mut sign = number.map::<Exact, Units>(SqlType::Decimal(1, 0), |number| Ok(number.signum()));
        // A float holds a sign as well as a decimal does.
        sign.provenance = Provenance::default();
        return Ok(sign);
    }
    let sign = |float: f64| f64::from(i8::from(float > 0.0) - i8::from(float < 0.0));
    Ok(cast(number, &SqlType::Float)?.map::<Float, Float>(SqlType::Float, move |float| Ok(sign(float))))
}

/// A whole power of a decimal is a decimal. Any other is a float.
fn power(base: Term, exponent: Term) -> Bound {
    let is_whole = matches!(exponent.ty, SqlType::Int | SqlType::Decimal(_, 0));
    if base.ty.is_decimal() && is_whole && !planted!(DecimalBecomesFloat) {
        let exponent = cast(exponent, &SqlType::Int)?;
        return Ok(base.zip::<Exact, Int, Exact>(exponent, SqlType::Numeric, |base, exponent| base.power(exponent)));
    }
    of_two_floats(base, exponent, |base, exponent| {
        if base == 0.0 && exponent < 0.0 {
            return Err("zero has no negative power".to_owned());
        }
        if base < 0.0 && !exponent.is_nan() && exponent.floor() != exponent {
            return Err("a negative number has only whole powers".to_owned());
        }
        checked_float(base.powf(exponent), &[base, exponent])
    })
}

fn of_two_floats(left: Term, right: Term, function: fn(f64, f64) -> RowResult<f64>) -> Bound {
    let left = cast(left, &SqlType::Float)?;
    Ok(left.zip::<Float, Float, Float>(cast(right, &SqlType::Float)?, SqlType::Float, function))
}

/// The functions of one float that fail outside their domain, where DataFusion's give NaN or an infinity.
fn float_function(name: &str) -> Option<fn(f64) -> RowResult<f64>> {
    Some(match name {
        "sqrt" => |x| within(x, 0.0, f64::INFINITY).map(f64::sqrt),
        "ln" => |x| positive(x).map(f64::ln),
        "log" | "log10" => |x| positive(x).map(f64::log10),
        "log2" => |x| positive(x).map(f64::log2),
        "exp" => |x| checked_float(x.exp(), &[x]),
        "asin" => |x| within(x, -1.0, 1.0).map(f64::asin),
        "acos" => |x| within(x, -1.0, 1.0).map(f64::acos),
        "acosh" => |x| within(x, 1.0, f64::INFINITY).map(libm::acosh),
        "atanh" => |x| within(x, -1.0, 1.0).map(libm::atanh),
        "asinh" => |x| Ok(libm::asinh(x)),
        "sin" => |x| within(x, f64::MIN, f64::MAX).map(f64::sin),
        "cos" => |x| within(x, f64::MIN, f64::MAX).map(f64::cos),
        "tan" => |x| within(x, f64::MIN, f64::MAX).map(f64::tan),
        "cot" => |x| within(x, f64::MIN, f64::MAX).map(|x| 1.0 / x.tan()),
        "degrees" => |x| checked_float(x / 1_f64.to_radians(), &[x]),
        _ => return None,
    })
}

/// A NaN passes, since it gives a NaN.
fn within(x: f64, least: f64, greatest: f64) -> RowResult<f64> {
    if x < least || x > greatest { Err(format!("{x} is outside the function's domain")) } else { Ok(x) }
}

fn positive(x: f64) -> RowResult<f64> {
    if x <= 0.0 { Err(format!("{x} has no logarithm")) } else { Ok(x) }
}

fn logarithm(base: f64, x: f64) -> RowResult<f64> {
    let x = positive(x)?;
    // A quotient of two logarithms would make 2.9999999999999996 of log(10, 1000).
    match positive(base)? {
        1.0 => Err("1 is no base of a logarithm".to_owned()),
        2.0 => Ok(x.log2()),
        base => Ok(x.log10() / base.log10()),
    }
}
