//! Brings an expression's value to the type of its field, and says what that may lose.

use super::{
    rules::{Bound, cast},
    term::{Ambiguity, Int, Span, SqlType, Term},
};
use crate::data::{MICROS_A_DAY, Type};

/// How a field may come to differ from the answer that the user expects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    /// It ends in a quotient, or has more places than the field for another reason. It is rounded to so many.
    Rounded(u8),
    /// A decimal becomes a float on the way.
    ThroughFloat,
    /// It is a decimal, and the field is a float.
    DecimalAsFloat,
    /// It may not mean what the user takes it to.
    Ambiguous(Ambiguity),
    /// It is a float, and the field is a decimal of so many places.
    FloatAsDecimal(u8),
    /// It has a time of day, and the field holds only days.
    TimeOfDay,
    /// It is JSON, and the field is text.
    JsonAsText,
}

/// Whether a later step or a sink may have stored the types that the first release gave a node's fields.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldTypes {
    Pinned,
    /// The rows are only printed, so a field may have the type of its value where that release's was plainly wrong.
    Free,
}

/// The type of the field that holds a term's values, if there is one.
pub(super) fn field_type(term: &Term, released: Option<Type>, types: FieldTypes) -> Option<Type> {
    let own = term.ty.field();
    let Some(released) = released else { return own };
    match (term.ty.innermost(), released.innermost()) {
        (SqlType::Json, Type::String) | (SqlType::Float, Type::Decimal(..)) if types == FieldTypes::Free => own,
        _ => Some(released),
    }
}

pub(super) fn to_field(term: Term, ty: &Type) -> Bound<(Term, Option<Loss>)> {
    let loss = loss(&term, ty);
    let term = match (&term.ty, ty) {
        // The first release took both sides of the difference for dates.
        (SqlType::Span, Type::Int) => term.map::<Span, Int>(SqlType::Int, |micros| Ok(micros / MICROS_A_DAY)),
        // A cast keeps 15 digits of a float, as in Postgres. No one has written this one, so it keeps all.
        (SqlType::Float, Type::Decimal(..)) => cast(cast(term, &SqlType::Text)?, &SqlType::Numeric)?,
        _ => term,
    };
    Ok((cast(term, &SqlType::of_field(ty))?, loss))
}

fn loss(term: &Term, ty: &Type) -> Option<Loss> {
    let provenance = term.provenance;
    if let Some(ambiguity) = provenance.ambiguity {
        return Some(Loss::Ambiguous(ambiguity));
    }
    match (term.ty.innermost(), ty.innermost()) {
        _ if provenance.went_through_float => Some(Loss::ThroughFloat),
        (decimal, Type::Float) if decimal.is_decimal() && provenance.has_decimal_input => Some(Loss::DecimalAsFloat),
        (SqlType::Float, &Type::Decimal(_, places)) => Some(Loss::FloatAsDecimal(places)),
        (_, &Type::Decimal(_, places)) if provenance.is_quotient || term.places() > places.into() => {
            Some(Loss::Rounded(places))
        }
        (SqlType::Local | SqlType::Instant, Type::Date) | (SqlType::Span, Type::Int) => Some(Loss::TimeOfDay),
        (SqlType::Json, Type::String) => Some(Loss::JsonAsText),
        _ => None,
    }
}
