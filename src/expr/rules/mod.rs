//! What each operator and function means for each type. A rule takes terms, and gives the term of the result.
//!
//! The meaning is Postgres's. Where a rule keeps another one, its comment says so, and `docs/expressions.md` lists it. What
//! DataFusion already does as Postgres does, or Postgres does not have, is left to DataFusion by [`delegate`].

mod arithmetic;
mod cast;
mod comparison;
mod conditional;
mod delegate;
mod epochs;
mod extract;
mod intervals;
mod json;
mod lists;
mod math;
mod mistake;
mod parse_time;
mod text;
mod time;
mod time_arguments;
mod to_char;
mod truncate;
mod unify;
mod written_cast;
mod zone;

pub(super) use arithmetic::{arithmetic, crowds_out_whole_digits, negate};
pub(super) use cast::{cast, check_constant};
pub(super) use comparison::{between, check_not_comparing_json, compare, extreme, in_list, null_if};
pub(super) use conditional::{case, coalesce, condition};
pub(super) use delegate::{Author, delegate, delegate_call, delegate_operator, describe_field};
pub(super) use intervals::time_arithmetic;
pub(super) use json::{JSON_FUNCTIONS, json_function};
pub(super) use lists::list_function;
pub(super) use math::{math_function, round_for_int, round_to_even};
pub(super) use mistake::{Bound, Mistake};
pub(super) use text::{concatenate, pattern_match, text_function};
pub(super) use time::time_function;
pub(super) use unify::Scales;
pub(super) use written_cast::{OnFailure, Target};
