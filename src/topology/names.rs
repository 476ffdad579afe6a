//! Keeps the names that a program gives as borrowed text.

use crate::data::Type;

/// A user's list of names, to keep.
pub(crate) fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

/// A user's list of fields and their types, to keep.
pub(crate) fn owned_fields(fields: &[(&str, Type)]) -> Vec<(String, Type)> {
    fields.iter().map(|(name, ty)| ((*name).to_owned(), ty.clone())).collect()
}
