//! The key of a Kafka record, read as a value.

use super::{
    avro::{Avro, AvroReader, SchemaCache},
    connect::{ConnectSchema, ConnectType, Described, Wrapper},
    fault::Fault,
    protobuf::{MessageCache, Protobuf, ProtobufReader},
    raw::Raw,
    registry::{Encoded, SchemaRegistry, split_schema_id},
    scalar::utf8,
    wanted::Wanted,
};
use crate::{base::Result, data::Value};
use std::path::Path;

/// How the keys of a spout's or a sink's records are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum KeyFormat {
    /// UTF-8 text, the default.
    Text,
    /// A JSON value. A spout also takes one beside Kafka Connect's schema, or after the id of a registry's.
    Json,
    /// JSON after the id of its schema, which a sink registers under `<topic>-key`.
    JsonSchema(SchemaRegistry),
    /// One Avro datum.
    Avro(Avro),
    /// One Protobuf message.
    Protobuf(Protobuf),
    /// Four bytes, as Kafka's `IntegerSerializer` writes them.
    Int32,
    /// Eight bytes, as Kafka's `LongSerializer` writes them.
    Int64,
}

#[derive(Debug)]
pub(super) enum KeyReader {
    Text,
    Json,
    Avro(Box<AvroReader>),
    Protobuf(Box<ProtobufReader>),
    Int32,
    Int64,
}

/// What readers remember from one key or value of a run to the next.
#[derive(Default)]
pub(super) struct SchemaCaches {
    pub avro: SchemaCache,
    pub protobuf: MessageCache,
    pub connect: ConnectSchema,
}

impl KeyReader {
    /// A schema's relative path starts at `base`.
    pub fn new(format: &KeyFormat, base: &Path) -> Result<Self> {
        // A key is read whole, so its reader is asked for no field.
        let nothing = Wanted::default();
        Ok(match format {
            KeyFormat::Text => Self::Text,
            KeyFormat::Json | KeyFormat::JsonSchema(_) => Self::Json,
            KeyFormat::Avro(options) => Self::Avro(Box::new(AvroReader::new(options, &nothing, base, false)?)),
            KeyFormat::Protobuf(options) => {
                Self::Protobuf(Box::new(ProtobufReader::new(options, &nothing, base, false)?))
            }
            KeyFormat::Int32 => Self::Int32,
            KeyFormat::Int64 => Self::Int64,
        })
    }

    /// Whether a header may say which schema a key has.
    pub fn needs_headers(&self) -> bool {
        matches!(self, Self::Avro(_) | Self::Protobuf(_))
    }

    /// Fetches the schemas that these keys name. It blocks.
    pub fn fetch_schemas<'a>(&self, keys: impl Iterator<Item = Encoded<'a>>) -> Result<()> {
        match self {
            Self::Avro(reader) => reader.fetch_schemas(keys),
            Self::Protobuf(reader) => reader.fetch_schemas(keys),
            Self::Text | Self::Json | Self::Int32 | Self::Int64 => Ok(()),
        }
    }

    pub fn read<'a>(&'a self, key: Encoded<'a>, caches: &'a mut SchemaCaches) -> Result<Described<'a>, Fault> {
        let plain = |value| Described { value: Raw::Value(value), ty: &ConnectType::Plain };
        let bytes = key.bytes;
        let value = match self {
            Self::Text => utf8(bytes).map(|text| plain(text.into())).map_err(Fault::from),
            Self::Json => {
                let json = split_schema_id(bytes).map_or(bytes, |(_, json)| json);
                caches.connect.read_json(json, Wrapper::Exact)
            }
            Self::Avro(reader) => reader.tree(key, &mut caches.avro).map(Described::native),
            Self::Protobuf(reader) => reader.tree(key, &mut caches.protobuf).map(Described::native),
            Self::Int32 => exactly(bytes).map(|bytes| plain(Value::Int(i32::from_be_bytes(bytes).into()))),
            Self::Int64 => exactly(bytes).map(|bytes| plain(Value::Int(i64::from_be_bytes(bytes)))),
        };
        value.map_err(|fault| fault.reworded(|cause| format!("its key can't be read: {cause}. Check `key_format`")))
    }
}

fn exactly<const N: usize>(key: &[u8]) -> Result<[u8; N], Fault> {
    key.try_into().map_err(|_| format!("it has {} bytes, and not {N}", key.len()).into())
}
