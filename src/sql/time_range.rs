//! Finds how far apart the times of two rows may be, among the conditions of a join.

use super::{
    relation::TimeRange,
    scalar::{Scalar, referenced, references},
};
use crate::{
    data::{Field, MICROS_A_DAY, Type},
    expr::{ConstantInterval, Functions},
};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr};

/// A sum of timestamp columns and intervals, of which some are subtracted.
#[derive(Default)]
pub(super) struct TimeSum {
    pub added: Vec<Field>,
    pub subtracted: Vec<Field>,
    /// What the intervals come to, in microseconds. The two differ where one has months.
    pub least: i64,
    pub most: i64,
}

impl TimeSum {
    /// `None` if the expression has any other part.
    pub fn of(value: &Scalar, functions: &Functions) -> Option<Self> {
        match &value.syntax {
            Expr::Nested(inner) => Self::of(&value.part(inner), functions),
            Expr::BinaryOp { left, op: op @ (BinaryOperator::Plus | BinaryOperator::Minus), right } => {
                let right = Self::of(&value.part(right), functions)?;
                let right = if *op == BinaryOperator::Minus { right.negated()? } else { right };
                Self::of(&value.part(left), functions)?.plus(right)
            }
            syntax if referenced(syntax).is_some() => {
                let column = value.as_column().filter(|column| column.ty == Type::Timestamp)?;
                Some(Self { added: vec![column.clone()], ..Self::default() })
            }
            syntax if references(syntax).is_empty() => Self::of_interval(ConstantInterval::of(syntax, functions)?),
            _ => None,
        }
    }

    fn of_interval(ConstantInterval { months, micros }: ConstantInterval) -> Option<Self> {
        let with_months_of = |days: i64| months.checked_mul(days * MICROS_A_DAY)?.checked_add(micros);
        let with_short = with_months_of(28)?;
        let with_long = with_months_of(31)?;
        Some(Self { least: with_short.min(with_long), most: with_short.max(with_long), ..Self::default() })
    }

    fn negated(self) -> Option<Self> {
        let Self { added, subtracted, least, most } = self;
        Some(Self { added: subtracted, subtracted: added, least: most.checked_neg()?, most: least.checked_neg()? })
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            added: [self.added, other.added].concat(),
            subtracted: [self.subtracted, other.subtracted].concat(),
            least: self.least.checked_add(other.least)?,
            most: self.most.checked_add(other.most)?,
        })
    }
}

/// What a condition says: the time `later` is at most so many microseconds after `earlier`.
struct Limit {
    later: Field,
    earlier: Field,
    most: i64,
}

/// The range that some conditions set between a column of each side. One with both ends is preferred.
pub(super) fn time_range(
    conditions: &[Scalar],
    left: &[Field],
    right: &[Field],
    functions: &Functions,
) -> Option<TimeRange> {
    let mut ranges = Vec::<TimeRange>::new();
    for Limit { later, earlier, most } in conditions.iter().flat_map(|condition| limits(condition, functions)) {
        let found = if left.contains(&earlier) && right.contains(&later) {
            TimeRange { left: earlier, right: later, least: None, most: Some(most) }
        } else if left.contains(&later) && right.contains(&earlier) {
            TimeRange { left: later, right: earlier, least: most.checked_neg(), most: None }
        } else {
            continue;
        };
        match ranges.iter_mut().find(|known| known.left == found.left && known.right == found.right) {
            Some(known) => {
                known.least = known.least.max(found.least);
                known.most = known.most.into_iter().chain(found.most).min();
            }
            None => ranges.push(found),
        }
    }
    ranges.into_iter().min_by_key(|range| range.least.is_none() || range.most.is_none())
}

fn limits(condition: &Scalar, functions: &Functions) -> Vec<Limit> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
    // Each is a lesser value, a greater one, and how many microseconds lie between them at least.
    let orders = match &condition.syntax {
        Expr::Between { expr, negated: false, low, high } => vec![(low, expr, 0), (expr, high, 0)],
        Expr::BinaryOp { left, op, right } => match op {
            Lt | LtEq => vec![(left, right, i64::from(*op == Lt))],
            Gt | GtEq => vec![(right, left, i64::from(*op == Gt))],
            Eq => vec![(left, right, 0), (right, left, 0)],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    };
    let sum_of = |part: &Expr| TimeSum::of(&condition.part(part), functions);
    let limit = |lesser: &Expr, greater: &Expr, gap: i64| {
        let slack = sum_of(greater)?.plus(sum_of(lesser)?.negated()?)?;
        let [earlier] = &slack.added[..] else { return None };
        let [later] = &slack.subtracted[..] else { return None };
        Some(Limit { later: later.clone(), earlier: earlier.clone(), most: slack.most.checked_sub(gap)? })
    };
    orders.into_iter().filter_map(|(lesser, greater, gap)| limit(lesser, greater, gap)).collect()
}
