//! One value of one field, borrowed where it can be.

use super::{decimal::Decimal, types::Type};
use crate::base::{Error, Result, excerpt};
use std::borrow::Cow;

/// One value of one field. It borrows from its chunk where it can.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value. It fits a field of any type.
    Null,
    /// Of [`Type::Bool`].
    Bool(bool),
    /// Of [`Type::Int`].
    Int(i64),
    /// Of [`Type::Float`].
    Float(f64),
    /// Of [`Type::String`].
    String(Cow<'a, str>),
    /// Of [`Type::Bytes`].
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01T00:00:00Z.
    Timestamp(i64),
    /// Of [`Type::Decimal`].
    Decimal(Decimal),
    /// The text of a JSON value.
    Json(Cow<'a, str>),
    /// Of [`Type::List`].
    List(Vec<Value<'a>>),
}

impl Value<'_> {
    /// Whether it is [`Value::Null`].
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Checks a value that a user's code made against its field's type. A decimal is brought to the field's scale.
    #[inline]
    pub(crate) fn conform(self, ty: &Type) -> Result<Self> {
        match (self, ty) {
            (value @ Self::Null, _)
            | (value @ Self::Bool(_), Type::Bool)
            | (value @ Self::Int(_), Type::Int)
            | (value @ Self::Float(_), Type::Float)
            | (value @ Self::String(_), Type::String)
            | (value @ Self::Bytes(_), Type::Bytes)
            | (value @ Self::Date(_), Type::Date)
            | (value @ Self::Timestamp(_), Type::Timestamp) => Ok(value),
            (other, _) => other.convert(ty),
        }
    }

    fn convert(self, ty: &Type) -> Result<Self> {
        let converted = match (&self, ty) {
            (Self::List(items), Type::List(ty)) => {
                return items.iter().map(|item| item.clone().conform(ty)).collect::<Result<_>>().map(Self::List);
            }
            (Self::Decimal(number), &Type::Decimal(precision, scale)) => {
                let number = Decimal::parse(number.to_string().as_bytes(), scale, false).ok();
                number.filter(|number| number.fits(precision)).map(Self::Decimal)
            }
            (Self::Json(text), Type::Json) => serde_json::from_str::<serde::de::IgnoredAny>(text)
                .ok()
                .map(|_| Self::Json(text.replace(['\n', '\r'], " ").into())),
            _ => None,
        };
        converted.ok_or_else(|| Error::failed(format!("{} is not of the type {ty}", excerpt(format!("{self:?}")))))
    }

    /// The same value, borrowing nothing.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::String(text) => Value::String(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Date(days) => Value::Date(days),
            Self::Timestamp(micros) => Value::Timestamp(micros),
            Self::Decimal(value) => Value::Decimal(value),
            Self::Json(text) => Value::Json(text.into_owned().into()),
            Self::List(items) => Value::List(items.into_iter().map(Value::into_owned).collect()),
        }
    }
}
