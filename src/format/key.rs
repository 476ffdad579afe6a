//! The key of a Kafka record, read as a value.

use super::{
    avro::{Avro, AvroReader, SchemaCache},
    debezium::ConnectSchema,
    fault::Fault,
    json::parse_tree,
    protobuf::{Protobuf, ProtobufReader},
    raw::Raw,
    scalar::utf8,
    wanted::Wanted,
};
use crate::{base::Result, data::Value};
use std::path::Path;

/// How the keys of a spout's records are written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum KeyFormat {
    /// UTF-8 text, the default.
    Text,
    /// A JSON value, bare or beside Kafka Connect's schema.
    Json,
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

/// What a reader remembers from one key of a run to the next.
#[derive(Default)]
pub(super) struct KeyCache {
    pub avro: SchemaCache,
    pub connect: ConnectSchema,
}

impl KeyReader {
    /// A schema's relative path starts at `base`.
    pub fn new(format: &KeyFormat, base: &Path) -> Result<Self> {
        // A key is read whole, so its reader is asked for no field.
        let nothing = Wanted::default();
        Ok(match format {
            KeyFormat::Text => Self::Text,
            KeyFormat::Json => Self::Json,
            KeyFormat::Avro(options) => Self::Avro(Box::new(AvroReader::new(options, &nothing, base, false)?)),
            KeyFormat::Protobuf(options) => Self::Protobuf(Box::new(ProtobufReader::new(options, &nothing, base)?)),
            KeyFormat::Int32 => Self::Int32,
            KeyFormat::Int64 => Self::Int64,
        })
    }

    pub fn read<'a>(
        &'a self,
        key: &'a [u8],
        avro: &'a mut SchemaCache,
        connect: &mut ConnectSchema,
    ) -> Result<Raw<'a>, Fault> {
        let value = match self {
            Self::Text => utf8(key).map(|text| Raw::Value(text.into())).map_err(Fault::from),
            Self::Json if key.trim_ascii_start().starts_with(b"{") => connect.read_json(key),
            Self::Json => parse_tree(key),
            Self::Avro(reader) => reader.tree(key, avro),
            Self::Protobuf(reader) => reader.tree(key),
            Self::Int32 => exactly(key).map(|bytes| Raw::Value(Value::Int(i32::from_be_bytes(bytes).into()))),
            Self::Int64 => exactly(key).map(|bytes| Raw::Value(Value::Int(i64::from_be_bytes(bytes)))),
        };
        value.map_err(|fault| fault.reworded(|cause| format!("its key can't be read: {cause}. Check `key_format`")))
    }
}

fn exactly<const N: usize>(key: &[u8]) -> Result<[u8; N], Fault> {
    key.try_into().map_err(|_| format!("it has {} bytes, and not {N}", key.len()).into())
}
