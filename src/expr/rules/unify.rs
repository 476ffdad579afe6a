//! Finds the one type that several values are brought to, in a comparison or in the branches of a `CASE`.

use super::{
    cast::{INT_DIGITS, coerce},
    mistake::{Bound, Mistake},
};
use crate::{
    base::planted,
    data::Type,
    expr::term::{SqlType, Term},
};
use arrow::datatypes::DataType;
use datafusion_expr::type_coercion::binary::{type_union_coercion, type_union_resolution};

/// What becomes of decimals of different scales where they meet.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scales {
    /// All get the greatest, which is fast.
    Widen,
    /// Each row keeps its own, as in Postgres. The places of a quotient follow from those of its operands.
    Keep,
}

/// DataFusion's common type of two others, for the mixtures that Postgres refuses, such as text and numbers.
pub(super) type Fallback = fn(&DataType, &DataType) -> Option<DataType>;

/// The size of a fixed decimal.
#[derive(Clone, Copy)]
pub(super) struct Digits {
    /// Before the point.
    pub whole: u8,
    pub scale: u8,
}

impl Digits {
    /// The size of a decimal that holds each of a term's values. `None` unless the term has a fixed scale.
    pub fn of(term: &Term) -> Option<Self> {
        match term.as_int() {
            Some(constant) => Some(Self { whole: constant.unsigned_abs().max(1).ilog10() as u8 + 1, scale: 0 }),
            None => Self::of_type(&term.ty),
        }
    }

    fn of_type(ty: &SqlType) -> Option<Self> {
        match *ty {
            SqlType::Int => Some(Self { whole: INT_DIGITS, scale: 0 }),
            SqlType::Decimal(precision, scale) => Some(Self { whole: precision - scale, scale }),
            _ => None,
        }
    }

    /// The size of a decimal that holds the values of both.
    pub fn covering(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    /// It has fewer whole digits if there are too many for a field.
    pub fn precision(self) -> u8 {
        (self.whole + self.scale).min(Type::MAX_DIGITS)
    }

    pub fn fits(self) -> bool {
        self.whole + self.scale <= Type::MAX_DIGITS
    }

    pub fn ty(self) -> SqlType {
        SqlType::Decimal(self.precision(), self.scale)
    }
}

/// The fallback of the functions that choose one of their arguments. Text beside a number is read as a number.
pub(super) fn choice_coercion(left: &DataType, right: &DataType) -> Option<DataType> {
    type_union_resolution(&[left.clone(), right.clone()]).or_else(|| type_union_coercion(left, right))
}

/// Casts all terms to their common type. There must be at least one.
pub(super) fn unify(terms: Vec<Term>, scales: Scales, fallback: Fallback) -> Bound<Vec<Term>> {
    let ty = common_type(&terms, scales, fallback)?;
    terms.into_iter().map(|term| coerce(term, &ty)).collect()
}

pub(super) fn common_type(terms: &[Term], scales: Scales, fallback: Fallback) -> Bound<SqlType> {
    let has_decimal = terms.iter().any(|term| term.ty.is_decimal());
    let has_json = terms.iter().any(|term| term.ty == SqlType::Json);
    let mut common = SqlType::Null;
    for term in terms {
        let ty = match Digits::of(term) {
            // A small literal asks for no more digits than it has.
            Some(digits) if has_decimal => digits.ty(),
            _ if has_json && term.as_text().is_some_and(is_json) => SqlType::Json,
            _ => term.ty.clone(),
        };
        let Some(both) = common_of(&common, &ty, scales, fallback) else {
            return Err(Mistake::Misfit(format!("{common} and {} have no type in common. Cast one of them", term.ty)));
        };
        common = both;
    }
    Ok(common)
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

pub(super) fn common_of(left: &SqlType, right: &SqlType, scales: Scales, fallback: Fallback) -> Option<SqlType> {
    use SqlType as T;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (T::Null, other) | (other, T::Null) => other.clone(),
        (T::List(left), T::List(right)) => T::list(common_of(left, right, scales, fallback)?),
        (T::Float, other) | (other, T::Float) if other.is_decimal() && planted!(FloatBecomesDecimal) => {
            T::Decimal(30, 15)
        }
        (T::Float, other) | (other, T::Float) if other.is_number() => T::Float,
        _ if left.is_exact() && right.is_exact() => common_decimal(left, right, scales).unwrap_or(T::Numeric),
        (T::Instant, other) | (other, T::Instant) if other.is_time() => T::Instant,
        _ if left.is_time() && right.is_time() => T::Local,
        (T::Span, T::Interval) | (T::Interval, T::Span) => T::Interval,
        _ => match T::of_arrow(&fallback(&left.fixed().arrow(), &right.fixed().arrow())?) {
            // Text that is read as a number must not be rounded to the other side's scale.
            T::Decimal(..) => T::Numeric,
            other => other,
        },
    })
}

/// A fixed decimal that holds both types, if there is one.
fn common_decimal(left: &SqlType, right: &SqlType, scales: Scales) -> Option<SqlType> {
    let left = Digits::of_type(left)?;
    let right = Digits::of_type(right)?;
    let both = left.covering(right);
    let changes_a_scale = scales == Scales::Keep && left.scale != right.scale;
    (both.fits() && !changes_a_scale).then(|| both.ty())
}
