//! A user's options for Protobuf.

use crate::format::registry::SchemaRegistry;
use std::path::PathBuf;

/// The Protobuf message type of a spout's or a sink's records.
#[derive(Clone, Debug)]
pub struct Protobuf {
    /// It is `None` only beside a registry, and so is the message.
    pub(in crate::format) descriptor: Option<PathBuf>,
    pub(in crate::format) message: Option<String>,
    pub(in crate::format) registry: Option<SchemaRegistry>,
}

impl Protobuf {
    /// A message, by its full name, in a file that `protoc --include_imports --descriptor_set_out=FILE` wrote.
    ///
    /// A spout reads records with or without a registry's id before them.
    pub fn new(descriptor: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self { descriptor: Some(descriptor.into()), message: Some(message.into()), registry: None }
    }

    /// Messages whose schemas come from a registry alone.
    ///
    /// A spout reads each record by its own schema. A sink writes the first message of the latest schema of `<topic>-value`.
    pub fn from_registry(registry: SchemaRegistry) -> Self {
        Self { descriptor: None, message: None, registry: Some(registry) }
    }

    /// Chooses the message by its full name. For a spout, a record of any other is bad.
    pub fn message(mut self, name: impl Into<String>) -> Self {
        self.message = Some(name.into());
        self
    }

    /// Has a spout check which message each record is, and a sink start each record with the id of the latest schema of
    /// `<topic>-value`.
    pub fn registry(mut self, registry: SchemaRegistry) -> Self {
        self.registry = Some(registry);
        self
    }

    pub(super) fn message_name(&self) -> Option<&str> {
        self.message.as_deref().map(|name| name.trim_start_matches('.'))
    }
}
