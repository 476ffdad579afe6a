//! Reading values out of Arrow arrays, and building arrays from values.

use super::{decimal::Decimal, types::Type, value::Value};
use crate::base::{Error, Result};
use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array,
        ListArray, NullBufferBuilder, StringArray, TimestampMicrosecondArray,
    },
    buffer::{NullBuffer, OffsetBuffer},
    datatypes::Field as ArrowField,
};
use std::sync::Arc;

/// An array, downcast once so that reading a row is cheap.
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
    Decimal(&'a Decimal128Array, u8),
    Json(&'a StringArray),
    List(&'a [i32], Box<Column<'a>>),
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
            Type::Decimal(_, scale) => Typed::Decimal(array.as_primitive(), *scale),
            Type::Json => Typed::Json(array.as_string()),
            Type::List(item) => {
                let list = array.as_list::<i32>();
                Typed::List(list.value_offsets(), Box::new(Self::new(list.values(), item)))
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
            Typed::Decimal(array, scale) => Value::Decimal(Decimal { units: array.value(row), scale: *scale }),
            Typed::Json(array) => Value::Json(array.value(row).into()),
            Typed::List(offsets, items) => items.list(offsets[row]..offsets[row + 1]),
        }
    }

    /// The array itself, if it is text with no null.
    pub fn plain_text(&self) -> Option<&'a StringArray> {
        if let (Typed::String(array), None) = (&self.values, self.nulls) { Some(array) } else { None }
    }

    fn list(&self, rows: std::ops::Range<i32>) -> Value<'a> {
        Value::List(rows.map(|row| self.get(row as usize)).collect())
    }
}

/// Unlike Arrow's builders, this one can take rows back: a record may turn out bad at its last field.
pub(crate) struct ColumnBuilder {
    ty: Type,
    rows: usize,
    /// The rows that are null, in order.
    nulls: Vec<u32>,
    values: Values,
}

enum Values {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Date(Vec<i32>),
    Decimal(Vec<i128>),
    Bytes(Vec<i32>, Vec<u8>),
    List(Vec<i32>, Box<ColumnBuilder>),
}

impl ColumnBuilder {
    pub fn new(ty: &Type, rows: usize) -> Self {
        let offsets = || {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0);
            offsets
        };
        let values = match ty {
            Type::Bool => Values::Bool(Vec::with_capacity(rows)),
            Type::Int | Type::Timestamp => Values::Int(Vec::with_capacity(rows)),
            Type::Float => Values::Float(Vec::with_capacity(rows)),
            Type::Date => Values::Date(Vec::with_capacity(rows)),
            Type::Decimal(..) => Values::Decimal(Vec::with_capacity(rows)),
            Type::String | Type::Bytes | Type::Json => Values::Bytes(offsets(), Vec::with_capacity(rows * 8)),
            Type::List(item) => Values::List(offsets(), Box::new(Self::new(item, rows))),
        };
        Self { ty: ty.clone(), rows: 0, nulls: Vec::new(), values }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// The last value of a column of integers or timestamps. A null is 0.
    pub fn last_int(&self) -> Option<i64> {
        if let Values::Int(values) = &self.values { values.last().copied() } else { None }
    }

    pub fn ends_with_null(&self) -> bool {
        self.nulls.last().is_some_and(|&row| row as usize + 1 == self.rows)
    }

    /// Appends a value, which must be null or of this column's type.
    #[inline(always)]
    pub fn push(&mut self, value: &Value<'_>) -> Result<()> {
        match (&mut self.values, value) {
            (_, Value::Null) => {
                self.push_null();
                return Ok(());
            }
            (Values::Bool(values), Value::Bool(value)) => values.push(*value),
            (Values::Int(values), Value::Int(value) | Value::Timestamp(value)) => values.push(*value),
            (Values::Float(values), Value::Float(value)) => values.push(*value),
            (Values::Date(values), Value::Date(value)) => values.push(*value),
            (Values::Decimal(values), Value::Decimal(value)) => values.push(value.units),
            (Values::Bytes(offsets, bytes), Value::String(text) | Value::Json(text)) => {
                bytes.extend_from_slice(text.as_bytes());
                offsets.push(offset(bytes.len())?);
            }
            (Values::Bytes(offsets, bytes), Value::Bytes(value)) => {
                bytes.extend_from_slice(value);
                offsets.push(offset(bytes.len())?);
            }
            (Values::List(offsets, items), Value::List(values)) => {
                items.extend(values)?;
                offsets.push(offset(items.len())?);
            }
            _ => return Err(self.mismatch()),
        }
        self.rows += 1;
        Ok(())
    }

