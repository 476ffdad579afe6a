//! Reading values out of Arrow arrays.

use super::{decimal::Decimal, types::Type, value::Value};
use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
        StringArray, TimestampMicrosecondArray,
    },
    buffer::NullBuffer,
};

/// A *column* is a view of one Arrow array under Tine's type for it. The array is downcast once, so reading is cheap.
pub(crate) struct Column<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Typed<'a>,
}

enum Typed<'a> {
    Bool(&'a BooleanArray),
    Int(&'a Int64Array),
    Float(&'a Float64Array),
    String(&'a StringArray),
    Bytes(&'a BinaryArray),
    Date(&'a Date32Array),
    Timestamp(&'a TimestampMicrosecondArray),
    Decimal { units: &'a Decimal128Array, scale: u8 },
    Json(&'a StringArray),
    List { offsets: &'a [i32], items: Box<Column<'a>> },
}

impl<'a> Column<'a> {
    /// `array` must be of `ty.arrow()`, which building the topology has checked.
    pub fn new(array: &'a ArrayRef, ty: &Type) -> Self {
        let values = match ty {
            Type::Bool => Typed::Bool(array.as_boolean()),
            Type::Int => Typed::Int(array.as_primitive()),
            Type::Float => Typed::Float(array.as_primitive()),
            Type::String => Typed::String(array.as_string()),
            Type::Bytes => Typed::Bytes(array.as_binary()),
            Type::Date => Typed::Date(array.as_primitive()),
            Type::Timestamp => Typed::Timestamp(array.as_primitive()),
            Type::Decimal(_, scale) => Typed::Decimal { units: array.as_primitive(), scale: *scale },
            Type::Json => Typed::Json(array.as_string()),
            Type::List(item) => {
                let list = array.as_list::<i32>();
                Typed::List { offsets: list.value_offsets(), items: Box::new(Self::new(list.values(), item)) }
            }
        };
        Self { nulls: array.nulls(), values }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        match &self.values {
            Typed::Bool(array) => Value::Bool(array.value(row)),
            Typed::Int(array) => Value::Int(array.value(row)),
            Typed::Float(array) => Value::Float(array.value(row)),
            Typed::String(array) => Value::String(array.value(row).into()),
            Typed::Bytes(array) => Value::Bytes(array.value(row).into()),
            Typed::Date(array) => Value::Date(array.value(row)),
            Typed::Timestamp(array) => Value::Timestamp(array.value(row)),
            Typed::Decimal { units, scale } => Value::Decimal(Decimal { units: units.value(row), scale: *scale }),
            Typed::Json(array) => Value::Json(array.value(row).into()),
            Typed::List { offsets, items } => items.list(offsets[row]..offsets[row + 1]),
        }
    }

    /// The array itself, if it is text with no null.
    pub fn plain_text(&self) -> Option<&'a StringArray> {
        match self.values {
            Typed::String(array) if self.nulls.is_none() => Some(array),
            _ => None,
        }
    }

    fn list(&self, rows: std::ops::Range<i32>) -> Value<'a> {
        Value::List(rows.map(|row| self.get(row as usize)).collect())
    }
}
