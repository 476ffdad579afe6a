//! Protobuf. A library parses the descriptor. Its messages are trees, so records are read and written here instead,
//! column by column.
//!
//! A message is always read by the local descriptor. A registry's id before it is passed over, and never looked up.

mod descriptor;
mod options;
mod read;
mod tree;
mod write;

pub use options::Protobuf;
pub(super) use read::ProtobufReader;
pub(super) use write::ProtobufWriter;
