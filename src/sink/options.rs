//! What a user says about a sink.

use super::{
    own::{BatchSink, OwnTarget},
    target::Target,
};
use crate::{
    base::Secret,
    format::{Avro, Csv, Encoding, KeyFormat, Protobuf, SchemaRegistry},
};
use serde_json::json;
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
    pub(super) record: Box<RecordOptions>,
}

/// What only a Kafka sink has: the parts of a record beside its key's fields and its format.
#[derive(Clone, Debug, Default)]
pub(super) struct RecordOptions {
    pub key_format: Option<KeyFormat>,
    /// The names of the fields that have these parts.
    pub value: Option<String>,
    pub timestamp: Option<String>,
    pub headers: Option<String>,
    /// The name and the SQL of each further header.
    pub computed_headers: Vec<(String, String)>,
}

impl RecordOptions {
    pub fn is_default(&self) -> bool {
        let Self { key_format, value, timestamp, headers, computed_headers } = self;
        key_format.is_none()
            && value.is_none()
            && timestamp.is_none()
            && headers.is_none()
            && computed_headers.is_empty()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// With several topics, a field says which takes a row.
    Kafka {
        topics: Vec<String>,
        field: Option<String>,
    },
    File(PathBuf),
    Stdout,
    Postgres {
        url: Secret,
        table: String,
    },
    Own(OwnTarget),
}

impl Kind {
    /// The sink's name in metrics and messages. It leaves out a URL, which may hold a password.
    pub(super) fn label(&self) -> String {
        match self {
            Self::Kafka { topics, .. } => format!("kafka:{}", topics.join(",")),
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

    /// All that it says of how a row's key is written. Checkpoints hold a hash of it.
    pub(crate) fn definition_of_key(&self) -> String {
        let format = self.record.key_format.as_ref().map_or(Encoding::Text, Encoding::of_keys);
        json!([self.key, format.definition(), self.topic_field(), self.quotes_decimals]).to_string()
    }

    /// As [`Self::definition_of_key`], for the rest of a row.
    pub(crate) fn definition_of_values(&self) -> String {
        let RecordOptions { value, timestamp, headers, computed_headers, .. } = &*self.record;
        json!([self.encoding.definition(), value, timestamp, headers, computed_headers]).to_string()
    }

    /// The SQL of each header that is worked out for a row.
    pub(crate) fn header_expressions(&self) -> impl Iterator<Item = &str> {
        self.record.computed_headers.iter().map(|(_, sql)| sql.as_str())
    }

    pub(crate) fn topic_field(&self) -> Option<&String> {
        if let Kind::Kafka { field, .. } = &self.kind { field.as_ref() } else { None }
    }

    pub(crate) fn key_names(&self) -> &[String] {
        &self.key
    }

    /// Whether it is plainly a table, in which a row replaces its key's last. A topic with keys may be a mere log.
    pub(crate) fn keeps_last_rows(&self) -> bool {
        self.delete_when.is_some() || (!self.key.is_empty() && matches!(self.kind, Kind::Postgres { .. }))
    }

    pub(crate) fn is_of_view(&self) -> bool {
        self.is_of_view
    }

    pub(crate) fn can_delete(&self) -> bool {
        matches!(self.kind, Kind::Kafka { .. } | Kind::Postgres { .. })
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
            record: Box::default(),
        }
    }

    /// Writes to a topic, which must exist, in each batch's transaction. Its readers must use `read_committed`.
    pub fn kafka(topic: impl Into<String>) -> Self {
        Self::new(Kind::Kafka { topics: vec![topic.into()], field: None })
    }

    /// Writes each row to the topic that a field names. A row that names none of these follows the stream's `on_error`.
    pub fn kafka_by_field(field: impl Into<String>, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Kind::Kafka { topics: topics.into_iter().map(Into::into).collect(), field: Some(field.into()) })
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

    /// Sets how Kafka's keys are written. With a registry, their subject is `<topic>-key`.
    pub fn key_format(mut self, format: KeyFormat) -> Self {
        self.record.key_format = Some(format);
        self
    }

    /// Writes one field as the whole payload of a Kafka record. A null makes a tombstone.
    pub fn value(mut self, field: impl Into<String>) -> Self {
        self.record.value = Some(field.into());
        self
    }

    /// Gives each Kafka record the time in a field. By default, and for a null, it has the time at which it is sent.
    pub fn timestamp(mut self, field: impl Into<String>) -> Self {
        self.record.timestamp = Some(field.into());
        self
    }

    /// Gives each Kafka record the headers in a field that a spout has read `from: $headers`.
    pub fn headers(mut self, field: impl Into<String>) -> Self {
        self.record.headers = Some(field.into());
        self
    }

    /// Adds a header to each Kafka record, with the plain text or the bytes of a SQL expression. A null leaves it out.
    pub fn header(mut self, name: impl Into<String>, sql: impl Into<String>) -> Self {
        self.record.computed_headers.push((name.into(), sql.into()));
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

    /// Writes JSON after the id of its JSON Schema, which is registered under `<topic>-value`.
    pub fn json_schema(self, registry: SchemaRegistry) -> Self {
        Self { encoding: Box::new(Encoding::JsonSchema(registry)), ..self }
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
