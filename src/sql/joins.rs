//! Chooses the order of inner joins, and finds the keys of every join among its conditions.
//!
//! A stream has no statistics, and a plan must stay the same for as long as its state is kept. So the order is that of
//! the query's text, except that an input waits until an equality links it to those before.

use super::{
    planner::{Planner, common_type},
    relation::{Join, JoinKey, JoinKind, Relation},
    scalar::{Equality, Scalar},
    time_range::time_range,
};
use crate::{
    data::{Field, Type},
    expr::Loss,
};

pub(super) fn join_in_order(
    planner: &mut Planner<'_>,
    mut inputs: Vec<Relation>,
    mut conditions: Vec<Scalar>,
) -> Relation {
    let mut joined = inputs.remove(0);
    while !inputs.is_empty() {
        let left = joined.columns();
        let is_linked = |input: &Relation| {
            let right = input.columns();
            conditions.iter().any(|condition| equality_between(condition, &left, &right).is_some())
        };
        let next = inputs.remove(inputs.iter().position(is_linked).unwrap_or(0));
        let both = [left, next.columns()].concat();
        let own = conditions.extract_if(.., |condition| condition.reads_only(&both)).collect();
        joined = join_by_keys(planner, JoinKind::Inner, joined, next, own);
    }
    joined
}

/// The condition as an equality of an expression over `left` with one over `right`, in that order.
fn equality_between(condition: &Scalar, left: &[Field], right: &[Field]) -> Option<Equality> {
    let mut equality = condition.as_equality()?;
    if equality.sides[0].reads_any(right) {
        equality.sides.reverse();
    }
    let is_of = |side: &Scalar, columns| !side.columns.is_empty() && side.reads_only(columns);
    (is_of(&equality.sides[0], left) && is_of(&equality.sides[1], right)).then_some(equality)
}

pub(super) fn join_by_keys(
    planner: &mut Planner<'_>,
    kind: JoinKind,
    left: Relation,
    right: Relation,
    conditions: Vec<Scalar>,
) -> Relation {
    let left_columns = left.columns();
    let right_columns = right.columns();
    let mut join = Join::new(kind, left, right);
    for condition in conditions {
        if let Some(equality) = equality_between(&condition, &left_columns, &right_columns)
            && let Some(ty) = key_type(planner, &equality)
        {
            let Equality { sides: [left, right], are_nulls_equal } = equality;
            let left = key_column(planner, &mut join.left, left, &ty, join.keys.iter().map(|key| &key.left));
            let right = key_column(planner, &mut join.right, right, &ty, join.keys.iter().map(|key| &key.right));
            join.keys.push(JoinKey { left, right, are_nulls_equal });
        } else {
            join.conditions.push(condition);
        }
    }
    // A time that is part of the key is the same for all the rows that may match.
    let is_key = |column: &Field| join.keys.iter().any(|key| key.left == *column || key.right == *column);
    let range = time_range(&join.conditions, &left_columns, &right_columns, &planner.functions);
    join.range = range.filter(|range| !is_key(&range.left) && !is_key(&range.right));
    Relation::Join(Box::new(join))
}

/// The type in which both sides have the same bytes exactly if they are equal. A quotient has none, since it is rounded.
fn key_type(planner: &Planner<'_>, Equality { sides: [left, right], .. }: &Equality) -> Option<Type> {
    let type_of = |side: &Scalar| {
        let expression = planner.compile(side, None).ok()?;
        if matches!(expression.loss, Some(Loss::Rounded(_))) { None } else { Some(expression.ty) }
    };
    common_type(&type_of(left)?, &type_of(right)?)
}

/// A column that stands twice in a key is copied, since a side's rows start with each column of its key.
fn key_column<'a>(
    planner: &mut Planner<'_>,
    side: &mut Relation,
    value: Scalar,
    ty: &Type,
    mut earlier: impl Iterator<Item = &'a Field>,
) -> Field {
    let column = planner.as_column(side, value, ty, "key");
    if !earlier.any(|known| *known == column) {
        return column;
    }
    let copy = planner.column(&column.name, ty.clone());
    side.wrap(|rows| rows.map(copy.clone(), Scalar::column(&column)));
    copy
}
