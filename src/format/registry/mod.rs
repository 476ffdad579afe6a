//! Schema registries with Confluent's REST API, and the ids by which records name their schemas there.

mod client;

pub use client::SchemaRegistry;
pub(super) use client::{AvroLookup, MAGIC_BYTE, RegistryClient, split_schema_id};
