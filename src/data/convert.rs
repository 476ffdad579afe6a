//! Conversions between Rust's own types and [`Value`]s, for users' functions.

use super::{decimal::Decimal, value::Value};
use std::borrow::Cow;

/// A Rust type that a [`Value`] can be read as, by [`Tuple::get`](crate::Tuple::get).
///
/// `bool`, `i64`, `f64`, [`Decimal`], `String` and `&str` are such types, and so are an `Option` or a `Vec` of one.
/// Read a date, a timestamp or bytes as a [`Value`].
pub trait FromValue<'a>: Sized {
    /// Gives `None` if the value is of another type. Only `Option` and `Value` take a null.
    fn from_value(value: Value<'a>) -> Option<Self>;
}

/// Converts both ways between a Rust type and the variant of [`Value`] that holds it.
macro_rules! convert_both_ways {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Value<'_> {
            fn from(value: $rust) -> Self {
                Self::$variant(value.into())
            }
        }

        impl FromValue<'_> for $rust {
            fn from_value(value: Value<'_>) -> Option<Self> {
                if let Value::$variant(value) = value { Some(value.into()) } else { None }
            }
        }
    )*};
}

convert_both_ways!(bool => Bool, i64 => Int, f64 => Float, Decimal => Decimal, String => String);

impl From<i32> for Value<'_> {
    fn from(number: i32) -> Self {
        Self::Int(number.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.into())
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> From<Vec<T>> for Value<'a> {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'a> FromValue<'a> for Value<'a> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        Some(value)
    }
}

impl<'a> FromValue<'a> for &'a str {
    fn from_value(value: Value<'a>) -> Option<Self> {
        match value {
            Value::String(Cow::Borrowed(text)) | Value::Json(Cow::Borrowed(text)) => Some(text),
            _ => None,
        }
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::List(items) = value { items.into_iter().map(T::from_value).collect() } else { None }
    }
}

/// The values of one row, as [`Collector::emit`](crate::Collector::emit) takes them: an array, a `Vec`, or a tuple of
/// up to six.
pub trait Row<'a> {
    /// The values in order.
    fn values(self) -> impl ExactSizeIterator<Item = Value<'a>>;
}

impl<'a, T: Into<Value<'a>>, const N: usize> Row<'a> for [T; N] {
    fn values(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.into_iter().map(Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> Row<'a> for Vec<T> {
    fn values(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.into_iter().map(Into::into)
    }
}

/// Makes a [`Row`] of a tuple, given the type parameter and the index of each of its items.
macro_rules! tuple_row {
    ($($item:ident $index:tt),*) => {
        impl<'a, $($item: Into<Value<'a>>),*> Row<'a> for ($($item,)*) {
            fn values(self) -> impl ExactSizeIterator<Item = Value<'a>> {
                IntoIterator::into_iter([$(self.$index.into()),*])
            }
        }
    };
}

tuple_row!();
tuple_row!(A 0);
tuple_row!(A 0, B 1);
tuple_row!(A 0, B 1, C 2);
tuple_row!(A 0, B 1, C 2, D 3);
tuple_row!(A 0, B 1, C 2, D 3, E 4);
tuple_row!(A 0, B 1, C 2, D 3, E 4, F 5);
