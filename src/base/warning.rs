//! What a job has found that does not stop it, and that its operator should know.

use serde::Serialize;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Warning {
    /// The warning's kind, such as `unsafe-topic`. The name stays the same when the message is reworded.
    pub name: &'static str,
    /// The place, the cause and the cure.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "warning[{}]: {}", self.name, self.message)
    }
}
