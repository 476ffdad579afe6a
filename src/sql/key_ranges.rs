//! Finds which keys of a state a query's conditions allow, so that it reads no others.
//!
//! The ranges may have more keys than meet the conditions, which are therefore still worked out for each row.

use super::{
    planner::Planner,
    scalar::{Scalar, reference},
};
use crate::{
    data::{Chunk, Column, Field, Type, Value},
    state::{KeyRange, KeySet, key},
};
use datafusion_sql::sqlparser::ast::{self, BinaryOperator, Expr};

/// A further field of the key narrows the ranges only if that makes no more than so many.
const MAX_RANGES: usize = 10_000;

/// The encoded values of one field, from `from` up to just before `to`.
#[derive(Clone)]
struct Interval {
    from: Vec<u8>,
    to: Vec<u8>,
    /// It has only the value `from`.
    is_point: bool,
}

/// Sorts after a null, and before every other encoded value.
const LEAST: u8 = 1;
/// Sorts after every encoded value.
const BEYOND: u8 = 2;

impl Interval {
    fn point(value: Vec<u8>) -> Self {
        Self { is_point: true, ..Self::starting_with(value) }
    }

    fn starting_with(from: Vec<u8>) -> Self {
        let last = from.iter().rposition(|&byte| byte < u8::MAX).expect("a value starts with 0 or 1");
        let to = [&from[..last], &[from[last] + 1]].concat();
        Self { from, to, is_point: false }
    }

    fn at_least(value: Vec<u8>) -> Self {
        Self { from: value, to: vec![BEYOND], is_point: false }
    }

    fn at_most(value: Vec<u8>) -> Self {
        Self { from: vec![LEAST], ..Self::starting_with(value) }
    }
}

/// The values that are in any of the intervals, as intervals in order that do not overlap.
fn union(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.sort_by(|one, other| one.from.cmp(&other.from));
    intervals.dedup_by(|later, kept| {
        let overlaps = later.from < kept.to;
        if overlaps {
            kept.is_point &= later.is_point;
            kept.to = kept.to.clone().max(later.to.clone());
        }
        overlaps
    });
    intervals
}

/// Both lists must be as [`union`] gives them, and so is the result.
fn intersection(some: &[Interval], others: &[Interval]) -> Vec<Interval> {
    let mut both = Vec::new();
    for one in some {
        let first = others.partition_point(|other| other.to <= one.from);
        for other in others[first..].iter().take_while(|other| other.from < one.to) {
            both.push(Interval {
                from: one.from.clone().max(other.from.clone()),
                to: one.to.clone().min(other.to.clone()),
                is_point: one.is_point || other.is_point,
            });
        }
    }
    both
}

/// The keys that may meet all the conditions. `key` has each field's column, or `None` if the query does not read that.
pub(super) fn keys_meeting(planner: &Planner<'_>, conditions: &[Scalar], key: &[Option<Field>]) -> KeySet {
    let mut prefixes = vec![Vec::new()];
    for column in key {
        let intervals = column
            .as_ref()
            .and_then(|column| Search { planner, column }.all_of(conditions.iter().map(|condition| &condition.syntax)));
        let Some(intervals) = intervals.filter(|intervals| prefixes.len() * intervals.len() <= MAX_RANGES) else {
            return KeySet::Ranges(
                prefixes.into_iter().map(|prefix| KeyRange { prefix, ..KeyRange::default() }).collect(),
            );
        };
        let pairs = prefixes.iter().flat_map(|prefix| intervals.iter().map(move |interval| (prefix, interval)));
        if intervals.iter().any(|interval| !interval.is_point) {
            let range = |(prefix, Interval { from, to, .. }): (&Vec<u8>, &Interval)| KeyRange {
                prefix: prefix.clone(),
                from: from.clone(),
                to: Some(to.clone()),
            };
            return KeySet::Ranges(pairs.map(range).collect());
        }
        prefixes = pairs.map(|(prefix, point)| [&prefix[..], &point.from].concat()).collect();
    }
    KeySet::Listed(prefixes)
}

/// Looks for the values of one column. Each method gives `None` where any value may meet its condition.
struct Search<'a, 'p> {
    planner: &'a Planner<'p>,
    column: &'a Field,
}

impl Search<'_, '_> {
    fn all_of<'e>(&self, conditions: impl IntoIterator<Item = &'e Expr>) -> Option<Vec<Interval>> {
        conditions
            .into_iter()
            .filter_map(|condition| self.meeting(condition))
            .reduce(|all, next| intersection(&all, &next))
    }

    fn meeting(&self, condition: &Expr) -> Option<Vec<Interval>> {
        use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, Or};
        let own = reference(self.column);
        match condition {
            Expr::BinaryOp { left, op: And, right } => self.all_of([&**left, right]),
            Expr::BinaryOp { left, op: Or, right } => Some(union([self.meeting(left)?, self.meeting(right)?].concat())),
            Expr::BinaryOp { left, op, right } if **left == own || **right == own => {
                let is_first = **left == own;
                let interval = match (op, is_first) {
                    (Eq, _) => Interval::point,
                    (Gt | GtEq, true) | (Lt | LtEq, false) => Interval::at_least,
                    (Lt | LtEq, true) | (Gt | GtEq, false) => Interval::at_most,
                    _ => return None,
                };
                self.around(if is_first { right } else { left }, interval)
            }
            Expr::Between { expr, negated: false, low, high } if **expr == own => {
                Some(intersection(&self.around(low, Interval::at_least)?, &self.around(high, Interval::at_most)?))
            }
            Expr::InList { expr, list, negated: false } if **expr == own => {
                let points = list.iter().map(|item| self.around(item, Interval::point));
                Some(union(points.collect::<Option<Vec<_>>>()?.concat()))
            }
            Expr::IsNull(expr) if **expr == own => Some(vec![Interval::point(encoded(&Value::Null))]),
            Expr::Like { negated: false, any: false, expr, pattern, escape_char: None }
                if **expr == own && self.column.ty == Type::String =>
            {
                let Expr::Value(literal) = &**pattern else { return None };
                let ast::Value::SingleQuotedString(pattern) = &literal.value else { return None };
                let start = pattern.split(['%', '_', '\\', '\0']).next()?;
                Some(vec![Interval::starting_with([&[LEAST], start.as_bytes()].concat())])
            }
            _ => None,
        }
    }

    /// The interval at a constant, or none if that is null.
    ///
    /// The cast to the column's type may round the constant to a neighbour. Each interval has its ends, so that loses no value.
    fn around(&self, constant: &Expr, interval: fn(Vec<u8>) -> Interval) -> Option<Vec<Interval>> {
        let ty = &self.column.ty;
        let constant = self.planner.scalar(constant.clone());
        if !constant.columns.is_empty() || matches!(ty, Type::Json | Type::List(_)) {
            return None;
        }
        // Many ints or decimals equal one float, and many texts one number or time.
        let own_type = self.planner.compile(&constant, None).ok()?.ty;
        if own_type != *ty && (own_type == Type::Float || *ty == Type::String) {
            return None;
        }
        let cast = self.planner.compile(&constant, Some(ty)).ok()?;
        let (row, values) = cast.evaluate(Chunk::new(Vec::new(), 1), 0, |_, _, _| Ok(())).ok()?;
        if row.len() == 0 {
            return None;
        }
        Some(match Column::new(&values, ty).get(0) {
            Value::Null => Vec::new(),
            value => vec![interval(encoded(&value))],
        })
    }
}

pub(super) fn encoded(value: &Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    key::encode(&mut bytes, value);
    bytes
}
