//! One row, as a user's function sees it.

use super::{column::Column, convert::FromValue, fields::Fields, value::Value};
use crate::base::{Error, Result, excerpt};
use std::fmt;

/// A borrowed view of one row: the fields that its step was told to pass, in that order.
///
/// A tuple copies nothing, and lives only as long as the call that it is given to. To keep a value for longer, read it
/// as an owned type such as `String`, or call [`Value::into_owned`].
#[derive(Clone, Copy)]
pub struct Tuple<'a> {
    columns: &'a [Column<'a>],
    fields: &'a Fields,
    row: usize,
}

/// What names a field of a [`Tuple`]: its position from 0 as a `usize`, or its name as a `&str`.
pub trait FieldKey {
    /// The field's position, given the names of a tuple's fields in order. [`Tuple::get`] checks that it is in range.
    fn position<'n>(&self, names: impl Iterator<Item = &'n str>) -> Option<usize>;
}

impl FieldKey for usize {
    fn position<'n>(&self, _names: impl Iterator<Item = &'n str>) -> Option<usize> {
        Some(*self)
    }
}

impl FieldKey for &str {
    fn position<'n>(&self, mut names: impl Iterator<Item = &'n str>) -> Option<usize> {
        names.position(|name| name == *self)
    }
}

impl<'a> Tuple<'a> {
    pub(crate) fn new(columns: &'a [Column<'a>], fields: &'a Fields, row: usize) -> Self {
        Self { columns, fields, row }
    }

    /// A field's value as a Rust type, such as `tuple.get::<i64>(0)` or `tuple.get::<Option<&str>>("country")`.
    ///
    /// This fails if there is no such field, or if the value is of another type. A null fails too, unless `T` is an
    /// `Option` or a [`Value`].
    #[inline]
    pub fn get<T: FromValue<'a>>(&self, field: impl FieldKey + fmt::Display) -> Result<T> {
        let Some(index) = field.position(self.fields.names()).filter(|&index| index < self.columns.len()) else {
            return Err(Error::failed(format!("the tuple has no field {field}. It has [{}]", self.fields)));
        };
        T::from_value(self.columns[index].get(self.row)).ok_or_else(|| {
            let name = &self.fields[index].name;
            let value = excerpt(format!("{:?}", self.columns[index].get(self.row)));
            Error::failed(format!("field `{name}` is {value}, which is no {}", std::any::type_name::<T>()))
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.fields.names()
    }

    /// All the tuple's values, in the order of its fields.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'a>> + use<'a> {
        let row = self.row;
        self.columns.iter().map(move |column| column.get(row))
    }
}

impl fmt::Debug for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.fields.names().zip(self.values())).finish()
    }
}
