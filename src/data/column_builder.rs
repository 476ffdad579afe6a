//! Building Arrow arrays from values.

use super::{types::Type, value::Value};
use crate::base::{Error, Result};
use arrow::{
    array::{
        ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray,
        NullBufferBuilder, StringArray, TimestampMicrosecondArray,
    },
    buffer::OffsetBuffer,
    datatypes::Field as ArrowField,
};
use std::sync::Arc;

/// Builds one Arrow array, a value at a time.
///
/// Unlike Arrow's builders, this one can take rows back: a record may turn out bad at its last field.
pub(crate) struct ColumnBuilder {
    ty: Type,
    rows: usize,
    /// The rows that are null, in order.
    nulls: Vec<u32>,
    values: Values,
}

/// A slot for every row. The slot of a null holds zero, or nothing.
enum Values {
    Bool(Vec<bool>),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Date(Vec<i32>),
    Decimal(Vec<i128>),
    /// Text, JSON or bytes. Row `n` is `bytes[offsets[n]..offsets[n + 1]]`, as in Arrow.
    Bytes {
        offsets: Vec<i32>,
        bytes: Vec<u8>,
    },
    List {
        offsets: Vec<i32>,
        items: Box<ColumnBuilder>,
    },
}

impl ColumnBuilder {
    /// An empty column with room for `rows` rows.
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
            Type::String | Type::Bytes | Type::Json => {
                Values::Bytes { offsets: offsets(), bytes: Vec::with_capacity(rows * 8) }
            }
            Type::List(item) => Values::List { offsets: offsets(), items: Box::new(Self::new(item, rows)) },
        };
        Self { ty: ty.clone(), rows: 0, nulls: Vec::new(), values }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// About how many bytes the column takes besides the slots of its rows.
    #[inline]
    pub fn variable_bytes(&self) -> usize {
        match &self.values {
            Values::Bytes { bytes, .. } => bytes.len(),
            Values::List { items, .. } => items.len() * size_of::<i64>() + items.variable_bytes(),
            _ => 0,
        }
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
            (Values::Bytes { offsets, bytes }, Value::String(text) | Value::Json(text)) => {
                bytes.extend_from_slice(text.as_bytes());
                offsets.push(offset(bytes.len())?);
            }
            (Values::Bytes { offsets, bytes }, Value::Bytes(value)) => {
                bytes.extend_from_slice(value);
                offsets.push(offset(bytes.len())?);
            }
            (Values::List { offsets, items }, Value::List(values)) => {
                items.extend(values)?;
                offsets.push(offset(items.len())?);
            }
            _ => return Err(self.mismatch()),
        }
        self.rows += 1;
        Ok(())
    }

    /// Appends to a column of text. [`Self::finish`] checks that the bytes are UTF-8.
    ///
    /// Gives `None` if the column is of another type, or full.
    #[inline(always)]
    pub fn push_ascii(&mut self, text: &[u8]) -> Option<()> {
        let Values::Bytes { offsets, bytes } = &mut self.values else { return None };
        offsets.push(i32::try_from(bytes.len() + text.len()).ok()?);
        bytes.extend_from_slice(text);
        self.rows += 1;
        Some(())
    }

    /// Appends to a column of integers or timestamps. Gives `None` if the column is of another type.
    #[inline(always)]
    pub fn push_int(&mut self, number: i64) -> Option<()> {
        let Values::Int(values) = &mut self.values else { return None };
        values.push(number);
        self.rows += 1;
        Some(())
    }

    /// Appends to a column of decimals, in units of its scale. Gives `None` if the column is of another type.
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

    /// Appends a list's items. The recursion of [`Self::push`] goes through here, so that `push` can be inlined.
    fn extend(&mut self, values: &[Value<'_>]) -> Result<()> {
        for value in values {
            self.push(value)?;
        }
        Ok(())
    }

    pub fn push_null(&mut self) {
        self.nulls.push(self.rows as u32);
        self.resize(self.rows + 1);
    }

    /// Takes back all but the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        let nulls_kept = self.nulls.partition_point(|&row| (row as usize) < rows);
        self.nulls.truncate(nulls_kept);
        self.resize(self.rows.min(rows));
    }

    /// Drops the last slots, or adds empty ones.
    fn resize(&mut self, rows: usize) {
        self.rows = rows;
        match &mut self.values {
            Values::Bool(values) => values.resize(rows, false),
            Values::Int(values) => values.resize(rows, 0),
            Values::Float(values) => values.resize(rows, 0.0),
            Values::Date(values) => values.resize(rows, 0),
            Values::Decimal(values) => values.resize(rows, 0),
            Values::Bytes { offsets, bytes } => bytes.truncate(resize_offsets(offsets, rows)),
            Values::List { offsets, items } => items.truncate(resize_offsets(offsets, rows)),
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        let arrow = self.ty.arrow();
        let mut valid = NullBufferBuilder::new_with_len(self.rows);
        for &row in &self.nulls {
            valid.set_bit(row as usize, false);
        }
        let nulls = valid.finish();
        Ok(match self.values {
            Values::Bool(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
            Values::Int(values) if self.ty == Type::Int => Arc::new(Int64Array::new(values.into(), nulls)),
            Values::Int(values) => Arc::new(TimestampMicrosecondArray::new(values.into(), nulls).with_data_type(arrow)),
            Values::Float(values) => Arc::new(Float64Array::new(values.into(), nulls)),
            Values::Date(values) => Arc::new(Date32Array::new(values.into(), nulls)),
            Values::Decimal(values) => Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(arrow)),
            Values::Bytes { offsets, bytes } if self.ty == Type::Bytes => {
                Arc::new(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?)
            }
            Values::Bytes { offsets, bytes } => {
                Arc::new(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?)
            }
            Values::List { offsets, items } => {
                let item = Arc::new(ArrowField::new_list_field(items.ty.arrow(), true));
                Arc::new(ListArray::try_new(item, OffsetBuffer::new(offsets.into()), items.finish()?, nulls)?)
            }
        })
    }
}

/// Makes `offsets` describe `rows` rows, of which new ones are empty. Gives where the last row ends.
fn resize_offsets(offsets: &mut Vec<i32>, rows: usize) -> usize {
    let end = offsets[offsets.len() - 1];
    offsets.resize(rows + 1, end);
    offsets[rows] as usize
}

/// A length as one of Arrow's 32-bit offsets.
#[inline]
fn offset(length: usize) -> Result<i32> {
    i32::try_from(length).map_err(|_| Error::failed("one field of a chunk holds over 2 GiB. Lower `batch.max_bytes`"))
}
