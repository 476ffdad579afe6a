//! Avro. The values of Apache's library are trees, so records are read and written here instead, column by column.
//!
//! A record can only be read by its *writer's schema*, which comes from its file, from a registry, or from the `schema`
//! option. Where a file or a registry gives that, the `schema` option is a *reader's schema*, which adds only aliases
//! and defaults. Types are converted by the fields' own rules, and not by Avro's schema resolution.

mod container;
mod options;
mod parse;
mod plan;
mod read;
mod reader;
mod schema;
mod write;
mod write_default;
mod write_json;

pub(crate) use container::Container;
pub use options::Avro;
pub(super) use options::SINGLE_OBJECT_MARK;
pub(super) use reader::{AvroReader, SchemaCache, WriterSchema};
pub(super) use write::AvroWriter;
