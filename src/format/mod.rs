//! Bytes to rows, and rows to bytes.

mod avro;
mod csv;
mod debezium;
mod decoder;
mod fault;
mod field;
mod input;
mod json;
mod output;
mod path;
mod protobuf;
mod raw;
mod records;
mod registry;
mod row;
mod scalar;
mod sources;
mod survey;
mod text;
mod time;
mod wanted;
mod wire;

pub use avro::Avro;
pub(crate) use avro::Container;
pub use csv::Csv;
pub(crate) use csv::{Dialect, HEADER_LINES};
pub(crate) use decoder::{BadRecord, Decoded, Decoder, Framing, Rejected};
pub use field::{EpochUnit, InputField};
pub use input::Format;
pub(crate) use json::{JsonEncoder, Proposal, Proposed, json_get, propose, words};
pub(crate) use output::{Encoder, Encoding};
pub use protobuf::Protobuf;
pub(crate) use records::{Extras, Header, Records};
pub use registry::SchemaRegistry;
pub(crate) use scalar::{Scalar, from_json, parse_timestamp};
pub(crate) use text::{to_json, write_json, write_plain};

#[cfg(test)]
mod tests;
