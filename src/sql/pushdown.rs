//! Moves each condition as near to the inputs as it can go, so that operators store no rows that it would drop.

use super::{
    joins::{join_by_keys, join_in_order},
    over::{OverCall, OverFunction},
    planner::Planner,
    relation::{Join, JoinKind, Over, Relation, Top},
    scalar::{Scalar, reference},
};
use crate::data::Field;
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Value};

/// The rows of a relation that meet some conditions. The relation's own conditions stay before those, and guard them.
pub(super) fn push_down(planner: &mut Planner<'_>, relation: Relation, conditions: Vec<Scalar>) -> Relation {
    let mut above = conditions;
    let mut relation = match relation {
        Relation::Filter { input, conditions } => {
            return push_down(planner, *input, [simplify(conditions), above].concat());
        }
        Relation::Join(join) if join.kind == JoinKind::Inner => return push_into_inner_joins(planner, *join, above),
        Relation::Join(join) => return push_into_other_join(planner, *join, above),
        Relation::Over(over) => as_top_if_limited(*over, &mut above),
        other => other,
    };
    match &mut relation {
        Relation::Map { input, .. } | Relation::Unnest { input, .. } | Relation::Repeat { input, .. } => {
            let below = take_unguarded(planner, &mut above, &input.columns());
            push_into(planner, input, below);
        }
        Relation::Windowed(windowed) => {
            let below = take_unguarded(planner, &mut above, &windowed.input.columns());
            push_into(planner, &mut windowed.input, below);
        }
        Relation::Aggregate(aggregate) => {
            // A group of the seed is there whichever rows are dropped.
            let below = if aggregate.seed.is_some() {
                Vec::new()
            } else {
                take_unguarded(planner, &mut above, &aggregate.keys)
            };
            push_into(planner, &mut aggregate.input, below);
            if let Some(seed) = &mut aggregate.seed {
                push_into(planner, &mut seed.relation, Vec::new());
            }
        }
        Relation::Top(top) => {
            if let Some(limit) = top.rank.as_ref().and_then(|rank| take_limit(rank, &mut above)) {
                top.limit = top.limit.min(limit);
            }
            let below = take_unguarded(planner, &mut above, &top.partition);
            push_into(planner, &mut top.input, below);
        }
        Relation::Over(over) => {
            let below = take_unguarded(planner, &mut above, &over.partition);
            push_into(planner, &mut over.input, below);
        }
        Relation::Union { columns, branches } => {
            for branch in branches {
                let mut below = above.clone();
                for condition in &mut below {
                    condition.replace(columns, &branch.columns);
                }
                push_into(planner, &mut branch.relation, below);
            }
            above.clear();
        }
        _ => {}
    }
    relation.filter(above)
}

fn push_into(planner: &mut Planner<'_>, relation: &mut Relation, conditions: Vec<Scalar>) {
    *relation = push_down(planner, std::mem::take(relation), conditions);
}

/// Takes out the conditions that read no columns but these.
fn take_those_of(conditions: &mut Vec<Scalar>, columns: &[Field]) -> Vec<Scalar> {
    conditions.extract_if(.., |condition| condition.reads_only(columns)).collect()
}

/// As [`take_those_of`], but one that may fail never overtakes an earlier one, which may be its guard.
fn take_unguarded(planner: &Planner<'_>, conditions: &mut Vec<Scalar>, columns: &[Field]) -> Vec<Scalar> {
    let mut has_earlier_stayed = false;
    let goes = |condition: &mut Scalar| {
        let goes = condition.reads_only(columns) && !(has_earlier_stayed && planner.can_fail(condition));
        has_earlier_stayed |= !goes;
        goes
    };
    conditions.extract_if(.., goes).collect()
}

/// Splits conditions at each `AND`. An equality that every side of an `OR` has comes before that, so that it can be a key.
fn simplify(conditions: Vec<Scalar>) -> Vec<Scalar> {
    let mut simple = Vec::new();
    for condition in conditions.iter().flat_map(|condition| condition.split(&BinaryOperator::And)) {
        let sides: Vec<_> =
            condition.split(&BinaryOperator::Or).iter().map(|side| side.split(&BinaryOperator::And)).collect();
        if let [first, others @ ..] = &sides[..]
            && !others.is_empty()
        {
            let is_plain = |part: &Scalar| {
                part.as_equality().is_some_and(|equality| equality.sides.iter().all(|side| side.as_column().is_some()))
            };
            let is_common = |part: &&Scalar| is_plain(part) && others.iter().all(|other| other.contains(part));
            simple.extend(first.iter().filter(is_common).cloned());
        }
        simple.push(condition);
    }
    simple
}

