//! The fields of a stream that a user's code sees.

use crate::{
    base::Result,
    data::{Chunk, Fields},
};

/// As the user named them. `None` stands for all.
pub(super) type Selection = Option<Vec<String>>;

/// A [`Selection`], fitted to a stream's fields.
#[derive(Clone)]
pub(super) struct Selected {
    pub fields: Fields,
    columns: Vec<usize>,
}

impl Selected {
    pub fn bind(selection: &Selection, input: &Fields) -> Result<Self> {
        let (fields, columns) = match selection {
            Some(names) => input.select(names)?,
            None => (input.clone(), (0..input.len()).collect()),
        };
        Ok(Self { fields, columns })
    }

    pub fn of(&self, chunk: &Chunk) -> Chunk {
        chunk.select(&self.columns)
    }
}

/// For `tine validate --plan`.
pub(super) fn describe_call(what: &str, selection: &Selection) -> String {
    match selection {
        Some(names) => format!("a Rust {what} of [{}]", names.join(", ")),
        None => format!("a Rust {what}"),
    }
}