    /// Appends to a column of text. Finishing it checks that the bytes are UTF-8.
    #[inline(always)]
    pub fn push_ascii(&mut self, text: &[u8]) -> Option<()> {
        let Values::Bytes(offsets, bytes) = &mut self.values else { return None };
        offsets.push(i32::try_from(bytes.len() + text.len()).ok()?);
        bytes.extend_from_slice(text);
        self.rows += 1;
        Some(())
    }

    /// Appends to a column of integers or timestamps.
    #[inline(always)]
    pub fn push_int(&mut self, number: i64) -> Option<()> {
        let Values::Int(values) = &mut self.values else { return None };
        values.push(number);
        self.rows += 1;
        Some(())
    }

    /// Appends to a column of decimals.
    #[inline(always)]
    pub fn push_units(&mut self, units: i128) -> Option<()> {
        let Values::Decimal(values) = &mut self.values else { return None };
        values.push(units);
        self.rows += 1;
        Some(())
    }

    #[cold]
    fn mismatch(&self) -> Error {
        Error::failed(format!("a value is not of its field's type, {}", self.ty))
    }

    fn extend(&mut self, values: &[Value<'_>]) -> Result<()> {
        values.iter().try_for_each(|value| self.push(value))
    }

    pub fn push_null(&mut self) {
        self.nulls.push(self.rows as u32);
        self.resize(self.rows + 1);
    }

    pub fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(self.nulls.partition_point(|&row| (row as usize) < rows));
        self.resize(self.rows.min(rows));
    }

    fn resize(&mut self, rows: usize) {
        self.rows = rows;
        let resize_offsets = |offsets: &mut Vec<i32>| {
            offsets.resize(rows + 1, offsets[offsets.len() - 1]);
            offsets[rows] as usize
        };
        match &mut self.values {
            Values::Bool(values) => values.resize(rows, false),
            Values::Int(values) => values.resize(rows, 0),
            Values::Float(values) => values.resize(rows, 0.0),
            Values::Date(values) => values.resize(rows, 0),
            Values::Decimal(values) => values.resize(rows, 0),
            Values::Bytes(offsets, bytes) => bytes.truncate(resize_offsets(offsets)),
            Values::List(offsets, items) => items.truncate(resize_offsets(offsets)),
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let (mut valid, arrow) = (NullBufferBuilder::new_with_len(self.rows), self.ty.arrow());
        self.nulls.iter().for_each(|&row| valid.set_bit(row as usize, false));
        let nulls = valid.finish();
        Ok(match self.values {
            Values::Bool(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
            Values::Int(values) if self.ty == Type::Int => Arc::new(Int64Array::new(values.into(), nulls)),
            Values::Int(values) => Arc::new(TimestampMicrosecondArray::new(values.into(), nulls).with_data_type(arrow)),
            Values::Float(values) => Arc::new(Float64Array::new(values.into(), nulls)),
            Values::Date(values) => Arc::new(Date32Array::new(values.into(), nulls)),
            Values::Decimal(values) => Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(arrow)),
            Values::Bytes(offsets, bytes) if self.ty == Type::Bytes => {
                Arc::new(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?)
            }
            Values::Bytes(offsets, bytes) => {
                Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?)
            }
            Values::List(offsets, items) => {
                let item = Arc::new(ArrowField::new_list_field(items.ty.arrow(), true));
                Arc::new(ListArray::try_new(item, OffsetBuffer::new(offsets.into()), items.finish()?, nulls)?)
            }
        })
    }
}

#[inline]
fn offset(length: usize) -> Result<i32> {
    i32::try_from(length).map_err(|_| Error::failed("one field of a chunk holds over 2 GiB. Lower `batch.max_bytes`"))
}
