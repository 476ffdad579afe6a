//! `ROWS` and `RANGE`: which rows a window function sees.

use crate::{
    base::Result,
    data::{Decimal, Type},
    expr::ConstantInterval,
    sql::{
        calls::SortKey,
        over::{Frame, FrameBound},
        planner::Planner,
    },
};
use datafusion_sql::sqlparser::ast::{Expr, Value, WindowFrame, WindowFrameBound, WindowFrameUnits};

/// The place of a bound's kind, from the first row of a partition to its last.
fn place_of(bound: &WindowFrameBound) -> u8 {
    match bound {
        WindowFrameBound::Preceding(None) => 0,
        WindowFrameBound::Preceding(Some(_)) => 1,
        WindowFrameBound::CurrentRow => 2,
        WindowFrameBound::Following(Some(_)) => 3,
        WindowFrameBound::Following(None) => 4,
    }
}

/// A number that is written out, in units of so many places. `None` if it has more places than those.
fn units_of(written: &Expr, scale: u8) -> Option<i128> {
    let Expr::Value(literal) = written else { return None };
    let Value::Number(digits, _) = &literal.value else { return None };
    Some(Decimal::parse(digits.as_bytes(), scale, false).ok()?.units)
}

impl Planner<'_> {
    /// With none written, a frame reaches from the partition's start to the row's last peer.
    pub(super) fn frame(&self, written: Option<&WindowFrame>, order: &[SortKey], call: &Expr) -> Result<Frame> {
        let WindowFrame { units, start_bound: start, end_bound } = written.cloned().unwrap_or_default();
        let end = end_bound.unwrap_or(WindowFrameBound::CurrentRow);
        if units == WindowFrameUnits::Groups {
            return Err(self.sql.refuse(call, "a frame of GROUPS is not built. Write RANGE over a dense_rank"));
        }
        let is_empty_end = start == WindowFrameBound::Following(None) || end == WindowFrameBound::Preceding(None);
        if is_empty_end || place_of(&start) > place_of(&end) {
            return Err(self.sql.refuse(call, "this frame ends before it starts. Write its earlier bound first"));
        }
        let bound = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => Ok(FrameBound::Unbounded),
            WindowFrameBound::CurrentRow if units == WindowFrameUnits::Rows => Ok(FrameBound::Rows(0)),
            // With no order, all rows are peers.
            WindowFrameBound::CurrentRow if order.is_empty() => Ok(FrameBound::Unbounded),
            WindowFrameBound::CurrentRow => Ok(FrameBound::Peers),
            WindowFrameBound::Preceding(Some(offset)) => self.bound_at(offset, -1, units, order),
            WindowFrameBound::Following(Some(offset)) => self.bound_at(offset, 1, units, order),
        };
        Ok(Frame { start: bound(&start)?, end: bound(&end)? })
    }

    fn bound_at(&self, offset: &Expr, sign: i8, units: WindowFrameUnits, order: &[SortKey]) -> Result<FrameBound> {
        if units == WindowFrameUnits::Range {
            return Ok(FrameBound::Range(i128::from(sign) * self.distance(offset, order)?));
        }
        match units_of(offset, 0).and_then(|rows| i32::try_from(rows).ok()) {
            Some(rows) => Ok(FrameBound::Rows(i64::from(sign) * i64::from(rows))),
            None => {
                Err(self.sql.refuse(offset, "ROWS takes a whole number of up to two billion. Write one, or UNBOUNDED"))
            }
        }
    }

    fn distance(&self, offset: &Expr, order: &[SortKey]) -> Result<i128> {
        let [SortKey { column, .. }] = order else {
            return Err(self.sql.refuse(offset, "a RANGE with a distance goes by one column. Give ORDER BY just one"));
        };
        let (distance, wanted) = match column.ty {
            Type::Int => (units_of(offset, 0), "Write a whole number"),
            Type::Decimal(_, scale) => (units_of(offset, scale), "Write a number with no more places than that has"),
            Type::Timestamp | Type::Date => {
                let interval = ConstantInterval::of(offset, &self.functions);
                let fixed = interval.filter(|interval| interval.months == 0 && interval.micros >= 0);
                (
                    fixed.map(|interval| interval.micros.into()),
                    "Write an interval with no months, as in INTERVAL '30 days'",
                )
            }
            _ => (None, "Order by an int, a decimal, a date or a timestamp"),
        };
        distance.ok_or_else(|| {
            self.sql.refuse(offset, format!("this is no distance in an order by {}. {wanted}", column.ty))
        })
    }
}
