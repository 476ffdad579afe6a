//! A sink's format, fitted to a stream's fields.
//!
//! A row becomes one record. For a file, records are then *framed* (given a line break or a length), and a run of
//! framed records is added to the file's content.

use super::{
    avro::{Avro, AvroWriter},
    content::Content,
    csv::{Csv, CsvWriter},
    json::{JsonEncoder, json_schema},
    key::KeyFormat,
    protobuf::{Protobuf, ProtobufWriter},
    registry::{RegistryClient, SchemaKind, SchemaRegistry, id_prefix},
    text::{write_json, write_plain},
};
use crate::{
    base::{Error, Result, put_unsigned},
    data::{Type, Value},
};
use std::{path::Path, sync::OnceLock};

/// What a user says about the form of a sink's rows, or of their keys.
#[derive(Clone, Debug, Default)]
pub(crate) enum Encoding {
    #[default]
    Json,
    JsonSchema(SchemaRegistry),
    Text,
    Csv(Csv),
    Avro(Avro),
    Protobuf(Protobuf),
    /// A number in so many bytes, big-endian.
    Int(usize),
}

impl Encoding {
    pub fn of_keys(format: &KeyFormat) -> Self {
        match format.clone() {
            KeyFormat::Text => Self::Text,
            KeyFormat::Json => Self::Json,
            KeyFormat::JsonSchema(registry) => Self::JsonSchema(registry),
            KeyFormat::Avro(options) => Self::Avro(options),
            KeyFormat::Protobuf(options) => Self::Protobuf(options),
            KeyFormat::Int32 => Self::Int(size_of::<i32>()),
            KeyFormat::Int64 => Self::Int(size_of::<i64>()),
        }
    }

    fn registry(&self) -> Option<&SchemaRegistry> {
        match self {
            Self::JsonSchema(registry) => Some(registry),
            Self::Avro(options) => options.registry.as_ref(),
            Self::Protobuf(options) => options.registry.as_ref(),
            Self::Json | Self::Text | Self::Csv(_) | Self::Int(_) => None,
        }
    }
}

/// The writer of a format's payloads.
enum PayloadWriter {
    Json(JsonEncoder),
    JsonValue { quotes_decimals: bool },
    Text,
    Int(usize),
    Csv(CsvWriter),
    Avro(AvroWriter),
    Protobuf(Box<ProtobufWriter>),
}

impl PayloadWriter {
    fn new(
        encoding: &Encoding,
        content: Content<'_>,
        quotes_decimals: bool,
        is_file: bool,
        base: &Path,
    ) -> Result<Self> {
        let fields = content.fields;
        Ok(match encoding {
            Encoding::Json if content.is_whole => Self::Text,
            Encoding::JsonSchema(_) if content.is_whole => Self::JsonValue { quotes_decimals },
            Encoding::Json | Encoding::JsonSchema(_) => Self::Json(JsonEncoder::new(fields, quotes_decimals)),
            Encoding::Text if fields.len() == 1 => Self::Text,
            Encoding::Text => {
                return Err(Error::invalid(format!(
                    "the text format writes one field, and the stream has {fields}. `project` one"
                )));
            }
            Encoding::Int(bytes) if fields.len() == 1 && fields[0].ty == Type::Int => Self::Int(*bytes),
            Encoding::Int(bytes) => {
                return Err(Error::invalid(format!(
                    "int{} writes one field of the type int, and not {fields}",
                    8 * bytes
                )));
            }
            Encoding::Csv(options) => Self::Csv(CsvWriter::new(options, fields, is_file)?),
            Encoding::Avro(options) => Self::Avro(AvroWriter::new(options, content, base)?),
            Encoding::Protobuf(options) => Self::Protobuf(ProtobufWriter::new(options, content, base)?.into()),
        })
    }
}

/// The subject in a schema registry that holds a sink's schema.
struct Subject {
    client: RegistryClient,
    name: String,
    /// The schema that JSON is registered with.
    json_schema: String,
    /// What each record starts with, once the registry has given the schema's id.
    prefix: OnceLock<Vec<u8>>,
}

