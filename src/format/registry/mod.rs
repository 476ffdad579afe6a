//! Schema registries with Confluent's REST API, and the ids by which records name their schemas there.

mod client;
mod framing;
mod schemas;

pub use client::SchemaRegistry;
pub(super) use client::{RegistryClient, SchemaKind, SchemaText};
pub(crate) use framing::Side;
pub(super) use framing::{Encoded, Framed, SchemaId, id_prefix, split_schema_id};
pub(super) use schemas::{LastSchema, Schemas};
