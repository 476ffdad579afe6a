//! Kafka Connect's JSON: a value, bare or as the `payload` beside its `schema`, and the logical types in that.
//!
//! JSON has no decimals and no times, so Connect writes them as base64 and as numbers. Where a record has no schema, the
//! type of a spout's field is all that says which those are.

use super::{
    counted::Counting,
    fault::Fault,
    json::{parse_tree, read_tree},
    raw::{Allowance, Raw},
    row::{Row, Slot, check_no_path_goes_on},
    scalar::from_base64,
    wanted::Wanted,
    wire::decimal_from_bytes,
};
use crate::{
    base::excerpt,
    data::{Type, Value},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiter::{Jiter, Peek};
use std::borrow::Cow;

/// How a value is written.
#[derive(Debug, Default)]
pub(super) enum ConnectType {
    /// The record is JSON, and has no schema.
    #[default]
    Unknown,
    /// It is as its format has it, but a date may be a number of days.
    Native,
    /// It is what it seems to be.
    Plain,
    /// It is the unscaled value of a decimal, in base64.
    Decimal {
        scale: i64,
    },
    /// It is a record of a `scale` and an unscaled `value`.
    VariableDecimal,
    Counted(Counting),
    Bytes,
    List(Box<Self>),
    /// It has the type of the values. Unless its keys are texts, it is written as a list of pairs.
    Map(Box<Self>),
    Struct(Vec<(String, Self)>),
}

impl ConnectType {
    fn of(schema: &Raw<'_>) -> Self {
        let text = |key| schema.member(key).and_then(Raw::text).unwrap_or_default();
        let parameter = |key| schema.member("parameters").and_then(|all| all.member(key)?.text());
        if let Some(fields) = schema.member("fields") {
            if text("name").ends_with(".VariableScaleDecimal") {
                return Self::VariableDecimal;
            }
            let member = |field: &Raw<'_>| Some((field.member("field")?.text()?.to_owned(), Self::of(field)));
            return Self::Struct(fields.items().iter().filter_map(member).collect());
        }
        if let Some(items) = schema.member("items") {
            return Self::List(Self::of(items).into());
        }
        if let Some(values) = schema.member("values") {
            return Self::Map(Self::of(values).into());
        }
        if text("name").ends_with(".Decimal")
            && let Some(scale) = parameter("scale").and_then(|scale| scale.parse().ok())
        {
            return Self::Decimal { scale };
        }
        match Counting::named(text("name")) {
            Some(counting) => Self::Counted(counting),
            None if text("type") == "bytes" => Self::Bytes,
            None => Self::Plain,
        }
    }

    /// The type of a member of an envelope, or of a column of a table's row.
    pub fn column(&self, name: &str) -> &Self {
        match self {
            Self::Struct(members) => members.iter().find(|(own, _)| own == name).map_or(&Self::Unknown, |(_, ty)| ty),
            Self::Map(values) => values,
            Self::Unknown | Self::Native => self,
            _ => &Self::Plain,
        }
    }

    /// The type of a value inside a column. With no schema, a text there is never taken for base64.
    pub fn member(&self, name: &str) -> &Self {
        match self.column(name) {
            Self::Unknown => &Self::Native,
            known => known,
        }
    }

    /// The type of an array's items. With no schema, only a field's `encoding` makes base64 of them.
    fn item(&self) -> &Self {
        match self {
            Self::List(item) => item,
            Self::Unknown | Self::Native => &Self::Native,
            _ => &Self::Plain,
        }
    }

    /// Sets a field to a value of this type.
    pub fn put(&self, field: usize, raw: &Raw<'_>, row: &mut Row<'_>) -> Result<(), Fault> {
        let decoded = self.decode(raw, &row.slots[field]).map_err(|cause| Fault::in_field(field, cause))?;
        row.put(field, decoded.as_ref().unwrap_or(raw))
    }

    /// Sets the fields that are wanted of a value of this type, and from inside it.
    pub fn pick(&self, wanted: &Wanted, raw: &Raw<'_>, row: &mut Row<'_>) -> Result<(), Fault> {
        for &field in &wanted.fields {
            self.put(field, raw, row)?;
        }
        match raw {
            Raw::Map(members) if !wanted.keys.is_empty() => {
                for (key, value) in members {
                    if let Some(child) = wanted.child(key) {
                        self.member(key).pick(child, value, row)?;
                    }
                }
                Ok(())
            }
            Raw::List(values) if !wanted.items.is_empty() => {
                for item in &wanted.items {
                    if let Some(value) = values.get(item.index) {
                        self.item().pick(&item.wanted, value, row)?;
                    }
                }
                Ok(())
            }
            _ => check_no_path_goes_on(wanted, raw),
        }
    }

    /// What a value stands for in a field, or `None` if it stands for itself.
    pub fn decode<'a>(&self, raw: &Raw<'a>, slot: &Slot) -> Result<Option<Raw<'a>>, String> {
        let decode = |ty: &Self, inner: &Raw<'a>| Ok(ty.decode(inner, slot)?.unwrap_or_else(|| inner.clone()));
        let decoded = match (self, raw) {
            (Self::Decimal { scale }, _) if let Some(text) = raw.text() => decimal_from_base64(text, *scale)?,
            (Self::VariableDecimal, _) if let Some(decimal) = raw.variable_scale_decimal()? => {
                Raw::Value(Value::Decimal(decimal))
            }
            // A field of text keeps the base64.
            (Self::Bytes, _)
                if *slot.ty.innermost() != Type::String
                    && let Some(text) = raw.text() =>
            {
                Raw::Value(Value::Bytes(from_base64(text)?.into()))
            }
            (Self::Counted(counting), _) if let Some(number) = raw.int() => Raw::Counted(number, *counting),
            (Self::Map(values), Raw::List(pairs)) => {
                let decode_pair = |pair: &Raw<'a>| match pair.items() {
                    [key, value] => Ok(Raw::List(vec![key.clone(), decode(values, value)?])),
                    _ => Ok(pair.clone()),
                };
                Raw::List(pairs.iter().map(decode_pair).collect::<Result<_, String>>()?)
            }
            (_, Raw::List(items)) => {
                Raw::List(items.iter().map(|item| decode(self.item(), item)).collect::<Result<_, String>>()?)
            }
            (Self::Struct(_) | Self::Map(_), Raw::Map(members)) => {
                let members = members.iter().map(|(key, value)| Ok((key.clone(), decode(self.member(key), value)?)));
                Raw::Map(members.collect::<Result<_, String>>()?)
            }
            _ => return self.guess(raw, slot),
        };
        Ok(Some(decoded))
    }

    /// What a single value stands for, by the type of its field.
    fn guess(&self, raw: &Raw<'_>, slot: &Slot) -> Result<Option<Raw<'static>>, String> {
        Ok(match (self, slot.ty.innermost()) {
            // MySQL has its booleans as numbers.
            (_, Type::Bool) if let Some(number @ (0 | 1)) = raw.int() => Some(Raw::Value(Value::Bool(number == 1))),
            (Self::Unknown | Self::Native, Type::Date) if !slot.scalar.has_pattern() => {
                raw.int().map(|days| Raw::Counted(days, Counting::Days))
            }
            (Self::Unknown, &Type::Decimal(_, scale))
                if slot.scalar.encoding.is_none()
                    && let Some(text) = raw.text()
                    && STANDARD.decode(text).is_ok() =>
            {
                if text.is_empty() || text.parse::<f64>().is_ok() {
                    let cure = "Give the field `encoding: base64`, or if the connector has `decimal.handling.mode=string`, \
                                `encoding: text`";
                    return Err(format!("{} may be digits or base64. {cure}", excerpt(text)));
                }
                if !slot.guesses_base64 {
                    let cure = "Give the field `encoding: base64`, and exactly the scale of its column";
                    return Err(format!("{} seems to be base64, and its record has no scale. {cure}", excerpt(text)));
                }
                slot.guessed_scale.get_or_init(|| scale);
                Some(decimal_from_base64(text, scale.into())?)
            }
            _ => None,
        })
    }
}