/// Encodes the rows of one sink, or their keys.
pub(crate) struct Encoder {
    writer: PayloadWriter,
    is_file: bool,
    subject: Option<Subject>,
}

impl Encoder {
    /// Checks that a format can hold the content. With no `topic`, the encoder is for a file.
    pub fn new(
        encoding: &Encoding,
        content: Content<'_>,
        quotes_decimals: bool,
        topic: Option<&str>,
        base: &Path,
    ) -> Result<Self> {
        let is_file = topic.is_none();
        let writer = PayloadWriter::new(encoding, content, quotes_decimals, is_file, base)?;
        let subject = match (encoding.registry(), topic) {
            (None, _) => None,
            (Some(_), None) => return Err(Error::invalid("only a Kafka sink has a `registry`")),
            (Some(registry), Some(topic)) => Some(Subject {
                client: RegistryClient::new(registry, base)?,
                name: content.side.subject(topic),
                json_schema: json_schema(content, quotes_decimals),
                prefix: OnceLock::new(),
            }),
        };
        Ok(Self { writer, is_file, subject })
    }

    /// Whether [`Self::prepare`] must still succeed before a record is written.
    pub fn needs_id(&self) -> bool {
        self.subject.as_ref().is_some_and(|subject| subject.prefix.get().is_none())
    }

    /// Gets the schema's id from the registry, if there is one. It blocks.
    pub fn prepare(&self) -> Result<()> {
        let Some(Subject { client, name, json_schema, prefix }) = &self.subject else { return Ok(()) };
        let found = match &self.writer {
            PayloadWriter::Avro(avro) => id_prefix(client.register(name, SchemaKind::Avro, &avro.schema_text)?),
            // A registry holds Protobuf as .proto text, which a descriptor can't give.
            PayloadWriter::Protobuf(protobuf) => {
                let (id, schemas) = client.latest(name)?;
                let indexes = protobuf.fit_to(&schemas).map_err(|error| error.within(format!("the subject {name}")))?;
                [id_prefix(id), indexes].concat()
            }
            _ => id_prefix(client.register(name, SchemaKind::Json, json_schema)?),
        };
        // Where several tasks ask at once, the first answer stands.
        prefix.get_or_init(|| found);
        Ok(())
    }

    /// What a new file starts with.
    pub fn file_header(&self) -> Vec<u8> {
        match &self.writer {
            PayloadWriter::Csv(csv) => csv.header.clone().unwrap_or_default(),
            PayloadWriter::Avro(avro) => avro.file_header(),
            _ => Vec::new(),
        }
    }

    /// Appends a row's record. An `Err` is why the row does not fit the schema.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        if let Some(prefix) = self.subject.as_ref().and_then(|subject| subject.prefix.get()) {
            out.extend_from_slice(prefix);
        }
        match &self.writer {
            PayloadWriter::Json(json) => json.write(out, row),
            PayloadWriter::JsonValue { quotes_decimals } => write_json(out, &row[0], *quotes_decimals),
            PayloadWriter::Int(bytes) => write_int(out, &row[0], *bytes)?,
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
            PayloadWriter::Protobuf(protobuf) => protobuf.write(out, row)?,
        }
        Ok(())
    }

    /// Appends a record to a run for a file, so that a reader can tell where it ends.
    pub fn frame(&self, out: &mut Vec<u8>, record: &[u8]) {
        match self.writer {
            PayloadWriter::Protobuf(_) => {
                put_unsigned(out, record.len() as u64);
                out.extend_from_slice(record);
            }
            // The schema says where an Avro record ends.
            PayloadWriter::Avro(_) => out.extend_from_slice(record),
            _ => {
                out.extend_from_slice(record);
                out.push(b'\n');
            }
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

/// Writes a number as Kafka's own serializers do.
fn write_int(out: &mut Vec<u8>, value: &Value<'_>, bytes: usize) -> Result<(), String> {
    let Value::Int(number) = *value else { return Err("it is null, and so is no number".to_owned()) };
    if bytes == size_of::<i64>() {
        out.extend(number.to_be_bytes());
    } else {
        out.extend(i32::try_from(number).map_err(|_| format!("{number} is too large for int32"))?.to_be_bytes());
    }
    Ok(())
}
