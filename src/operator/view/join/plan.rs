//! What a join keeps, and which rows it gives by themselves.

use crate::{
    base::{Result, planted},
    data::{Chunk, Fields, Value},
    expr::Expression,
    operator::view::{closer::ClosingPlan, rows::RowCoding},
    runtime::{Output, ValueState},
    sql::{JoinKind, TimeRange},
};
use arrow::array::{ArrayRef, BooleanArray, new_null_array};
use std::{ops::RangeInclusive, sync::Arc};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

pub(in crate::operator::view) struct JoinPlan {
    pub kind: JoinKind,
    /// The left and the right.
    pub codings: [RowCoding; 2],
    pub bags: [ValueState; 2],
    /// For each column of the key.
    pub are_nulls_equal: Vec<bool>,
    /// It is over the left's columns, and then the right's.
    pub condition: Option<Expression>,
    /// Set if the condition has one. Each side's time then follows its key, so that its bags are in order of that.
    pub range: Option<TimeRange>,
    pub closings: [Option<ClosingPlan>; 2],
    pub output: Fields,
}

impl JoinPlan {
    pub(super) fn has_lone_rows(&self, side: usize) -> bool {
        match self.kind {
            JoinKind::Inner => false,
            JoinKind::Full => true,
            JoinKind::Left | JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => side == LEFT,
        }
    }

    /// The sides that may be stored whole while the other's rows only pass. No later row must change what those have given.
    pub fn build_sides(&self) -> &'static [usize] {
        match self.kind {
            JoinKind::Inner => &[RIGHT, LEFT],
            JoinKind::Full => &[],
            JoinKind::Left | JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => &[RIGHT],
        }
    }

    /// Whether lone rows come out only once they are final.
    pub(super) fn waits(&self) -> bool {
        self.closings.iter().flatten().any(|closing| closing.waits)
    }

    /// Whether the rows of a side store how many matches they have.
    pub(super) fn counts_matches(&self, side: usize) -> bool {
        self.condition.is_some() && self.has_lone_rows(side)
    }

    /// A row's time in the range. `None` if it is null, or if there is no range.
    pub(super) fn time_of(&self, row: &[Value<'_>]) -> Option<i64> {
        match row.get(self.are_nulls_equal.len()) {
            Some(&Value::Timestamp(time)) if self.range.is_some() => Some(time),
            _ => None,
        }
    }

    /// The times of the rows that one of this side and this time may match.
    pub(super) fn times_near(&self, side: usize, time: i64) -> RangeInclusive<i64> {
        let TimeRange { least, most, .. } = self.range.as_ref().expect("a row has a time only in a range");
        let (first, last) = if side == LEFT {
            (least.map(|least| time.saturating_add(least)), most.map(|most| time.saturating_add(most)))
        } else {
            (most.map(|most| time.saturating_sub(most)), least.map(|least| time.saturating_sub(least)))
        };
        first.unwrap_or(i64::MIN)..=last.unwrap_or(i64::MAX).saturating_sub(planted!(RangeLacksItsEnd).into())
    }

    /// Whether a row's key equals no other.
    pub(super) fn has_null_key(&self, row: &[Value<'_>]) -> bool {
        let is_null = |(value, are_nulls_equal): (&Value<'_>, &bool)| value.is_null() && !are_nulls_equal;
        row.iter().zip(&self.are_nulls_equal).any(is_null) && !planted!(NullKeysMatch)
    }

    /// Emits what some rows of a side give by themselves. `are_matched` has one for each.
    pub(super) fn emit_lone(
        &self,
        side: usize,
        mut rows: Chunk,
        are_matched: Vec<bool>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let are_matched = BooleanArray::from(are_matched);
        match self.kind {
            JoinKind::Mark(_) => rows.columns.push(Arc::new(are_matched)),
            JoinKind::Semi => rows = rows.filter(&are_matched)?,
            _ => rows = rows.filter(&arrow::compute::not(&are_matched)?)?,
        }
        if self.kind.has_pairs() {
            let nulls = self.codings[1 - side].fields.iter().map(|field| new_null_array(&field.ty.arrow(), rows.len()));
            rows.columns = side_by_side(side, rows.columns.clone(), nulls.collect());
        }
        out.emit(rows)
    }

    /// Makes of one row of a side what it gives by itself. It must not have a match, unless this is a mark join.
    pub(super) fn make_lone(&self, side: usize, row: &mut Vec<Value<'_>>, is_matched: bool) {
        if let JoinKind::Mark(_) = self.kind {
            row.push(Value::Bool(is_matched));
        }
        row.resize(self.output.len(), Value::Null);
        if side == RIGHT {
            row.rotate_right(self.codings[LEFT].fields.len());
        }
    }
}

/// The columns of one side and those of the other, with the left's first.
pub(super) fn side_by_side(side: usize, own: Vec<ArrayRef>, other: Vec<ArrayRef>) -> Vec<ArrayRef> {
    if side == LEFT { [own, other].concat() } else { [other, own].concat() }
}
