//! A user's options for Protobuf.

use crate::format::registry::SchemaRegistry;
use std::path::PathBuf;

/// The Protobuf message type of a spout's or a sink's records.
#[derive(Clone, Debug)]
pub struct Protobuf {
    pub(super) descriptor: PathBuf,
    pub(super) message: String,
    pub(in crate::format) registry: Option<SchemaRegistry>,
}

impl Protobuf {
    /// A message, by its full name, in a file that `protoc --include_imports --descriptor_set_out=FILE` wrote.
    ///
    /// A spout reads records with or without a registry's id before them.
    pub fn new(descriptor: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self { descriptor: descriptor.into(), message: message.into(), registry: None }
    }

    /// Has a sink start each record with the id of the latest schema of `<topic>-value` there.
    pub fn registry(mut self, registry: SchemaRegistry) -> Self {
        self.registry = Some(registry);
        self
    }
}
