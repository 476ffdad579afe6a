//! Reads a JSON record token by token, straight into columns. What no field wants is checked and skipped.
//!
//! A function that is given a `peek` finds the tokenizer at the start of that value, and leaves it after the value.

use crate::{
    data::{ColumnBuilder, Type, Value},
    format::{
        fault::Fault,
        row::{Row, Slot, blocked_path},
        scalar::{Scalar, json_value, utf8},
        wanted::Wanted,
    },
};
use jiter::{Jiter, JiterError, JiterErrorType, Peek};

/// Sets the wanted fields of a record. The record is an object, or an array if some field's path starts with an index.
pub(super) fn read_record(payload: &[u8], wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
    let mut json = Jiter::new(payload);
    match json.peek()? {
        Peek::Object => read_object(&mut json, wanted, row)?,
        Peek::Array if !wanted.items.is_empty() => read_array(&mut json, wanted, row)?,
        other => {
            // A payload that is no JSON at all gets that as its cause.
            json.known_skip(other)?;
            json.finish()?;
            return Err(format!("expected a JSON object, found {}", describe(other)).into());
        }
    }
    Ok(json.finish()?)
}

/// As [`Wanted::find`], for a key as it stands between its quotes, where it may have escapes. Python writes `é` as one.
#[inline(always)]
pub(super) fn find_key<'a>(wanted: &'a Wanted, key: &[u8], next: &mut usize) -> Option<&'a Wanted> {
    if !key.contains(&b'\\') {
        return wanted.find(key, next);
    }
    let quoted = [b"\"", key, b"\""].concat();
    let unescaped: String = serde_json::from_slice(&quoted).ok()?;
    wanted.find(unescaped.as_bytes(), next)
}

fn read_object(json: &mut Jiter<'_>, wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
    let mut search_from = 0;
    // A key borrows the tokenizer, so it is looked up at once.
    let mut next_member = json.next_object_bytes()?.map(|key| find_key(wanted, key, &mut search_from));
    while let Some(child) = next_member {
        let peek = json.peek()?;
        match child {
            Some(child) => read_wanted(json, peek, child, row)?,
            None => json.known_skip(peek)?,
        }
        next_member = json.next_key_bytes()?.map(|key| find_key(wanted, key, &mut search_from));
    }
    Ok(())
}

fn read_array(json: &mut Jiter<'_>, wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
    let mut next_item = json.known_array()?;
    let mut index = 0;
    while let Some(peek) = next_item {
        match wanted.items.iter().find(|item| item.index == index) {
            Some(item) => read_wanted(json, peek, &item.wanted, row)?,
            None => json.known_skip(peek)?,
        }
        next_item = json.array_step()?;
        index += 1;
    }
    Ok(())
}

/// Sets the fields that are wanted of a value and from inside it.
#[inline(always)]
fn read_wanted(json: &mut Jiter<'_>, peek: Peek, wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
    match wanted.fields[..] {
        [field] if !wanted.has_children() => read_field(json, peek, field, row),
        [] => read_inside(json, peek, wanted, row),
        _ => read_shared(json, peek, wanted, row),
    }
}

/// Reads a value that several fields want, by tokenizing it once for each.
fn read_shared(json: &mut Jiter<'_>, peek: Peek, wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
    let text = value_text(json, peek)?;
    for &field in &wanted.fields {
        read_field(&mut Jiter::new(text), peek, field, row)?;
    }
    if wanted.has_children() {
        read_inside(&mut Jiter::new(text), peek, wanted, row)?;
    }
    Ok(())
}

/// Sets the fields that are wanted from inside a value. A null leaves them all null.
fn read_inside(json: &mut Jiter<'_>, peek: Peek, wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
    match peek {
        Peek::Null => Ok(json.known_null()?),
        Peek::Object if !wanted.keys.is_empty() => read_object(json, wanted, row),
        Peek::Array if !wanted.items.is_empty() => read_array(json, wanted, row),
        other => Err(blocked_path(wanted, describe(other))),
    }
}

