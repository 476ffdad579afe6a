//! Reads a JSON object token by token, straight into columns.

use crate::{
    data::{ColumnBuilder, Type, Value},
    format::{
        fault::Fault,
        row::{Row, Slot},
        scalar::{Scalar, json_value, utf8},
        wanted::Wanted,
    },
};
use jiter::{Jiter, JiterError, JiterErrorType, Peek};

impl Row<'_> {
    pub fn read(&mut self, payload: &[u8], wanted: &Wanted) -> Result<(), Fault> {
        let mut json = Jiter::new(payload);
        match json.peek()? {
            Peek::Object => self.object(&mut json, wanted)?,
            Peek::Array if !wanted.items.is_empty() => self.array(&mut json, wanted)?,
            other => {
                json.known_skip(other)?;
                json.finish()?;
                return Err(format!("expected a JSON object, found {}", describe(other)).into());
            }
        }
        Ok(json.finish()?)
    }

    fn object(&mut self, json: &mut Jiter<'_>, wanted: &Wanted) -> Result<(), Fault> {
        let mut next = 0;
        let mut entry = json.next_object_bytes()?.map(|key| wanted.find_written(key, &mut next));
        while let Some(child) = entry {
            let peek = json.peek()?;
            match child {
                Some(child) => self.value(json, peek, child)?,
                None => json.known_skip(peek)?,
            }
            entry = json.next_key_bytes()?.map(|key| wanted.find_written(key, &mut next));
        }
        Ok(())
    }

    fn array(&mut self, json: &mut Jiter<'_>, wanted: &Wanted) -> Result<(), Fault> {
        let (mut item, mut index) = (json.known_array()?, 0);
        while let Some(peek) = item {
            match wanted.items.iter().find(|(wanted, _)| *wanted == index) {
                Some((_, child)) => self.value(json, peek, child)?,
                None => json.known_skip(peek)?,
            }
            (item, index) = (json.array_step()?, index + 1);
        }
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, json: &mut Jiter<'_>, peek: Peek, wanted: &Wanted) -> Result<(), Fault> {
        match wanted.fields[..] {
            [field] if !wanted.has_children() => self.field(json, peek, field),
            [] => self.inside(json, peek, wanted),
            _ => self.shared(json, peek, wanted),
        }
    }

    /// A value that several fields read is tokenized once for each.
    fn shared(&mut self, json: &mut Jiter<'_>, peek: Peek, wanted: &Wanted) -> Result<(), Fault> {
        let text = raw(json, peek)?;
        for &field in &wanted.fields {
            self.field(&mut Jiter::new(text), peek, field)?;
        }
        if wanted.has_children() { self.inside(&mut Jiter::new(text), peek, wanted) } else { Ok(()) }
    }

    fn inside(&mut self, json: &mut Jiter<'_>, peek: Peek, wanted: &Wanted) -> Result<(), Fault> {
        match peek {
            Peek::Null => Ok(json.known_null()?),
            Peek::Object if !wanted.keys.is_empty() => self.object(json, wanted),
            Peek::Array if !wanted.items.is_empty() => self.array(json, wanted),
            other => {
                let cause = format!("its path runs into {}. Check `from`", describe(other));
                Err(Fault::from(cause).of(wanted.first_field_inside()))
            }
        }
    }

    #[inline(always)]
    fn field(&mut self, json: &mut Jiter<'_>, peek: Peek, field: usize) -> Result<(), Fault> {
        let (slot, column) = (&self.slots[field], &mut self.columns[field]);
        let outcome = if column.len() > self.index {
            Err("its key occurs twice in the record".to_owned().into())
        } else {
            append(json, peek, slot, column)
        };
        outcome.map_err(|fault| fault.of(Some(field)))
    }
}

/// [`read`] into a column, with short cuts for what most fields of most records are.
#[inline(always)]
fn append(
    json: &mut Jiter<'_>,
    peek: Peek,
    Slot { ty, scalar, .. }: &Slot,
    column: &mut ColumnBuilder,
) -> Result<(), Fault> {
    let value = match (peek, ty) {
        (Peek::String, Type::String) => return Ok(column.push(&Value::from(json.known_str()?))?),
        (Peek::String, Type::Int | Type::Decimal(..) | Type::Timestamp) => match json.known_str()? {
            text if scalar.push_usual(text.as_bytes(), column) => return Ok(()),
            text => scalar.read(text)?,
        },
        (_, Type::Int | Type::Decimal(..) | Type::Timestamp) if peek.is_num() => match json.known_number_bytes(peek)? {
            digits if scalar.push_usual(digits, column) => return Ok(()),
            digits => scalar.read_number(digits)?,
        },
        _ => read(json, peek, ty, scalar)?,
    };
    Ok(column.push(&value)?)
}

fn read<'a>(json: &'a mut Jiter<'_>, peek: Peek, ty: &Type, scalar: &Scalar) -> Result<Value<'a>, Fault> {
    Ok(match (peek, ty) {
        (Peek::Null, _) => json.known_null().map(|()| Value::Null)?,
        (_, Type::Json) => json_value(utf8(raw(json, peek)?)?),
        (Peek::Array, Type::List(item)) => list(json, item, scalar)?,
        (Peek::Array | Peek::Object, _) | (_, Type::List(_)) => {
            return Err(format!("expected {ty}, found {}. The type `json` takes any value", describe(peek)).into());
        }
        (Peek::String, _) => scalar.read(json.known_str()?)?,
        (Peek::True | Peek::False, Type::Bool) => Value::Bool(json.known_bool(peek)?),
        (Peek::True | Peek::False, Type::String) => Value::from(if json.known_bool(peek)? { "true" } else { "false" }),
        (Peek::True | Peek::False, _) => return Err(format!("expected {ty}, found {}", describe(peek)).into()),
        _ => scalar.read_number(json.known_number_bytes(peek)?)?,
    })
}

fn list(json: &mut Jiter<'_>, item: &Type, scalar: &Scalar) -> Result<Value<'static>, Fault> {
    let (mut values, mut next) = (Vec::new(), json.known_array()?);
    while let Some(peek) = next {
        values.push(read(json, peek, item, scalar)?.into_owned());
        next = json.array_step()?;
    }
    Ok(Value::List(values))
}

/// A list that another format holds as JSON text.
pub(crate) fn read_list(text: &[u8], slot: &Slot) -> Result<Value<'static>, Fault> {
    let mut json = Jiter::new(text);
    let peek = json.peek()?;
    let list = read(&mut json, peek, &slot.ty, &slot.scalar)?.into_owned();
    Ok(json.finish().map(|()| list)?)
}

fn raw<'j>(json: &mut Jiter<'j>, peek: Peek) -> Result<&'j [u8], JiterError> {
    let start = json.current_index();
    json.known_skip(peek)?;
    Ok(json.slice_to_current(start))
}

fn describe(peek: Peek) -> &'static str {
    match peek {
        Peek::Null => "null",
        Peek::True | Peek::False => "a boolean",
        Peek::String => "a string",
        Peek::Array => "an array",
        Peek::Object => "an object",
        _ => "a number",
    }
}

impl From<JiterError> for Fault {
    #[cold]
    fn from(error: JiterError) -> Self {
        let cause = match error.error_type {
            JiterErrorType::JsonError(cause) => cause.to_string(),
            other => other.to_string(),
        };
        format!("not valid JSON: {cause}, at byte {}", error.index + 1).into()
    }
}
