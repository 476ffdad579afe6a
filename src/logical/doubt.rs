//! What an operation finds that runs, and probably does not mean what it says.

use crate::{
    base::{Error, Result, unknown_name},
    data::Type,
    expr::{Ambiguity, Expression, Loss},
};

/// The name of a warning about a topology. Users' files have these names in `allow`, so none may ever change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DoubtKind {
    SumsUpdates,
    PerBatch,
    MergeOrder,
    ForgetsTotals,
    LosesDigits,
    MonthLength,
    MonthsForMinutes,
    RowOrder,
    FileFormat,
    JsonAsText,
    AmbiguousTime,
}

impl DoubtKind {
    /// In the order of the variants.
    pub const NAMES: [&str; 11] = [
        "sums-updates",
        "per-batch",
        "merge-order",
        "forgets-totals",
        "loses-digits",
        "month-length",
        "months-for-minutes",
        "row-order",
        "file-format",
        "json-as-text",
        "ambiguous-time",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Checks a name that a user has written.
    pub fn known_name(name: &str) -> Result<&'static str> {
        let known = Self::NAMES.into_iter().find(|known| *known == name);
        known.ok_or_else(|| Error::invalid(unknown_name("warning", name, Self::NAMES)).about(name))
    }
}

/// It becomes a warning unless the plan as a whole makes it harmless, or the user allows it.
#[derive(Clone)]
pub(crate) struct Doubt {
    pub kind: DoubtKind,
    /// The cause, an example of the wrong answer, and what to write instead.
    pub message: String,
    /// A job that has never run is refused for it.
    pub stops_new_job: bool,
    /// It is about batches, and holds even for input that makes only one.
    pub holds_in_one_batch: bool,
}

impl Doubt {
    pub fn new(kind: DoubtKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), stops_new_job: false, holds_in_one_batch: false }
    }

    /// The doubt of a step that sees one batch at a time. `example` says what goes wrong, and `cure` what to write.
    pub fn per_batch(example: &str, cure: &str) -> Self {
        Self::new(DoubtKind::PerBatch, format!("it sees one batch at a time, so {example}. {cure}"))
    }

    /// The doubt of a step that needs every running value of a key, and gets only the last of each batch.
    pub fn of_skipped_values() -> Self {
        let message = "it sees only each key's last value of a batch. So a balance that falls below 0 and recovers within \
                       one batch is missed, and on a backlog most do. For the current values, read the state in a query. \
                       To see every value, set `batch: {max_records: 1}`, which is slow, and allow this warning";
        Self::new(DoubtKind::PerBatch, message)
    }

    /// The doubt of an expression whose value may not be what the user expects. `what` names it.
    pub fn of_expression(what: &str, expression: &Expression) -> Option<Self> {
        let loss = expression.loss?;
        let kind = match loss {
            Loss::JsonAsText => DoubtKind::JsonAsText,
            Loss::Ambiguous(_) => DoubtKind::AmbiguousTime,
            _ => DoubtKind::LosesDigits,
        };
        Some(Self::new(kind, describe(loss, what, &expression.ty)))
    }
}

fn describe(loss: Loss, what: &str, ty: &Type) -> String {
    match loss {
        Loss::Rounded(places) => format!(
            "{what} is a {ty}, so its value is rounded to {places} places, and a later step sees only those: three \
             thirds then don't make 1. For fewer places, write round(…, 2). For more, write CAST(… AS decimal(38,18))"
        ),
        Loss::ThroughFloat => format!(
            "in {what}, a decimal passes through a float, which has 15 digits and no exact cents: 0.10 + 0.20 is \
             0.30000000000000004 there. Cast each float to a decimal, and the result too. If a float is meant, cast \
             the decimal to one"
        ),
        Loss::DecimalAsFloat => format!(
            "{what} is a decimal that is kept as a float, so later sums of it have no exact cents: 0.10 + 0.20 is \
             0.30000000000000004 there. Write CAST(… AS decimal(18,2)), or cast it to float if that is meant"
        ),
        Loss::FloatAsDecimal(places) => format!(
            "{what} is a float that is kept as a {ty}, so it is rounded to {places} places: 1e-20 becomes 0. \
             Cast it to float, or to the decimal that you want"
        ),
        Loss::TimeOfDay => format!(
            "{what} has the type {ty}, which drops its time of day: a date plus 36 hours is just the next day. \
             Cast the date to timestamp first, or the result to date"
        ),
        Loss::Ambiguous(Ambiguity::DividedPart) => format!(
            "in {what}, a part of a time is divided as an int, so 15 days / 30 is 0, where Postgres gives 0.5. Divide \
             by a decimal such as 30.0, or cast the part to int if the fraction is to go"
        ),
        Loss::Ambiguous(Ambiguity::WholeSpan) => format!(
            "in {what}, `extract` gives the whole difference of two times in its unit, so an hour and a half has 90 \
             minutes, where Postgres gives 30. Divide extract(epoch FROM …) by the unit's seconds instead"
        ),
        Loss::Ambiguous(Ambiguity::UnknownZone) => format!(
            "in {what}, `AT TIME ZONE` gets a time that was read from a text, and goes the wrong way if that text has an \
             offset. Read it with CAST(… AS timestamptz) if it has one, and else with CAST(… AS timestamp)"
        ),
        Loss::JsonAsText => format!(
            "{what} is JSON that is kept as text, so a sink writes it in quotes: \"[1]\" and not [1]. Cast it to \
             jsonb, or to text if that is meant"
        ),
    }
}