#[inline(always)]
fn read_field(json: &mut Jiter<'_>, peek: Peek, field: usize, row: &mut Row<'_>) -> Result<(), Fault> {
    let slot = &row.slots[field];
    let column = &mut row.columns[field];
    if column.len() > row.index {
        return Err(Fault::in_field(field, "its key occurs twice in the record".to_owned()));
    }
    append(json, peek, slot, column).map_err(|fault| fault.blaming(Some(field)))
}

/// Appends what [`read_value`] would give, with fast paths for strings, integers, decimals and timestamps.
#[inline(always)]
pub(super) fn append(json: &mut Jiter<'_>, peek: Peek, slot: &Slot, column: &mut ColumnBuilder) -> Result<(), Fault> {
    let Slot { ty, scalar, .. } = slot;
    let value = match (peek, ty) {
        (Peek::String, Type::String) => return Ok(column.push(&Value::from(json.known_str()?))?),
        (Peek::String, Type::Int | Type::Decimal(..) | Type::Timestamp) => {
            let text = json.known_str()?;
            if scalar.push_usual(text.as_bytes(), column) {
                return Ok(());
            }
            scalar.read(text)?
        }
        (_, Type::Int | Type::Decimal(..) | Type::Timestamp) if peek.is_num() => {
            let digits = json.known_number_bytes(peek)?;
            if scalar.push_usual(digits, column) {
                return Ok(());
            }
            scalar.read_number(digits)?
        }
        _ => read_value(json, peek, ty, scalar)?,
    };
    Ok(column.push(&value)?)
}

/// Reads any value as one of the type `ty`.
fn read_value<'a>(json: &'a mut Jiter<'_>, peek: Peek, ty: &Type, scalar: &Scalar) -> Result<Value<'a>, Fault> {
    Ok(match (peek, ty) {
        (Peek::Null, _) => {
            json.known_null()?;
            Value::Null
        }
        (_, Type::Json) => json_value(utf8(value_text(json, peek)?)?),
        (Peek::Array, Type::List(item_type)) => read_items(json, item_type, scalar)?,
        (Peek::Array | Peek::Object, _) | (_, Type::List(_)) => {
            return Err(format!("expected {ty}, found {}. The type `json` takes any value", describe(peek)).into());
        }
        (Peek::String, _) => scalar.read(json.known_str()?)?,
        (Peek::True | Peek::False, Type::Bool) => Value::Bool(json.known_bool(peek)?),
        (Peek::True | Peek::False, Type::String) => Value::from(if json.known_bool(peek)? { "true" } else { "false" }),
        (Peek::True | Peek::False, _) => return Err(format!("expected {ty}, found {}", describe(peek)).into()),
        // A `Peek` is only a first byte. With any other byte the value is a number, or the tokenizer refuses it.
        _ => scalar.read_number(json.known_number_bytes(peek)?)?,
    })
}

fn read_items(json: &mut Jiter<'_>, item_type: &Type, scalar: &Scalar) -> Result<Value<'static>, Fault> {
    let mut values = Vec::new();
    let mut next_item = json.known_array()?;
    while let Some(peek) = next_item {
        values.push(read_value(json, peek, item_type, scalar)?.into_owned());
        next_item = json.array_step()?;
    }
    Ok(Value::List(values))
}

/// Reads a list that another format holds as JSON text.
pub(in crate::format) fn read_list(text: &[u8], slot: &Slot) -> Result<Value<'static>, Fault> {
    let mut json = Jiter::new(text);
    let peek = json.peek()?;
    let list = read_value(&mut json, peek, &slot.ty, &slot.scalar)?.into_owned();
    json.finish()?;
    Ok(list)
}

/// Checks a value, and gives its text as the record has it.
fn value_text<'j>(json: &mut Jiter<'j>, peek: Peek) -> Result<&'j [u8], JiterError> {
    let start = json.current_index();
    json.known_skip(peek)?;
    Ok(json.slice_to_current(start))
}

/// What kind of value starts here, for a message.
fn describe(peek: Peek) -> &'static str {
    match peek {
        Peek::Null => "null",
        Peek::True | Peek::False => "a boolean",
        Peek::String => "a string",
        Peek::Array => "an array",
        Peek::Object => "an object",
        // A number has many first bytes.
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
