//! The keys by which the rows of several inputs meet.

use crate::{
    aggregate::Groups,
    base::{Error, Result},
    data::{Chunk, Fields},
    logical::Context,
    runtime::Routing,
};

/// One input of a step, with its key.
#[derive(Clone)]
pub(crate) struct KeyedSide {
    pub fields: Fields,
    pub key: Fields,
    pub key_columns: Vec<usize>,
}

impl KeyedSide {
    /// Finds each input's key. All must have the types of the first.
    pub fn bind_all<'a>(keys: impl IntoIterator<Item = &'a Vec<String>>, context: &Context<'_>) -> Result<Vec<Self>> {
        let mut sides = Vec::<Self>::new();
        for (names, input) in keys.into_iter().zip(&context.inputs) {
            let (key, key_columns) = input.fields.select(names)?;
            if let Some(first) = sides.first()
                && !first.key.has_types_of(&key)
            {
                let message = format!("the keys [{}] and [{key}] differ in their types. Cast one", first.key);
                return Err(Error::invalid(message));
            }
            sides.push(Self { fields: input.fields.clone(), key, key_columns });
        }
        Ok(sides)
    }

    /// Brings equal keys to one partition. With no key, each row stays in its own.
    pub fn routing(&self) -> Routing {
        if self.key.is_empty() { Routing::Identity } else { Routing::Keys(self.key.clone(), self.key_columns.clone()) }
    }

    /// Replaces `groups` with the group of each row's key.
    pub fn assign(&self, chunk: &Chunk, keys: &mut Groups, groups: &mut Vec<u32>) {
        keys.assign(&chunk.select(&self.key_columns).views(&self.key), chunk.len(), groups);
    }

    /// In a join, such a key matches nothing.
    pub fn has_null_key(&self, chunk: &Chunk, row: usize) -> bool {
        self.key_columns.iter().any(|&column| chunk.columns[column].is_null(row))
    }
}
