//! The reader of a spout's payloads, whichever format they have.

use super::{
    avro::AvroReader,
    connect::{Described, Wrapper},
    csv::{Columns, CsvReader},
    fault::Fault,
    input::{Envelope, Format, Syntax},
    json,
    key::SchemaCaches,
    protobuf::ProtobufReader,
    registry::{Encoded, split_schema_id},
    sources::Sources,
    text::without_byte_order_mark,
    wanted::Wanted,
};
use crate::base::{Error, Result};
use std::path::Path;

#[derive(Debug)]
pub(super) enum PayloadReader {
    Json,
    Text,
    Csv {
        reader: Box<CsvReader>,
        /// The columns, if the input has no header to name them.
        by_position: Option<Columns>,
    },
    Avro(Box<AvroReader>),
    Protobuf(Box<ProtobufReader>),
}

impl PayloadReader {
    pub fn new(format: &Format, sources: &Sources, base: &Path, is_file: bool) -> Result<Self> {
        // An envelope is read whole, as a tree, so its reader is asked for no field.
        let nothing = Wanted::default();
        let wanted = if format.envelope.is_some() { &nothing } else { &sources.wanted };
        Ok(match &format.syntax {
            Syntax::Text | Syntax::Csv(_) if let Some(envelope) = format.envelope => {
                let message = format!("{envelope:?}'s envelope comes as JSON, Avro or Protobuf");
                return Err(Error::invalid(message).about(&format!("{envelope:?}").to_lowercase()));
            }
            Syntax::Json => Self::Json,
            Syntax::Text => Self::Text,
            Syntax::Csv(options) => {
                let reader = Box::new(CsvReader::new(options, sources.csv_columns.clone())?);
                let by_position = if reader.has_header(is_file) { None } else { Some(reader.by_position()?) };
                Self::Csv { reader, by_position }
            }
            Syntax::Avro(options) => Self::Avro(Box::new(AvroReader::new(options, wanted, base, is_file)?)),
            Syntax::Protobuf(options) => Self::Protobuf(Box::new(ProtobufReader::new(options, wanted, base, is_file)?)),
        })
    }

    /// Whether a header may say which schema a payload has.
    pub fn needs_headers(&self) -> bool {
        match self {
            Self::Avro(reader) => reader.has_registry(),
            Self::Protobuf(_) => true,
            Self::Json | Self::Text | Self::Csv { .. } => false,
        }
    }

    /// Fetches the schemas that these payloads name. It blocks.
    pub fn fetch_schemas<'a>(&self, payloads: impl Iterator<Item = Encoded<'a>>) -> Result<()> {
        match self {
            Self::Avro(reader) => reader.fetch_schemas(payloads),
            Self::Protobuf(reader) => reader.fetch_schemas(payloads),
            Self::Json | Self::Text | Self::Csv { .. } => Ok(()),
        }
    }

    /// A payload without what a producer puts before a text. JSON needs no schema, so the id of one is passed over.
    #[inline]
    pub fn content<'p>(&self, payload: &'p [u8], is_file: bool) -> &'p [u8] {
        match self {
            Self::Json if !is_file && let Some((_, json)) = split_schema_id(payload) => json,
            Self::Json | Self::Text => without_byte_order_mark(payload),
            Self::Csv { .. } | Self::Avro(_) | Self::Protobuf(_) => payload,
        }
    }

    /// The whole payload as a tree, which is far slower than reading the wanted fields alone.
    pub fn tree<'a>(
        &'a self,
        payload: Encoded<'a>,
        envelope: Option<Envelope>,
        caches: &'a mut SchemaCaches,
    ) -> Result<Described<'a>, Fault> {
        match (self, envelope) {
            (Self::Avro(reader), _) => reader.tree(payload, &mut caches.avro).map(Described::native),
            (Self::Protobuf(reader), _) => reader.tree(payload, &mut caches.protobuf).map(Described::native),
            (Self::Json, Some(Envelope::Debezium)) => caches.connect.read_json(payload.bytes, Wrapper::Any),
            (Self::Json, Some(Envelope::Connect)) => caches.connect.read_json(payload.bytes, Wrapper::Exact),
            (Self::Json, None) => json::parse_tree(payload.bytes).map(Described::native),
            (Self::Text | Self::Csv { .. }, _) => unreachable!("text and CSV have no envelope, and are not surveyed"),
        }
    }
}
