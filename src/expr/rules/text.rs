//! Functions of text. DataFusion has most of them.

use super::{
    cast::{cast, coerce},
    delegate::{Author, delegate, delegate_call, delegate_operator},
    mistake::{Bound, Mistake},
};
use crate::{
    base::excerpt,
    expr::term::{Bytes, Call, Int, SqlType, Term, Text},
};
use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringBuilder};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{Expr, Like, Operator, ScalarUDF};
use foldhash::HashMap;
use md5::Md5;
use regex::Regex;
use sha2::{Digest, Sha256};
use std::{collections::hash_map::Entry, sync::Arc};

/// A quotient has its own digits in a text, and not those of a fixed decimal.
fn numeric_as_text(term: Term) -> Bound {
    if term.ty == SqlType::Numeric { cast(term, &SqlType::Text) } else { Ok(term) }
}

/// `||`. DataFusion has made a call of it already where an operand is a list.
pub(crate) fn concatenate(left: Term, right: Term) -> Bound {
    delegate_operator(numeric_as_text(left)?, Operator::StringConcat, numeric_as_text(right)?)
}

/// `LIKE`, `ILIKE` or `SIMILAR TO`. `like` has the options, and `build` makes the node.
pub(crate) fn pattern_match(text: Term, pattern: Term, like: &Like, build: fn(Like) -> Expr) -> Bound {
    let mut operands = Vec::new();
    for operand in [text, pattern] {
        if !matches!(operand.ty, SqlType::Text | SqlType::Json | SqlType::Bytes | SqlType::Null) {
            return Err(Mistake::Misfit(format!("a pattern matches text, and this is {}. Cast it", operand.ty)));
        }
        operands.push(coerce(operand, &SqlType::Text)?);
    }
    delegate(operands, |children| {
        let [expr, pattern] = [0, 1].map(|index| Box::new(children[index].clone()));
        build(Like { expr, pattern, ..*like })
    })
}

/// Gives `None` for a call that is left to DataFusion as it is.
pub(crate) fn text_function(function: &Arc<ScalarUDF>, arguments: &[Term]) -> Bound<Option<Term>> {
    let term = match (function.name(), arguments) {
        ("concat" | "concat_ws", _) => {
            let arguments = arguments.iter().cloned().map(numeric_as_text).collect::<Bound<_>>()?;
            delegate_call(function, arguments, Author::DataFusion)?
        }
        ("lpad" | "rpad", [text, length, rest @ ..]) if length.ty == SqlType::Int => {
            // DataFusion panics at a negative length.
            let length = length.clone().map::<Int, Int>(SqlType::Int, |length| Ok(length.max(0)));
            delegate_call(function, [&[text.clone(), length], rest].concat(), Author::DataFusion)?
        }
        ("split_part", [text, separator, position]) if text.ty == SqlType::Text && position.as_int() == Some(0) => {
            // DataFusion fails at this constant even for a null text, so it gets the 0 only beside a text.
            let position = text.clone().map::<Text, Int>(SqlType::Int, |_| Ok(0));
            delegate_call(function, vec![text.clone(), separator.clone(), position], Author::DataFusion)?
        }
        ("regexp_match", [text, pattern, flags @ ..]) if flags.len() < 2 => {
            // DataFusion checks the arguments, and then leaves out a group that took no part, which shifts the others.
            delegate_call(function, arguments.to_vec(), Author::DataFusion)?;
            let flags = flags.first().cloned().unwrap_or(Term::text(""));
            let operands = [text.clone(), pattern.clone(), flags].map(|operand| cast(operand, &SqlType::Text));
            Term::call(SqlType::list(SqlType::Text), operands.into_iter().collect::<Bound<_>>()?, regexp_match)
        }
        ("md5", [input]) => bytes_of(input)?.map::<Bytes, Text>(SqlType::Text, |bytes| {
            Ok(Md5::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect())
        }),
        ("sha256", [input]) => {
            bytes_of(input)?.map::<Bytes, Bytes>(SqlType::Bytes, |bytes| Ok(Sha256::digest(bytes).to_vec()))
        }
        _ => return Ok(None),
    };
    Ok(Some(term))
}

fn bytes_of(input: &Term) -> Bound {
    if !matches!(input.ty, SqlType::Text | SqlType::Json | SqlType::Bytes | SqlType::Null) {
        return Err(Mistake::Misfit(format!("a hash is of text or bytes, and this is {}. Cast it", input.ty)));
    }
    cast(input.clone(), &SqlType::Bytes)
}

/// The groups of a pattern's first match, or the whole match if it has no group.
fn regexp_match(call: &Call<'_>) -> Result<ArrayRef> {
    let texts = call.arguments[0].as_string::<i32>();
    let patterns = call.arguments[1].as_string::<i32>();
    let all_flags = call.arguments[2].as_string::<i32>();
    let mut lists = ListBuilder::new(StringBuilder::new());
    let mut compiled = HashMap::default();
    for row in 0..texts.len() {
        if texts.is_null(row) || patterns.is_null(row) || all_flags.is_null(row) {
            lists.append_null();
            continue;
        }
        let pattern = patterns.value(row);
        let flags = all_flags.value(row);
        let regex = match compiled.entry((pattern, flags)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(compile(pattern, flags)?),
        };
        let groups = regex.captures(texts.value(row)).map(|groups| {
            let whole_match = usize::from(groups.len() > 1);
            groups.iter().skip(whole_match).map(|group| Some(group?.as_str())).collect::<Vec<_>>()
        });
        lists.append_option(groups);
    }
    Ok(Arc::new(lists.finish()))
}

fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    let flagged = if flags.is_empty() { pattern.to_owned() } else { format!("(?{flags}){pattern}") };
    Regex::new(&flagged)
        .map_err(|_| DataFusionError::Execution(format!("{} is no regular expression", excerpt(flagged))))
}
