//! Reads JSON into a tree. A number stays its digits, until a field's type says what it is.

use crate::{
    data::Value,
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        scalar::utf8,
    },
};
use jiter::{Jiter, Peek};

/// Reads a text that is one JSON value.
pub(in crate::format) fn parse_tree(text: &[u8]) -> Result<Raw<'static>, Fault> {
    let mut json = Jiter::new(text);
    let peek = json.peek()?;
    let tree = read_tree(&mut json, peek, &Allowance::new(), 0)?;
    json.finish()?;
    Ok(tree)
}

/// Reads the value at which the tokenizer stands, `depth` levels inside its record.
pub(in crate::format) fn read_tree(
    json: &mut Jiter<'_>,
    peek: Peek,
    allowance: &Allowance,
    depth: usize,
) -> Result<Raw<'static>, Fault> {
    allowance.spend(depth)?;
    match peek {
        Peek::Null => {
            json.known_null()?;
            Ok(Raw::NULL)
        }
        Peek::True | Peek::False => Ok(Raw::Value(Value::Bool(json.known_bool(peek)?))),
        Peek::String => Ok(Raw::Value(Value::String(json.known_str()?.to_owned().into()))),
        Peek::Array => {
            let mut items = Vec::new();
            let mut next_item = json.known_array()?;
            while let Some(peek) = next_item {
                items.push(read_tree(json, peek, allowance, depth + 1)?);
                next_item = json.array_step()?;
            }
            Ok(Raw::List(items))
        }
        Peek::Object => {
            let mut members = Vec::new();
            let mut next_key = json.known_object()?.map(str::to_owned);
            while let Some(key) = next_key {
                let peek = json.peek()?;
                members.push((key.into(), read_tree(json, peek, allowance, depth + 1)?));
                next_key = json.next_key()?.map(str::to_owned);
            }
            Ok(Raw::Map(members))
        }
        // With any other first byte the value is a number, or the tokenizer refuses it.
        _ => {
            let digits = utf8(json.known_number_bytes(peek)?)?;
            Ok(Raw::Value(Value::Json(digits.to_owned().into())))
        }
    }
}
