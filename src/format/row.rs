//! The row that every reader fills.

use super::{fault::Fault, raw::Raw, scalar::Scalar, wanted::Wanted};
use crate::data::{ColumnBuilder, Type, Value, WRITABLE_MICROS};

/// One field, ready to be read.
#[derive(Debug)]
pub(super) struct Slot {
    pub ty: Type,
    pub scalar: Scalar,
    pub required: bool,
}

/// The row being read. The caller takes back what was appended if it fails.
pub(crate) struct Row<'a> {
    pub slots: &'a [Slot],
    pub columns: &'a mut [ColumnBuilder],
    pub index: usize,
}

impl Row<'_> {
    /// Sets a field, with short cuts for what needs no conversion.
    #[inline(always)]
    pub(super) fn put(&mut self, field: usize, raw: &Raw<'_>) -> Result<(), Fault> {
        let (slot, column) = (&self.slots[field], &mut self.columns[field]);
        let is_as_wanted = |value: &Value<'_>| match (value, &slot.ty) {
            (Value::String(_), Type::String) | (Value::Int(_), Type::Int) | (Value::Float(_), Type::Float) => true,
            (Value::Decimal(number), &Type::Decimal(precision, scale)) => {
                number.scale == scale && number.fits(precision)
            }
            (Value::Timestamp(micros), Type::Timestamp) => WRITABLE_MICROS.contains(micros),
            _ => false,
        };
        match raw {
            _ if column.len() > self.index => {
                return Err(Fault::from("it occurs twice in the record".to_owned()).of(Some(field)));
            }
            Raw::Value(value) if is_as_wanted(value) => column.push(value)?,
            Raw::Value(Value::String(text))
                if slot.scalar.ty == slot.ty && slot.scalar.push_usual(text.as_bytes(), column) => {}
            _ => column
                .push(&raw.convert(&slot.ty, &slot.scalar).map_err(|cause| Fault::from(cause).of(Some(field)))?)?,
        }
        Ok(())
    }

    /// Sets the fields that are wanted of a value and from inside it.
    pub(super) fn pick(&mut self, wanted: &Wanted, raw: &Raw<'_>) -> Result<(), Fault> {
        wanted.fields.iter().try_for_each(|&field| self.put(field, raw))?;
        match raw {
            Raw::Map(members) if !wanted.keys.is_empty() => members
                .iter()
                .try_for_each(|(key, value)| wanted.child(key).map_or(Ok(()), |child| self.pick(child, value))),
            Raw::List(items) if !wanted.items.is_empty() => wanted
                .items
                .iter()
                .try_for_each(|(index, child)| items.get(*index).map_or(Ok(()), |item| self.pick(child, item))),
            _ if *raw == Raw::NULL || !wanted.has_children() => Ok(()),
            _ => Err(Fault::from(format!("its path runs into {}. Check `from`", raw.describe()))
                .of(wanted.first_field_inside())),
        }
    }
}
