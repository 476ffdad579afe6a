//! Protobuf. A library parses the descriptor. Its messages are trees, so records are read and written here instead,
//! column by column.
//!
//! With a registry, a record's schema id says which message it is. Its fields are read by the local descriptor if there
//! is one, and else by that schema.

mod descriptor;
mod options;
mod read;
mod reader;
mod registered;
mod tags;
mod tree;
mod write;
mod write_json;

pub use options::Protobuf;
pub(super) use reader::{MessageCache, ProtobufReader};
pub(super) use write::ProtobufWriter;
