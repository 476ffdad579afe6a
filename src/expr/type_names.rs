//! The names of types that mean another type in Tine than in DataFusion.
//!
//! A name in a cast means what it does in `fields`, or else in Postgres. DataFusion still gets its own type for it, since
//! [a field's type](super::released) follows from that. The meaning rides along in the type's metadata.

use super::term::SqlType;
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion_common::Result;
use datafusion_expr::planner::TypePlanner;
use datafusion_sql::sqlparser::ast::{self, ExactNumberInfo, TimezoneInfo};
use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

const MEANING: &str = "tine.meaning";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// 64 bits, and not 32.
    Int,
    /// 64 bits, and not 32.
    Float,
    /// Any number of places, and not 10.
    Numeric,
    Json,
    /// Microseconds, and not nanoseconds.
    Local,
    /// As `Local`, and in UTC.
    Instant,
}

impl Meaning {
    const ALL: [Self; 6] = [Self::Int, Self::Float, Self::Numeric, Self::Json, Self::Local, Self::Instant];

    pub fn of(field: &Field) -> Option<Self> {
        let name = field.metadata().get(MEANING)?;
        Self::ALL.into_iter().find(|meaning| format!("{meaning:?}") == *name)
    }

    pub fn ty(self) -> SqlType {
        match self {
            Self::Int => SqlType::Int,
            Self::Float => SqlType::Float,
            Self::Numeric => SqlType::Numeric,
            Self::Json => SqlType::Json,
            Self::Local => SqlType::Local,
            Self::Instant => SqlType::Instant,
        }
    }
}

#[derive(Debug)]
pub(super) struct TypeNames;

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType as Name;
        let (arrow, meaning) = match name {
            Name::Int(_) | Name::Integer(_) => (DataType::Int32, Meaning::Int),
            Name::Float(_) => (DataType::Float32, Meaning::Float),
            Name::Decimal(ExactNumberInfo::None) | Name::Numeric(ExactNumberInfo::None) => {
                (DataType::Decimal128(38, 10), Meaning::Numeric)
            }
            Name::JSON | Name::JSONB => (DataType::Utf8, Meaning::Json),
            Name::Timestamp(precision, zone) => {
                let unit = match precision {
                    Some(0) => TimeUnit::Second,
                    Some(3) => TimeUnit::Millisecond,
                    Some(6) => TimeUnit::Microsecond,
                    None | Some(9) => TimeUnit::Nanosecond,
                    Some(_) => return Ok(None),
                };
                let has_zone = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
                (DataType::Timestamp(unit, None), if has_zone { Meaning::Instant } else { Meaning::Local })
            }
            _ => return Ok(None),
        };
        let metadata = [(MEANING.to_owned(), format!("{meaning:?}"))];
        Ok(Some(Arc::new(Field::new("", arrow, true).with_metadata(HashMap::from(metadata)))))
    }
}

/// The first release refused `jsonb`, so nothing can have stored the type of an expression that has it.
pub(super) fn names_jsonb(syntax: &ast::Expr) -> bool {
    let walk = ast::visit_expressions(syntax, |part| match part {
        ast::Expr::Cast { data_type: ast::DataType::JSONB, .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    walk.is_break()
}
