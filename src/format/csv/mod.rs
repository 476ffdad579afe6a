//! CSV as people and spreadsheets write it.

mod dialect;
mod header;
mod numbers;
mod options;
mod read;
mod write;

pub(crate) use dialect::Dialect;
pub(super) use header::Columns;
pub(crate) use header::HEADER_LINES;
pub use options::Csv;
pub(super) use read::CsvReader;
pub(super) use write::CsvWriter;
