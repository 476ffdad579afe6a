//! Protobuf. A library reads the descriptor. Its messages are trees, so records are read and written here, column by column.

mod options;
mod read;
mod shape;
mod write;

pub use options::Protobuf;
pub(super) use read::ProtobufReader;
pub(super) use write::ProtobufWriter;
