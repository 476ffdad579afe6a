//! The row that every reader fills.
//!
//! A reader appends at most one value to each column, in any order. If the record is good, the decoder then appends a
//! null to each column that got none. If it is bad, the decoder takes back whatever was appended.

use super::{fault::Fault, field::InputField, raw::Raw, scalar::Scalar, wanted::Wanted};
use crate::{
    base::Result,
    data::{ColumnBuilder, Type, Value, WRITABLE_MICROS},
};
use std::sync::OnceLock;

/// One field of a spout, ready to be read.
#[derive(Debug)]
pub(super) struct Slot {
    pub ty: Type,
    /// Reads the field's values, or the items of its lists.
    pub scalar: Scalar,
    pub required: bool,
    /// Whether a text that is valid base64 is a decimal, where neither a schema nor an `encoding` says so.
    pub guesses_base64: bool,
    /// The field's own scale, once a decimal has been read at that for want of a schema.
    pub guessed_scale: OnceLock<u8>,
}

impl Slot {
    pub fn new(field: &InputField) -> Result<Self> {
        let scalar = Scalar::new(field)?;
        Ok(Self {
            ty: field.ty.clone(),
            scalar,
            required: field.required,
            guesses_base64: false,
            guessed_scale: OnceLock::new(),
        })
    }
}

/// The row being read: the end of the columns of a chunk. A field's index finds both its slot and its column.
pub(super) struct Row<'a> {
    pub slots: &'a [Slot],
    pub columns: &'a mut [ColumnBuilder],
    /// How many rows come before this one. A column that is longer already has this row's value.
    pub index: usize,
}

impl Row<'_> {
    /// Sets a field to a value, converted to the field's type.
    #[inline(always)]
    pub fn put(&mut self, field: usize, raw: &Raw<'_>) -> Result<(), Fault> {
        let slot = &self.slots[field];
        let column = &mut self.columns[field];
        if column.len() > self.index {
            return Err(Fault::in_field(field, "it occurs twice in the record".to_owned()));
        }
        if let Raw::Value(value) = raw {
            if needs_no_conversion(value, &slot.ty) {
                return Ok(column.push(value)?);
            }
            // The types differ for a list, whose scalar reads only its items.
            if let Value::String(text) = value
                && slot.scalar.ty == slot.ty
                && slot.scalar.push_usual(text.as_bytes(), column)
            {
                return Ok(());
            }
        }
        let value = raw.convert(&slot.ty, &slot.scalar).map_err(|cause| Fault::in_field(field, cause))?;
        Ok(column.push(&value)?)
    }

    /// Sets the fields that are wanted of a value and from inside it.
    pub fn pick(&mut self, wanted: &Wanted, raw: &Raw<'_>) -> Result<(), Fault> {
        for &field in &wanted.fields {
            self.put(field, raw)?;
        }
        match raw {
            Raw::Map(members) if !wanted.keys.is_empty() => {
                for (key, value) in members {
                    if let Some(child) = wanted.child(key) {
                        self.pick(child, value)?;
                    }
                }
            }
            Raw::List(values) if !wanted.items.is_empty() => {
                for item in &wanted.items {
                    if let Some(value) = values.get(item.index) {
                        self.pick(&item.wanted, value)?;
                    }
                }
            }
            _ => check_no_path_goes_on(wanted, raw)?,
        }
        Ok(())
    }

    /// Takes back every value of this row.
    #[inline]
    pub fn clear(&mut self) {
        for column in self.columns.iter_mut() {
            column.truncate(self.index);
        }
    }

    /// Ends the row: makes each field null that has no value, and checks those that are required.
    #[inline]
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.finish_where(|_| true)
    }

    /// As [`Self::finish`], for a record that has only some of the fields.
    #[inline]
    pub fn finish_where(&mut self, is_given: impl Fn(usize) -> bool) -> Result<(), Fault> {
        for (field, (slot, column)) in self.slots.iter().zip(self.columns.iter_mut()).enumerate() {
            if column.len() == self.index {
                column.push_null();
            }
            debug_assert_eq!(column.len(), self.index + 1, "a reader gave one field two values");
            if slot.required && column.ends_with_null() && is_given(field) {
                return Err(Fault::in_field(field, "it is required, but null or missing".to_owned()));
            }
        }
        Ok(())
    }
}

/// Whether a value can go into a column of this type as it is. False only means that the general path must decide.
#[inline(always)]
fn needs_no_conversion(value: &Value<'_>, ty: &Type) -> bool {
    match (value, ty) {
        (Value::String(_), Type::String) | (Value::Int(_), Type::Int) | (Value::Float(_), Type::Float) => true,
        (Value::Decimal(number), &Type::Decimal(precision, scale)) => number.scale == scale && number.fits(precision),
        (Value::Timestamp(micros), Type::Timestamp) => WRITABLE_MICROS.contains(micros),
        _ => false,
    }
}

/// Fails if a field reads from inside a value that has no such inside. A null leaves those fields null.
pub(super) fn check_no_path_goes_on(wanted: &Wanted, raw: &Raw<'_>) -> Result<(), Fault> {
    if raw.is_null() || !wanted.has_children() { Ok(()) } else { Err(blocked_path(wanted, raw.describe())) }
}

/// The fault of a record in which a field's path leads through `found`, which has no such inside.
#[cold]
pub(super) fn blocked_path(wanted: &Wanted, found: &str) -> Fault {
    Fault::from(format!("its path runs into {found}. Check `from`")).blaming(wanted.first_field_inside())
}
