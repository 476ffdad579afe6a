//! `tine` with three more words, which topology files can use: a function, an aggregate and a step.

use tine::{Error, ReducerAggregator, Registry, Result, Tuple, Type};

/// How many of a key's latest rows were true, with no false between.
struct Streak;

impl ReducerAggregator for Streak {
    type Value = i64;

    fn init(&self) -> i64 {
        0
    }

    fn reduce(&self, streak: i64, tuple: &Tuple<'_>) -> Result<i64> {
        Ok(if tuple.get::<Option<bool>>(0)? == Some(true) { streak + 1 } else { 0 })
    }
}

/// `last_four(card)`, `streak(condition)`, and the step `top: {n, by}`.
pub fn words() -> Registry {
    Registry::default()
        .function("last_four", &[Type::String], Type::String, |tuple| {
            let card: Option<&str> = tuple.get(0)?;
            Ok(card.and_then(|card| card.get(card.len().saturating_sub(4)..)).into())
        })
        .reducer("streak", Type::Int, Streak)
        .step("top", |stream, options| match (options["n"].as_u64(), options["by"].as_str()) {
            (Some(n), Some(field)) => Ok(stream.first_n(n as usize, Some(&format!("{field} DESC NULLS LAST")))),
            _ => Err(Error::failed("write it as `top: {n: 3, by: amount}`")),
        })
}

fn main() -> std::process::ExitCode {
    tine::cli::main_with(words())
}