fn decimal_from_base64(text: &str, scale: i64) -> Result<Raw<'static>, String> {
    Ok(Raw::Value(Value::Decimal(decimal_from_bytes(&from_base64(text)?, scale)?)))
}

/// A record's key or value, and how that is written.
pub(super) struct Described<'a> {
    pub value: Raw<'a>,
    pub ty: &'a ConnectType,
}

impl<'a> Described<'a> {
    /// A value of a format that has types of its own.
    pub fn native(value: Raw<'a>) -> Self {
        Self { value, ty: &ConnectType::Native }
    }
}

/// What may be beside the `payload` of a wrapper.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrapper {
    /// A bare row may have a column of that name, so there is only its schema.
    Exact,
    /// No change event has a member of that name.
    Any,
}

/// The schema of the last JSON record that had one. Most records repeat it.
#[derive(Default)]
pub(super) struct ConnectSchema {
    text: Vec<u8>,
    ty: ConnectType,
}

impl ConnectSchema {
    /// Reads a JSON value, and takes any wrapper off.
    pub fn read_json(&mut self, text: &[u8], wrapper: Wrapper) -> Result<Described<'_>, Fault> {
        let bare = |value| Described { value, ty: &ConnectType::Unknown };
        if !text.trim_ascii_start().starts_with(b"{") {
            return Ok(bare(parse_tree(text)?));
        }
        let mut json = Jiter::new(text);
        let allowance = Allowance::new();
        let mut members: Vec<(Cow<'_, str>, Raw<'_>)> = Vec::new();
        let mut schema = None;
        let mut next_key = json.next_object()?.map(str::to_owned);
        while let Some(key) = next_key {
            let peek = json.peek()?;
            if key == "schema" && matches!(peek, Peek::Object | Peek::Null) {
                let start = json.current_index();
                json.known_skip(peek)?;
                schema = Some(json.slice_to_current(start));
            } else {
                members.push((key.into(), read_tree(&mut json, peek, &allowance, 0)?));
            }
            next_key = json.next_key()?.map(str::to_owned);
        }
        json.finish()?;

        let may_be_wrapper = wrapper == Wrapper::Any || (schema.is_some() && members.len() == 1);
        let payload = if may_be_wrapper { members.iter().position(|(key, _)| key == "payload") } else { None };
        let Some(position) = payload else {
            if let Some(column) = schema {
                members.push(("schema".into(), parse_tree(column)?));
            }
            return Ok(bare(Raw::Map(members)));
        };
        let (_, value) = members.swap_remove(position);
        match schema {
            None | Some(b"null") => Ok(bare(value)),
            Some(text) => Ok(Described { value, ty: self.type_of(text)? }),
        }
    }

    fn type_of(&mut self, text: &[u8]) -> Result<&ConnectType, Fault> {
        if self.text != text {
            *self = Self { ty: ConnectType::of(&parse_tree(text)?), text: text.to_vec() };
        }
        Ok(&self.ty)
    }
}
