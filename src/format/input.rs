//! What a user says about the records of a spout. Nothing is checked until a decoder is made of it.

use super::{
    avro::Avro,
    csv::Csv,
    field::InputField,
    key::KeyFormat,
    path::{self, Segment},
    protobuf::Protobuf,
};
use crate::data::Type;
use std::path::Path;

/// How a spout's records become rows.
#[derive(Clone, Debug)]
pub struct Format {
    pub(super) syntax: Syntax,
    pub(super) fields: Vec<InputField>,
    /// `None` unless the user has said what becomes of them.
    pub(super) tombstones: Option<Tombstones>,
    pub(super) envelope: Option<Envelope>,
    /// JSON may be in any layout, and an array gives a row for each item.
    pub(super) has_documents: bool,
    pub(super) key_format: Option<KeyFormat>,
    /// Set if the records are a table's.
    pub(crate) table: Option<TableFields>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tombstones {
    Skip,
    Keep,
}

/// What Kafka Connect has put around a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Envelope {
    /// At most its schema.
    Connect,
    /// A change event.
    Debezium,
}

/// The fields that a table's records can't do without, by name.
#[derive(Clone, Debug)]
pub(crate) struct TableFields {
    pub primary_key: Vec<String>,
    pub version: Option<String>,
}

/// How one payload is written.
#[derive(Clone, Debug)]
pub(super) enum Syntax {
    Json,
    Text,
    Csv(Csv),
    Avro(Avro),
    Protobuf(Protobuf),
}

impl Format {
    /// Each record is one JSON object. Keys that no field names are ignored.
    pub fn json() -> Self {
        Self {
            syntax: Syntax::Json,
            fields: Vec::new(),
            tombstones: None,
            envelope: None,
            has_documents: false,
            key_format: None,
            table: None,
        }
    }

    /// A file has JSON objects in any layout. An array, in a file or as a Kafka record, gives a row for each item.
    pub fn json_documents() -> Self {
        Self { has_documents: true, ..Self::json() }
    }

    /// Each record is the string field `line`.
    pub fn text() -> Self {
        Self { syntax: Syntax::Text, ..Self::json() }
    }

    /// Each record is one row of CSV. Columns that no field names are ignored.
    pub fn csv(options: Csv) -> Self {
        Self { syntax: Syntax::Csv(options), ..Self::json() }
    }

    /// Each record is one Avro datum. A file is an Avro container file, with its schema inside.
    pub fn avro(options: Avro) -> Self {
        Self { syntax: Syntax::Avro(options), ..Self::json() }
    }

    /// Each record is one Protobuf message. In a file, each follows its length.
    pub fn protobuf(options: Protobuf) -> Self {
        Self { syntax: Syntax::Protobuf(options), ..Self::json() }
    }

    /// Each record is a change event of Debezium. Fields are read from its `after`, or for a delete from its `before`.
    ///
    /// `$op`, `$ts_ms`, `$source.NAME` and `$before.NAME` read the event itself.
    pub fn debezium(mut self) -> Self {
        self.envelope = Some(Envelope::Debezium);
        self
    }

    /// Each record is a row from Kafka Connect, bare or beside its schema, and has Connect's logical types.
    pub fn connect(mut self) -> Self {
        self.envelope = Some(Envelope::Connect);
        self
    }

    /// Adds a field, read from the key of the same name.
    pub fn field(self, name: impl Into<String>, ty: Type) -> Self {
        self.with(InputField::new(name, ty))
    }

    /// Adds a field that has options.
    pub fn with(mut self, field: InputField) -> Self {
        self.fields.push(field);
        self
    }

    /// Makes a row of each Kafka tombstone, with nulls for the fields of its payload. By default they are skipped.
    pub fn keep_tombstones(mut self) -> Self {
        self.tombstones = Some(Tombstones::Keep);
        self
    }

    /// Skips Kafka's tombstones even in a table, where by default each deletes its key's row.
    pub fn skip_tombstones(mut self) -> Self {
        self.tombstones = Some(Tombstones::Skip);
        self
    }

