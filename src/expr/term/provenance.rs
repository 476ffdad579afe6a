//! What is known of where a value comes from. It decides the warnings of the value's field.

use super::{tree::Term, types::SqlType};
use datafusion_common::ScalarValue;

const NANOS_A_DAY: i64 = 86_400_000_000_000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Provenance {
    /// It stems from a field of decimals, and so may be money.
    pub has_decimal_input: bool,
    /// It stems from a quotient of decimals that may never end, and has not been rounded to fixed places since.
    pub is_quotient: bool,
    /// A field of decimals was turned into a float on the way, with no cast that asked for that.
    pub went_through_float: bool,
    /// The places that a decimal with no fixed scale is known to need.
    pub places: u32,
    /// It stems from `extract`, which gives an int where Postgres gives a decimal.
    pub is_part_of_time: bool,
    /// It stems from an `extract` whose answer is not that of Postgres.
    pub odd_part: Option<OddPart>,
    /// It is an interval that is made only of whole days and months.
    pub is_whole_days: bool,
}

/// The two ways in which `extract` keeps a meaning that someone who knows Postgres does not expect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OddPart {
    /// The part is divided by an int, which drops the fraction.
    Divided,
    /// The part is of the difference of two times, and includes the larger parts.
    WholeSpan,
}

impl Provenance {
    /// Of a value of this type that is made of these operands.
    pub(super) fn of<'a>(ty: &SqlType, operands: impl IntoIterator<Item = &'a Term>) -> Self {
        let mut merged = Self::default();
        if *ty == SqlType::Interval {
            merged.is_whole_days = operands.into_iter().all(Term::is_whole_days);
            return merged;
        }
        if !ty.innermost().is_number() {
            return merged;
        }
        for operand in operands {
            let own = operand.provenance;
            merged.has_decimal_input |= own.has_decimal_input;
            merged.is_quotient |= own.is_quotient;
            merged.went_through_float |= own.went_through_float;
            merged.places = merged.places.max(operand.places());
            merged.is_part_of_time |= own.is_part_of_time;
            merged.odd_part = merged.odd_part.or(own.odd_part);
        }
        merged
    }
}

impl Term {
    /// The places that its values are known to need.
    pub fn places(&self) -> u32 {
        match self.ty.innermost() {
            &SqlType::Decimal(_, scale) => scale.into(),
            SqlType::Numeric => self.provenance.places,
            _ => 0,
        }
    }

    /// Whether it is an interval that never has a time of day.
    pub fn is_whole_days(&self) -> bool {
        match self.as_constant() {
            Some(ScalarValue::IntervalMonthDayNano(constant)) => {
                constant.is_none_or(|interval| interval.nanoseconds % NANOS_A_DAY == 0)
            }
            _ => self.provenance.is_whole_days,
        }
    }
}
