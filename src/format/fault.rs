//! Why a record is bad.

use crate::base::Error;

/// Why a record is bad, and in which field. Boxed, to keep the results of the hot loop small.
pub(super) struct Fault(pub Box<(Option<usize>, String)>);

impl Fault {
    /// The record is not bad, but [`Decoder::prepare`] has not seen it.
    pub fn not_ready() -> Self {
        String::new().into()
    }

    pub fn of(mut self, field: Option<usize>) -> Self {
        self.0.0 = field;
        self
    }
}

impl From<String> for Fault {
    #[cold]
    fn from(cause: String) -> Self {
        Self(Box::new((None, cause)))
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}
