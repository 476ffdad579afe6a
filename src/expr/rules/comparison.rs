//! Comparisons, and the functions that choose a value by one.
//!
//! Arrow compares most types as Postgres does. The others are first turned into **sort keys** that it compares rightly.

use super::{
    cast::cast,
    delegate::{delegate, delegate_operator},
    mistake::{Bound, Mistake},
    unify::{Scales, choice_coercion, unify},
};
use crate::{
    data::{Column, MICROS_A_DAY, Type},
    expr::term::{Bytes, Connective, Exact, Float, Interval, Rows, SqlType, Term, Units},
    state::key,
};
use arrow::{
    array::{Array, ArrayRef, BinaryBuilder, BooleanArray, make_comparator},
    compute::{SortOptions, interleave, nullif},
};
use datafusion_common::Result;
use datafusion_expr::{Operator, type_coercion::binary::comparison_coercion};
use std::{cmp::Ordering, sync::Arc};

/// A term whose values sort as Postgres sorts those of this one.
fn sort_key(term: Term) -> Bound {
    Ok(match term.ty {
        // A zero has no sign, and there is one NaN, which is greater than any number.
        SqlType::Float => term
            .map::<Float, Float>(SqlType::Float, |float| Ok(if float.is_nan() { f64::NAN } else { float + 0.0 }))
            .infallible(),
        SqlType::Numeric => term.map::<Exact, Bytes>(SqlType::Bytes, |number| Ok(number.sort_key())).infallible(),
        // A month counts as 30 days.
        SqlType::Interval => {
            let nanos = term.map::<Interval, Units>(SqlType::Decimal(38, 0), |interval| {
                let days = 30 * i128::from(interval.months) + i128::from(interval.days);
                Ok(days * i128::from(MICROS_A_DAY) * 1000 + i128::from(interval.nanoseconds))
            });
            nanos.infallible()
        }
        SqlType::List(_) if let Some(field) = term.ty.field() => {
            list_key(cast(term, &SqlType::of_field(&field))?, field)
        }
        _ => {
            let fixed = term.ty.fixed();
            cast(term, &fixed)?
        }
    })
}

/// A null in a list is greater than any item, where Arrow has it less.
fn list_key(lists: Term, field: Type) -> Term {
    let keys = Term::call(SqlType::Bytes, vec![lists], move |call| {
        let lists = Column::new(&call.arguments[0], &field);
        let mut keys = BinaryBuilder::new();
        let mut encoded = Vec::new();
        for list in (0..call.rows).map(|row| lists.get(row)) {
            encoded.clear();
            key::encode_as_postgres(&mut encoded, &list, key::Direction::default());
            keys.append_option((!list.is_null()).then_some(&encoded));
        }
        Ok(Arc::new(keys.finish()))
    });
    keys.infallible()
}

fn sort_keys(terms: Vec<Term>) -> Bound<Vec<Term>> {
    unify(terms, Scales::Widen, comparison_coercion)?.into_iter().map(sort_key).collect()
}

/// `=`, `<` and their kin, and `IS [NOT] DISTINCT FROM`.
pub(crate) fn compare(left: Term, operator: Operator, right: Term) -> Bound {
    let mut keys = sort_keys(vec![left, right])?;
    let right = keys.remove(1);
    Ok(delegate_operator(keys.remove(0), operator, right)?.infallible())
}

/// Tine holds JSON as it was written, so two texts of one value would differ.
pub(crate) fn check_not_comparing_json(left: &Term, operator: Operator, right: &Term) -> Bound<()> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let compares = matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom);
    if compares && [left, right].iter().any(|side| *side.ty.innermost() == SqlType::Json) {
        return Err(Mistake::Misfit(
            "JSON can't be compared. Compare json_get(x, 'path'), or cast it to text".to_owned(),
        ));
    }
    Ok(())
}

pub(crate) fn between(value: Term, low: Term, high: Term, is_negated: bool) -> Bound {
    let (above, connective, below) = if is_negated {
        (Operator::Lt, Connective::Or, Operator::Gt)
    } else {
        (Operator::GtEq, Connective::And, Operator::LtEq)
    };
    value.share(|value| Ok(Term::logic(connective, compare(value.clone(), above, low)?, compare(value, below, high)?)))
}

/// The first term is the value, and the others are the list.
pub(crate) fn in_list(terms: Vec<Term>, is_negated: bool) -> Bound {
    let is_member = delegate(sort_keys(terms)?, |mut children| children.remove(0).in_list(children, is_negated))?;
    Ok(is_member.infallible())
}

/// Compares the values of two columns, which have one type. A null is less than any value.
fn comparator(key: &Term, left: &ArrayRef, right: &ArrayRef) -> Result<impl Fn(usize) -> Ordering + use<>> {
    let left = key.evaluate(&Rows::of_items(left.clone(), false))?;
    let right = key.evaluate(&Rows::of_items(right.clone(), false))?;
    let compare = make_comparator(&left, &right, SortOptions::default())?;
    Ok(move |row| compare(row, row))
}

/// `nullif(value, unwanted)`.
pub(crate) fn null_if(arguments: Vec<Term>, scales: Scales) -> Bound {
    let arguments = unify(arguments, scales, comparison_coercion)?;
    let ty = arguments[0].ty.clone();
    let key = sort_key(Term::item(&arguments[0], ty.clone()))?;
    let result = Term::call(ty, arguments, move |call| {
        let order = comparator(&key, &call.arguments[0], &call.arguments[1])?;
        let are_equal: BooleanArray = (0..call.rows).map(|row| order(row).is_eq()).collect();
        Ok(nullif(&call.arguments[0], &are_equal)?)
    });
    Ok(result.infallible())
}

/// `greatest` or `least`, which skip nulls. Of equal values the first is taken.
pub(crate) fn extreme(arguments: Vec<Term>, wanted: Ordering, scales: Scales) -> Bound {
    let arguments = unify(arguments, scales, choice_coercion)?;
    let ty = arguments[0].ty.clone();
    let key = sort_key(Term::item(&arguments[0], ty.clone()))?;
    let result = Term::call(ty, arguments, move |call| {
        let mut best = call.arguments[0].clone();
        for next in &call.arguments[1..] {
            let order = comparator(&key, next, &best)?;
            let is_better = |row| next.is_valid(row) && (best.is_null(row) || order(row) == wanted);
            let picks: Vec<(usize, usize)> = (0..call.rows).map(|row| (usize::from(is_better(row)), row)).collect();
            best = interleave(&[&*best, &**next], &picks)?;
        }
        Ok(best)
    });
    Ok(result.infallible())
}
