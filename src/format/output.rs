//! A sink's format, fitted to a stream's fields.
//!
//! A row becomes one record. For a file, records are then *framed* (given a line break or a length), and a run of
//! framed records is added to the file's content.

use super::{
    avro::{Avro, AvroWriter},
    csv::{Csv, CsvWriter},
    json::JsonEncoder,
    protobuf::{Protobuf, ProtobufWriter},
    registry::{MAGIC_BYTE, RegistryClient, SchemaRegistry},
    text::write_plain,
};
use crate::{
    base::{Error, Result, put_unsigned},
    data::{Fields, Value},
};
use std::{path::Path, sync::OnceLock};

/// What a user says about the form of a sink's rows.
#[derive(Clone, Debug, Default)]
pub(crate) enum Encoding {
    #[default]
    Json,
    Text,
    Csv(Csv),
    Avro(Avro),
    Protobuf(Protobuf),
}

impl Encoding {
    fn registry(&self) -> Option<&SchemaRegistry> {
        match self {
            Self::Avro(options) => options.registry.as_ref(),
            Self::Protobuf(options) => options.registry.as_ref(),
            Self::Json | Self::Text | Self::Csv(_) => None,
        }
    }
}

/// The writer of a format's payloads.
enum PayloadWriter {
    Json(JsonEncoder),
    Text,
    Csv(CsvWriter),
    Avro(AvroWriter),
    Protobuf(ProtobufWriter),
}

/// The subject in a schema registry that holds a sink's schema.
struct Subject {
    client: RegistryClient,
    name: String,
    /// The schema's id, once the registry has given it.
    schema_id: OnceLock<u32>,
}

/// Encodes the rows of one sink.
pub(crate) struct Encoder {
    writer: PayloadWriter,
    is_file: bool,
    subject: Option<Subject>,
}

impl Encoder {
    /// Checks that a format can hold these fields. With no `topic`, the encoder is for a file.
    pub fn new(
        encoding: &Encoding,
        fields: &Fields,
        quotes_decimals: bool,
        topic: Option<&str>,
        base: &Path,
    ) -> Result<Self> {
        let is_file = topic.is_none();
        let writer = match encoding {
            Encoding::Json => PayloadWriter::Json(JsonEncoder::new(fields, quotes_decimals)),
            Encoding::Text if fields.len() == 1 => PayloadWriter::Text,
            Encoding::Text => {
                return Err(Error::invalid(format!(
                    "the text format writes one field, and the stream has {fields}. `project` one"
                )));
            }
            Encoding::Csv(options) => PayloadWriter::Csv(CsvWriter::new(options, fields, is_file)?),
            Encoding::Avro(options) => PayloadWriter::Avro(AvroWriter::new(options, fields, base)?),
            Encoding::Protobuf(options) => PayloadWriter::Protobuf(ProtobufWriter::new(options, fields, base)?),
        };
        let subject = match (encoding.registry(), topic) {
            (None, _) => None,
            (Some(_), None) => return Err(Error::invalid("only a Kafka sink has a `registry`")),
            (Some(registry), Some(topic)) => Some(Subject {
                client: RegistryClient::new(registry, base)?,
                name: format!("{topic}-value"),
                schema_id: OnceLock::new(),
            }),
        };
        Ok(Self { writer, is_file, subject })
    }

    /// Whether [`Self::prepare`] must still succeed before a record is written.
    pub fn needs_id(&self) -> bool {
        self.subject.as_ref().is_some_and(|subject| subject.schema_id.get().is_none())
    }

    /// Gets the schema's id from the registry, if there is one. It blocks.
    pub fn prepare(&self) -> Result<()> {
        let Some(subject) = &self.subject else { return Ok(()) };
        let id = match &self.writer {
            PayloadWriter::Avro(avro) => subject.client.register(&subject.name, &avro.schema_text)?,
            // A registry holds Protobuf as .proto text, which a descriptor can't give.
            PayloadWriter::Protobuf(_) => subject.client.latest_id(&subject.name)?,
            PayloadWriter::Json(_) | PayloadWriter::Text | PayloadWriter::Csv(_) => {
                unreachable!("only Avro and Protobuf have a registry")
            }
        };
        // Where several tasks ask at once, the first answer stands.
        subject.schema_id.get_or_init(|| id);
        Ok(())
    }

    /// What a new file starts with.
    pub fn file_header(&self) -> Vec<u8> {
        match &self.writer {
            PayloadWriter::Csv(csv) => csv.header.clone().unwrap_or_default(),
            PayloadWriter::Avro(avro) => avro.file_header(),
            PayloadWriter::Json(_) | PayloadWriter::Text | PayloadWriter::Protobuf(_) => Vec::new(),
        }
    }

    /// Appends a row's record, and may empty `row`. An `Err` is why the row does not fit the schema.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, row: &mut Vec<Value<'_>>) -> Result<(), String> {
        if let Some(subject) = &self.subject {
            let id = subject.schema_id.get().copied().unwrap_or_default();
            out.push(MAGIC_BYTE);
            out.extend(id.to_be_bytes());
        }
        match &self.writer {
            PayloadWriter::Json(json) => json.write(out, row.drain(..)),
            PayloadWriter::Text => write_plain(out, &row[0]),
            PayloadWriter::Csv(csv) => {
                // A file has its header once, but each Kafka record must stand alone.
                if !self.is_file
                    && let Some(header) = &csv.header
                {
                    out.extend_from_slice(header);
                }
                csv.write(out, row);
            }
            PayloadWriter::Avro(avro) => avro.write(out, row)?,
            PayloadWriter::Protobuf(protobuf) => {
                if self.subject.is_some() {
                    protobuf.put_message_indexes(out);
                }
                protobuf.write(out, row)?;
            }
        }
        Ok(())
    }

    /// Appends a record to a run for a file, so that a reader can tell where it ends.
    pub fn frame(&self, out: &mut Vec<u8>, record: &[u8]) {
        match self.writer {
            PayloadWriter::Json(_) | PayloadWriter::Text | PayloadWriter::Csv(_) => {
                out.extend_from_slice(record);
                out.push(b'\n');
            }
            PayloadWriter::Protobuf(_) => {
                put_unsigned(out, record.len() as u64);
                out.extend_from_slice(record);
            }
            // The schema says where an Avro record ends.
            PayloadWriter::Avro(_) => out.extend_from_slice(record),
        }
    }

    /// Appends a run of `count` framed records to a file's content.
    pub fn put_run(&self, out: &mut Vec<u8>, count: u64, records: &[u8]) {
        if let PayloadWriter::Avro(avro) = &self.writer {
            avro.put_block(out, count, records);
        } else {
            out.extend_from_slice(records);
        }
    }
}
