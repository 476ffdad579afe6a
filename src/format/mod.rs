//! Bytes to rows, and rows to bytes.

mod decoder;
mod encoder;
mod flat;
mod input;
mod json;
mod path;
mod records;
mod scalar;
mod time;

pub(crate) use decoder::{BadRecord, Decoder};
pub(crate) use encoder::{JsonEncoder, to_json, write_json, write_plain};
pub use input::{EpochUnit, Format, InputField};
pub(crate) use path::json_get;
pub(crate) use records::{Extras, Records};
pub(crate) use scalar::{Scalar, from_json};

#[cfg(test)]
mod tests;
