//! Aggregates. The built-ins and Trident's three traits all lower onto one grouped [`Accumulator`].

mod count;
mod distinct;
mod extreme;
mod fold;
mod groups;
mod keeps;
mod ordered;
mod sketch;
mod spread;
mod total;
mod users;

pub(crate) use groups::Groups;
pub(crate) use keeps::Keeps;
pub use users::{Aggregator, CombinerAggregator, ReducerAggregator, Storable};
pub(crate) use users::{UsersAggregate, combiner, general, reducer};

use crate::{
    base::{Error, Result, unknown_name},
    data::{Chunk, Type, Value},
    state::key::Direction,
};
use std::sync::Arc;

/// The running values of one aggregate, for many groups at once.
pub(crate) trait Accumulator: Send {
    /// Adds empty groups, or drops the last ones.
    fn resize(&mut self, groups: usize);

    /// Folds each row of `arguments` into the group at the same index.
    fn update(&mut self, groups: &[u32], arguments: &Chunk) -> Result<()>;

    /// Folds in what [`Self::save`] wrote, as if those rows came after the group's own.
    fn merge(&mut self, group: usize, saved: &[u8]) -> Result<()>;

    fn save(&self, group: usize, out: &mut Vec<u8>);

    /// Adds the group's answer to `out`. A general aggregator gives any number of rows, and all others one value.
    fn answer(&mut self, group: usize, out: &mut Vec<Value<'static>>) -> Result<()>;

    fn memory(&self) -> usize;

    /// The digits of a sum that is too large for its type.
    fn digits(&self, _group: usize) -> Option<String> {
        None
    }

    /// The group whose total was too large, if that is why the last call failed.
    fn take_overflow(&mut self) -> Option<usize> {
        None
    }

    /// Takes the elements of a distinct count out, to be stored a cell each.
    fn take_elements(&mut self, _group: usize) -> Vec<Vec<u8>> {
        Vec::new()
    }

    /// Counts one of those elements, which proved to be new.
    fn count_element(&mut self, _group: usize) {}
}

/// What an aggregate's saved form is good for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Partial results merge, and their size is bounded.
    Combiner,
    /// Partial results merge, and grow with their rows.
    Collection,
    /// It can be stored and gone on with, but needs every row.
    Reducer,
    /// It has none.
    General,
}

/// An aggregate function, fitted to the types of its arguments.
#[derive(Clone)]
pub(crate) struct Aggregate {
    pub outputs: Vec<Type>,
    pub kind: Kind,
    pub keeps: Keeps,
    start: Arc<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

/// A call of a built-in. Its arguments are the value, if it is not `*`, and then those of `order`.
#[derive(Default)]
pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub value: Option<Type>,
    pub is_distinct: bool,
    pub fraction: Option<f64>,
    pub order: Vec<(Type, Direction)>,
}

impl Aggregate {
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

    fn new(output: Type, empty: impl Accumulator + Clone + Sync + 'static) -> Self {
        Self::of(Kind::Combiner, vec![output], move || empty.clone())
    }

    fn of<A: Accumulator + 'static>(
        kind: Kind,
        outputs: Vec<Type>,
        start: impl Fn() -> A + Send + Sync + 'static,
    ) -> Self {
        Self { outputs, kind, keeps: Keeps::Nothing, start: Arc::new(move || Box::new(start())) }
    }

    fn keeping(self, keeps: Keeps) -> Self {
        Self { keeps, ..self }
    }

    /// Whether it has elements to take out.
    pub fn is_distinct(&self) -> bool {
        self.keeps == Keeps::Elements
    }

    pub fn builtin(call: &Call<'_>) -> Result<Self> {
        let name = call.name;
        let is_ordered = matches!(name, "first_value" | "last_value" | "array_agg");
        match (name, &call.value) {
            _ if !Self::NAMES.contains(&name) => Err(Error::invalid(unknown_name("aggregate", name, Self::NAMES))),
            _ if !call.order.is_empty() && !is_ordered => {
                Err(Error::invalid(format!("{name} does not depend on order. Remove ORDER BY")))
            }
            ("count", Some(ty)) if call.is_distinct => Ok(distinct::aggregate(ty).keeping(Keeps::Elements)),
            _ if call.is_distinct => Err(Error::invalid("only count takes DISTINCT, and then a field")),
            ("count", _) => Ok(Self::new(Type::Int, count::Count::default())),
            (_, None) => Err(Error::invalid(format!("only count takes `*`. Give {name} a field"))),
            ("sum", Some(ty)) => Ok(total::aggregate(ty, total::Answer::Sum)?.keeping(Keeps::Total)),
            ("avg", Some(ty)) => Ok(total::aggregate(ty, total::Answer::Mean)?.keeping(Keeps::Total)),
            ("min" | "max", Some(ty)) => {
                Ok(Self::new(ty.clone(), extreme::Extreme::new(ty, name == "max")).keeping(Keeps::Value))
            }
            ("stddev", Some(ty)) => spread::aggregate(ty),
            ("approx_distinct", Some(ty)) => Ok(sketch::distinct(ty).keeping(Keeps::Hashes)),
            ("approx_percentile", Some(ty)) => sketch::percentile(ty, call.fraction),
            (_, Some(ty)) => Ok(ordered::aggregate(name, ty, &call.order).keeping(Keeps::Items)),
        }
    }

    /// A field of a table: the last value, even a null.
    pub fn latest(ty: &Type) -> Self {
        ordered::latest(ty).keeping(Keeps::Value)
    }

    pub fn start(&self) -> Box<dyn Accumulator> {
        (self.start)()
    }
}

fn need_number(ty: &Type) -> Result<()> {
    if matches!(ty, Type::Int | Type::Float | Type::Decimal(..)) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "it takes only numbers, and this is {ty}. Declare the field as int, float or decimal(p,s), or cast it"
    )))
}

#[cfg(test)]
mod tests;
