//! Bytes to rows, and rows to bytes.

mod csv;
mod decoder;
mod encoder;
mod flat;
mod input;
mod json;
mod path;
mod records;
mod scalar;
mod time;

pub use csv::Csv;
pub(crate) use csv::{Columns, CsvReader, Dialect, HEADER_LINES};
pub(crate) use decoder::{BadRecord, Decoded, Decoder, Rejected, check_event_time};
pub(crate) use encoder::{JsonEncoder, to_json, write_json, write_plain};
pub use input::{EpochUnit, Format, InputField};
pub(crate) use path::json_get;
pub(crate) use records::{Extras, Records};
pub(crate) use scalar::{Scalar, from_json};

#[cfg(test)]
mod tests;