    /// Sets how the keys of Kafka's records are written. A field can then be read from a path such as `$key.id`.
    ///
    /// By default they are text. From [Debezium](Self::debezium) or [Connect](Self::connect) they are like the payloads, if those
    /// are JSON or have a registry.
    pub fn key_format(mut self, format: KeyFormat) -> Self {
        self.key_format = Some(format);
        self
    }
}

impl Format {
    pub(super) fn is_debezium(&self) -> bool {
        self.envelope == Some(Envelope::Debezium)
    }

    pub(super) fn format_of_keys(&self) -> KeyFormat {
        match (&self.key_format, &self.syntax) {
            (Some(chosen), _) => chosen.clone(),
            (None, _) if self.envelope.is_none() => KeyFormat::Text,
            (None, Syntax::Json) => KeyFormat::Json,
            (None, Syntax::Avro(Avro { registry: Some(registry), .. })) => {
                KeyFormat::Avro(Avro::default().registry(registry.clone()))
            }
            (None, Syntax::Protobuf(Protobuf { registry: Some(registry), .. })) => {
                KeyFormat::Protobuf(Protobuf::from_registry(registry.clone()))
            }
            (None, _) => KeyFormat::Text,
        }
    }

    /// Whether `$key` is the value that the key stands for, unless it is read as bytes. Otherwise it is the key's own text.
    pub(super) fn decodes_whole_key(&self) -> bool {
        !matches!(self.key_format, None | Some(KeyFormat::Text))
    }

    /// The files of Avro's schemas and Protobuf's descriptors, for payloads and for keys.
    pub(super) fn schema_files(&self) -> impl Iterator<Item = &Path> {
        let of_payloads = match &self.syntax {
            Syntax::Avro(options) => options.schema.as_deref(),
            Syntax::Protobuf(options) => options.descriptor.as_deref(),
            _ => None,
        };
        let of_keys = match &self.key_format {
            Some(KeyFormat::Avro(options)) => options.schema.as_deref(),
            Some(KeyFormat::Protobuf(options)) => options.descriptor.as_deref(),
            _ => None,
        };
        of_payloads.into_iter().chain(of_keys)
    }

    pub(super) fn skips_tombstones(&self) -> bool {
        self.tombstones.map_or(self.table.is_none(), |chosen| chosen == Tombstones::Skip)
    }

    /// A format that reads the same fields from JSON. Text stays text.
    pub(super) fn as_json(&self) -> Self {
        let mut json = self.clone();
        if !self.is_text() {
            json.syntax = Syntax::Json;
        }
        if self.decodes_whole_key() {
            json.key_format = Some(KeyFormat::Json);
        }
        if let Syntax::Csv(_) = self.syntax {
            // A column's name is no path, so it is quoted to become one key.
            for field in &mut json.fields {
                if let Some(from) = &mut field.from
                    && !from.starts_with('$')
                {
                    *from = format!("[\"{from}\"]");
                }
            }
        }
        json
    }

    pub(crate) fn is_json_or_text(&self) -> bool {
        matches!(self.syntax, Syntax::Json | Syntax::Text)
    }

    pub(crate) fn is_text(&self) -> bool {
        matches!(self.syntax, Syntax::Text)
    }

    /// Whether some field is read from a record's key of this name, or from inside it.
    pub(crate) fn reads(&self, key: &str) -> bool {
        self.fields.iter().any(|field| match &field.from {
            None => field.name == key,
            Some(from) => from == key || path::parse(from).is_ok_and(|path| path[0] == Segment::Key(key.to_owned())),
        })
    }

    /// Where the field of this name is read from, if nothing is read from a record's key of this name.
    pub(crate) fn read_elsewhere(&self, name: &str) -> Option<&str> {
        let field = self.fields.iter().find(|field| field.name == name)?;
        if self.is_debezium() || self.reads(name) {
            return None;
        }
        field.from.as_deref()
    }
}
