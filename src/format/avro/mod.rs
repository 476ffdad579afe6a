//! Avro. Apache's library reads the schemas. Its values are trees, so records are read and written here, column by column.

mod container;
mod options;
mod plan;
mod read;
mod reader;
mod schema;
mod write;

pub(crate) use container::Container;
pub use options::Avro;
pub(super) use reader::{AvroReader, WriterSchema};
pub(super) use write::AvroWriter;
