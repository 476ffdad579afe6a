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
    /// It is a timestamp from a text, and so an instant or a local time as that text has an offset or not.
    pub has_unknown_zone: bool,
    pub ambiguity: Option<Ambiguity>,
    /// It is an interval that is made only of whole days and months.
    pub is_whole_days: bool,
}

/// An operation on times that has two likely meanings. It keeps the one that it had in the first release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ambiguity {
    /// A part of a time is divided by an int, which drops the fraction.
    DividedPart,
    /// A part of the difference of two times includes the larger parts.
    WholeSpan,
    /// `AT TIME ZONE` is applied to a timestamp that [has an unknown zone](Provenance::has_unknown_zone).
    UnknownZone,
}

impl Provenance {
    /// Notes that the user has asked for a quotient's fraction to be dropped.
    pub fn drop_fraction(&mut self) {
        self.ambiguity.take_if(|ambiguity| *ambiguity == Ambiguity::DividedPart);
    }
}
