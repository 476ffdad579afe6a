//! Why one record did not become a row.

use crate::base::Error;

/// The error of every reader. It is boxed, to keep the results of the hot loops small.
pub(super) struct Fault(Box<FaultKind>);

pub(super) enum FaultKind {
    /// The record is bad, and goes to `on_error`. `field` is the index of the field to blame, if there is one.
    BadRecord { field: Option<usize>, cause: String },
    /// The record names a registry's schema that has not been fetched. It may be good, so it must not be rejected.
    SchemaNotFetched,
}

impl Fault {
    /// A record that is bad because of one field.
    #[cold]
    pub fn in_field(field: usize, cause: String) -> Self {
        Self(Box::new(FaultKind::BadRecord { field: Some(field), cause }))
    }

    #[cold]
    pub fn schema_not_fetched() -> Self {
        Self(Box::new(FaultKind::SchemaNotFetched))
    }

    /// Sets the field that a bad record's message names.
    pub fn blaming(mut self, culprit: Option<usize>) -> Self {
        if let FaultKind::BadRecord { field, .. } = &mut *self.0 {
            *field = culprit;
        }
        self
    }

    /// Changes what a bad record's message says.
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        if let FaultKind::BadRecord { cause, .. } = &mut *self.0 {
            *cause = reword(cause);
        }
        self
    }

    pub fn into_kind(self) -> FaultKind {
        *self.0
    }
}

impl From<String> for Fault {
    #[cold]
    fn from(cause: String) -> Self {
        Self(Box::new(FaultKind::BadRecord { field: None, cause }))
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}
