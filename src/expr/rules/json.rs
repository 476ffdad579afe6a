//! Functions that build JSON. Values are written as a sink writes them, so a decimal keeps every digit.

use super::{
    cast::cast,
    mistake::{Bound, Mistake},
};
use crate::{
    data::Value,
    expr::term::{SqlType, Term, Text},
    format::write_json,
};
use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use datafusion_common::DataFusionError;
use std::sync::Arc;

pub(crate) const JSON_FUNCTIONS: [&str; 3] = ["json_build_array", "json_build_object", "to_json"];

/// Gives `None` for any other function.
pub(crate) fn json_function(name: &str, arguments: &[Term]) -> Bound<Option<Term>> {
    Ok(Some(match (name, arguments) {
        ("to_json", [value]) => to_json(value.clone())?,
        ("json_build_array", _) => array(arguments.iter().cloned().map(to_json).collect::<Bound<_>>()?),
        ("json_build_object", _) => object(arguments)?,
        _ => return Ok(None),
    }))
}

/// Unlike a cast, it makes a string of a text.
fn to_json(value: Term) -> Bound {
    match &value.ty {
        SqlType::Json => Ok(value),
        SqlType::Null => cast(value, &SqlType::Json),
        // A cast would give it a fixed number of places.
        SqlType::Numeric => Ok(cast(value, &SqlType::Text)?.relabelled(SqlType::Json)),
        // It is in no zone, and so has no `Z`.
        SqlType::Local => {
            let instant = cast(value, &SqlType::Json)?;
            Ok(instant.map::<Text, Text>(SqlType::Json, |json| Ok(json.replace('Z', ""))).infallible())
        }
        ty if *ty != SqlType::Text && ty.field().is_some() => cast(value, &SqlType::Json),
        SqlType::Foreign(_) if !value.ty.is_time_of_day() => {
            Err(Mistake::Misfit(format!("a {} can't be made JSON. Use json_build_object", value.ty)))
        }
        _ => Ok(cast(value, &SqlType::Text)?.map::<Text, Text>(SqlType::Json, |text| Ok(quoted(text))).infallible()),
    }
}

fn quoted(text: &str) -> String {
    let mut json = Vec::with_capacity(text.len() + 2);
    write_json(&mut json, &Value::from(text), false);
    String::from_utf8(json).expect("JSON is text")
}

fn array(items: Vec<Term>) -> Term {
    let term = Term::call(SqlType::Json, items, |call| Ok(join(call.arguments, call.rows, ['[', ']'], |_| ',')));
    term.infallible()
}

fn object(arguments: &[Term]) -> Bound {
    let (pairs, rest) = arguments.as_chunks();
    if !rest.is_empty() {
        return Err(Mistake::Misfit(
            "json_build_object takes keys and values by turns, and its last key has no value".into(),
        ));
    }
    let mut parts = Vec::new();
    for [key, value] in pairs {
        if matches!(key.ty, SqlType::Json | SqlType::List(_) | SqlType::Null) {
            return Err(Mistake::Misfit(format!("a key of json_build_object can't be {}", key.ty)));
        }
        parts.push(to_json(cast(key.clone(), &SqlType::Text)?)?);
        parts.push(to_json(value.clone())?);
    }
    Ok(Term::call(SqlType::Json, parts, |call| {
        if call.arguments.iter().step_by(2).any(|keys| keys.null_count() > 0) {
            return Err(DataFusionError::Execution("a key of json_build_object is null".to_owned()));
        }
        Ok(join(call.arguments, call.rows, ['{', '}'], |index| if index % 2 == 1 { ':' } else { ',' }))
    }))
}

/// Puts each row's pieces of JSON between brackets. `separator` gives what comes before the piece of an index.
fn join(pieces: &[ArrayRef], rows: usize, [open, close]: [char; 2], separator: fn(usize) -> char) -> ArrayRef {
    let pieces: Vec<_> = pieces.iter().map(|piece| piece.as_string::<i32>()).collect();
    let mut joined = StringBuilder::new();
    let mut json = String::new();
    for row in 0..rows {
        json.clear();
        json.push(open);
        for (index, piece) in pieces.iter().enumerate() {
            if index > 0 {
                json.push(separator(index));
            }
            json.push_str(if piece.is_null(row) { "null" } else { piece.value(row) });
        }
        json.push(close);
        joined.append_value(&json);
    }
    Arc::new(joined.finish())
}
