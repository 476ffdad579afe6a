//! The arguments that several functions of time share.

use super::{
    cast::{cast, coerce},
    mistake::{Bound, Mistake},
};
use crate::expr::term::{RowResult, SqlType, Term};

/// A date is its midnight in no zone. Postgres takes it for midnight in UTC, which `AT TIME ZONE` then moves the other way.
pub(super) fn as_timestamp(time: &Term) -> Bound {
    match time.ty {
        SqlType::Instant | SqlType::Local => Ok(time.clone()),
        SqlType::Date | SqlType::Text | SqlType::Null => coerce(time.clone(), &SqlType::Local),
        _ => Err(Mistake::Misfit(format!("a timestamp is needed, and this is {}. Use to_timestamp", time.ty))),
    }
}

pub(super) fn as_instant(time: &Term) -> Bound {
    cast(as_timestamp(time)?, &SqlType::Instant)
}

/// An argument that names something. `check` refuses a constant now, and any other name fails its row later.
pub(super) fn as_name<T>(name: &Term, what: &str, check: impl Fn(&str) -> RowResult<T>) -> Bound {
    if !matches!(name.ty, SqlType::Text | SqlType::Null) {
        return Err(Mistake::Misfit(format!("{what} is text, and this is {}", name.ty)));
    }
    if let Some(constant) = name.as_text() {
        check(constant).map_err(Mistake::BadConstant)?;
    }
    cast(name.clone(), &SqlType::Text)
}
