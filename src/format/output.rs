//! A sink's format, fitted to a stream's fields.

use super::{
    avro::{Avro, AvroWriter},
    csv::{Csv, CsvWriter},
    json::JsonEncoder,
    protobuf::{Protobuf, ProtobufWriter},
    registry::RegistryClient,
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

enum Body {
    Json(JsonEncoder),
    Text,
    Csv(CsvWriter),
    Avro(AvroWriter),
    Protobuf(ProtobufWriter),
}

pub(crate) struct Encoder {
    body: Body,
    is_file: bool,
    /// The registry, the subject, and the id once that has been asked for.
    registry: Option<(RegistryClient, String, OnceLock<u32>)>,
}

impl Encoder {
    /// With no topic it is for a file.
    pub fn new(
        encoding: &Encoding,
        fields: &Fields,
        quotes_decimals: bool,
        topic: Option<&str>,
        base: &Path,
    ) -> Result<Self> {
        let (body, registry) = match encoding {
            Encoding::Json => (Body::Json(JsonEncoder::new(fields, quotes_decimals)), &None),
            Encoding::Text if fields.len() == 1 => (Body::Text, &None),
            Encoding::Text => {
                return Err(Error::invalid(format!(
                    "the text format writes one field, and the stream has {fields}. `project` one"
                )));
            }
            Encoding::Csv(options) => (Body::Csv(CsvWriter::new(options, fields, topic.is_none())?), &None),
            Encoding::Avro(options) => (Body::Avro(AvroWriter::new(options, fields, base)?), &options.registry),
            Encoding::Protobuf(options) => {
                (Body::Protobuf(ProtobufWriter::new(options, fields, base)?), &options.registry)
            }
        };
        let registry = registry.as_ref().map(|registry| {
            let topic = topic.ok_or_else(|| Error::invalid("only a Kafka sink has a `registry`"))?;
            Ok::<_, Error>((RegistryClient::new(registry, base)?, format!("{topic}-value"), OnceLock::new()))
        });
        Ok(Self { body, is_file: topic.is_none(), registry: registry.transpose()? })
    }

    /// Whether [`Self::prepare`] has yet to succeed.
    pub fn needs_id(&self) -> bool {
        self.registry.as_ref().is_some_and(|(.., id)| id.get().is_none())
    }

    /// Gets the schema's id. It blocks.
    pub fn prepare(&self) -> Result<()> {
        let Some((client, subject, id)) = &self.registry else { return Ok(()) };
        let schema = if let Body::Avro(avro) = &self.body { Some(&*avro.schema) } else { None };
        client.id(subject, schema).map(|found| _ = id.set(found))
    }

    /// What a new file starts with.
    pub fn file_header(&self) -> Vec<u8> {
        match &self.body {
            Body::Csv(csv) => csv.header.clone(),
            Body::Avro(avro) => avro.file_header(),
            Body::Json(_) | Body::Text | Body::Protobuf(_) => Vec::new(),
        }
    }

    /// An `Err` is why the row does not fit the schema.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, row: &mut Vec<Value<'_>>) -> Result<(), String> {
        if let Some((.., id)) = &self.registry {
            out.push(0);
            out.extend(id.get().copied().unwrap_or_default().to_be_bytes());
        }
        match &self.body {
            Body::Json(json) => json.write(out, row.drain(..)),
            Body::Text => write_plain(out, &row[0]),
            Body::Csv(csv) => {
                out.extend_from_slice(if self.is_file { &[] } else { &csv.header });
                csv.write(out, row);
            }
            Body::Avro(avro) => avro.write(out, row)?,
            Body::Protobuf(protobuf) => {
                self.registry.iter().for_each(|_| protobuf.put_indices(out));
                protobuf.write(out, row)?;
            }
        }
        Ok(())
    }

    /// Adds a record to what goes to a file.
    pub fn frame(&self, out: &mut Vec<u8>, record: &[u8]) {
        if let Body::Protobuf(_) = self.body {
            put_unsigned(out, record.len() as u64);
        }
        out.extend_from_slice(record);
        out.extend((!matches!(self.body, Body::Avro(_) | Body::Protobuf(_))).then_some(b'\n'));
    }

    /// Adds so many framed records to a file's content.
    pub fn put_run(&self, out: &mut Vec<u8>, count: u64, records: &[u8]) {
        match &self.body {
            Body::Avro(avro) => avro.put_block(out, count, records),
            _ => out.extend_from_slice(records),
        }
    }
}
