//! What a user says about a sink.

use super::{
    own::{BatchSink, OwnTarget},
    target::Target,
};
use crate::{
    base::Secret,
    format::{Avro, Csv, Encoding, Protobuf},
};
use std::{path::PathBuf, sync::Arc};

/// Where a stream's rows go, and in what form. By default each row is one JSON object.
#[derive(Clone, Debug)]
pub struct Sink {
    pub(super) kind: Kind,
    pub(super) key: Vec<String>,
    /// A view replaces and deletes rows by the key. So even a key of no fields, or a null one, names a row.
    pub(super) is_of_view: bool,
    pub(crate) delete_when: Option<String>,
    pub(super) encoding: Box<Encoding>,
    /// A row that a constraint of Postgres refuses goes to `tine_refused`, and does not stop the job.
    pub(super) sets_aside: bool,
    pub(super) quotes_decimals: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Kafka(String),
    File(PathBuf),
    Stdout,
    Postgres { url: Secret, table: String },
    Own(OwnTarget),
}

impl Kind {
    /// The sink's name in metrics and messages. It leaves out a URL, which may hold a password.
    pub(super) fn label(&self) -> String {
        match self {
            Self::Kafka(topic) => format!("kafka:{topic}"),
            Self::File(path) => format!("file:{}", path.display()),
            Self::Stdout => "stdout".to_owned(),
            Self::Postgres { table, .. } => format!("postgres:{table}"),
            Self::Own(target) => target.name().to_owned(),
        }
    }
}

impl Sink {
    pub(crate) fn label(&self) -> String {
        self.kind.label()
    }

    /// Whether nothing that it has written depends on a number's type: no schema, no column, no key and no quotes.
    pub(crate) fn takes_any_types(&self) -> bool {
        let is_text = matches!(*self.encoding, Encoding::Json | Encoding::Text | Encoding::Csv(_));
        is_text && self.key.is_empty() && !self.quotes_decimals && !matches!(self.kind, Kind::Postgres { .. })
    }

    pub(crate) fn key_names(&self) -> &[String] {
        &self.key
    }

    /// Whether it is plainly a table, in which a row replaces its key's last. A topic with keys may be a mere log.
    pub(crate) fn keeps_last_rows(&self) -> bool {
        self.delete_when.is_some() || (!self.key.is_empty() && matches!(self.kind, Kind::Postgres { .. }))
    }

    pub(crate) fn can_delete(&self) -> bool {
        matches!(self.kind, Kind::Kafka(_) | Kind::Postgres { .. })
    }

    /// The sink of a view whose rows change, by this key.
    pub(crate) fn of_view(self, key: &[String]) -> Self {
        Self { is_of_view: true, ..self.key(key) }
    }

    fn new(kind: Kind) -> Self {
        Self {
            kind,
            key: Vec::new(),
            is_of_view: false,
            delete_when: None,
            encoding: Box::new(Encoding::Json),
            sets_aside: false,
            quotes_decimals: false,
        }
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

    /// Appends to a table once the batch has committed, or with a [key](Self::key) upserts. A missing table is created.
    ///
    /// The URL is libpq's, as in `postgres://me:secret@db/shop?sslmode=verify-full`. The table may be `schema.table`.
    pub fn postgres(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self::new(Kind::Postgres { url: Secret(url.into()), table: table.into() })
    }

    /// Hands each batch to a sink of the program's own, once it has committed. Its rows wait under the name until then.
    ///
    /// For several streams to write to it, clone what this gives.
    pub fn own(name: &str, sink: impl BatchSink) -> Self {
        Self { quotes_decimals: true, ..Self::new(Kind::Own(OwnTarget::new(name, Arc::new(sink)))) }
    }

    /// Moves a row that a constraint of Postgres refuses to the table `tine_refused`. By default the job stops.
    pub fn set_refused_aside(mut self) -> Self {
        self.sets_aside = true;
        self
    }

    /// Sets the key of a table's rows, or of Kafka records: the plain text of one field, or a JSON array of several.
    pub fn key(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.key = fields.into_iter().map(Into::into).collect();
        self
    }

    /// Deletes the key's row, or writes a Kafka tombstone, for each row that meets a SQL condition.
    pub fn delete_when(mut self, condition: impl Into<String>) -> Self {
        self.delete_when = Some(condition.into());
        self
    }

    /// Writes the stream's one field as plain text.
    pub fn text(self) -> Self {
        Self { encoding: Box::new(Encoding::Text), ..self }
    }

    /// Writes CSV.
    pub fn csv(self, options: Csv) -> Self {
        Self { encoding: Box::new(Encoding::Csv(options)), ..self }
    }

    /// Writes Avro. A row that does not fit the schema follows the stream's `on_error`.
    pub fn avro(self, options: Avro) -> Self {
        Self { encoding: Box::new(Encoding::Avro(options)), ..self }
    }

    /// Writes Protobuf. A row that does not fit the message follows the stream's `on_error`.
    pub fn protobuf(self, options: Protobuf) -> Self {
        Self { encoding: Box::new(Encoding::Protobuf(options)), ..self }
    }

    /// Puts decimals in quotes, for readers that would take a JSON number for a float.
    pub fn decimals_as_strings(mut self) -> Self {
        self.quotes_decimals = true;
        self
    }

    /// Whether the sink has the default format.
    pub(super) fn is_json(&self) -> bool {
        matches!(*self.encoding, Encoding::Json)
    }
}
