//! Where a row came from, for watermarks, dead letters and messages.

use std::{fmt, sync::Arc};

/// An *origin* is one ordered sequence of records: a Kafka partition, or a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    /// A topic or a path.
    pub source: Arc<str>,
    /// The partition of a topic. A file has none.
    pub partition: Option<i32>,
}

/// A *place* is one record of an origin.
pub(crate) struct Place<'a> {
    pub origin: &'a Origin,
    /// The record's offset in Kafka, or its line in a file.
    pub offset: i64,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            Some(partition) => write!(f, "topic {}, partition {partition}", self.source),
            None => write!(f, "file {}", self.source),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.origin.partition.is_some() { "offset" } else { "line" };
        write!(f, "{}, {unit} {}", self.origin, self.offset)
    }
}
