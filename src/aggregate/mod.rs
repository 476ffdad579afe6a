//! Aggregates. Each lowers onto one grouped [`Accumulator`], whose saved form is stored in cells.

mod count;
mod extreme;
mod groups;
mod total;

pub(crate) use groups::Groups;

use crate::data::{Chunk, Error, Result, Type, Value, excerpt, suggest};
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

    fn value(&self, group: usize) -> Result<Value<'static>>;

    fn memory(&self) -> usize;
}

/// An aggregate function, fitted to the type of its argument.
#[derive(Clone)]
pub(crate) struct Aggregate {
    pub output: Type,
    start: Arc<dyn Fn() -> Box<dyn Accumulator> + Send + Sync>,
}

impl Aggregate {
    pub const NAMES: [&str; 5] = ["count", "sum", "min", "max", "avg"];

    fn new(output: Type, empty: impl Accumulator + Clone + Sync + 'static) -> Self {
        Self { output, start: Arc::new(move || Box::new(empty.clone())) }
    }

    /// `argument` is `None` for `*`.
    pub fn builtin(name: &str, argument: Option<&Type>) -> Result<Self> {
        match (name, argument) {
            ("count", _) => Ok(Self::new(Type::Int, count::Count::default())),
            ("sum", Some(ty)) => total::aggregate(ty, total::Answer::Sum),
            ("avg", Some(ty)) => total::aggregate(ty, total::Answer::Mean),
            ("min" | "max", Some(ty)) => Ok(Self::new(ty.clone(), extreme::Extreme::new(ty, name == "max"))),
            _ if Self::NAMES.contains(&name) => {
                Err(Error::invalid(format!("only count takes `*`. Give {name} a field")))
            }
            _ => Err(Error::invalid(format!("unknown aggregate {}. {}", excerpt(name), suggest(name, Self::NAMES)))),
        }
    }

    pub fn start(&self) -> Box<dyn Accumulator> {
        (self.start)()
    }
}

#[cfg(test)]
mod tests;
