//! `CASE` and `coalesce`, which work out only what each row needs.

use super::{
    cast::coerce,
    mistake::{Bound, Mistake},
    unify::{Scales, choice_coercion, unify},
};
use crate::expr::term::{SqlType, Term};
use datafusion_expr::type_coercion::binary::type_union_coercion;

/// An operand of `AND`, `OR` or `NOT`.
pub(crate) fn condition(term: Term) -> Bound {
    if !matches!(term.ty, SqlType::Bool | SqlType::Null) {
        return Err(Mistake::Misfit(format!("a condition must be true or false, and this is {}", term.ty)));
    }
    coerce(term, &SqlType::Bool)
}

/// There is one more value than there are conditions, and the last is that of the `ELSE`.
pub(crate) fn case(conditions: Vec<Term>, values: Vec<Term>, scales: Scales) -> Bound {
    let mut values = unify(values, scales, type_union_coercion)?;
    let otherwise = values.pop().expect("there is an ELSE");
    let mut branches = Vec::new();
    for (condition, value) in conditions.into_iter().zip(values) {
        // Postgres refuses a number here, and DataFusion has always cast it.
        branches.push((coerce(condition, &SqlType::Bool)?, value));
    }
    Ok(Term::case(branches, otherwise))
}

/// There must be at least one argument.
pub(crate) fn coalesce(arguments: Vec<Term>, scales: Scales) -> Bound {
    Ok(Term::coalesce(unify(arguments, scales, choice_coercion)?))
}
