//! The states that the nodes so far have written or declared, by name.

use super::properties::Properties;
use crate::{
    base::{Error, Result, check_name, unknown_name},
    data::Fields,
};
use std::collections::BTreeMap;

/// The rows of a state that can be looked up.
#[derive(Clone, PartialEq)]
pub(crate) struct RowSchema {
    pub key: Fields,
    /// The key's fields, then the values'.
    pub fields: Fields,
}

/// The schemas of states, by name.
pub(crate) type RowSchemas = BTreeMap<String, RowSchema>;

/// What a step says of the state that it writes.
#[derive(Clone)]
pub(crate) enum StateKind {
    Rows(RowSchema),
    /// A table that also keeps the earlier rows of each key.
    RowsWithHistory(RowSchema),
    /// Nothing that can be looked up. This says what it has instead, such as "open windows".
    Hidden(&'static str),
    /// A user's own store.
    External,
}

#[derive(Clone)]
pub(crate) struct WrittenState {
    pub kind: StateKind,
    /// The properties of the rows that go into the state.
    pub input: Properties,
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    /// The schemas of the states that can be looked up. Some are declared or inferred, since their writer comes later.
    pub(super) schemas: RowSchemas,
    pub(super) written: BTreeMap<String, WrittenState>,
}

impl StateKind {
    pub(super) fn schema(&self) -> Option<&RowSchema> {
        match self {
            Self::Rows(schema) | Self::RowsWithHistory(schema) => Some(schema),
            Self::Hidden(_) | Self::External => None,
        }
    }
}

impl Catalog {
    /// The rows of a state, for a lookup or a scan.
    pub fn schema(&self, state: &str) -> Result<&RowSchema> {
        if let Some(schema) = self.schemas.get(state) {
            return Ok(schema);
        }
        let message = match self.written(state).map(|written| &written.kind) {
            Some(StateKind::Hidden(content)) => format!(
                "the state `{state}` holds {content}, which can't be queried. Persist the step's rows, and query those"
            ),
            _ => unknown_name("state", state, self.schemas.keys()),
        };
        Err(Error::invalid(message).about(state))
    }

    /// `None` unless an earlier node writes the state.
    pub fn written(&self, state: &str) -> Option<&WrittenState> {
        self.written.get(state)
    }

    /// Fails unless a step may write a state of this name. One step alone may write each.
    pub(super) fn check_writable(&self, state: &str, input: &Properties) -> Result<()> {
        check_name("state", state, 200)?;
        if input.query.is_some() {
            return Err(Error::invalid("a query can only read state. Do this in a stream"));
        }
        if self.written.contains_key(state) {
            let message = format!("another step already writes the state `{state}`. Use another name");
            return Err(Error::invalid(message).about(state));
        }
        Ok(())
    }

    /// Fails if earlier lookups took the state to have other fields than its writer gives it.
    pub(super) fn check_expected(&self, state: &str, kind: &StateKind) -> Result<()> {
        match (self.schemas.get(state), kind.schema()) {
            (Some(expected), Some(written)) if expected != written => Err(Error::invalid(format!(
                "the state `{state}` is queried as [{}], and written as [{}]",
                expected.fields, written.fields
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn write(&mut self, name: String, state: WrittenState) {
        if let Some(schema) = state.kind.schema() {
            self.schemas.insert(name.clone(), schema.clone());
        }
        self.written.insert(name, state);
    }

    /// A state that was declared, and that no step writes as rows.
    pub fn unwritten(&self) -> Option<&str> {
        let is_written =
            |name: &str| self.written(name).is_some_and(|state| !matches!(state.kind, StateKind::External));
        self.schemas.keys().map(String::as_str).find(|name| !is_written(name))
    }
}
