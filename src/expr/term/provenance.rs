//! What is known of where a value comes from. It decides the warnings of the value's field.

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
