//! Reads one value of a declared type from its text, whichever format the text came in.
//!
//! A number that would lose digits is refused, unless its field says `round`.

use super::{
    field::{DecimalEncoding, InputField},
    time::TimeReader,
    wire::decimal_from_bytes,
};
use crate::{
    base::{Error, Result, excerpt},
    data::{ColumnBuilder, Decimal, Inexact, Type, Value},
};
use base64::{Engine, engine::general_purpose::STANDARD};

/// Reads a field's values, or the items of its lists.
#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    /// The field's type, or for a list that of its innermost items.
    pub(super) ty: Type,
    pub(super) encoding: Option<DecimalEncoding>,
    round: bool,
    time: TimeReader,
    /// The type is one that a spout's field declares, so widening it is a cure.
    is_declared: bool,
}

impl Scalar {
    /// The reader that a field with no options has.
    pub fn of(ty: &Type) -> Result<Self> {
        Ok(Self { is_declared: false, ..Self::new(&InputField::new("", ty.clone()))? })
    }

    /// Checks a field's type, and that each of its options has a meaning for that type.
    pub(super) fn new(field: &InputField) -> Result<Self> {
        field.ty.check()?;
        let ty = field.ty.innermost().clone();
        if let Some(option) = meaningless_option(field, &ty) {
            return Err(Error::invalid(format!("`{option}` has no meaning for the type {ty}. Remove it")));
        }
        Ok(Self { ty, encoding: field.encoding, round: field.round, time: TimeReader::new(field)?, is_declared: true })
    }

    pub(super) fn has_pattern(&self) -> bool {
        self.time.has_pattern()
    }

    #[inline(always)]
    fn is_base64(&self) -> bool {
        self.encoding == Some(DecimalEncoding::Base64)
    }

    /// Reads a value from its text. Only a string keeps the spaces around it.
    #[inline]
    pub fn read<'a>(&self, text: &'a str) -> Result<Value<'a>, String> {
        match self.ty {
            Type::String => Ok(Value::String(text.into())),
            _ => self.read_typed(text.trim_ascii()),
        }
    }

    fn read_typed<'a>(&self, text: &'a str) -> Result<Value<'a>, String> {
        match self.ty {
            Type::Decimal(_, scale) if self.is_base64() => {
                let bytes = from_base64(text)?;
                if bytes.is_empty() {
                    return Err(self.inexact(&bytes, Inexact::NotANumber));
                }
                self.read_exact(decimal_from_bytes(&bytes, scale.into())?.to_string().as_bytes())
            }
            Type::Int | Type::Decimal(..) => self.read_exact(text.as_bytes()),
            Type::Float => self.read_float(text),
            Type::Timestamp => self.time.timestamp(text).map(Value::Timestamp),
            Type::Date => self.time.date(text).map(Value::Date),
            Type::Bool if text.eq_ignore_ascii_case("true") => Ok(Value::Bool(true)),
            Type::Bool if text.eq_ignore_ascii_case("false") => Ok(Value::Bool(false)),
            Type::Bool => Err(format!("{} is neither true nor false", excerpt(text))),
            Type::Bytes => Ok(Value::Bytes(from_base64(text)?.into())),
            Type::Json if serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() => {
                Err(format!("{} is not JSON", excerpt(text)))
            }
            Type::Json => Ok(json_value(text)),
            Type::String | Type::List(_) => Ok(Value::String(text.into())),
        }
    }

    /// The fast path of [`Self::read`]: appends an integer, decimal or timestamp that has the usual spelling.
    ///
    /// If it gives false, it has appended nothing, and the text may still be good.
    #[inline(always)]
    pub(super) fn push_usual(&self, text: &[u8], column: &mut ColumnBuilder) -> bool {
        let pushed = match self.ty {
            Type::Int => Decimal::parse_plain(text, 0).and_then(|number| column.push_int(number.units as i64)),
            Type::Decimal(precision, scale) if !self.is_base64() => {
                let number = Decimal::parse_plain(text, scale).filter(|number| number.fits(precision));
                number.and_then(|number| column.push_units(number.units))
            }
            Type::Timestamp => self.time.usual_timestamp(text).and_then(|micros| column.push_int(micros)),
            _ => None,
        };
        pushed.is_some()
    }

    /// Reads the digits of a JSON number.
    #[inline]
    pub(super) fn read_number<'a>(&self, digits: &'a [u8]) -> Result<Value<'a>, String> {
        match self.ty {
            Type::Int | Type::Decimal(..) => self.read_exact(digits),
            Type::Bytes => Err(format!("expected base64 text, found the number {}", excerpt(digits))),
            _ => self.read(utf8(digits)?),
        }
    }

    /// Reads a decimal, or else an integer.
    #[inline]
    fn read_exact(&self, digits: &[u8]) -> Result<Value<'static>, String> {
        let value = if let Type::Decimal(precision, scale) = self.ty {
            parse_decimal(digits, precision, scale, self.round)
        } else {
            parse_int(digits, self.round)
        };
        value.map_err(|why| self.inexact(digits, why))
    }

    fn read_float(&self, text: &str) -> Result<Value<'static>, String> {
        let number: f64 = text.parse().map_err(|_| self.inexact(text.as_bytes(), Inexact::NotANumber))?;
        let digits = text.trim_start_matches(['-', '+', '0']);
        // The text `inf` is a float, but digits that overflow to it are not.
        if number.is_infinite() && digits.contains(|c: char| c.is_ascii_digit()) {
            return Err(self.inexact(text.as_bytes(), Inexact::TooLarge));
        }
        // A fraction is known to be approximate, but a long integer is most likely an id.
        let is_long_integer = digits.len() > 15 && digits.bytes().all(|byte| byte.is_ascii_digit());
        if is_long_integer && !self.round && number.abs().to_string() != digits {
            return Err(self.inexact(text.as_bytes(), Inexact::LosesDigits));
        }
        Ok(Value::Float(number))
    }

    #[cold]
    fn inexact(&self, text: &[u8], why: Inexact) -> String {
        let text = excerpt(text);
        let ty = &self.ty;
        let (cause, cure) = match why {
            Inexact::NotANumber => return format!("{text} is not a number"),
            Inexact::LosesDigits => {
                (format!("{text} would lose digits as {ty}"), "Widen the type, or set `round: true`")
            }
            Inexact::TooLarge => (format!("{text} is too large for {ty}"), "Widen the type"),
        };
        if self.is_declared { format!("{cause}. {cure}") } else { cause }
    }
}

