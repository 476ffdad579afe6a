//! A value as its format has it, and how it becomes a value of a field's declared type.
//!
//! Readers build a tree of these only where they have no way to go straight into a column.

use super::{
    counted::{Counting, time_of_day},
    scalar::{Scalar, utf8},
    text::{write_json, write_plain},
    wire::decimal_from_bytes,
};
use crate::{
    base::excerpt,
    data::{Decimal, MICROS_A_DAY, Type, Value, WRITABLE_MICROS, show_time},
};
use std::{borrow::Cow, cell::Cell};

const MAX_DEPTH: usize = 200;
const MAX_VALUES: usize = 1 << 20;

/// A value of a record, before any conversion.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Raw<'a> {
    /// A single value, of the type that the format gives it. A JSON number is the text of a [`Value::Json`].
    Value(Value<'a>),
    /// A time with no zone, in microseconds since 1970. The field's `timezone` says which instant it is.
    LocalTime(i64),
    /// A number that the record's schema says is a date or a time.
    Counted(i64, Counting),
    List(Vec<Raw<'a>>),
    /// The keys and values of an object, record, message or map, in their order.
    Map(Vec<(Cow<'a, str>, Raw<'a>)>),
}

/// How many more values one record may unfold into. A few bytes can claim a billion nulls, or nest without end.
pub(super) struct Allowance {
    values_left: Cell<usize>,
}

impl Allowance {
    pub fn new() -> Self {
        Self { values_left: Cell::new(MAX_VALUES) }
    }

    /// Counts one value that lies `depth` levels down.
    #[inline]
    pub fn spend(&self, depth: usize) -> Result<(), String> {
        match self.values_left.get().checked_sub(1) {
            Some(left) if depth <= MAX_DEPTH => {
                self.values_left.set(left);
                Ok(())
            }
            _ => Err(format!("a record has at most {MAX_VALUES} values, and {MAX_DEPTH} levels")),
        }
    }
}

impl<'a> Raw<'a> {
    pub const NULL: Self = Self::Value(Value::Null);

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Value(Value::Null))
    }

    /// The first value under a key, if this is a map.
    pub fn member(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn member_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Map(members) = self else { return None };
        members.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The members of a map. Any other value has none.
    pub fn members(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Map(members) = self { members } else { &[] }
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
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

    /// What kind of value this is, for a message.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::List(_) => "a list",
            Self::Map(_) => "a record",
            Self::Value(_) | Self::LocalTime(_) | Self::Counted(..) => "a single value",
        }
    }

    /// This value as one of the type `ty`. A single value is converted as its text would be, by `scalar`.
    pub fn convert(&self, ty: &Type, scalar: &Scalar) -> Result<Value<'a>, String> {
        match (self, ty) {
            (Self::Value(Value::Null), _) => Ok(Value::Null),
            // A string that holds JSON stands for that JSON. Any other string stays a string.
            (Self::Value(Value::String(text)), Type::Json) if let Ok(json) = read_owned(text, scalar) => Ok(json),
            (_, Type::Json) => {
                let mut json = Vec::new();
                self.write_json(&mut json);
                Ok(Value::Json(String::from_utf8_lossy(&json).into_owned().into()))
            }
            (Self::List(items), Type::List(item_type)) => {
                let values = items.iter().map(|item| item.convert(item_type, scalar));
                Ok(Value::List(values.collect::<Result<_, _>>()?))
            }
            (Self::Map(_), _) if let Some(decimal) = self.variable_scale_decimal()? => {
                Self::Value(Value::Decimal(decimal)).convert(ty, scalar)
            }
            (Self::List(_) | Self::Map(_), _) | (_, Type::List(_)) => {
                Err(format!("expected {ty}, found {}. The type `json` takes any value", self.describe()))
            }
            (Self::LocalTime(micros), _) => read_owned(&local_text(*micros), scalar),
            (Self::Counted(number, counting), _) => Self::of_count(*number, *counting, ty)?.convert(ty, scalar),
            (Self::Value(value), _) => convert_single(value, ty, scalar),
        }
    }

    /// What a number that counts something is to a field of some type. A field of numbers gets the number itself.
    pub fn of_count(number: i64, counting: Counting, ty: &Type) -> Result<Self, String> {
        let check = |micros: i64| {
            if WRITABLE_MICROS.contains(&micros) {
                return Ok(micros);
            }
            Err("it is infinite, or outside the years 0 to 9999. To get the number that is sent, give the field the type `int`".to_owned())
        };
        Ok(match (counting, ty) {
            (_, Type::Int | Type::Float | Type::Decimal(..)) => Self::Value(Value::Int(number)),
            (Counting::Days, _) => {
                let cure = "If that does not count days, give it the type `timestamp` and a `unit`";
                check(number.saturating_mul(MICROS_A_DAY)).map_err(|cause| format!("{cause}. {cure}"))?;
                Self::Value(Value::Date(number as i32))
            }
            (Counting::LocalTime(unit), _) | (Counting::Time(unit) | Counting::TimeOfDay(unit), Type::Timestamp) => {
                Self::LocalTime(check(unit.to_micros(number))?)
            }
            (Counting::Time(unit), _) => Self::Value(Value::Timestamp(check(unit.to_micros(number))?)),
            (Counting::TimeOfDay(unit), _) => Self::Value(time_of_day(unit.to_micros(number)).into()),
        })
    }

    /// The decimal of a record that has a `scale` and an unscaled `value`, as Debezium and Confluent write one.
    pub fn variable_scale_decimal(&self) -> Result<Option<Decimal>, String> {
        let Some(scale) = self.member("scale").and_then(Self::int) else { return Ok(None) };
        let Some(value) = self.member("value") else { return Ok(None) };
        let scalar = Scalar::of(&Type::Bytes).map_err(|error| error.to_string())?;
        match value.convert(&Type::Bytes, &scalar)? {
            Value::Bytes(bytes) => decimal_from_bytes(&bytes, scale).map(Some),
            _ => Ok(None),
        }
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Value(value) => write_json(out, value, false),
            Self::LocalTime(micros) => write_json(out, &local_text(*micros).into(), false),
            Self::Counted(number, counting) => {
                Self::of_count(*number, *counting, &Type::Json)
                    .unwrap_or(Raw::Value(Value::Int(*number)))
                    .write_json(out);
            }
            Self::List(items) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    item.write_json(out);
                }
                out.push(b']');
            }
            Self::Map(members) => {
                out.push(b'{');
                for (index, (key, value)) in members.iter().enumerate() {
                    if index > 0 {
                        out.push(b',');
                    }
                    write_json(out, &Value::from(&**key), false);
                    out.push(b':');
                    value.write_json(out);
                }
                out.push(b'}');
            }
        }
    }
}

