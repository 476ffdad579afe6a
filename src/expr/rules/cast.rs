//! Casts from one of Tine's types to another, whether they are written or implied.

use super::mistake::{Bound, Mistake};
use crate::{
    base::{excerpt, planted},
    data::{Column, Decimal, Inexact, MICROS_A_DAY, Type, Value},
    expr::{
        errors::explain,
        term::{Exact, Float, Int, Interval, Numeric, Rounding, RowResult, Rows, Span, SqlType, Term, Text, Units},
    },
    format::{Scalar, write_json},
};
use arrow::{
    array::{Array, AsArray, ListArray, StringBuilder, UInt32Array},
    compute::{CastOptions, can_cast_types, cast_with_options, take},
    datatypes::{DataType, Field, IntervalMonthDayNano},
};
use datafusion_common::format::DEFAULT_CAST_OPTIONS;
use std::sync::Arc;

/// The digits of the largest int.
pub(super) const INT_DIGITS: u8 = 19;

pub(crate) fn cast(term: Term, to: &SqlType) -> Bound {
    use SqlType as T;
    let ty = to.clone();
    Ok(match (term.ty.clone(), to) {
        (from, _) if from == *to => term,
        (T::Null, _) => arrow_cast(term, to)?,
        (T::List(from), T::List(item)) => cast_items(term, &from, item)?,

        (T::Int, &T::Decimal(precision, scale)) => int_to_decimal(term, precision, scale),
        (T::Decimal(..), &T::Decimal(precision, scale)) => rescale(term, precision, scale),
        (T::Int | T::Decimal(..), T::Numeric) => term.map::<Exact, Exact>(ty, Ok).infallible(),
        (T::Numeric, &T::Decimal(precision, scale)) => {
            term.map::<Exact, Units>(ty, move |number| number.to_decimal(precision, scale))
        }
        // Postgres rounds here. Jobs rely on the cut.
        (T::Decimal(..) | T::Numeric, T::Int) => {
            term.map::<Exact, Int>(ty, |number| number.to_int(Rounding::TowardsZero))
        }
        (T::Int, T::Float) => term.map::<Int, Float>(ty, |number| Ok(number as f64)).infallible(),
        (T::Decimal(_, scale), T::Float) => {
            through_float(term.map::<Units, Float>(ty, move |units| decimal_to_float(units, scale)).infallible())
        }
        (T::Numeric, T::Float) => through_float(term.map::<Exact, Float>(ty, |number| number.to_float())),
        (T::Float, T::Numeric) => term.map::<Float, Exact>(ty, Numeric::from_float),
        (T::Float, T::Decimal(..)) => cast(cast(term, &T::Numeric)?, to)?,
        (T::Numeric, T::Text) => term.map::<Exact, Text>(ty, |number| Ok(number.to_string())).infallible(),

        (T::Json, _) => cast(term.relabelled(T::Text), to)?,
        (T::Text, T::Json) if planted!(JsonIsText) => term,
        (T::Text, T::Json) => text_to_json(term),
        (_, T::Json) => to_json(term)?,
        (T::Text, T::Numeric) => term.map::<Text, Exact>(ty, Numeric::parse),
        (T::Text, &T::Decimal(precision, scale)) => {
            term.map::<Text, Units>(ty, move |text| text_to_decimal(text, precision, scale))
        }
        (T::Text, T::Float) => term.map::<Text, Float>(ty, text_to_float),

        (T::Span, T::Interval) => term.map::<Span, Interval>(ty, |micros| Ok(span_to_interval(micros))).infallible(),
        (T::Numeric, _) => cast(cast(term, &T::Numeric.fixed())?, to)?,
        (_, T::Numeric) => cast(cast(term, &T::Numeric.fixed())?, to)?,
        _ => arrow_cast(term, to)?,
    })
}

/// As [`cast`], and a constant text that can't be cast is a mistake of the topology.
pub(super) fn coerce(term: Term, to: &SqlType) -> Bound {
    let is_literal = term.as_text().is_some();
    let cast = cast(term, to)?;
    if is_literal {
        check_constant(&cast)?;
    }
    Ok(cast)
}

/// Refuses a term that reads no row, if it fails.
pub(crate) fn check_constant(term: &Term) -> Bound<()> {
    match term.evaluate(&Rows::all(&[], 1)) {
        Ok(_) => Ok(()),
        Err(error) => Err(Mistake::BadConstant(explain(&error))),
    }
}

/// Leaves a cast to Arrow.
pub(super) fn arrow_cast(term: Term, to: &SqlType) -> Bound {
    let target = to.arrow();
    if !can_cast_types(&term.ty.arrow(), &target) {
        return Err(Mistake::Misfit(format!("{} can't be cast to {to}", term.ty)));
    }
    Ok(Term::call(to.clone(), vec![term], move |call| {
        let options = CastOptions { safe: call.is_lenient, ..DEFAULT_CAST_OPTIONS };
        Ok(cast_with_options(&call.arguments[0], &target, &options)?)
    }))
}

/// Casts to just this Arrow type, which a function of DataFusion's asks for.
pub(crate) fn coerce_to_arrow(term: Term, arrow: &DataType) -> Bound {
    if term.ty == SqlType::Int && matches!(arrow, DataType::Duration(_) | DataType::Date64) {
        // The int counts in that type's own unit.
        return arrow_cast(term, &SqlType::Foreign(arrow.clone()));
    }
    let nearest = coerce(term, &SqlType::of_arrow(arrow))?;
    if nearest.ty.arrow() == *arrow {
        return Ok(nearest);
    }
    arrow_cast(nearest, &SqlType::Foreign(arrow.clone()))
}

