//! The named, typed columns of a stream.

use super::types::Type;
use crate::base::{Error, Result, excerpt, unknown_name};
use std::{collections::HashSet, fmt, ops::Deref, sync::Arc};

/// A *field* is the name and the type of one column of a stream.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    pub ty: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.ty)
    }
}

/// The schema of a stream: its fields in order, with no name twice. A clone shares them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fields(Arc<[Field]>);

impl Fields {
    pub fn new(fields: impl IntoIterator<Item = Field>) -> Result<Self> {
        let fields: Arc<[Field]> = fields.into_iter().collect();
        let mut seen = HashSet::new();
        for Field { name, .. } in fields.iter() {
            if !seen.insert(name) {
                let message = format!("there is already a field {}. Use another name", excerpt(name));
                return Err(Error::invalid(message).about(name));
            }
        }
        Ok(Self(fields))
    }

    /// The fields that a user's function says it emits.
    pub fn declared(fields: impl IntoIterator<Item = (impl Into<String>, Type)>) -> Result<Self> {
        let fields = Self::new(fields.into_iter().map(|(name, ty)| Field::new(name, ty)))?;
        for field in fields.iter() {
            field.ty.check()?;
        }
        Ok(fields)
    }

    /// Fields that only their position tells apart.
    pub fn unnamed(types: impl IntoIterator<Item = Type>) -> Self {
        Self(types.into_iter().enumerate().map(|(index, ty)| Field::new(index.to_string(), ty)).collect())
    }

    pub fn has_types_of(&self, other: &Self) -> bool {
        self.iter().map(|field| &field.ty).eq(other.iter().map(|field| &field.ty))
    }

    /// These fields, and then `more`.
    pub fn with(&self, more: impl IntoIterator<Item = Field>) -> Result<Self> {
        Self::new(self.iter().cloned().chain(more))
    }

    /// These fields, and then some of Tine's own. Each of those starts with as many `$` as keep it apart from these.
    pub fn with_own(&self, own: impl IntoIterator<Item = (&'static str, Type)>) -> Self {
        let mut fields = self.0.to_vec();
        for (name, ty) in own {
            let mut name = format!("${name}");
            while fields.iter().any(|field| field.name == name) {
                name.insert(0, '$');
            }
            fields.push(Field::new(name, ty));
        }
        Self(fields.into())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|field| field.name.as_str())
    }

    pub fn index_of(&self, name: &str) -> Result<usize> {
        self.names().position(|known| known == name).ok_or_else(|| Error::invalid(self.unknown(name)).about(name))
    }

    /// The message for a name that is not among these.
    pub fn unknown(&self, name: &str) -> String {
        unknown_name("field", name, self.names())
    }

    /// The named fields, and where each stands.
    pub fn select(&self, names: &[String]) -> Result<(Self, Vec<usize>)> {
        let indices = names.iter().map(|name| self.index_of(name)).collect::<Result<Vec<_>>>()?;
        let selected = Self::new(indices.iter().map(|&index| self[index].clone()))?;
        Ok((selected, indices))
    }
}

impl Deref for Fields {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.0
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Field::to_string).collect::<Vec<_>>().join(", "))
    }
}