/// Converts a value that is not null to a type that is neither a list nor JSON.
#[inline]
fn convert_single<'a>(value: &Value<'a>, ty: &Type, scalar: &Scalar) -> Result<Value<'a>, String> {
    match value {
        Value::Bytes(bytes) if *ty == Type::Bytes => return Ok(Value::Bytes(bytes.clone())),
        Value::Bytes(bytes) => {
            return read_owned(utf8(bytes).map_err(|cause| format!("{cause}. The type `bytes` takes it"))?, scalar);
        }
        Value::Json(digits) => return scalar.read_number(digits.as_bytes()).map(Value::into_owned),
        _ => {}
    }
    let mut text = Vec::new();
    write_plain(&mut text, value);
    match (value, ty) {
        (Value::Timestamp(micros), _) if !WRITABLE_MICROS.contains(micros) => {
            Err(format!("{} is outside the years 0 to 9999", excerpt(text)))
        }
        // These skip their text, which a field's `format` would refuse.
        (Value::Timestamp(_), Type::Timestamp) | (Value::Date(_), Type::Date) => Ok(value.clone()),
        // Its digits are no base64, whatever the field's `encoding` says of texts.
        (Value::Decimal(_) | Value::Int(_) | Value::Float(_), Type::Decimal(..)) => {
            scalar.read_number(&text).map(Value::into_owned)
        }
        _ => read_owned(utf8(&text)?, scalar),
    }
}

#[inline]
fn read_owned(text: &str, scalar: &Scalar) -> Result<Value<'static>, String> {
    scalar.read(text).map(Value::into_owned)
}

/// A local time as text with no offset.
fn local_text(micros: i64) -> String {
    show_time(micros).trim_end_matches('Z').to_owned()
}