fn cast_items(lists: Term, from: &SqlType, to: &SqlType) -> Bound {
    let item = cast(Term::item(&lists, from.clone()), to)?;
    let provenance = item.provenance;
    let mut cast = Term::call(SqlType::list(to.clone()), vec![lists], move |call| {
        // A copy has only the items of its own rows, so that no other row's item can fail it.
        let copy = take(&call.arguments[0], &UInt32Array::from_iter_values(0..call.rows as u32), None)?;
        let lists = copy.as_list::<i32>();
        let items = item.evaluate(&Rows::of_items(lists.values().clone(), call.is_lenient))?;
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(field, lists.offsets().clone(), items, lists.nulls().cloned())?))
    });
    cast.provenance = provenance;
    Ok(cast)
}

fn through_float(mut float: Term) -> Term {
    float.provenance.went_through_float |= float.provenance.has_decimal_input;
    float
}

pub(super) fn power_of_ten(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

/// Shifts units from one scale to another. Halves go away from zero.
struct Rescaler {
    from_scale: u8,
    precision: u8,
    scale: u8,
    shift: i128,
}

impl Rescaler {
    fn new(from_scale: u8, precision: u8, scale: u8) -> Self {
        Self { from_scale, precision, scale, shift: power_of_ten(from_scale.abs_diff(scale)) }
    }

    fn apply(&self, units: i128) -> RowResult<i128> {
        let shifted = if self.scale >= self.from_scale {
            units.checked_mul(self.shift)
        } else {
            Some((units + units.signum() * (self.shift / 2)) / self.shift)
        };
        match shifted {
            Some(units) if (Decimal { units, scale: self.scale }).fits(self.precision) => Ok(units),
            _ => {
                let number = Decimal { units, scale: self.from_scale };
                Err(format!("{number} is too large for decimal({},{})", self.precision, self.scale))
            }
        }
    }
}

fn int_to_decimal(int: Term, precision: u8, scale: u8) -> Term {
    let rescaler = Rescaler::new(0, precision, scale);
    let decimal = int.map::<Int, Units>(SqlType::Decimal(precision, scale), move |int| rescaler.apply(int.into()));
    if precision - scale >= INT_DIGITS { decimal.infallible() } else { decimal }
}

fn rescale(decimal: Term, precision: u8, scale: u8) -> Term {
    let SqlType::Decimal(from_precision, from_scale) = decimal.ty else { unreachable!("it is a decimal") };
    let ty = SqlType::Decimal(precision, scale);
    let is_wider = scale >= from_scale && precision - scale >= from_precision - from_scale;
    if is_wider && scale == from_scale {
        let same_units = Term::call(ty, vec![decimal], |call| {
            Ok(Arc::new(call.arguments[0].as_primitive::<Units>().clone().with_data_type(call.output.arrow())))
        });
        return same_units.infallible();
    }
    let rescaler = Rescaler::new(from_scale, precision, scale);
    let rescaled = decimal.map::<Units, Units>(ty, move |units| rescaler.apply(units));
    if is_wider { rescaled.infallible() } else { rescaled }
}

/// The nearest float.
fn decimal_to_float(units: i128, scale: u8) -> RowResult<f64> {
    // Both numbers are floats exactly then, so the division rounds just once.
    if units.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22 {
        return Ok(units as f64 / power_of_ten(scale) as f64);
    }
    Numeric::new(units, scale.into()).to_float()
}

fn text_to_decimal(text: &str, precision: u8, scale: u8) -> RowResult<i128> {
    let rounds = true;
    match Decimal::parse(text.trim_ascii().as_bytes(), scale, rounds) {
        Ok(number) if number.fits(precision) => Ok(number.units),
        Err(Inexact::NotANumber) => Err(format!("{} is not a decimal number", excerpt(text))),
        _ => Err(format!("{} is too large for decimal({precision},{scale})", excerpt(text))),
    }
}

fn text_to_float(text: &str) -> RowResult<f64> {
    let float: f64 = text.trim_ascii().parse().map_err(|_| format!("{} is not a number", excerpt(text)))?;
    // The text `inf` is a float, but digits that overflow to it are not.
    if float.is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
        return Err(format!("{} is too large for a float", excerpt(text)));
    }
    Ok(float)
}

fn text_to_json(text: Term) -> Term {
    let reader = Scalar::of(&Type::Json).expect("the type has no options");
    text.map::<Text, Text>(SqlType::Json, move |text| match reader.read(text)? {
        Value::Json(json) => Ok(json.into_owned()),
        other => unreachable!("JSON was read as {other:?}"),
    })
}

/// The JSON that a sink would write for a value.
fn to_json(term: Term) -> Bound {
    let Some(field) = term.ty.field() else {
        return Err(Mistake::Misfit(format!("{} can't be cast to json", term.ty)));
    };
    let value = cast(term, &SqlType::of_field(&field))?;
    Ok(Term::call(SqlType::Json, vec![value], move |call| {
        let values = Column::new(&call.arguments[0], &field);
        let mut texts = StringBuilder::new();
        for value in (0..call.rows).map(|row| values.get(row)) {
            let mut json = Vec::new();
            write_json(&mut json, &value, false);
            texts.append_option((!value.is_null()).then(|| String::from_utf8_lossy(&json)));
        }
        Ok(Arc::new(texts.finish()))
    }))
}

/// Each 24 hours become a day, as they do in Postgres's difference of two timestamps.
fn span_to_interval(micros: i64) -> IntervalMonthDayNano {
    IntervalMonthDayNano::new(0, (micros / MICROS_A_DAY) as i32, micros % MICROS_A_DAY * 1000)
}