/// The first option of a field that its innermost type `ty` has no use for.
fn meaningless_option(field: &InputField, ty: &Type) -> Option<&'static str> {
    let is_number = matches!(ty, Type::Int | Type::Float | Type::Decimal(..));
    let is_time = matches!(ty, Type::Date | Type::Timestamp);
    if field.round && !is_number {
        Some("round")
    } else if field.unit.is_some() && *ty != Type::Timestamp {
        Some("unit")
    } else if field.format.is_some() && !is_time {
        Some("format")
    } else if field.timezone.is_some() && !is_time {
        Some("timezone")
    } else if field.encoding.is_some() && !matches!(ty, Type::Decimal(..)) {
        Some("encoding")
    } else {
        None
    }
}

pub(super) fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    STANDARD.decode(text).map_err(|_| format!("{} is not base64", excerpt(text)))
}

#[inline]
fn parse_decimal(digits: &[u8], precision: u8, scale: u8, round: bool) -> Result<Value<'static>, Inexact> {
    let number = Decimal::parse(digits, scale, round)?;
    if number.fits(precision) { Ok(Value::Decimal(number)) } else { Err(Inexact::TooLarge) }
}

#[inline]
fn parse_int(digits: &[u8], round: bool) -> Result<Value<'static>, Inexact> {
    let number = Decimal::parse(digits, 0, round)?;
    i64::try_from(number.units).map(Value::Int).map_err(|_| Inexact::TooLarge)
}

/// Valid JSON as a value on one line. Its line breaks are all between tokens, so spaces can stand for them.
pub(super) fn json_value(text: &str) -> Value<'_> {
    match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
        None => Value::Json(text.into()),
        Some(_) => Value::Json(text.replace(['\n', '\r'], " ").into()),
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    std::str::from_utf8(bytes).map_err(|error| format!("not UTF-8 text, at byte {}", error.valid_up_to() + 1))
}

/// Microseconds since 1970, from any form that a timestamp field reads.
pub(crate) fn parse_timestamp(text: &str) -> Option<i64> {
    Scalar::of(&Type::Timestamp).ok()?.time.timestamp(text.trim_ascii()).ok()
}

/// A value of a type from JSON that is already parsed.
pub(crate) fn from_json(json: &serde_json::Value, ty: &Type) -> Result<Value<'static>> {
    use serde_json::Value as Json;
    let read = |text: &str| Scalar::of(ty)?.read(text).map(Value::into_owned).map_err(Error::failed);
    match (json, ty) {
        (Json::Null, _) => Ok(Value::Null),
        (_, Type::Json) => Ok(Value::Json(json.to_string().into())),
        (Json::Array(items), Type::List(item_type)) => {
            items.iter().map(|item| from_json(item, item_type)).collect::<Result<_>>().map(Value::List)
        }
        (Json::Array(_) | Json::Object(_), _) | (_, Type::List(_)) => {
            Err(Error::failed(format!("{} is not of the type {ty}", excerpt(json.to_string()))))
        }
        (Json::String(text), _) => read(text),
        (Json::Bool(_) | Json::Number(_), _) => read(&json.to_string()),
    }
}
