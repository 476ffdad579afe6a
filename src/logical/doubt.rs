//! What an operation finds that runs, and probably does not mean what it says.

use crate::{
    base::{Error, Result, unknown_name},
    expr::{Expression, Loss},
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
    ShardOrder,
    FileFormat,
    JsonAsText,
}

impl DoubtKind {
    const ALL: [Self; 10] = [
        Self::SumsUpdates,
        Self::PerBatch,
        Self::MergeOrder,
        Self::ForgetsTotals,
        Self::LosesDigits,
        Self::MonthLength,
        Self::MonthsForMinutes,
        Self::ShardOrder,
        Self::FileFormat,
        Self::JsonAsText,
    ];

    /// In the order of the variants.
    pub const NAMES: [&str; 10] = [
        "sums-updates",
        "per-batch",
        "merge-order",
        "forgets-totals",
        "loses-digits",
        "month-length",
        "months-for-minutes",
        "shard-order",
        "file-format",
        "json-as-text",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn parse(name: &str) -> Result<Self> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == name);
        kind.ok_or_else(|| Error::invalid(unknown_name("warning", name, Self::NAMES)).about(name))
    }
}

/// It becomes a warning unless the plan as a whole makes it harmless, or the user allows it.
#[derive(Clone)]
pub(crate) struct Doubt {
    pub kind: DoubtKind,
    /// The cause, an example of the wrong answer, and what to write instead.
    pub message: String,
}

impl Doubt {
    pub fn new(kind: DoubtKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The doubt of a step that sees one batch at a time. `example` says what goes wrong, and `cure` what to write.
    pub fn per_batch(example: &str, cure: &str) -> Self {
        Self::new(DoubtKind::PerBatch, format!("it sees one batch at a time, so {example}. {cure}"))
    }

    /// The doubt of an expression whose value may differ from the exact answer. `what` names it.
    pub fn of_digits(what: &str, expression: &Expression) -> Option<Self> {
        let ty = &expression.ty;
        let message = match expression.loss? {
            Loss::Rounded(places) => format!(
                "{what} is a {ty}, so its value is rounded to {places} places, and a later step sees only those: \
                 1 / 3.0 times 3 is then not 1. For fewer places, write round(…, 2). For more, write \
                 CAST(… AS decimal(38,10))"
            ),
            Loss::ThroughFloat => format!(
                "in {what}, a decimal passes through a float, which has 15 digits and no exact cents: 0.10 + 0.20 is \
                 0.30000000000000004 there. Cast each float to a decimal, and the result too. If a float is meant, cast \
                 the decimal to one"
            ),
            Loss::FloatAsDecimal(places) => format!(
                "{what} is a float that is kept as a {ty}, so it is rounded to {places} places: 1e-20 becomes 0. \
                 Cast it to float, or to the decimal that you want"
            ),
            Loss::TimeOfDay => format!(
                "{what} has the type {ty}, which drops its time of day: a date plus 36 hours is just the next day. \
                 Cast the date to timestamp first, or the result to date"
            ),
            Loss::JsonAsText => {
                let message = format!(
                    "{what} is JSON that is kept as text, so a sink writes it in quotes: \"[1]\" and not [1]. Cast it to \
                     jsonb, or to text if that is meant"
                );
                return Some(Self::new(DoubtKind::JsonAsText, message));
            }
        };
        Some(Self::new(DoubtKind::LosesDigits, message))
    }
}
