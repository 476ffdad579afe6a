//! Confluent's wire format: a record names its schema at the start of its key or value, or else in a header.

use crate::data::Headers;
use std::{fmt, sync::Arc};
use uuid::Uuid;

/// The first byte says which kind of id follows.
const NUMBER_MARK: u8 = 0;
const GUID_MARK: u8 = 1;

/// The key of a record, or its value. Each has a schema of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    Key,
    Value,
}

impl Side {
    /// Where a registry keeps the schemas of a topic, unless its producers have chosen otherwise.
    pub fn subject(self, topic: &str) -> String {
        match self {
            Self::Key => format!("{topic}-key"),
            Self::Value => format!("{topic}-value"),
        }
    }

    /// The header that may have the id.
    pub fn id_header(self) -> &'static str {
        match self {
            Self::Key => "__key_schema_id",
            Self::Value => "__value_schema_id",
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(in crate::format) enum SchemaId {
    /// It is unique only within one context of a registry.
    Number(u32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// The id that some bytes start with, if they do, and the rest.
#[inline]
pub(in crate::format) fn split_schema_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (&NUMBER_MARK, rest) => {
            let (number, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Number(u32::from_be_bytes(*number)), rest))
        }
        (&GUID_MARK, rest) => {
            let (guid, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(Uuid::from_bytes(*guid)), rest))
        }
        _ => None,
    }
}

/// What a record of a schema starts with.
pub(in crate::format) fn id_prefix(id: u32) -> Vec<u8> {
    [&[NUMBER_MARK][..], &id.to_be_bytes()].concat()
}

/// A record's key or value, with all that tells its schema.
#[derive(Clone, Copy)]
pub(in crate::format) struct Encoded<'a> {
    pub bytes: &'a [u8],
    pub side: Side,
    pub topic: &'a Arc<str>,
    pub headers: Headers<'a>,
}

/// A key or a value that names its schema.
pub(in crate::format) struct Framed<'a> {
    pub id: SchemaId,
    /// What follows the id in a header, if the id is there.
    pub rest_of_header: Option<&'a [u8]>,
    /// The key or the value, after any id.
    pub rest: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// As in Confluent's clients, a header comes first.
    #[inline]
    pub fn framed(self) -> Option<Framed<'a>> {
        if let Some(header) = self.headers.get(self.side.id_header()) {
            let (id, rest_of_header) = split_schema_id(header)?;
            return Some(Framed { id, rest_of_header: Some(rest_of_header), rest: self.bytes });
        }
        let (id, rest) = split_schema_id(self.bytes)?;
        Some(Framed { id, rest_of_header: None, rest })
    }
}