/// Inner joins that follow each other are taken apart, so that each condition can go to the first that has its columns.
fn push_into_inner_joins(planner: &mut Planner<'_>, join: Join, above: Vec<Scalar>) -> Relation {
    let mut inputs = Vec::new();
    let mut conditions = Vec::new();
    take_apart(Relation::Join(Box::new(join)), &mut inputs, &mut conditions);
    conditions.extend(above);
    for input in &mut inputs {
        let own = take_those_of(&mut conditions, &input.columns());
        push_into(planner, input, own);
    }
    join_in_order(planner, inputs, conditions)
}

fn take_apart(relation: Relation, inputs: &mut Vec<Relation>, all_conditions: &mut Vec<Scalar>) {
    match relation {
        Relation::Join(join) if join.kind == JoinKind::Inner => {
            take_apart(join.left, inputs, all_conditions);
            take_apart(join.right, inputs, all_conditions);
            all_conditions.extend(simplify(join.conditions));
        }
        Relation::Filter { input, conditions } => {
            take_apart(*input, inputs, all_conditions);
            all_conditions.extend(simplify(conditions));
        }
        other => inputs.push(other),
    }
}

fn push_into_other_join(planner: &mut Planner<'_>, join: Join, mut above: Vec<Scalar>) -> Relation {
    let Join { kind, left, right, conditions, .. } = join;
    let mut conditions = simplify(conditions);
    let mut of_left = Vec::new();
    let mut of_right = Vec::new();
    if kind != JoinKind::Full {
        of_right = take_those_of(&mut conditions, &right.columns());
        of_left = take_unguarded(planner, &mut above, &left.columns());
    }
    let left = push_down(planner, left, of_left);
    let right = push_down(planner, right, of_right);
    join_by_keys(planner, kind, left, right, conditions).filter(above)
}

/// A lone ranking of which only the first ranks are wanted is a top-N, which need not renumber any later row.
fn as_top_if_limited(over: Over, conditions: &mut Vec<Scalar>) -> Relation {
    if let [OverCall { function: OverFunction::Rank(ranking), output }] = &over.calls[..]
        && let Some(limit) = take_limit(output, conditions)
    {
        let rank = Some(output.clone());
        let ranking = *ranking;
        let Over { input, partition, order, tie_breakers, .. } = over;
        let top = Top { input, partition, order, tie_breakers, ranking, limit, rank, closing: None };
        return Relation::Top(Box::new(top));
    }
    Relation::Over(Box::new(over))
}

/// The greatest rank that the conditions allow, if they set a limit. A condition that says no more is dropped.
fn take_limit(rank: &Field, conditions: &mut Vec<Scalar>) -> Option<u64> {
    let rank = reference(rank);
    let mut least = None::<u64>;
    conditions.retain(|condition| {
        let Some((limit, says_more)) = limit_in(&condition.syntax, &rank) else { return true };
        least = Some(least.map_or(limit, |known| known.min(limit)));
        says_more
    });
    least
}

/// The greatest rank that meets a condition, and whether some lesser rank does not.
fn limit_in(condition: &Expr, rank: &Expr) -> Option<(u64, bool)> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
    match condition {
        Expr::BinaryOp { left, op, right } => {
            let is_rank_first = **left == *rank;
            let bound = whole_number(if is_rank_first { right } else { left })?;
            match (op, is_rank_first) {
                _ if !is_rank_first && **right != *rank => None,
                (LtEq, true) | (GtEq, false) => Some((bound, false)),
                (Lt, true) | (Gt, false) => Some((bound.saturating_sub(1), false)),
                (Eq, _) => Some((bound, bound > 1)),
                _ => None,
            }
        }
        Expr::Between { expr, negated: false, high, .. } if **expr == *rank => Some((whole_number(high)?, true)),
        _ => None,
    }
}

fn whole_number(part: &Expr) -> Option<u64> {
    let Expr::Value(literal) = part else { return None };
    let Value::Number(digits, _) = &literal.value else { return None };
    digits.parse().ok()
}
