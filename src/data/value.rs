//! One value of one field, borrowed where it can be.

use super::{decimal::Decimal, types::Type};
use crate::base::{Error, Result, excerpt};
use serde::de::IgnoredAny;
use std::borrow::Cow;

/// One value of one field. Text and bytes are borrowed from the batch where they can be.
///
/// Rust's own types convert with [`From`], as in `Value::from("a")` or `Value::from(None::<i64>)`, and back with
/// [`FromValue`](crate::FromValue).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value. It fits a field of any type.
    Null,
    /// A value of [`Type::Bool`].
    Bool(bool),
    /// A value of [`Type::Int`].
    Int(i64),
    /// A value of [`Type::Float`].
    Float(f64),
    /// A value of [`Type::String`].
    String(Cow<'a, str>),
    /// A value of [`Type::Bytes`].
    Bytes(Cow<'a, [u8]>),
    /// A value of [`Type::Date`], in days since 1970-01-01.
    Date(i32),
    /// A value of [`Type::Timestamp`], in microseconds since 1970-01-01T00:00:00Z.
    Timestamp(i64),
    /// A value of [`Type::Decimal`].
    Decimal(Decimal),
    /// A value of [`Type::Json`], as its text.
    Json(Cow<'a, str>),
    /// A value of [`Type::List`]. Its items have one type, and any of them may be null.
    List(Vec<Value<'a>>),
}

impl Value<'_> {
    /// Whether this is [`Value::Null`].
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

    /// The cases of [`Self::conform`] that need more than a look at the variant.
    fn convert(self, ty: &Type) -> Result<Self> {
        match (&self, ty) {
            (Self::List(items), Type::List(item_type)) => {
                let items = items.iter().map(|item| item.clone().conform(item_type)).collect::<Result<_>>()?;
                return Ok(Self::List(items));
            }
            (Self::Decimal(number), &Type::Decimal(precision, scale)) => {
                if let Ok(rescaled) = Decimal::parse(number.to_string().as_bytes(), scale, false)
                    && rescaled.fits(precision)
                {
                    return Ok(Self::Decimal(rescaled));
                }
            }
            (Self::Json(text), Type::Json) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
                // Sinks write the text as it is, and a record must stay on one line.
                return Ok(Self::Json(text.replace(['\n', '\r'], " ").into()));
            }
            _ => {}
        }
        Err(Error::failed(format!("{} is not of the type {ty}", excerpt(format!("{self:?}")))))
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
