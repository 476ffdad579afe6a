//! SQL expressions. DataFusion parses them and lends its functions, and Tine's [`rules`] give them Postgres's meaning.
//!
//! Text is parsed into [`Sql`], which is checked and planned into an [`Expression`] when the topology is built.
//!
//! An expression gives the same answer on a replay: there is no volatile function, and `now()` is the batch's time.
//! Arithmetic on ints and decimals fails on an overflow, and never wraps. A failure befalls only the rows at fault.

mod binder;
mod bounded;
mod checks;
mod constant;
mod errors;
mod expression;
mod field;
mod functions;
mod hidden_calls;
mod parse;
mod planner;
mod released;
mod rules;
mod split;
mod term;
mod type_names;
mod widening;

pub(crate) use constant::ConstantInterval;
pub(crate) use expression::Expression;
pub(crate) use field::{FieldTypes, Loss};
pub(crate) use functions::Functions;
pub(crate) use hidden_calls::call;
pub(crate) use parse::{AggregateCall, MAX_OPERATORS, Scope, Sql, direction, is_operator};
pub(crate) use term::Ambiguity;

#[cfg(test)]
mod catalogue;
#[cfg(test)]
mod tests;
