//! Reads JSON into a tree.

use crate::{
    data::Value,
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        scalar::utf8,
    },
};
use jiter::{Jiter, Peek};

impl<'a> Raw<'a> {
    pub fn from_json(text: &'a [u8]) -> Result<Self, Fault> {
        let mut json = Jiter::new(text);
        let peek = json.peek()?;
        let value = Self::json(&mut json, peek, &Allowance::new(), 0)?;
        Ok(json.finish().map(|()| value)?)
    }

    pub fn json(json: &mut Jiter<'a>, peek: Peek, allowance: &Allowance, depth: usize) -> Result<Self, Fault> {
        allowance.spend(depth)?;
        Ok(Self::Value(match peek {
            Peek::Null => json.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(json.known_bool(peek)?),
            Peek::String => Value::String(json.known_str()?.to_owned().into()),
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), json.known_array()?);
                while let Some(peek) = next {
                    items.push(Self::json(json, peek, allowance, depth + 1)?);
                    next = json.array_step()?;
                }
                return Ok(Self::List(items));
            }
            Peek::Object => {
                let (mut members, mut next) = (Vec::new(), json.known_object()?.map(str::to_owned));
                while let Some(key) = next {
                    let peek = json.peek()?;
                    members.push((key.into(), Self::json(json, peek, allowance, depth + 1)?));
                    next = json.next_key()?.map(str::to_owned);
                }
                return Ok(Self::Map(members));
            }
            _ => Value::Json(utf8(json.known_number_bytes(peek)?)?.to_owned().into()),
        }))
    }
}
