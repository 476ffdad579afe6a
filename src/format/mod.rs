//! Bytes to rows, and rows to bytes.
//!
//! A spout hands a run of [`Records`] to a [`Decoder`], which makes one chunk of them. Its `record_reader` gives each
//! payload to the reader of its format (`json`, `csv`, `avro` or `protobuf`), and every reader fills the same
//! `row::Row`. A sink's [`Encoder`] goes the other way.
//!
//! Invariants:
//! - Every record becomes exactly one of a row, a skipped tombstone and a rejected record. Only an array of documents has a
//!   row for each item. A rejected record leaves nothing in the columns.
//! - A record's bytes may be anything. They never cause a panic, and what they unfold into is bounded.
//! - A value becomes a field by the rules of [`Scalar`], whichever format it came in. No digit is lost unless the field
//!   says `round`.
//! - A fast path either gives the answer of the general path, or declines. Tests hold the two together.
//!
//! In this module, an error that is a plain `String` is the cause of a bad record or row, in words for the user.
//! Nothing is decided by its text.

mod answer;
mod avro;
mod connect;
mod content;
mod counted;
mod csv;
mod debezium;
mod decoded;
mod decoder;
mod definition;
mod fault;
mod field;
mod headers;
mod hints;
mod input;
mod json;
mod key;
mod mongodb;
mod nested;
mod notices;
mod output;
mod path;
mod pattern;
mod payload;
mod propose;
mod protobuf;
mod raw;
mod record_reader;
mod records;
mod registry;
mod row;
mod run;
mod scalar;
mod sources;
mod structs;
mod survey;
mod table;
mod text;
mod time;
mod wanted;
mod wire;
mod zone_names;

pub(crate) use answer::{SpreadsheetCsv, write_arrays};
pub use avro::Avro;
pub(crate) use avro::Container;
pub(crate) use content::Content;
pub use csv::Csv;
pub(crate) use csv::{Dialect, HEADER_LINES};
pub(crate) use decoded::{BadRecord, Decoded, Metadata, Rejected};
pub(crate) use decoder::{Decoder, Framing};
pub use field::{DecimalEncoding, EpochUnit, InputField};
pub(crate) use headers::{as_text, put_json_headers};
pub use input::Format;
pub(crate) use input::TableFields;
pub(crate) use json::{Documents, JsonEncoder, check_is_lines, json_get};
pub use key::KeyFormat;
pub(crate) use output::{Encoder, Encoding};
pub(crate) use propose::{Proposal, Proposed, SampledSpout, words};
pub use protobuf::Protobuf;
pub(crate) use records::{Extras, Header, Records};
pub use registry::SchemaRegistry;
pub(crate) use registry::Side;
pub(crate) use scalar::{Scalar, from_json, parse_timestamp};
pub(crate) use table::RecordChange;
pub(crate) use text::{to_json, write_json, write_plain};

#[cfg(test)]
mod tests;
pub(crate) use pattern::TimePattern;
