//! `tine` with three more words, which topology files can use: a function, an aggregate and a step.

use tine::{Error, Json, ReducerAggregator, Registry, Result, Stream, Tuple, Type, Value};

/// How many of a key's latest rows were true, with no false between.
struct Streak;

impl ReducerAggregator for Streak {
    type Value = i64;

    fn init(&self) -> i64 {
        0
    }

    fn reduce(&self, streak: i64, tuple: &Tuple<'_>) -> Result<i64> {
        match tuple.get::<Option<bool>>(0)? {
            Some(true) => Ok(streak + 1),
            Some(false) | None => Ok(0),
        }
    }
}

/// The last four digits of a card's number, or null where the number is null.
fn last_four<'a>(tuple: &Tuple<'a>) -> Result<Value<'a>> {
    let Some(card) = tuple.get::<Option<&str>>(0)? else { return Ok(Value::Null) };
    let start = card.len().saturating_sub(4);
    Ok(card.get(start..).into())
}

/// Keeps the `n` rows of each batch whose field `by` is greatest. `options` is what the topology file gives the step.
fn top(stream: &Stream, options: &Json) -> Result<Stream> {
    let usage = || Error::failed("write it as `top: {n: 3, by: amount}`");
    let n = options["n"].as_u64().ok_or_else(usage)?;
    let field = options["by"].as_str().ok_or_else(usage)?;
    let order = format!("{field} DESC NULLS LAST");
    Ok(stream.first_n(n as usize, Some(&order)))
}

/// `last_four(card)`, `streak(condition)`, and the step `top: {n, by}`.
pub fn words() -> Registry {
    Registry::default()
        .function("last_four", &[Type::String], Type::String, last_four)
        .reducer("streak", Type::Int, Streak)
        .step("top", top)
}

fn main() -> std::process::ExitCode {
    tine::cli::main_with(words())
}
