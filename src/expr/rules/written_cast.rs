//! `CAST`, `TRY_CAST` and `arrow_cast`, which may name types that Tine holds in wider ones.

use super::{
    cast::{cast, coerce_to_arrow},
    epochs::{floor_to, from_epoch, to_epoch},
    math::math_function,
    mistake::Bound,
};
use crate::{
    base::planted,
    expr::{
        term::{Provenance, SqlType, Term},
        type_names::Meaning,
    },
};
use arrow::datatypes::{DataType, FieldRef, TimeUnit};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnFailure {
    Fail,
    Null,
}

/// The type that a cast names.
pub(crate) struct Target {
    /// What DataFusion takes the name for.
    arrow: DataType,
    /// What the name means instead, if the two differ.
    meaning: Option<Meaning>,
}

impl Target {
    pub fn of_arrow(arrow: DataType) -> Self {
        Self { arrow, meaning: None }
    }

    pub fn of_field(field: &FieldRef) -> Self {
        let mut innermost = field;
        while let DataType::List(item) | DataType::FixedSizeList(item, _) = innermost.data_type() {
            innermost = item;
        }
        Self { arrow: field.data_type().clone(), meaning: Meaning::of(innermost) }
    }

    /// `released` is the type that DataFusion gives the term, if that is a time. As a number, it counts in that type's unit.
    pub fn cast(&self, term: Term, released: Option<&DataType>, on_failure: OnFailure) -> Bound {
        let before = term.provenance;
        let is_constant = term.as_constant().is_some();
        let mut cast = match on_failure {
            OnFailure::Fail => self.convert(term, released)?,
            OnFailure::Null => term.attempt(|term| self.convert(term, released))?,
        };
        // The user has said how many digits to keep, or has asked for a float or an int.
        let is_decimal = cast.ty.innermost().is_decimal();
        cast.provenance = Provenance {
            has_decimal_input: is_decimal && !is_constant,
            went_through_float: is_decimal && before.went_through_float,
            is_quotient: false,
            is_part_of_time: false,
            has_unknown_zone: false,
            ..cast.provenance
        };
        if cast.ty == SqlType::Int {
            cast.provenance.drop_fraction();
        }
        Ok(cast)
    }

    pub fn ty(&self) -> SqlType {
        let nearest = SqlType::of_arrow(&self.arrow);
        match self.meaning {
            Some(meaning) => nearest.with_innermost(meaning.ty()),
            None => nearest,
        }
    }

    fn convert(&self, mut term: Term, released: Option<&DataType>) -> Bound {
        let ty = self.ty();
        if ty.is_number() {
            term = match released {
                Some(DataType::Timestamp(unit, _) | DataType::Duration(unit)) => to_epoch(term, *unit)?,
                Some(DataType::Date64) => to_epoch(cast(term, &SqlType::Local)?, TimeUnit::Millisecond)?,
                _ => term,
            };
        }
        match self.arrow {
            DataType::Timestamp(unit, _) if ty.is_timestamp() => self.to_timestamp(term, unit),
            DataType::UInt64 => cast(coerce_to_arrow(term, &self.arrow)?, &SqlType::Decimal(20, 0)),
            DataType::Decimal256(_, scale) => {
                let arguments = [cast(term, &SqlType::Numeric)?, Term::int(scale.into())];
                Ok(math_function("round", &arguments)?.expect("a decimal can be rounded"))
            }
            _ if self.meaning.is_some() && !planted!(NarrowCast) => cast(term, &ty),
            // A narrower type, such as `smallint` or `real`, still has its say on the way.
            _ => cast(coerce_to_arrow(term, &self.arrow)?, &ty),
        }
    }

    fn to_timestamp(&self, term: Term, unit: TimeUnit) -> Bound {
        if !term.ty.is_number() {
            return Ok(floor_to(cast(term, &self.ty())?, unit));
        }
        // A number that is cast to a plain `timestamp` counts seconds.
        let is_plain = self.meaning.is_some() && unit == TimeUnit::Nanosecond;
        from_epoch(term, if is_plain { TimeUnit::Second } else { unit }, self.ty())
    }
}
