//! Why an expression can't be planned.

use crate::expr::{errors::explain, term::Term};
use datafusion_common::DataFusionError;

pub(crate) enum Mistake {
    /// An operator or a function does not take these types.
    Misfit(String),
    /// A constant can't be used, so every row would fail.
    BadConstant(String),
}

/// What a rule gives.
pub(crate) type Bound<T = Term> = Result<T, Mistake>;

impl From<DataFusionError> for Mistake {
    fn from(error: DataFusionError) -> Self {
        Self::Misfit(explain(&error))
    }
}
