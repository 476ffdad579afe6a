//! From a call in SQL to the built-in aggregate that answers it.

use super::{
    count::Count,
    distinct,
    extreme::{self, End},
    function::Aggregate,
    keeps::Keeps,
    ordered::{self, Pick},
    sketch, spread,
    total::{self, Answer},
};
use crate::{
    base::{Error, Result, unknown_name},
    data::Type,
    state::key::Direction,
};

/// A call of a built-in. Its accumulator's arguments are the value, if that is not `*`, and then those of `order`.
#[derive(Default)]
pub(crate) struct Call<'a> {
    /// The function's name, in lower case.
    pub name: &'a str,
    /// The type of the value, or `None` for `*`.
    pub value: Option<Type>,
    pub is_distinct: bool,
    /// The second argument of `approx_percentile`.
    pub fraction: Option<f64>,
    /// The items of the call's `ORDER BY`.
    pub order: Vec<(Type, Direction)>,
}

impl Aggregate {
    /// The names of the built-ins.
    pub const NAMES: [&str; 11] = [
        "count",
        "sum",
        "min",
        "max",
        "avg",
        "first_value",
        "last_value",
        "array_agg",
        "stddev",
        "approx_distinct",
        "approx_percentile",
    ];

    /// Checks a call, and fits its function to the types of its arguments.
    pub fn builtin(call: &Call<'_>) -> Result<Self> {
        let name = call.name;
        if !Self::NAMES.contains(&name) {
            return Err(Error::invalid(unknown_name("aggregate", name, Self::NAMES)));
        }
        let takes_order = matches!(name, "first_value" | "last_value" | "array_agg");
        if !call.order.is_empty() && !takes_order {
            return Err(Error::invalid(format!("{name} does not depend on order. Remove ORDER BY")));
        }
        if call.is_distinct {
            return match &call.value {
                Some(ty) if name == "count" => Ok(distinct::aggregate(ty).keeping(Keeps::Elements)),
                _ => Err(Error::invalid("only count takes DISTINCT, and then a field")),
            };
        }
        if name == "count" {
            return Ok(Self::combiner(Type::Int, Count::default()));
        }
        let Some(ty) = &call.value else {
            return Err(Error::invalid(format!("only count takes `*`. Give {name} a field")));
        };
        Ok(match name {
            "sum" => total::aggregate(ty, Answer::Sum)?.keeping(Keeps::Total),
            "avg" => total::aggregate(ty, Answer::Mean)?.keeping(Keeps::Total),
            "min" => extreme::aggregate(ty, End::Least).keeping(Keeps::Value),
            "max" => extreme::aggregate(ty, End::Greatest).keeping(Keeps::Value),
            "first_value" => ordered::aggregate(ty, &call.order, Pick::First).keeping(Keeps::Items),
            "last_value" => ordered::aggregate(ty, &call.order, Pick::Last).keeping(Keeps::Items),
            "array_agg" => ordered::aggregate(ty, &call.order, Pick::All).keeping(Keeps::Items),
            "stddev" => spread::aggregate(ty)?,
            "approx_distinct" => sketch::distinct(ty).keeping(Keeps::Hashes),
            "approx_percentile" => sketch::percentile(ty, call.fraction)?,
            _ => unreachable!("`{name}` is among the names of the built-ins, and has no aggregate"),
        })
    }
}
