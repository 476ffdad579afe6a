//! Functions of lists. Arithmetic on lists of decimals is exact, and the rest is DataFusion's.

use super::{
    cast::cast,
    delegate::{Author, delegate_call},
    mistake::Bound,
    unify::{Scales, common_of},
};
use crate::{
    base::planted,
    data::Type,
    expr::term::{Exact, ExactList, Numeric, RowResult, SqlType, Term},
};
use datafusion_expr::ScalarUDF;
use std::sync::Arc;

type Items = Vec<Option<Numeric>>;

/// Gives `None` for a call that neither takes nor makes a list.
pub(crate) fn list_function(function: &Arc<ScalarUDF>, arguments: &[Term]) -> Bound<Option<Term>> {
    let has_list = arguments.iter().any(|argument| matches!(argument.ty, SqlType::List(_)));
    if !has_list && !matches!(function.name(), "make_array" | "array_repeat") {
        return Ok(None);
    }
    if let Some(exact) = exact_arithmetic(function.name(), arguments) {
        return Ok(Some(exact));
    }
    let result = delegate_call(function, with_common_numbers(function.name(), arguments)?, Author::DataFusion)?;

    // Arrow can't tell JSON from other text, so a list's items are known to stay JSON only here.
    let has = |ty: SqlType| arguments.iter().any(|argument| *argument.ty.innermost() == ty);
    if has(SqlType::Json) && !has(SqlType::Text) && *result.ty.innermost() == SqlType::Text {
        let json = result.ty.with_innermost(SqlType::Json);
        return Ok(Some(result.relabelled(json)));
    }
    Ok(Some(result))
}

/// Brings the decimals and floats among the arguments to one type, since DataFusion would make decimals of the floats.
///
/// An int beside a list is left as it is, since it may be an index.
fn with_common_numbers(name: &str, arguments: &[Term]) -> Bound<Vec<Term>> {
    let takes_part = |ty: &SqlType| ty.innermost().is_number() && (*ty != SqlType::Int || name == "make_array");
    let mut common = SqlType::Null;
    let mut most_places = 0;
    for argument in arguments.iter().filter(|argument| takes_part(&argument.ty)) {
        common = common_of(&common, argument.ty.innermost(), Scales::Widen, |_, _| None).expect("numbers have one");
        if let &SqlType::Decimal(_, scale) = argument.ty.fixed().innermost() {
            most_places = most_places.max(scale);
        }
    }
    if common == SqlType::Numeric {
        common = SqlType::Decimal(Type::MAX_DIGITS, most_places);
    }
    let mut cast_arguments = Vec::new();
    for argument in arguments {
        let ty =
            if takes_part(&argument.ty) { argument.ty.with_innermost(common.clone()) } else { argument.ty.clone() };
        cast_arguments.push(cast(argument.clone(), &ty)?);
    }
    Ok(cast_arguments)
}

fn is_list_of_exact(term: &Term) -> bool {
    matches!(&term.ty, SqlType::List(item) if item.is_exact())
}

fn exact_arithmetic(name: &str, arguments: &[Term]) -> Option<Term> {
    let has_decimal = arguments.iter().any(|argument| argument.ty.innermost().is_decimal());
    let list = arguments.first()?.clone();
    if !has_decimal || !is_list_of_exact(&list) || planted!(DecimalBecomesFloat) {
        return None;
    }
    let number = SqlType::Numeric;
    let numbers = SqlType::list(SqlType::Numeric);
    Some(match (name, &arguments[1..]) {
        ("array_sum", []) => list.map_or_null::<ExactList, Exact>(number, |items| Ok(fold(items, Numeric::plus))),
        ("array_product", []) => list.map_or_null::<ExactList, Exact>(number, product),
        ("array_avg", []) => {
            let mut mean = list.map_or_null::<ExactList, Exact>(number, mean);
            mean.provenance.is_quotient = true;
            mean
        }
        ("array_scale", [factor]) if factor.ty.is_exact() => {
            list.zip::<ExactList, Exact, ExactList>(factor.clone(), numbers, |items, factor| {
                Ok(items.into_iter().map(|item| Some(item?.times(&factor))).collect())
            })
        }
        ("array_add" | "array_subtract", [other]) if is_list_of_exact(other) => {
            let combine = if name == "array_add" { Numeric::plus } else { Numeric::minus };
            list.zip::<ExactList, ExactList, ExactList>(other.clone(), numbers, move |left, right| {
                pairwise(left, right, combine)
            })
        }
        ("inner_product", [other]) if is_list_of_exact(other) => {
            list.zip_or_null::<ExactList, ExactList, Exact>(other.clone(), number, |left, right| {
                let mut products = pairwise(left, right, Numeric::times)?.into_iter();
                Ok(products.try_fold(Numeric::default(), |sum, product| Some(sum.plus(&product?))))
            })
        }
        _ => return None,
    })
}

/// Nulls are skipped, and no items give a null.
fn fold(items: Items, combine: fn(&Numeric, &Numeric) -> Numeric) -> Option<Numeric> {
    items.into_iter().flatten().reduce(|so_far, item| combine(&so_far, &item))
}

fn product(items: Items) -> RowResult<Option<Numeric>> {
    let mut items = items.into_iter().flatten();
    let Some(mut product) = items.next() else { return Ok(None) };
    for item in items {
        product = product.times(&item).shortened()?;
    }
    Ok(Some(product))
}

fn mean(items: Items) -> RowResult<Option<Numeric>> {
    let count = Numeric::new(items.iter().flatten().count(), 0);
    fold(items, Numeric::plus).map(|sum| sum.divided_by(&count)).transpose()
}

fn pairwise(left: Items, right: Items, combine: fn(&Numeric, &Numeric) -> Numeric) -> RowResult<Items> {
    if left.len() != right.len() {
        return Err(format!("one list has {} items, and the other {}", left.len(), right.len()));
    }
    Ok(left.into_iter().zip(right).map(|(left, right)| Some(combine(&left?, &right?))).collect())
}
