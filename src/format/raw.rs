//! A value as its format has it, before it becomes a field of a declared type.

use super::{
    scalar::{Scalar, utf8},
    text::{write_json, write_plain},
};
use crate::{
    base::excerpt,
    data::{Decimal, Type, Value, WRITABLE_MICROS},
};
use std::{borrow::Cow, cell::Cell};

const MAX_DEPTH: usize = 200;
const MAX_VALUES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Raw<'a> {
    /// Of the type that the format gives it. A JSON number is the text of a [`Value::Json`].
    Value(Value<'a>),
    /// Microseconds on the clocks of some zone.
    LocalTime(i64),
    List(Vec<Raw<'a>>),
    Map(Vec<(Cow<'a, str>, Raw<'a>)>),
}

/// Bounds what one record may unfold into.
pub(super) struct Allowance(Cell<usize>);

impl Allowance {
    pub fn new() -> Self {
        Self(Cell::new(MAX_VALUES))
    }

    /// For one value, so many levels down.
    #[inline]
    pub fn spend(&self, depth: usize) -> Result<(), String> {
        match self.0.get().checked_sub(1) {
            Some(left) if depth <= MAX_DEPTH => {
                self.0.set(left);
                Ok(())
            }
            _ => Err(format!("a record has at most {MAX_VALUES} values, and {MAX_DEPTH} levels")),
        }
    }
}

/// From big-endian two's complement, as Avro, Debezium and Confluent's Protobuf write decimals.
pub(super) fn unscaled(bytes: &[u8], scale: i64) -> Result<Decimal, String> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    let units = bytes.iter().try_fold(sign, |units: i128, &byte| Some(units.checked_mul(256)? | i128::from(byte)));
    let units =
        units.and_then(|units| units.checked_mul(10_i128.checked_pow(scale.min(0).unsigned_abs().try_into().ok()?)?));
    let decimal = units.zip(u8::try_from(scale.max(0)).ok()).map(|(units, scale)| Decimal { units, scale });
    decimal.ok_or_else(|| "its decimal has more than 38 digits".to_owned())
}

impl<'a> Raw<'a> {
    pub const NULL: Self = Self::Value(Value::Null);

    pub fn member(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn members(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Map(members) = self { members } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Value(Value::String(text)) = self { Some(text) } else { None }
    }

    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Value(Value::Int(number)) => Some(*number),
            Self::Value(Value::Json(digits)) => digits.parse().ok(),
            _ => None,
        }
    }

    fn write_json(&self, out: &mut Vec<u8>) {
        let mut each = |ends: &[u8; 2], all: &mut dyn Iterator<Item = (Option<&str>, &Self)>| {
            out.push(ends[0]);
            for (index, (key, value)) in all.enumerate() {
                out.extend((index > 0).then_some(b','));
                key.inspect(|key| write_json(out, &Value::from(*key), false));
                out.extend(key.map(|_| b':'));
                value.write_json(out);
            }
            out.push(ends[1]);
        };
        match self {
            Self::List(items) => each(b"[]", &mut items.iter().map(|item| (None, item))),
            Self::Map(members) => each(b"{}", &mut members.iter().map(|(key, value)| (Some(&**key), value))),
            Self::Value(value) => write_json(out, value, false),
            Self::LocalTime(micros) => write_json(out, &local_text(*micros).into(), false),
        }
    }

    /// As a value of a field's type, by the same rules as for text.
    pub fn convert(&self, ty: &Type, scalar: &Scalar) -> Result<Value<'a>, String> {
        let read = |text: &str| scalar.read(text).map(Value::into_owned);
        match (self, ty) {
            (Self::Value(Value::Null), _) => Ok(Value::Null),
            (Self::Value(Value::String(text)), Type::Json) if let Ok(json) = read(text) => Ok(json),
            (_, Type::Json) => {
                let mut json = Vec::new();
                self.write_json(&mut json);
                Ok(Value::Json(String::from_utf8_lossy(&json).into_owned().into()))
            }
            (Self::List(items), Type::List(item)) => {
                items.iter().map(|each| each.convert(item, scalar)).collect::<Result<_, _>>().map(Value::List)
            }
            (Self::Map(_), _) if let Some(decimal) = self.scaled()? => {
                Self::Value(Value::Decimal(decimal)).convert(ty, scalar)
            }
            (Self::List(_) | Self::Map(_), _) | (_, Type::List(_)) => {
                Err(format!("expected {ty}, found {}. The type `json` takes any value", self.describe()))
            }
            (Self::LocalTime(micros), _) => read(&local_text(*micros)),
            (Self::Value(Value::Bytes(bytes)), Type::Bytes) => Ok(Value::Bytes(bytes.clone())),
            (Self::Value(Value::Bytes(bytes)), _) => read(utf8(bytes)?),
            (Self::Value(Value::Json(digits)), _) => scalar.read_number(digits.as_bytes()).map(Value::into_owned),
            (Self::Value(value), _) => {
                let mut text = Vec::new();
                write_plain(&mut text, value);
                match (value, ty) {
                    (Value::Timestamp(micros), _) if !WRITABLE_MICROS.contains(micros) => {
                        Err(format!("{} is outside the years 0 to 9999", excerpt(text)))
                    }
                    (Value::Timestamp(_), Type::Timestamp) | (Value::Date(_), Type::Date) => Ok(value.clone()),
                    _ => read(utf8(&text)?),
                }
            }
        }
    }

    /// The decimal of a record that has a `scale` and an unscaled `value`.
    fn scaled(&self) -> Result<Option<Decimal>, String> {
        let (Some(scale), Some(value)) = (self.member("scale").and_then(Self::int), self.member("value")) else {
            return Ok(None);
        };
        match value.convert(&Type::Bytes, &Scalar::of(&Type::Bytes).map_err(|error| error.to_string())?)? {
            Value::Bytes(bytes) => unscaled(&bytes, scale).map(Some),
            _ => Ok(None),
        }
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::List(_) => "a list",
            Self::Map(_) => "a record",
            Self::Value(_) | Self::LocalTime(_) => "a single value",
        }
    }
}

fn local_text(micros: i64) -> String {
    crate::data::show_time(micros).trim_end_matches('Z').to_owned()
}
