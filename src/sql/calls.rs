//! The aggregates and rankings that a plan's operators work out, and the orders that they go by.

use crate::{data::Field, state::key::Direction};

/// One aggregate function. It passes over nulls, except for `array_agg`.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub function: AggregateFunction,
    /// `None` for `count(*)`.
    pub value: Option<Field>,
    pub is_distinct: bool,
    /// What `string_agg` puts before the value.
    pub separator: Option<Field>,
    /// Which rows `array_agg` takes. For the other functions, a `FILTER` only makes the value null.
    pub filter: Option<Field>,
    pub order: Vec<SortKey>,
    pub output: Field,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AggregateFunction {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    VarSamp,
    VarPop,
    StddevSamp,
    StddevPop,
    ArrayAgg,
    StringAgg,
}

#[derive(Clone, Debug)]
pub(crate) struct SortKey {
    pub column: Field,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

impl AggregateFunction {
    /// Whether its answer has all its values, in order.
    pub fn makes_list(self) -> bool {
        matches!(self, Self::ArrayAgg | Self::StringAgg)
    }

    /// Fingerprints hold these names, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::VarSamp => "var_samp",
            Self::VarPop => "var_pop",
            Self::StddevSamp => "stddev_samp",
            Self::StddevPop => "stddev_pop",
            Self::ArrayAgg => "array_agg",
            Self::StringAgg => "string_agg",
        }
    }
}

impl Ranking {
    pub const ALL: [Self; 3] = [Self::RowNumber, Self::Rank, Self::DenseRank];

    /// Fingerprints hold these names, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::RowNumber => "row_number",
            Self::Rank => "rank",
            Self::DenseRank => "dense_rank",
        }
    }
}

impl Call {
    pub(super) fn new(function: AggregateFunction, value: Option<Field>, output: Field) -> Self {
        Self { function, value, is_distinct: false, separator: None, filter: None, order: Vec::new(), output }
    }

    /// The columns that it reads.
    pub fn reads(&self) -> impl Iterator<Item = &Field> {
        let ordered_by = self.order.iter().map(|key| &key.column);
        self.value.iter().chain(&self.separator).chain(&self.filter).chain(ordered_by)
    }
}
