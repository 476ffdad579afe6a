//! Protobuf. A library reads the descriptor. Its messages are trees, so records are read and written here, column by column.

mod descriptor;
mod options;
mod read;
mod write;

pub use options::Protobuf;
pub(super) use read::ProtobufReader;
pub(super) use write::ProtobufWriter;
