//! What a user says about a sink.

use std::path::PathBuf;

/// Where a stream's rows go, and in what form. By default each row is one JSON object.
#[derive(Clone, Debug)]
pub struct Sink {
    pub(super) kind: Kind,
    pub(super) key: Vec<String>,
    pub(crate) delete_when: Option<String>,
    pub(super) is_text: bool,
    pub(super) quotes_decimals: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Kafka(String),
    File(PathBuf),
    Stdout,
}

impl Sink {
    fn new(kind: Kind) -> Self {
        Self { kind, key: Vec::new(), delete_when: None, is_text: false, quotes_decimals: false }
    }

    /// Writes to a topic, which must exist, in each batch's transaction. Its readers must use `read_committed`.
    pub fn kafka(topic: impl Into<String>) -> Self {
        Self::new(Kind::Kafka(topic.into()))
    }

    /// Appends a line a row to a file, once the batch has committed.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::new(Kind::File(path.into()))
    }

    /// Prints a line a row, once the batch has committed. After a crash, one batch may be printed again.
    pub fn stdout() -> Self {
        Self::new(Kind::Stdout)
    }

    /// Sets the key of Kafka records: the plain text of one field, or a JSON array of several.
    pub fn key(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.key = fields.into_iter().map(Into::into).collect();
        self
    }

    /// Writes a Kafka tombstone for each row that meets a SQL condition.
    pub fn delete_when(mut self, condition: impl Into<String>) -> Self {
        self.delete_when = Some(condition.into());
        self
    }

    /// Writes the stream's one field as plain text.
    pub fn text(mut self) -> Self {
        self.is_text = true;
        self
    }

    /// Puts decimals in quotes, for readers that would take a JSON number for a float.
    pub fn decimals_as_strings(mut self) -> Self {
        self.quotes_decimals = true;
        self
    }
}
