//! The value of an interval that is written in a query, for the planner of views.

use super::{functions::Functions, parse::Sql, planner::constant_term, term::Rows};
use crate::data::MICROS_A_DAY;
use arrow::{array::AsArray, datatypes::IntervalMonthDayNanoType};
use datafusion_sql::sqlparser::ast::{CastKind, DataType, Expr};

/// An interval in UTC, where a day always has 24 hours.
#[derive(Clone, Copy)]
pub(crate) struct ConstantInterval {
    pub months: i64,
    pub micros: i64,
}

impl ConstantInterval {
    /// `None` if the expression reads a column, is null, or can't be taken for an interval.
    pub fn of(syntax: &Expr, functions: &Functions) -> Option<Self> {
        let data_type = DataType::Interval { fields: None, precision: None };
        let syntax = Expr::Cast { kind: CastKind::Cast, expr: Box::new(syntax.clone()), data_type, format: None };
        let term = constant_term(&Sql { text: syntax.to_string(), syntax }, functions)?;
        let values = term.evaluate(&Rows::all(&[], 1)).ok()?;
        let interval = values.as_primitive_opt::<IntervalMonthDayNanoType>()?.iter().next()??;
        let micros = i64::from(interval.days).checked_mul(MICROS_A_DAY)?.checked_add(interval.nanoseconds / 1000)?;
        Some(Self { months: interval.months.into(), micros })
    }
}
