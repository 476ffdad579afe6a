//! Reads a JSON object token by token, straight into columns.

use crate::{
    data::{ColumnBuilder, Type, Value},
    format::{
        decoder::{Fault, Slot},
        path::Segment,
        scalar::{Scalar, json_value, utf8},
    },
};
use jiter::{Jiter, JiterError, JiterErrorType, Peek};

/// The parts of a JSON value that some field reads. All else is checked and skipped.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    /// The fields that take this very value.
    pub fields: Vec<usize>,
    pub keys: Vec<(Box<[u8]>, Wanted)>,
    pub items: Vec<(usize, Wanted)>,
}

impl Wanted {
    pub fn add(&mut self, path: &[Segment], field: usize) {
        fn child<K: PartialEq>(children: &mut Vec<(K, Wanted)>, name: K) -> &mut Wanted {
            let index = children.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
                children.push((name, Wanted::default()));
                children.len() - 1
            });
            &mut children[index].1
        }
        match path {
            [] => self.fields.push(field),
            [Segment::Key(key), rest @ ..] => child(&mut self.keys, key.as_bytes().into()).add(rest, field),
            [Segment::Index(index), rest @ ..] => child(&mut self.items, *index).add(rest, field),
        }
    }

    /// The one field that takes a key's value, if any does. An error if more than that is wanted of it.
    pub fn plain_field(&self, key: &[u8]) -> Result<Option<usize>, ()> {
        self.find_written(key, &mut 0).map(|child| child.only_field().ok_or(())).transpose()
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.find(key.as_bytes(), &mut 0)
    }

    /// The one field that takes this value, if nothing else is wanted of it.
    pub fn only_field(&self) -> Option<usize> {
        self.fields.first().copied().filter(|_| self.fields.len() == 1 && !self.has_children())
    }

    pub fn has_children(&self) -> bool {
        !self.keys.is_empty() || !self.items.is_empty()
    }

    /// A field to blame when the value has the wrong shape.
    pub fn first_field_inside(&self) -> Option<usize> {
        let mut children = self.keys.iter().map(|(_, child)| child).chain(self.items.iter().map(|(_, child)| child));
        children.find_map(|child| child.fields.first().copied().or_else(|| child.first_field_inside()))
    }

    /// Records mostly list their keys in one order, so the search starts after the last hit.
    #[inline(always)]
    fn find(&self, key: &[u8], next: &mut usize) -> Option<&Wanted> {
        let index = (*next..self.keys.len()).chain(0..*next).find(|&index| same(&self.keys[index].0, key))?;
        *next = index + 1;
        Some(&self.keys[index].1)
    }

    /// As [`Self::find`], for a key as it stands between its quotes. Python writes `é` as an escape, for one.
    #[inline(always)]
    fn find_written(&self, key: &[u8], next: &mut usize) -> Option<&Wanted> {
        if !key.contains(&b'\\') {
            return self.find(key, next);
        }
        let key: String = serde_json::from_slice(&[b"\"", key, b"\""].concat()).ok()?;
        self.find(key.as_bytes(), next)
    }
}

/// Keys are short, and a call to `memcmp` would cost more than comparing them here.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            ..4 => a.iter().zip(b).all(|(a, b)| a == b),
            4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a == b,
        }
}

/// The row being read. The caller takes back what was appended if it fails.
pub(crate) struct Row<'a> {
    pub slots: &'a [Slot],
    pub columns: &'a mut [ColumnBuilder],
    pub index: usize,
}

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
